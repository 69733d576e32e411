"""Schedulers, MSHR models, cards or settings side by side."""

import altair as alt
import polars as pl

from tracekit.errors import InputError
from tracekit.report.sections import Finding, Item, Several, StudyRun, option
from tracekit.report.sections._grid import checked_axes, grid, joined
from tracekit.report.sections._subjects import MACHINE, OfReplays
from tracekit.report.tables import Table, text_table
from tracekit.report.theme import INK, PALETTE

BARS_AT_MOST = 48
_WORDS = {"gpu": "card", "mshr": "MSHR model"}


class Options(OfReplays):
    by: Several[str] = option(
        [], "gpu, scheduler, mshr, a setting or a parameter; default: each model that varies, else gpu"
    )


def _speed_ups(points: pl.DataFrame, axes: list[str], by: list[str]) -> pl.DataFrame:
    """Each point against the first variant, with all else equal."""
    rest = [key for key in axes if key not in (*by, "gpu")] or ["source"]
    card = pl.lit("") if "gpu" in by else pl.col("gpu")
    frame = points.select(card=card, workload=joined(rest), variant=joined(by), time_s="value")
    first = pl.col("time_s").filter(pl.col("variant") == frame["variant"][0]).first().over("card", "workload")
    return frame.with_columns(speed_up=first / pl.col("time_s")).drop_nulls("speed_up")


def _chart(frame: pl.DataFrame, title: str, words: str) -> alt.FacetChart:
    variants = frame["variant"].unique(maintain_order=True).to_list()
    spreads = frame.group_by("workload", maintain_order=True).agg(
        spread=pl.max("speed_up") / pl.min("speed_up")
    )
    shown = spreads.sort("spread", descending=True, maintain_order=True).head(
        max(1, BARS_AT_MOST // len(variants))
    )
    data = frame.filter(pl.col("workload").is_in(shown["workload"].to_list()))
    subtitle = "Simulated" + f"; the {shown.height} of {spreads.height:,} workloads that differ most" * (
        shown.height < spreads.height
    )
    bars = alt.Chart().encode(
        x=alt.X("speed_up:Q", title=f"speed-up over {variants[0]} (×)")
        .scale(domain=[0, 1.15 * max(data["speed_up"])], nice=False)
        .axis(tickCount=6),
        y=alt.Y("workload:N", title=None, sort=shown["workload"].to_list()).axis(
            ticks=False, labelPadding=6, labelLimit=520
        ),
        yOffset=alt.YOffset("variant:N", sort=variants),
        tooltip=[
            "workload:N",
            alt.Tooltip("variant:N", title=words),
            alt.Tooltip("speed_up:Q", title="speed-up", format=".3f"),
            alt.Tooltip("time_s:Q", title="time (s)", format=".4~s"),
        ],
    )
    scale = (
        alt.Scale(domain=variants, range=PALETTE)
        if len(variants) <= len(PALETTE)
        else alt.Scale(domain=variants, scheme="viridis")
    )
    layers = [
        bars.mark_bar().encode(
            color=alt.Color("variant:N", title=None, scale=scale).legend(orient="top", columns=6)
        ),
        bars.mark_text(align="left", dx=3, fontSize=10, color=INK).encode(
            text=alt.Text("speed_up:Q", format=".2f")
        ),
    ]
    panel = alt.LayerChart(data=data, layer=layers, width=330, height=alt.Step(11))
    facet = alt.Facet("card:N", title=None, sort=None).header(labelFontWeight="bold")
    return panel.facet(facet, columns=2, title=alt.Title(title, subtitle=subtitle))


def _means(frame: pl.DataFrame) -> pl.DataFrame:
    speed_up = pl.col("speed_up")
    return frame.group_by("card", "variant", maintain_order=True).agg(
        mean=speed_up.log().mean().exp(), least=speed_up.min(), most=speed_up.max()
    )


def _table(means: pl.DataFrame, title: str, words: str) -> Table:
    numbers = ["geometric mean", "least", "most"]
    rows = [
        [card, variant, *(f"{value:.3f}×" for value in values)]
        for card, variant, *values in means.iter_rows()
    ]
    table = text_table(title, ["on", words, *numbers], rows, numbers)
    return table if any(means["card"]) else table._replace(frame=table.frame.drop("on"))


def _headline(means: pl.DataFrame, words: str) -> str:
    best = means.sort("mean", descending=True, maintain_order=True).unique(
        "card", keep="first", maintain_order=True
    )
    verdicts = [
        f"{variant}{f' on {card}' * bool(card)} ({mean:.2f}×)"
        for card, variant, mean, *_ in best.head(4).iter_rows()
    ]
    return f"Fastest {words}, by mean speed-up over {means['variant'][0]}: {'; '.join(verdicts)}."


def build(study: StudyRun, options: Options) -> Finding:
    items: list[Item] = []
    headlines, data, groups = [], {}, study.select(options.replays)
    for group in groups:
        points, axes = grid(group, "time_s")
        natural = [[key] for key in MACHINE[1:] if key in axes] or [["gpu"]] * ("gpu" in axes)
        for by in [checked_axes(options.by, axes)] if options.by else natural:
            words = " and ".join(_WORDS.get(key, key) for key in by)
            title = f"Speed-up by {words}" + f": {group.name}" * (len(groups) > 1)
            data[title] = frame = _speed_ups(points, axes, by)
            means = _means(frame)
            items += [_chart(frame, title, words), _table(means, title, words)]
            headlines.append(_headline(means, words))
    if not items:
        raise InputError("there is nothing to compare: give several gpus, schedulers or mshrs, or name `by`")
    return Finding("Comparison", "\n".join(headlines), items, data)
