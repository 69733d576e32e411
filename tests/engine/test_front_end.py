"""Register banks, the instruction and constant caches, fences and sleeps, on the card in `paper.toml`."""

from dataclasses import replace

import numpy as np

from tests.paper import cycles, executions, issues, kernel, lanes, op, row
from tracekit.trace.executions import Executions
from tracekit.trace.pack import pack
from tracekit.trace.program import Control

BANKED = {"registers.even_odd_banks": True, "issue.control_codes": True}
# A stretch is four instructions of 8 bytes.
STREAMED = {"fetch.miss_cycles": 100, "fetch.stream_cycles": 3, "fetch.jump_cycles": 50}


def times(warp, settings):
    return [cycle for cycle, _ in issues(kernel(warp), settings)]


def fma(sources):
    names = sources.replace(".reuse", "").replace(",", "")
    return op(f"FFMA R9 = {names}", operands=f"R9, {sources}", control=Control(1, False, -1, -1, 0, 0))


def test_each_bank_reads_one_register_a_cycle():
    assert times([fma("R0, R2, R4")] * 4, BANKED)[:4] == [0, 2, 5, 8]
    assert times([fma("R0, R2, R5")] * 4, BANKED)[:4] == [0, 1, 3, 5]


def test_a_reused_register_is_not_read_again():
    assert times([fma("R0.reuse, R2, R5")] * 4, BANKED)[:4] == [0, 1, 2, 3]


def test_straight_code_streams_in_behind_the_first_miss():
    assert times(["NOP"] * 8, STREAMED)[::4] == [100, 100 + 12, 100 + 24]


def twice(length):
    """A kernel that runs through `length` instructions, its EXIT among them, twice."""
    _, once = executions([["NOP"] * (length - 1)])
    chunks = list(pack([Executions(np.tile(once.rows, 2), once.lanes)], 1))
    return replace(kernel(["NOP"] * (length - 1)), chunks=lambda: iter(chunks))


def test_a_loop_that_outgrows_the_instruction_cache_is_fetched_again():
    first_pass = 100 + 2 * 12 + 4
    assert cycles(twice(12), STREAMED | {"fetch.cache_bytes": 96}) == first_pass + 12
    assert cycles(twice(12), STREAMED | {"fetch.cache_bytes": 64}) == first_pass + 50 + 2 * 12 + 4
    outer = {"fetch.outer_cache_bytes": 64, "fetch.outer_stream_cycles": 5, "fetch.outer_jump_cycles": 200}
    assert cycles(twice(12), STREAMED | outer | {"fetch.cache_bytes": 64}) == first_pass + 200 + 2 * 20 + 4


def test_each_line_of_constants_misses_once():
    warp = [
        op(f"MOV R{n} =", operands=f"R{n}, c[0x0][{at:#x}]") for n, at in enumerate([0x200, 0x23C, 0x240])
    ]
    assert times(warp, {"fetch.constant_line_cycles": 60})[:3] == [60, 61, 62 + 60]


def test_a_fence_takes_as_long_as_its_scope():
    scopes = {"fences.block_cycles": 7, "fences.system_cycles": 90}
    assert [times([f"MEMBAR.SC.{scope}"], scopes)[1] for scope in ("CTA", "GPU", "SYS")] == [7, 50, 90]


def test_a_fence_can_overlap_the_stores_that_it_waits_for():
    warp = [op("STG.E R0 R1", lanes()), "MEMBAR.SC.GPU"]
    assert times(warp, {})[2] == 200 + 50
    assert times(warp, {"fences.overlap_stores": True})[2] == 200


def test_the_fences_of_an_sm_take_turns():
    assert cycles(kernel(*[["MEMBAR.SC.GPU"]] * 3), {"fences.interval_cycles": 20}) == 2 * 20 + 50 + 1


def test_a_sleep_takes_half_of_what_it_asks_for():
    found = [times([op("NANOSLEEP", immediate=ns)], {"issue.sleep_cycles": 30})[1] for ns in (0, 500)]
    assert found == [30, 250]


def test_a_direct_copy_takes_no_pass_through_shared_memory():
    copy = kernel([op("LDGSTS.E.BYPASS", lanes(), lanes())])
    found = [row(copy, {"load_store.direct_copies": direct})["shared_wavefronts"] for direct in (False, True)]
    assert found == [1, 0]
