"""What is known to go wrong in trace-driven GPU simulators, from end to end."""

import json
import lzma
import os
import subprocess
import sys

import pytest

import tracekit
from tests.paper import ROOT

VECADD = ROOT / "traces/h100/vecadd_small"
pytestmark = pytest.mark.filterwarnings("ignore::tracekit.TracekitWarning")


@pytest.fixture
def text():
    return lzma.decompress((VECADD / "kernel-1.traceg.xz").read_bytes()).decode()


def test_separate_processes_give_the_same_output():
    command = [sys.executable, "-m", "tracekit", "replay", "symv:n=256", "--gpu", "k20", "--json"]
    first, second = (
        subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second and json.loads(first)["kernels"][0]["cycles"] > 0


@pytest.mark.parametrize("gpu", ["gtx480", "gtx680", "k20"])
def test_the_mshr_count_is_a_named_setting_that_matters(gpu):
    few, many = (
        tracekit.replay("loads:warps=16,loads=4", gpu, settings={"mshr.entries": n}).kernels["timed_cycles"][
            0
        ]
        for n in (8, 64)
    )
    assert few > 2 * many


def test_a_trace_of_a_future_card_with_a_new_opcode_replays(cli, saved, text):
    future = text.replace("binary version = 90", "binary version = 140").replace(" FADD ", " QADD ")
    done = cli("replay", saved(future, "kernel-1.traceg"), "--gpu", "h100", "--json")
    assert done.exit_code == 0 and "QADD" in done.stderr
    assert json.loads(done.stdout)["kernels"][0]["unmodelled_instructions"] == text.count(" FADD ") > 0


@pytest.mark.parametrize("command", ["info", "scalar", "replay --gpu h100", "bound --gpu h100"])
def test_a_missing_or_cut_trace_exits_with_2(cli, saved, tmp_path, text, command):
    for path in tmp_path / "missing.arrow", saved(text[: len(text) // 2], "kernel-1.traceg"):
        done = cli(*command.split(), path)
        assert done.exit_code == 2 and str(path) in done.stderr and not done.stdout


def test_a_tiny_kernel_prints_a_screenful_that_tells_warps_from_threads(cli):
    [counts] = tracekit.kernel_counts(tracekit.open_trace(VECADD)).to_dicts()
    printed = cli("replay", VECADD, "--gpu", "h100").stdout
    assert len(printed.splitlines()) < 40
    assert f"{counts['warp_instructions']:,} warp, {counts['thread_instructions']:,} thread" in printed
