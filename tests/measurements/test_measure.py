import sys
from pathlib import Path

import pytest

import tracekit
from tracekit.measurements.measure import COUNTERS
from tracekit.metrics import METRICS

EXPORT = (Path(__file__).parents[2] / "traces/h100/reduce/ncu-1.csv").read_text()


def launches(*names):
    """A real export, repeated under other launch numbers and names."""
    start = EXPORT.index('\n"0"') + 1
    body = EXPORT[start:].splitlines(keepends=True)
    card = body[0].replace('"dram__bytes_read.sum","byte"', '"device__attribute_display_name",""')
    body.append(card[: card.rindex(',"')] + ',"NVIDIA H100 80GB HBM3"\n')
    rows = (f'"{n}"{row[3:]}'.replace("reduce(", f"{name}(") for n, name in enumerate(names) for row in body)
    return EXPORT[:start] + "".join(rows)


def test_repeats_are_stored_with_the_card_driver_and_clocks(cli, nvidia_tools, tmp_path):
    nvidia_tools.profile = launches("reduce")
    assert cli("measure", "-o", tmp_path / "hw.arrow", "--", sys.executable, "--flag").exit_code == 0
    cycles = tracekit.read_measurements(tmp_path / "hw.arrow").filter(metric="cycles")
    assert cycles["repeat"].to_list() == [0, 1, 2]
    assert cycles.select("device", "driver", "caches").row(0) == ("NVIDIA H100 80GB HBM3", "580.1", "cold")
    assert cycles.select("sm_clock_hz", "memory_clock_hz").row(0) == pytest.approx(
        (1.98e9, 2.619e9), rel=0.02
    )
    assert all("--clock-control none" in call and call.endswith("--flag") for call in nvidia_tools.calls)


def test_the_counters_give_every_metric_that_a_profiler_can(nvidia_tools):
    nvidia_tools.profile = "".join(
        line
        for line in launches("k").splitlines(True)
        if "Metric Name" in line or any(c in line for c in COUNTERS)
    )
    found = set(tracekit.measure([sys.executable], repeats=1)["metric"])
    assert set(METRICS) - found == {"timed_cycles", "energy_j", "power_w"}


def test_selected_launches_keep_their_place_in_the_run(nvidia_tools):
    nvidia_tools.profile = launches("a", "b", "b", "b")
    frame = tracekit.measure([sys.executable], repeats=1, kernel="b", launches="5-6,8")
    assert frame["launch"].unique().sort().to_list() == [6, 8]
    assert "--launch-skip 4 --launch-count 4" in nvidia_tools.calls[0]


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - no permission", [], "NVreg_RestrictProfilingToAdminUsers=0"),
        ("==ERROR== The application returned an error code (3).", [], "returned an error code (3)"),
        ("==WARNING== No kernels were profiled.", [], "launched no kernel"),
        (launches("a"), ["--kernel", "z*z"], "launched no selected kernel"),
        ("", ["--repeats", "0"], "at least 1"),
    ],
)
def test_failures_are_explained(cli, nvidia_tools, tmp_path, log, options, message):
    nvidia_tools.profile = log
    result = cli("measure", "-o", tmp_path / "hw.arrow", *options, sys.executable)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_a_missing_profiler_is_named(nvidia_tools):
    nvidia_tools.remove("ncu")
    with pytest.raises(tracekit.InputError, match="Nsight Compute"):
        tracekit.measure([sys.executable])
