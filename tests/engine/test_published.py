"""The Fermi and Kepler models against a few published timings."""

from pathlib import Path

import pytest

import tracekit

GATE = Path(__file__).parents[2] / "reports" / "accuracy-gate.toml"


def test_every_card_passes_its_gate():
    report = tracekit.run_study(GATE, jobs=1)
    assert report.passed, report.failures


def latency(warps, loads):
    return tracekit.replay(f"loads:warps={warps},loads={loads}", "gtx470").kernels["timed_cycles"].item()


# Nugteren et al. saw a step past 6 loads a warp, past 64 loads in all, and again past 128.
@pytest.mark.parametrize(("warps", "steps"), [(1, {7}), (10, {7}), (11, {6}), (13, {5}), (17, {4, 8})])
def test_the_gtx470_steps_fall_where_they_were_measured(warps, steps):
    latencies = {loads: latency(warps, loads) for loads in range(1, 9)}
    assert {loads for loads in range(2, 9) if latencies[loads] - latencies[loads - 1] > 120} == steps
