import lzma
from pathlib import Path

import pytest

from tracekit import TracekitWarning, flat_view, kernel_counts, open_trace
from tracekit.sources.accelsim import kernel_file as reader
from tracekit.trace.kernel import Copy
from tracekit.trace.program import Register

BUNDLED = Path(__file__).parents[3] / "traces" / "h100"
EXIT = "0ff0 ffffffff 0 EXIT 0 0 0"


def column(trace, name):
    return flat_view(trace).collect()[name].to_list()


@pytest.mark.parametrize(
    "mask, payload, addresses",
    [
        ("00000005", "0 0x100 0x40", [0x100, 0x40]),
        ("00060000", "1 0x100 -8", [0x100, 0xF8]),
        ("8000000a", "2 0x100 4 -12", [0x100, 0x104, 0xF8]),
        ("00000010", "2 0x0", [0]),
        ("00000003", "2 0x10 4294967296", [0x10, 0x100000010]),
        ("00000000", "1 0x0 0", []),
        ("00000000", "0", []),
    ],
)
def test_address_encodings_leave_the_immediate_alone(kernel_file, mask, payload, addresses):
    trace = open_trace(kernel_file(f"0000 {mask} 1 R2 LDG.E 1 R4 4 {payload} -10"))
    assert column(trace, "addresses") == [addresses]
    assert trace[0].program[0].immediate == -10


@pytest.mark.parametrize(
    "version, line_info, line, immediate",
    [
        ("1.2", 0, "0 0 0 0 0010 00000001 1 R2 LDG.E 1 R4 4 0 0x0000000000000100", None),
        (3, 0, "0010 00000001 1 R2 LDG.E 1 R4 4 2 0x100", None),
        (4, 0, "0010 00000001 1 R2 LDG.E 1 R4 4 2 0x100", None),
        (4, 1, "1234 0010 00000001 1 R2 LDG.E 1 R4 4 2 0x100 7", 7),
        (5, 0, "17 3 0010 00000001 1 R2 LDG.E 1 R4 4 2 0x100 7", 7),  # with the SM and its warp slot
    ],
)
def test_each_version_of_the_line(kernel_file, rows, version, line_info, line, immediate):
    trace = open_trace(
        kernel_file(line, header={"accelsim tracer version": version, "enable lineinfo": line_info})
    )
    assert rows(trace) == [(0, 0, 0x10, "LDG.E", 1, [0x100])]
    assert (trace[0].program[0].line, trace[0].program[0].immediate) == (1234 * line_info, immediate)


def test_wide_operands_and_results_listed_as_sources(kernel_file):
    load, shuffle = open_trace(
        kernel_file(
            "0000 ffffffff 1 R4 LDG.E.128 1 R2 16 1 0x0 16 0", "0010 ffffffff 0 SHFL.DOWN 2 R3 R6 0 31"
        )
    )[0].program
    assert (load.destinations, load.sources) == ((Register("R4", 4),), (Register("R2", 2),))
    assert (shuffle.destinations, shuffle.sources) == ((Register("PT"), Register("R3")), (Register("R6"),))


def test_generic_accesses_take_the_space_of_their_window(kernel_file):
    bases = ("0x7f0200000010", "0x7f0100fffd00", "0x7f0300000000")
    trace = open_trace(kernel_file(*(f"0000 ffffffff 1 R2 LD.E 1 R4 4 1 {base} 4 0" for base in bases)))
    assert column(trace, "space") == ["shared", "local", "global"]
    assert column(trace, "function") == [0, 0, 0]


def test_a_callee_whose_pc_collides_is_another_function(kernel_file):
    trace = open_trace(kernel_file("0000 ffffffff 0 CALL.ABS 0 0 0", "0000 ffffffff 0 RET.ABS 1 R20 0 0"))
    assert column(trace, "function") == [0, 1]
    assert len(trace[0].launch.functions) == 2


@pytest.mark.parametrize("rows_at_a_time", [1, 3, 1000])
def test_the_two_lines_of_an_async_copy_become_one_instruction(kernel_file, monkeypatch, rows_at_a_time):
    monkeypatch.setattr(reader, "_ROWS", rows_at_a_time)
    sides = [
        f"0000 00000001 0 LDGSTS.E 2 R1 R2 4 2 {address} 0" for address in ("0x10", "0x900", "0x14", "0x904")
    ]
    raw = "".join(f"0 0 0 {warp} {line} \n" for line in [*sides, EXIT] for warp in (1, 0))
    both = open_trace(kernel_file(body=raw, name="kernel-1.trace", header={"block dim": "(64,1,1)"}))
    assert column(both, "addresses") == [[0x900], [0x904], None] * 2
    assert column(both, "shared_addresses") == [[0x10], [0x14], None] * 2
    assert column(open_trace(kernel_file(*sides, EXIT)), "addresses") == [[0x900], [0x904], None]
    assert column(open_trace(kernel_file(sides[1], EXIT)), "shared_addresses") == [None, None]


def test_unknown_opcodes_are_kept_and_counted(kernel_file):
    with pytest.warns(TracekitWarning, match=r"2 warp instructions have unknown opcodes.*FROB \(2\)"):
        trace = open_trace(kernel_file("0000 ffffffff 0 FROB.X 0 0 0", "0010 00000000 0 FROB 0 0 0", EXIT))
    assert kernel_counts(trace)["warp_instructions", "unmodelled_instructions"].row(0) == (3, 2)


def test_a_list_gives_order_and_copies_and_finds_compressed_files(kernel_file, tmp_path):
    kernel_file(EXIT, name="kernel-7-ctx_0xab.traceg", header={"kernel id": 7})
    second = kernel_file(EXIT, name="kernel-1-ctx_0xcd.traceg")
    Path(f"{second}.xz").write_bytes(lzma.compress(second.read_bytes()))
    second.unlink()
    commands = [
        "cudaMalloc,0x10,8",
        "kernel-7-ctx_0xab.traceg",
        "",
        "MemcpyHtoD,0x00007f0000000010,64",
        second.name,
    ]
    (tmp_path / "kernelslist.g").write_text("\r\n".join(commands))
    assert [(k.launch.number, k.launch.context, k.launch.copies) for k in open_trace(tmp_path)] == [
        (7, 0xAB, ()),
        (8, 0xCD, (Copy("host_to_device", 0x7F0000000010, 64),)),
    ]


def test_a_folder_without_a_list_takes_each_launch_once_in_numeric_order(kernel_file, tmp_path):
    for number in 10, 2:
        kernel_file(EXIT, name=f"kernel-{number}.traceg", header={"kernel id": number})
    kernel_file(body="not read", name="kernel-2.trace")
    assert [kernel.launch.number for kernel in open_trace(tmp_path)] == [2, 10]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b" \n", b"\n").rstrip(),
        lambda text: b"My trace\n\n" + text.replace(b"\n", b"\n\n"),
        lambda text: text.replace(b" R", b"\tR"),
        bytes.lower,
        bytes.upper,
    ],
)
def test_a_file_saved_another_way_reads_the_same(kernel_file, rows, resave):
    path = kernel_file("00a0 0000000f 1 R2 LDG.E.64 1 R4 8 1 0xabc0 8 0", EXIT)
    clean = open_trace(path)
    path.write_bytes(resave(path.read_bytes()))
    resaved = open_trace(path)
    assert (rows(resaved), resaved[0].program) == (rows(clean), clean[0].program)


@pytest.mark.parametrize("name", ["vecadd_small", "chase_l1", "strided"])
def test_bundled_traces_equal_a_plain_reading(name, rows, plain_reading):
    assert rows(open_trace(BUNDLED / name)) == plain_reading(BUNDLED / name / "kernel-1.traceg.xz")


@pytest.mark.parametrize(
    "pattern",
    [
        "h100-raw/*.trace",
        "v1-*/*.xz",
        "v3-sm61-*/*.xz",
        "v3-sm70-bfs/kernel-[579].*",
        "v3-sm70-cublas-[gr]*/kernel-*",
        "v3-sm70-torch-*/kernel-*",
        "v4-*/kernel-*",
        "v5-sm75-lineinfo-raw/kernel-*",
        "v5-sm90-*/kernel-1*",
    ],
)
def test_outside_traces_equal_a_plain_reading(shared, pattern, rows, plain_reading):
    paths = sorted((shared / "traces").glob(pattern))
    assert paths
    for path in paths:
        assert rows(open_trace(path)) == plain_reading(path)


def test_a_long_program_is_recognised_on_its_second_pass(kernel_file):
    lines = [f"{16 * index:04x} ffffffff 0 NOP 0 0 0" for index in range(5000)]
    assert column(open_trace(kernel_file(*lines, *lines)), "instruction") == [*range(5000)] * 2
