"""The charts and the page of a diff."""

import math
from typing import Any

import altair as alt
import polars as pl

from tracekit.analysis.diff import Diff
from tracekit.metrics import METRICS
from tracekit.report import diff_tables
from tracekit.report.charts import ROW_HEIGHT, stall_chart
from tracekit.report.page import Page, Section
from tracekit.report.tables import time_unit
from tracekit.report.theme import BLUE, GREY, INK, VERMILION

BARS_AT_MOST = 30
BAND = 0.1
SIDE = 360
_CHARTED = ["label", "parameters", "predicted", "measured", "error"]


def _errors(found: Diff) -> pl.DataFrame:
    """The gated metric's errors, worst first."""
    errors = found.errors.filter(metric=found.metric).drop_nulls("error")
    errors = errors.join(found.kernels.select("label", "parameters"), on="label", maintain_order="left")
    return errors.sort(pl.col("error").abs(), descending=True, maintain_order=True)


def _tooltips(found: Diff, unit: str) -> list[alt.Tooltip]:
    return [
        alt.Tooltip("label:N", title="kernel"),
        alt.Tooltip("predicted:Q", title=f"predicted ({unit})", format=",.7~r"),
        alt.Tooltip("measured:Q", title=f"{found.reference} ({unit})", format=",.7~r"),
        alt.Tooltip("error:Q", title="error (%)", format="+,.1f"),
        *([alt.Tooltip("parameters:N")] if (found.kernels["parameters"] != "").any() else []),
    ]


def _in_reading_units(found: Diff) -> tuple[pl.DataFrame, str]:
    errors, unit = _errors(found), METRICS[found.metric].unit
    if unit != "s":
        return errors, unit if unit in ("J", "fraction") else f"{unit}s"
    name, length = time_unit(errors.select(pl.col("measured").median()).item())
    return errors.with_columns(pl.col("predicted", "measured") / length), name


def log_ticks(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1,) if high / low > 300 else (1, 2, 5) if high / low > 8 else (1, 1.5, 2, 3, 4, 5, 7)
    return [tick for decade in decades for step in steps if low <= (tick := step * 10.0**decade) <= high]


def agreement_chart(found: Diff) -> alt.LayerChart:
    """Predicted against measured, on equal logarithmic axes."""
    errors, unit = _in_reading_units(found)
    data = errors.filter(pl.col("predicted") > 0).select(_CHARTED)
    values = [*data["predicted"], *data["measured"]] or [1.0]
    low, high = min(values) / 1.5, max(values) * 1.5
    axis: dict[str, Any] = {
        "scale": alt.Scale(type="log", domain=[low, high], nice=False),
        "axis": alt.Axis(values=log_ticks(low, high), format="~s" if high > 1e4 and low >= 1 else ",~r"),
    }
    what = diff_tables.in_words(found.metric)
    what += "" if what.endswith(unit) else f" ({unit})"
    x = alt.X("measured:Q", title=f"{found.reference} {what}", **axis)
    y = alt.Y("predicted:Q", title=f"predicted {what}", **axis)
    ends = pl.DataFrame({"measured": [low, high], "predicted": [low, high]})
    band = ends.with_columns(predicted=pl.col("measured") * (1 - BAND), above=pl.col("measured") * (1 + BAND))
    is_crowded = data.height > 200
    layers = [
        alt.Chart(band).mark_area(color=GREY, opacity=0.18, clip=True).encode(x, y, y2="above:Q"),
        alt.Chart(ends).mark_line(color=GREY, strokeWidth=1).encode(x, y),
        alt.Chart(data)
        .mark_circle(size=14 if is_crowded else 60, opacity=0.4 if is_crowded else 0.85)
        .encode(x, y, tooltip=_tooltips(found, unit)),
    ]
    title = alt.Title(f"Predicted against {found.reference}", subtitle=f"The band is ±{BAND:.0%}")
    return alt.LayerChart(layer=layers, title=title, width=SIDE, height=SIDE)


def signed_bars(
    data: pl.DataFrame, column: str, axis: str, title: str, tooltips: list[alt.Tooltip]
) -> alt.LayerChart:
    # Room beyond the longest bars for their figures.
    low, high = min(0.0, *data[column]), max(0.0, *data[column])
    room = 0.25 * (high - low) or 1.0
    scale = alt.Scale(domain=[low - room * (low < 0), high + room], nice=False)
    bars = alt.Chart(data).encode(
        x=alt.X(f"{column}:Q", title=axis, scale=scale).axis(tickCount=6),
        y=alt.Y("label:N", title=None, sort=None).axis(labelLimit=320),
        tooltip=tooltips,
    )
    figures = bars.mark_text(
        align=alt.expr(f"datum.{column} >= 0 ? 'left' : 'right'"),
        dx=alt.expr(f"datum.{column} >= 0 ? 4 : -4"),
        color=INK,
        fontSize=11,
    ).encode(text=alt.Text(f"{column}:Q", format="+,.1f"))
    colour = alt.when(alt.datum[column] >= 0).then(alt.value(VERMILION)).otherwise(alt.value(BLUE))
    layers = [bars.mark_bar().encode(color=colour), figures]
    return alt.LayerChart(layer=layers, title=title, width=270, height=alt.Step(ROW_HEIGHT))


def _error_bars(data: pl.DataFrame, title: str, tooltips: list[alt.Tooltip]) -> alt.LayerChart:
    return signed_bars(data.select(_CHARTED), "error", "error (%)", title, tooltips)


def kernel_error_chart(found: Diff) -> alt.LayerChart:
    errors, unit = _in_reading_units(found)
    title = "Error by kernel" if errors.height <= BARS_AT_MOST else f"The {BARS_AT_MOST} worst kernels"
    return _error_bars(errors.head(BARS_AT_MOST), title, _tooltips(found, unit))


def metric_error_chart(found: Diff) -> alt.LayerChart:
    """Each metric of a diff's one kernel."""
    errors = found.errors.drop_nulls("error").with_columns(
        label="metric", parameters=pl.lit(found.kernels["parameters"][0])
    )
    tooltips = [alt.Tooltip("label:N", title="metric"), *_tooltips(found, "base unit")[1:]]
    return _error_bars(errors, "Error by metric", tooltips)


def error_histogram(found: Diff) -> alt.Chart:
    return (
        alt.Chart(_errors(found).select("error"), title="All errors", width=SIDE, height=180)
        .mark_bar()
        .encode(
            alt.X("error:Q", title="error (%)").bin(maxbins=40).axis(tickCount=8),
            alt.Y("count():Q", title="kernels"),
        )
    )


def accuracy_charts(found: Diff) -> list[Any]:
    count = _errors(found).height
    if not count:
        return []
    if found.kernels.height == 1:
        return [agreement_chart(found), metric_error_chart(found)]
    charts = [agreement_chart(found), kernel_error_chart(found)]
    return [*charts, error_histogram(found)] if count > BARS_AT_MOST else charts


def _stalls(found: Diff) -> list[Any]:
    labels = list(dict.fromkeys([*_errors(found)["label"], *found.kernels["label"]]))
    shown = pl.DataFrame({"label": labels[:BARS_AT_MOST]}, {"label": pl.String})
    stalls = shown.join(found.stalls, on="label", maintain_order="left_right")
    if stalls.is_empty():
        return []
    if found.reference == "baseline":
        stalls = stalls.with_columns(label=pl.format("{} · {}", "label", "side"))
    note = "Simulated: every cycle of every resident warp is charged to one cause."
    if len(labels) > BARS_AT_MOST:
        note += f" These are the {BARS_AT_MOST} kernels with the worst error."
    return [note, stall_chart(stalls)]


def diff_page(found: Diff) -> Page:
    """The page of a diff. `.write(path)` saves it, and `.charts` holds its Altair charts."""
    tables = [diff_tables.every_value(found)]
    if found.kernels.height > 1:
        tables[:0] = [diff_tables.per_metric(found), diff_tables.per_kernel(found)]
    gpus = ", ".join(found.kernels["gpu"].drop_nulls().unique(maintain_order=True))
    against = "a baseline replay" if found.reference == "baseline" else "measurements"
    sections = [
        Section(
            f"Error in {diff_tables.in_words(found.metric)}" if found.kernels.height > 1 else "Error",
            accuracy_charts(found),
        ),
        Section("Where the cycles went", _stalls(found)),
        Section("Figures", [table for table in tables if table.frame.height]),
        Section("Without a partner", [diff_tables.unmatched(found)] if found.unmatched.height else []),
    ]
    return Page(
        title=f"Replay on {gpus} against {against}" if gpus else f"Replay against {against}",
        lead=diff_tables.headline(found),
        alerts=[*found.failures, *found.caveats],
        sections=sections,
        footer=[
            f"Error is (predicted − {found.reference}) / {found.reference}, with the median of any repeats. "
            "Spread is their range over that median.",
            f"Compared with: {', '.join(found.sources[:12])}{', …' * (len(found.sources) > 12)}",
        ],
    )
