"""A diff in words and tables, the same in the terminal and on its page."""

from typing import Any

import polars as pl

from tracekit.analysis.diff import Diff
from tracekit.metrics import METRICS
from tracekit.names import short_name
from tracekit.report.tables import Table, percent, quantity, text_table

LAUNCH_ORDER_UP_TO = 30


def in_words(metric: str) -> str:
    return metric.removesuffix("_s").removesuffix("_j").replace("_", " ")


def headline(found: Diff) -> str:
    verdict = {None: "", True: " The gate passed.", False: " The gate failed."}[found.passed]
    errors = found.errors.filter(metric=found.metric).drop_nulls("error")
    if errors.is_empty():
        cause = f"No pair gives an error in {found.metric}" if found.kernels.height else "Nothing was paired"
        return f"{cause}.{verdict}"
    worst = errors.sort(pl.col("error").abs(), descending=True, maintain_order=True).row(0, named=True)
    worst_text = f"{percent(worst['error'], '+')} ({worst['label']})"
    word = "change" if found.reference == "baseline" else "error"
    if errors.height == 1:
        return f"{word.capitalize()} in {in_words(found.metric)}: {worst_text}.{verdict}"
    ranks = (
        ""
        if errors.height < 3 or found.rank_correlation is None
        else f", rank correlation {found.rank_correlation:.3f}"
    )
    return (
        f"Mean absolute {word} in {in_words(found.metric)}: {percent(found.mean_error)} over "
        f"{errors.height:,} kernels{ranks}. Worst: {worst_text}.{verdict}"
    )


def _comparison(found: Diff, title: str, errors: pl.DataFrame, keys: dict[str, str]) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        unit = METRICS[row["metric"]].unit
        spread = 100 * (row["highest"] - row["lowest"]) / row["measured"] if row["measured"] else None
        difference = f"differs by {quantity(row['difference'], unit)}" if row["difference"] else "both zero"
        return [
            *(row[key] for key in keys),
            quantity(row["predicted"], unit),
            quantity(row["measured"], unit),
            percent(row["error"], "+") if row["measured"] else difference,
            str(row["repeats"]),
            percent(spread if row["repeats"] > 1 else None),
        ]

    numbers = ["predicted", found.reference, "error", "repeats", "spread"]
    table = text_table(title, [*keys.values(), *numbers], list(map(cells, errors.to_dicts())), numbers)
    has_repeats = (errors["repeats"] > 1).any()
    return table if has_repeats else table._replace(frame=table.frame.drop("repeats", "spread"))


def per_kernel(found: Diff) -> Table:
    errors, title = found.errors.filter(metric=found.metric), f"Error in {in_words(found.metric)} by kernel"
    if errors.height > LAUNCH_ORDER_UP_TO:
        errors = errors.sort(pl.col("error").abs(), descending=True, nulls_last=True, maintain_order=True)
        title += ", worst first"
    return _comparison(found, title, errors, {"label": "kernel"})


def every_value(found: Diff) -> Table:
    if found.kernels.height == 1:
        return _comparison(found, found.kernels["label"][0], found.errors, {"metric": "metric"})
    return _comparison(
        found, "Every metric of every kernel", found.errors, {"label": "kernel", "metric": "metric"}
    )


def per_metric(found: Diff) -> Table:
    numbers = ["pairs", "mean error", "worst error", "rank correlation", f"{found.reference} zeros"]
    rows = [
        [metric, f"{pairs:,}", percent(mean), percent(worst), quantity(correlation, "fraction"), f"{zeros:,}"]
        for metric, pairs, zeros, mean, worst, correlation in found.summary.iter_rows()
    ]
    return text_table("Error by metric", ["metric", *numbers], rows, numbers)


def unmatched(found: Diff) -> Table:
    rows = [
        [side, short_name(name or ""), quantity(launch), detail, f"{source}:{line}" if line else source]
        for side, name, launch, detail, source, line in found.unmatched.iter_rows()
    ]
    return text_table("Without a partner", ["side", "kernel", "launch", "detail", "from"], rows, ["launch"])


def tables(found: Diff) -> list[Table]:
    """What the terminal shows."""
    compared = [every_value(found)] if found.kernels.height == 1 else [per_kernel(found), per_metric(found)]
    return [table for table in (*compared, unmatched(found)) if table.frame.height]
