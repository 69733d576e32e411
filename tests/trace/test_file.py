import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tracekit import InputError, read_trace, write_trace
from tracekit.trace import file
from tracekit.trace.chunk import END, LOOP
from tracekit.trace.program import Register


def contents(trace):
    return [
        (
            kernel.launch,
            kernel.program,
            [[array.tobytes() for array in arrays(chunk)] for chunk in kernel.chunks()],
        )
        for kernel in trace
    ]


def arrays(chunk):
    """Field by field, because padding is not part of a record's value."""
    for array in vars(chunk).values():
        yield from [array[name] for name in array.dtype.names] if array.dtype.names else [array]


def test_kernels_round_trip_across_batches(kernel, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "_BATCH_ROWS", 2)
    extreme = replace(chunk, offsets=np.array([2**63 - 1, -(2**63)]))
    trace = [
        kernel,
        replace(kernel, program=(), chunks=lambda: iter(())),
        kernel,
        replace(kernel, chunks=lambda: iter([extreme])),
    ]
    write_trace(trace, tmp_path / "t.arrow")
    stored = read_trace(tmp_path / "t.arrow")
    assert contents(stored) == contents(trace)
    assert contents(stored[-2:]) == contents(trace[-2:])
    for array in vars(next(stored[0].chunks())).values():
        assert array.flags.writeable and array.flags.c_contiguous


def test_polars_opens_the_file(kernel, tmp_path):
    write_trace([kernel], tmp_path / "t.arrow")
    assert pl.read_ipc(tmp_path / "t.arrow")["launch"].struct["name"].drop_nulls().to_list() == ["tiny"]


@pytest.mark.parametrize(
    "array, field, index, value, cause",
    [
        ("warps", "script", 1, 1, "script that does not exist"),
        ("warps", "script", 1, -1, "script that does not exist"),
        ("warps", "first_offset", 1, 2, "fewer offsets"),
        ("warps", "first_offset", 1, 9, "offsets are out of range"),
        ("scripts", "steps", 0, 5, "steps are out of range"),
        ("scripts", "steps", 0, 3, "belong to no script"),
        ("scripts", "accesses", 0, 0, "do not match"),
        ("steps", "first", 3, 2, "outside the program"),
        ("steps", "first", 1, -1, "outside the program"),
        ("steps", "count", 3, 2**31 - 1, "outside the program"),
        ("steps", "count", 0, 0, "no trips"),
        ("steps", "kind", 1, END, "is empty"),
        ("steps", "kind", 3, LOOP, "never ends"),
        ("steps", "kind", 3, 9, "unknown kind"),
        ("steps", "active", 1, 1, "not active"),
        ("accesses", "pattern", 0, 1, "does not exist"),
        ("accesses", "group", 0, -1, "does not exist"),
        ("accesses", "group", 0, 2**31 - 1, "fewer offsets"),
        ("blocks", ..., 1, 3, "outside the grid"),
        ("blocks", ..., 1, 0, "out of order"),
    ],
)
def test_bad_indices_behind_good_checksums_are_refused(
    kernel, chunk, tmp_path, monkeypatch, array, field, index, value, cause
):
    monkeypatch.setattr("tracekit.trace.columns._offset_groups", lambda warps, count: np.zeros(count))
    getattr(chunk, array)[field][index] = value
    with file.trace_writer(tmp_path / "t.arrow") as writer:
        writer.add_chunk(chunk)
        writer.end_kernel(kernel.launch, kernel.program)
    monkeypatch.undo()
    with pytest.raises(InputError, match=f"t.arrow: kernel 1 is damaged: .*{cause}"):
        contents(read_trace(tmp_path / "t.arrow"))


@pytest.mark.parametrize(
    "change",
    [
        {"sources": (Register("R254", 4),)},
        {"sources": (Register("X1"),)},
        {"guard": "P9"},
        {"barrier": 16},
        {"function": 1},
    ],
)
def test_a_bad_program_is_not_written(kernel, tmp_path, change):
    program = kernel.program[0]._replace(**change), kernel.program[1]
    with pytest.raises(InputError, match="instruction 0"):
        write_trace([replace(kernel, program=program)], tmp_path / "t.arrow")
    assert not list(tmp_path.iterdir())


def test_a_flipped_or_cut_file_is_refused_or_reads_the_same(kernel, tmp_path):
    path = tmp_path / "t.arrow"
    write_trace([kernel], path)
    clean, expected, rng, refused = path.read_bytes(), contents([kernel]), random.Random(1), 0
    for trial in range(300):
        at = rng.randrange(len(clean))
        path.write_bytes(
            clean[:at] + (bytes([clean[at] ^ 1 << rng.randrange(8)]) + clean[at + 1 :]) * (trial > 20)
        )
        try:
            assert contents(read_trace(path)) == expected
        except InputError:
            refused += 1
    assert refused > 100
