import json

import pytest

from tracekit import InputError, TracekitWarning, flat_view, open_trace

CONTEXT = "MEMTRACE: CTX 0x000055d0c0ffee00 - "


def launch(number):
    return (
        f"{CONTEXT}LAUNCH - Kernel pc 0x00007f0000000100 - Kernel name add(float*, int)"
        f" - grid launch id {number} - grid size 2,1,1 - block size 64,1,1"
        " - nregs 12 - shmem 128 - cuda stream id 0"
    )


def access(number, block, slot, opcode, *addresses):
    lanes = "".join(f"0x{address:016x} " for address in (*addresses, *[0] * (32 - len(addresses))))
    return f"{CONTEXT}grid_launch_id {number} - CTA {block},0,0 - warp {slot} - {opcode} - {lanes}"


def saved(tmp_path, *lines):
    (tmp_path / "run.log").write_text("\n".join(lines) + "\n")
    return tmp_path / "run.log"


@pytest.mark.parametrize("first_id", [0, 1])
def test_accesses_among_the_programs_own_output(tmp_path, first_id):
    path = saved(
        tmp_path,
        "MEMTRACE: STARTING CONTEXT 0x55d0c0ffee00",
        launch(first_id),
        access(0, 1, 9, "LDG.E.64", 0x100, 0, 0x110),
        "result: " + access(0, 0, 5, "STS", 0, 4),
        launch(first_id + 1),
        access(0, 1, 8, "LDG.E.64", 0x200),
        "done",
        access(1, 0, 0, "STG.E", 0x300),
    )
    with pytest.warns(TracekitWarning, match="memory instructions only"):
        trace = open_trace(path)
    assert flat_view(trace).select(
        "launch", "block", "warp", "width", "mask", "inferred", "addresses"
    ).collect().rows() == [
        (1, 0, 0, 4, 0b011, True, [0, 4]),
        (1, 1, 0, 8, 0b101, False, [0x100, 0x110]),
        (1, 1, 1, 8, 0b001, False, [0x200]),
        (2, 0, 0, 4, 0b001, False, [0x300]),
    ]
    assert (trace[0].launch.name, trace[0].launch.shared_bytes) == ("add(float*, int)", 128)


@pytest.mark.parametrize(
    "line, cause",
    [
        (access(0, 0, 0, "LDG.E", 8)[:-6], "expected 32 addresses"),
        (access(0, 0, 0, "LDG.E", 8)[:60], "neither a whole launch"),
        (access(0, 2, 0, "LDG.E", 8), "outside the grid"),
        (access(4, 0, 0, "LDG.E", 8), "no LAUNCH line"),
        (launch(0), "appears twice"),
        (launch(1).replace("nregs 12", "nregs 999"), "registers is 999"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        open_trace(saved(tmp_path, launch(0), access(0, 0, 0, "LDG.E", 8), line))


@pytest.mark.parametrize("gpu", ["gtx580", "h100"])
def test_an_import_replays_with_its_traffic(cli, tmp_path, gpu):
    loads = [access(0, block, 4, "LDG.E", *range(0x1000, 0x1080, 4)) for block in (0, 1)]
    path = saved(tmp_path, launch(0), *loads, access(0, 1, 5, "STG.E", 0x2000), access(0, 0, 4, "STS", 0, 4))
    assert "memory instructions only" in cli("import", path, "-o", tmp_path / "run.arrow").stderr
    done = cli("replay", tmp_path / "run.arrow", "--gpu", gpu, "--json")
    assert "its cycles are not the kernel's" in done.stderr
    [kernel] = json.loads(done.stdout)["kernels"]
    counts = ["warp_instructions", "global_load_sectors", "global_store_sectors", "dram_read_bytes"]
    assert [kernel[name] for name in counts] == [4, 8, 1, 128]
