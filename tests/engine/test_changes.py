"""Some of the changes in `benchmarks/changes`, against an H100: the effect, and not only the time."""

import polars as pl
import pytest

import tracekit
from tests.paper import ROOT


@pytest.mark.parametrize(
    ("folder", "group", "variant"),
    [
        ("fitted", "nearest", "16 warps"),
        ("fitted", "row_dot", "small L1"),
        ("fitted", "spaced_stores", "2 apart"),
        ("held-out", "standardise", "16 warps"),
    ],
)
def test_a_change_has_its_measured_effect(folder, group, variant):
    folder = ROOT / "benchmarks/changes" / folder
    launches = pl.read_csv(folder / "launches.csv").with_row_index("launch", offset=1)
    pair = launches.filter(pl.col("variant").is_in(["base", variant]), group=group)["launch"].to_list()
    measured = tracekit.read_measurements(folder / "h100.arrow").filter(metric="cycles")
    before, after = (measured.filter(launch=launch)["value"].median() for launch in pair)
    cycles = tracekit.replay(folder / "trace.arrow", "h100", launches=f"{pair[0]},{pair[1]}").kernels[
        "cycles"
    ]
    assert cycles[0] / cycles[1] == pytest.approx(before / after, rel=0.15)
    assert (cycles[0] > cycles[1]) == (before > after)
