"""Each example shows its intended effect."""

import pytest

import tracekit
from tests.paper import ROOT, kernel, load, random_warps, row, use

THROTTLE = f"{ROOT}/examples/throttle.py:Throttle"
BARRIER_FIRST = f"{ROOT}/examples/barrier_first.py:BarrierFirst"
OVERFLOW = f"{ROOT}/examples/overflow.py:Overflow"


def sweeps(warps, lines, times):
    """Each warp reads lines of its own again and again."""
    once = [
        [step for line in range(lines) for step in (load(1, warp * lines + line), use(1))]
        for warp in range(warps)
    ]
    return kernel(*(each * times for each in once))


def test_throttling_stops_l1_from_thrashing():
    thrashing = sweeps(warps=8, lines=4, times=40)  # 32 lines, where L1 holds 16
    plain, throttled = (row(thrashing, {"l2.bytes": 0}, scheduler=name) for name in ("oldest", THROTTLE))
    assert plain["l1_hit_sectors"] < 0.1 * plain["global_load_sectors"]
    assert throttled["l1_hit_sectors"] > 0.7 * plain["global_load_sectors"]
    assert throttled["scheduler.cuts"] > 0 and throttled["cycles"] < 0.7 * plain["cycles"]


def test_throttling_leaves_a_kernel_that_fits_alone():
    plain, throttled = (row(sweeps(4, 4, 10), scheduler=name) for name in ("oldest", THROTTLE))
    assert (throttled["scheduler.cuts"], throttled["cycles"]) == (0, plain["cycles"])


def test_favouring_a_block_near_its_barrier_shortens_the_wait():
    blocks = kernel(["FADD R1 = R0", use(1), *["NOP"] * 100], ["FADD R1 = R0", use(1), *["NOP"] * 100],
                    ["BAR.SYNC"], [*["NOP"] * 30, "BAR.SYNC"], blocks=2)  # fmt: skip
    plain, hurried = (row(blocks, scheduler=name) for name in ("oldest", BARRIER_FIRST))
    assert plain["barrier"] > 200 and hurried["barrier"] == (31 + 4) + 4
    assert hurried["scheduler.hurried"] == 31


def test_overflowing_requests_go_on_late_and_past_l1():
    twice = kernel([load(1, 0), load(2, 1), use(2), load(3, 0), load(4, 1), use(4)])
    found = row(twice, {"mshr.entries": 1}, mshr=OVERFLOW)
    assert (found["mshr.overflows"], found["mshr_full"], found["l1_hit_sectors"]) == (1, 0, 4)
    assert found["active_cycles"] == (1 + 500 + 20) + (2 + 200) + 2
    assert row(twice, {"mshr.entries": 1, "mshr.buffer_entries": 0}, mshr=OVERFLOW)["mshr_full"] > 400


@pytest.mark.parametrize("scheduler", [THROTTLE, BARRIER_FIRST], ids=["throttle", "barrier_first"])
def test_they_finish_any_kernel(scheduler):
    warps = random_warps(5, blocks=12, warps_per_block=6)
    found = row(kernel(*warps, blocks=12), {"issue.schedulers": 2}, scheduler=scheduler, mshr=OVERFLOW)
    assert found["warp_instructions"] == sum(len(warp) + 1 for warp in warps)


def test_the_larger_l1_holds_what_the_cards_own_cannot():
    reads = sweeps(warps=8, lines=32, times=3)  # 32 KiB
    own, larger = (tracekit.replay(reads, gpu).kernels for gpu in ("gtx580", ROOT / "examples/big-l1.toml"))
    assert own["l1_hit_sectors"].item() < larger["l1_hit_sectors"].item() == 2 * 256 * 4
    assert larger["gpu"].item() == "big-l1"
