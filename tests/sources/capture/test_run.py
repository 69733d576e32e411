"""The command around reconstruction. Stand-ins replay what a real GPU and Nsight Compute gave."""

import shutil
import sys
from pathlib import Path

import pytest

import tracekit
from tracekit.sources.capture import build, run
from tracekit.sources.capture.cubin import Cubin
from tracekit.toolkit import run_tool

# Speaks the injected library's side of the protocol. Its second argument is the launch after which it fails.
PROGRAM = """
import os, pathlib, shutil, socket, struct, sys
source, folder = pathlib.Path(sys.argv[1]), pathlib.Path(os.environ["TRACEKIT_FOLDER"])
link = socket.socket(socket.AF_UNIX)
link.connect(str(folder / "socket"))
for listing in source.glob("*.sass"):
    shutil.copy(listing, folder)
for own, name in enumerate(["collatz", "nested", "calls", "cases"], 1):
    link.send(f"{name}\\n".encode())
    if number := struct.unpack("q", link.recv(8))[0]:
        for suffix in ("events", "patterns", "launch"):
            shutil.copy(source / f"{own}.{suffix}", folder / f"{number}.{suffix}")
    if own == int(sys.argv[2]):
        sys.exit(own)
"""


@pytest.fixture
def machine(recorded, nvidia_tools, monkeypatch):
    folder = recorded("paths")[0].folder
    nvidia_tools.profile = (folder / "counts.csv").read_text()
    monkeypatch.setattr(run, "build", lambda architectures: build.Injection(Path("none"), Path("none")))
    monkeypatch.setattr(run, "disassemble", lambda launches: None)
    return lambda dies_after=0: [sys.executable, "-c", PROGRAM, folder, str(dies_after)]


def test_capture_writes_a_trace_that_replays(cli, machine, tmp_path):
    result = cli("capture", "-o", tmp_path / "app.arrow", "--", *machine())
    assert result.exit_code == 0
    assert "warning: launch 3 (calls) calls the driver's own code" in result.stderr
    assert tracekit.replay(tmp_path / "app.arrow", "h100").kernels["warp_instructions"].to_list() == [
        7825,
        338,
        809,
        170,
    ]
    launch = tracekit.read_trace(tmp_path / "app.arrow")[0].launch
    assert (launch.origin, launch.carve_out_bytes, launch.notes["driver"]) == ("captured", 32768, "580.1")


def test_only_selected_launches_are_kept_and_counted(machine, nvidia_tools, tmp_path):
    trace = tracekit.capture(machine(), tmp_path / "app.arrow", kernel="c*s", launches="4-")
    assert [(k.launch.number, k.launch.notes["counted instructions"]) for k in trace] == [(4, "170")]
    assert "--kernel-name regex:^(cases)$ --launch-skip 0 --launch-count 1" in nvidia_tools.calls[0]


def test_a_failing_program_keeps_its_finished_kernels(cli, machine, tmp_path):
    result = cli("capture", "-o", tmp_path / "app.arrow", *machine(dies_after=2))
    assert result.exit_code == 2
    assert "exited with status 2. Kept in" in result.stderr
    assert len(tracekit.read_trace(tmp_path / "app.arrow")) == 2


def test_a_refused_kernel_is_named_and_the_others_kept(cli, machine, tmp_path):
    (machine()[3] / "2.launch").write_text("name nested\nerror its records outgrew the buffer\n")
    result = cli("capture", "-o", tmp_path / "app.arrow", *machine())
    assert result.exit_code == 2
    assert "launch 2 (nested) could not be captured: its records outgrew" in result.stderr
    assert [kernel.launch.number for kernel in tracekit.read_trace(tmp_path / "app.arrow")] == [1, 3, 4]


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ('"(4, 1, 1)"', '"(5, 1, 1)"', "launch 1 (collatz) was not launched alike on the counting run"),
        ('"ID"', "==ERROR== ERR_NVGPUCTRPERM\n", "may not read the GPU's performance counters"),
    ],
)
def test_a_counting_run_that_goes_wrong_is_reported(cli, machine, nvidia_tools, tmp_path, old, new, warning):
    nvidia_tools.profile = nvidia_tools.profile.replace(old, new) if "ERROR" not in new else new
    result = cli("capture", "-o", tmp_path / "app.arrow", *machine())
    assert result.exit_code == 0
    assert warning in result.stderr
    assert "shortest" in tracekit.read_trace(tmp_path / "app.arrow")[0].launch.notes["caveats"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kernel", "absent"], "none of the 4 launches"),
        (["--launches", "x"], "cannot read the launches"),
        (["--buffer-mib", "0"], "the buffer is 0 MiB"),
        (["no-such-program"], "cannot run no-such-program"),
        ([sys.executable, "-c", ""], "launched no kernel"),
    ],
)
def test_nothing_to_capture_leaves_an_old_file_alone(cli, machine, tmp_path, options, message):
    (tmp_path / "app.arrow").write_text("old")
    result = cli("capture", "-o", tmp_path / "app.arrow", *options, *machine())
    assert (result.exit_code, (tmp_path / "app.arrow").read_text()) == (2, "old")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("nvidia-smi", "needs a machine with an NVIDIA GPU"),
        ("nvcc", "nvcc was not found"),
        ("", "sanitizer.h"),
    ],
)
def test_what_is_missing_is_named(cli, nvidia_tools, tmp_path, missing, message):
    nvidia_tools.remove(missing)
    result = cli("capture", "-o", tmp_path / "app.arrow", sys.executable)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cubin_gives_registers_and_shared_memory(tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(
        'extern "C" __global__ void k(int* p) { __shared__ volatile int s[50]; s[*p] = 1; *p = s[3]; }'
    )
    run_tool("nvcc", "-arch=sm_80", "-cubin", source, "-o", tmp_path / "k.cubin")
    cubin = Cubin(tmp_path / "k.cubin")
    assert cubin.shared_bytes("k") == 200
    assert 4 <= cubin.registers("k") <= 16
    with pytest.raises(tracekit.InputError, match="no function other"):
        cubin.listing("other")
