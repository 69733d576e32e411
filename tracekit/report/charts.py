"""Charts that several pages use."""

import altair as alt
import polars as pl

from tracekit.report.theme import CAUSE_SCALE
from tracekit.results import CAUSES

ROW_HEIGHT = 20


def stall_chart(stalls: pl.DataFrame) -> alt.Chart:
    """Shares of warp cycles, from a frame of `label`, `cause` and `warp_cycles`: a bar for each label."""
    data = stalls.select(
        "label",
        "cause",
        "warp_cycles",
        share=pl.col("warp_cycles") / pl.col("warp_cycles").sum().over("label"),
        meaning=pl.col("cause").replace(CAUSES),
        order=pl.col("cause").replace_strict(list(CAUSES), range(len(CAUSES)), default=len(CAUSES)),
    )
    present = [cause for cause in CAUSES if cause in data["cause"]]
    return (
        alt.Chart(data, width=620, height=alt.Step(ROW_HEIGHT + 4))
        .mark_bar(stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("share:Q", title="share of warp cycles")
            .axis(format="%", tickCount=10)
            .scale(domain=[0, 1]),
            y=alt.Y("label:N", title=None, sort=None).axis(labelLimit=460),
            color=alt.Color("cause:N", title=None, scale=CAUSE_SCALE).legend(
                values=present, orient="top", columns=5, direction="horizontal"
            ),
            order="order:Q",
            tooltip=[
                alt.Tooltip("label:N", title="kernel"),
                "cause:N",
                "meaning:N",
                alt.Tooltip("share:Q", format=".1%"),
                alt.Tooltip("warp_cycles:Q", title="warp cycles", format=","),
            ],
        )
    )
