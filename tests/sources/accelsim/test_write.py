import lzma
from dataclasses import replace
from pathlib import Path

import pytest

from tracekit import InputError, export_accelsim, open_trace

BUNDLED = Path(__file__).parents[3] / "traces" / "h100"


def body(text):
    return [line.strip() for line in text[text.index("#BEGIN_TB") :].splitlines() if line]


def test_the_export_has_the_tracers_own_lines(tmp_path):
    source = BUNDLED / "vecadd_small"
    export_accelsim(open_trace(source), tmp_path)
    original = lzma.decompress((source / "kernel-1.traceg.xz").read_bytes()).decode()
    assert body((tmp_path / "kernel-1.traceg").read_text()) == body(original)
    assert (tmp_path / "kernelslist.g").read_text() == (source / "kernelslist.g").read_text().replace(
        ".xz", ""
    )


def test_strides_are_written_only_where_accel_sim_reads_them(kernel_file, tmp_path):
    lines = [
        "9 0000 00000015 1 R2 LDG.E 1 R4 4 2 0x100 4 4 0",
        "9 0010 00000006 1 R2 LDG.E 1 R4 4 2 0x100 4294967296 0",
        "9 0020 00000100 1 R2 LDG.E 1 R4 4 2 0x100 0",
        "9 0030 00000700 0 STG.E 2 R4 R255 4 1 0x100 -4 -1",
        "0 0040 00000000 1 R2 LDG.E 1 R4 4 1 0x0 0 0",
        "0 0050 ffffffff 0 SHFL.DOWN 2 R3 R6 0 31",
    ]
    export_accelsim(open_trace(kernel_file(*lines, header={"enable lineinfo": 1})), tmp_path / "out")
    assert body((tmp_path / "out" / "kernel-1.traceg").read_text())[4:-1] == lines


@pytest.mark.parametrize(
    "name", ["v3-sm70-cublas-gemv", "v4-sm61-matmul", "h100-raw", "v3-sm70-torch-normal"]
)
def test_outside_traces_round_trip(shared, tmp_path, rows, name):
    trace = open_trace(shared / "traces" / name)
    export_accelsim(trace, tmp_path, compress=True)
    again = open_trace(tmp_path)
    assert rows(again) == rows(trace)
    assert set(again[0].program) == set(trace[0].program)
    assert replace(again[0].launch, notes={}) == replace(trace[0].launch, notes={})


def test_a_failed_export_leaves_the_earlier_one(kernel_file, tmp_path):
    def broken():
        raise InputError("damaged")

    kernel, folder = open_trace(kernel_file("0000 ffffffff 0 EXIT 0 0 0"))[0], tmp_path / "out"
    folder.mkdir()
    (folder / "kernel-1.traceg").write_text("earlier")
    with pytest.raises(InputError):
        export_accelsim([kernel, replace(kernel, chunks=broken)], folder)
    assert [path.read_text() for path in folder.iterdir()] == ["earlier"]
