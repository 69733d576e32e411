"""The files in v1/ are never rewritten: every later tracekit must read them as these tests say."""

import shutil
from pathlib import Path

import pytest

import tracekit
from tracekit.trace.program import Control, Register

V1 = Path(__file__).parent / "v1"
pytestmark = pytest.mark.filterwarnings("ignore:card lacks")


def test_trace():
    first, second = tracekit.read_trace(V1 / "trace.arrow")
    launch = first.launch
    assert (launch.name, launch.grid, launch.block) == ("_Z4copyPd", (2, 1, 1), (32, 1, 1))
    assert (launch.registers, launch.shared_bytes, launch.carve_out_bytes) == (16, 256, 16384)
    assert (launch.architecture, launch.origin, launch.caches) == (90, "generated", "cold")
    assert (launch.stream, launch.context, launch.shared_base, launch.local_base) == (3, 5, 1 << 40, 1 << 41)
    assert launch.copies == (("host_to_device", 0x1000, 8192),)
    assert (launch.functions[1], launch.notes) == ("step", {"purpose": "a compatibility fixture"})
    assert (launch.number, second.launch.number, second.program) == (1, 3, first.program)

    load, store, _, add, barrier, _ = first.program
    assert (load.text, load.file, load.line) == ("LDG.E.64 R4, desc[UR4][R2.64]", "copy.cu", 7)
    assert (load.destinations, load.control) == ((Register("R4", 2),), Control(2, True, 1, -1, 0, 0))
    assert (store.guard, store.space, add.immediate, add.function) == ("!P0", "shared", -4, 1)
    assert (barrier.barrier, barrier.barrier_threads) == (1, 32)

    rows = tracekit.flat_view(second).filter(block=1).collect().to_dicts()
    assert [row["instruction"] for row in rows] == [0, 0, 0, 0, 1, 2, 3, 4, 5]
    assert [row["addresses"] for row in rows[:4]] == [
        list(range(start, start + 256, 8)) for start in range(0x2000, 0x2400, 256)
    ]
    assert [rows[4][key] for key in ("mask", "active", "inferred", "addresses")] == [5, 7, True, [12, 4]]
    assert (rows[5]["addresses"][1], rows[5]["shared_addresses"][1]) == (0x8004, 132)


def test_results():
    results = tracekit.read_results(V1 / "results.arrow")
    assert results.kernels.select("launch", "gpu", "scheduler", "cycles", "dram_read_bytes").rows() == [
        (launch, "card", "gto", 5964, 2176) for launch in (1, 3)
    ]
    assert results.kernels["time_s"][0] == pytest.approx(3.8627e-6, rel=1e-4)
    assert results.settings.row(0) == (1, "mshr.entries", "8")
    assert results.stalls.filter(launch=3, cause="memory")["warp_cycles"].item() == 1100
    assert results.counters.row(0) == (1, "global_load_requests", 10)
    assert results.energy.row(0) == (1, "static", pytest.approx(1.61e-4, rel=0.01))
    assert results.instructions.select("line", "executed", "fetch").row(0) == (7, 8, 400)
    assert results.activity["cycle"][0] == 264
    assert results.timeline.row(1) == (1, 0, 0, 0, 200, 201, "issued", 0)


def test_measurements():
    frame = tracekit.read_measurements(V1 / "measurements.arrow")
    assert frame.height == 4
    assert frame.row(2, named=True) == {
        "source": "made up",
        "line": 4,
        "repeat": 0,
        "launch": 3,
        "name": "copy(double*)",
        "invocations": None,
        "grid": [2, 1, 1],
        "block": [32, 1, 1],
        "device": "H100 80GB HBM3",
        "compute_capability": "9.0",
        "driver": "580.1",
        "sm_clock_hz": 1.98e9,
        "memory_clock_hz": 2.619e9,
        "caches": "cold",
        "parameters": [{"key": "build", "value": "release"}],
        "metric": "time_s",
        "value": 2.5e-6,
        "unit": "s",
    }


def test_gpu_file():
    card = tracekit.load_gpu(V1 / "card.toml")
    assert (card.name, card.architecture, card.sm.count, card.l2.latency_cycles) == ("card", 20, 4, 222)
    assert (card.shared.carve_outs_bytes, card.instructions["fp32"].latency_cycles) == ((16384, 32768), 11)
    assert (card.scheduler.name, card.mshr.parameters["table"]["entries"]) == ("gto", 24)
    standings = [card.provenance[key].standing for key in ("sm.count", "l2.latency_cycles", "scheduler.name")]
    assert standings == ["assumed", "measured", "fitted"]


def test_study_file():
    report = tracekit.run_study(V1 / "study.toml", jobs=1)
    assert report.passed and report.page.title == "A study from format version 1"
    assert [(kind, finding.title) for kind, finding in report.findings] == [
        ("accuracy", "Accuracy"),
        ("table", "Every point"),
    ]
    swept = report.kernels.filter(name="loads").select("scheduler", "parameter.warps", "mshr.entries")
    assert sorted(swept.rows()) == [(s, w, e) for s in ("gto", "lrr") for w in (1, 2) for e in (8, 24)]


@pytest.mark.parametrize("name", ["trace.arrow", "results.arrow", "measurements.arrow"])
def test_a_newer_format_asks_for_an_upgrade(cli, tmp_path, name):
    newer = Path(shutil.copy(V1 / name, tmp_path))
    newer.write_bytes(newer.read_bytes().replace(b"\1\0\0\0" + b"1\0", b"\1\0\0\0" + b"9\0"))
    done = cli("info", newer)
    assert done.exit_code == 2 and "format version 9 is newer" in done.stderr
