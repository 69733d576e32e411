"""The whole route, on a real GPU: pytest -m gpu."""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import tracekit
from tracekit import InputError, TracekitWarning
from tracekit.toolkit import run_tool

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU"),
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    binary = tmp_path_factory.mktemp("build") / "programs"
    source = Path(__file__).with_name("programs.cu")
    run_tool("nvcc", "-O3", "-lineinfo", "-rdc=true", "-arch=native", source, "-o", binary)
    return binary


@pytest.fixture
def output(tmp_path):
    return tmp_path / "trace.arrow"


def stores(kernel):
    view = tracekit.flat_view([kernel]).collect()
    return view["opcode"].cast(str).str.starts_with("STG").sum()


def test_counts_agree_with_a_measurement(program, output):
    with pytest.warns(TracekitWarning, match="printf"):
        trace = tracekit.capture([program, "paths"], output)
    frame = tracekit.measure([program, "paths"], repeats=2)
    assert [kernel.launch.name for kernel in trace] == ["collatz", "nested", "calls", "cases"]
    assert trace[2].launch.shared_bytes == 192
    assert all(i.control and i.line for i in trace[1].program)
    for column in ("device", "driver", "sm_clock_hz", "memory_clock_hz"):
        assert frame[column].null_count() == 0
    measured = frame.filter(metric="warp_instructions", repeat=1)["value"]
    for launch in (0, 1, 3):  # the profiler also counts inside printf
        assert len(tracekit.flat_view([trace[launch]]).collect()) == pytest.approx(measured[launch], rel=0.01)


def test_launches_are_selected_and_keep_their_numbers(program, output):
    with warnings.catch_warnings(action="error", category=TracekitWarning):
        trace = tracekit.capture([program, "many"], output, kernel="fi*", launches="64-65,70")
    assert [(kernel.launch.number, stores(kernel)) for kernel in trace] == [(64, 2), (65, 3), (70, 3)]
    frame = tracekit.measure([program, "many"], repeats=1, launches="64-65,70")
    assert sorted(frame["launch"].unique()) == [64, 65, 70]


def test_graph_nodes(program, output):
    trace = tracekit.capture([program, "graph"], output)
    assert [(k.launch.name, k.launch.shared_bytes, stores(k)) for k in trace] == [
        ("fill", 64, 2),
        ("nested", 0, 1),
    ] * 2


def test_child_processes_share_one_numbering(program, output):
    script = "import subprocess, sys; [subprocess.run([sys.argv[1], 'paths']) for _ in range(2)]"
    with warnings.catch_warnings(action="error", category=TracekitWarning):
        trace = tracekit.capture([sys.executable, "-c", script, program], output, kernel="nested")
    assert [kernel.launch.number for kernel in trace] == [2, 6]


def test_a_kernel_that_outgrows_the_buffer_is_refused_with_the_size_it_needs(program, output):
    with pytest.raises(InputError, match=r"launch 2 .*--buffer-mib 6\. Kept"):
        tracekit.capture([program, "growing"], output, buffer_mib=1, counts=False)
    assert [kernel.launch.number for kernel in tracekit.read_trace(output)] == [1, 3]
    assert stores(tracekit.capture([program, "growing"], output, buffer_mib=6, counts=False)[1]) == 2**17


def test_a_crash_keeps_finished_kernels(program, output):
    command = [sys.executable, "-m", "tracekit", "capture", "-o", output, "--", program, "crash"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Aborted" in done.stderr
    assert stores(tracekit.read_trace(output)[0]) == 1


def test_a_program_that_changes_between_runs_is_noticed(program, output, tmp_path):
    with pytest.warns(TracekitWarning, match="behaved differently"):
        trace = tracekit.capture([program, "fickle", tmp_path / "runs"], output)
    assert stores(trace[0]) == 10


def test_carried_caches(program):
    frame = tracekit.measure([program, "paths"], repeats=1, kernel="nested", caches="carry")
    assert frame.select("name", "caches").unique().rows() == [("nested", "carry")]


def test_a_training_step_is_traced_and_computes_the_same(output, capfd):
    pytest.importorskip("torch")
    command = [sys.executable, Path(__file__).with_name("train.py")]
    with pytest.warns(TracekitWarning) as caught:
        trace = tracekit.capture(command, output)
    subprocess.run(command, check=True)
    traced, plain = (line for line in capfd.readouterr().out.splitlines() if line.startswith("sums"))
    assert list(map(float, traced.split()[1:])) == pytest.approx(
        list(map(float, plain.split()[1:])), rel=1e-3
    )
    assert len(trace) > 30
    if trace[0].launch.architecture == 90:
        assert any("does not model: HGMMA" in str(warning.message) for warning in caught)
