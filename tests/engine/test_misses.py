"""L1 has 16 lines. A load that misses L2 has its data 460 cycles after it is sent, for use at 500."""

import pytest

from tests.paper import cycles, issues, kernel, lanes, load, op, row, use
from tracekit.models import NO_WARP, Scheduler

ONE_ENTRY = {"mshr.entries": 1}
SHARED_LOAD = op("LDS R9 = R0", lanes())
POOLED = {"l1.pooled_lines": True, "l1.ways": 4, "l1.index_xor_masks": [0]}  # 64 sets of tags


def past_l1(register, line):
    return op(f"LDG.E.CG R{register} = R0", lanes(128 * line))


def last_use(source, slot, settings, **options):
    """The cycle of the instruction before the warp's exit."""
    return [cycle for cycle, issuer in issues(source, settings, **options) if issuer == slot][-2]


@pytest.mark.parametrize(("mshr", "sectors"), [("table", 4), ("unlimited", 8)])
def test_a_merged_request_sends_nothing(mshr, sectors):
    found = row(kernel(*[[past_l1(1, 0), use(1)]] * 2), mshr=mshr)
    assert (found["l2_read_sectors"], found["active_cycles"]) == (sectors, 504)


@pytest.mark.parametrize(
    ("make", "lines", "settings", "sent"),
    [
        (load, 16, {}, 15),
        (load, 17, {}, 460),
        (load, 17, {"l1.allocation": "fill"}, 16),
        (load, 9, {"l1.reservable_share": 0.5}, 460),
        (load, 17, POOLED, 460),
        (past_l1, 17, {}, 16),
        (past_l1, 17, {"l1.bypass_takes_line": True}, 460),
    ],
)
def test_a_miss_waits_for_a_line_that_awaits_no_data(make, lines, settings, sent):
    warp = [*(make(line + 1, line) for line in range(lines)), use(lines)]
    assert cycles(kernel(warp), settings) == sent + 502


def test_each_sector_of_a_line_arrives_by_itself():
    first, second, first_again = (
        op(f"LDG.E R{register} = R0", lanes(32 * sector, 0)) for register, sector in [(1, 0), (2, 1), (3, 0)]
    )
    found = issues(kernel([first, SHARED_LOAD, use(9), second, first_again, use(3), use(2)]))
    assert [cycle for cycle, _ in found] == [0, 1, 31, 32, 33, 500, 532, 533]


@pytest.mark.parametrize(
    ("refused", "replay_entries", "is_held"), [(1, 0, True), (1, 1, False), (2, 1, True)]
)
def test_a_refusal_holds_up_other_warps_unless_it_can_be_replayed(refused, replay_entries, is_held):
    missing = [[load(1, line), use(1)] for line in range(refused + 1)]
    source, settings = kernel(*missing, [SHARED_LOAD, use(9)]), {"load_store.replay_entries": replay_entries}
    taken = 461 if is_held else refused + 1
    assert last_use(source, refused + 1, settings | ONE_ENTRY, mshr="table") == taken + 30


@pytest.mark.parametrize(("replay_entries", "winner"), [(0, 2), (8, 1)])
def test_the_scheduler_chooses_among_replays_and_the_queue_keeps_its_order(replay_entries, winner):
    late = ["FADD R0 = R0", load(1, 1), use(1)]
    source = kernel([load(1, 0), use(1)], late, [load(1, 2), use(1)])
    settings = ONE_ENTRY | {"load_store.replay_entries": replay_entries}
    assert last_use(source, winner, settings, scheduler="oldest", mshr="table") == 960
    assert last_use(source, 3 - winner, settings, scheduler="oldest", mshr="table") == 1420


class NeverReplays(Scheduler):
    """Passes over a warp whose second instruction has issued, and is its next again."""

    def pick(self, sm, ready):
        for warp in ready:
            if sm.warps[warp].issued != 2 or sm.warps[warp].pc > 8:
                return warp
        return NO_WARP


def test_a_scheduler_cannot_starve_a_refused_load():
    source = kernel([load(1, 0), load(2, 1), use(2)])
    settings = ONE_ENTRY | {"load_store.replay_entries": 1}
    assert cycles(source, settings, mshr="table", scheduler=NeverReplays) == 460 + 64 + 502


def twice(lines):
    return kernel([step for line in [*lines, *lines] for step in (load(1, line), use(1))])


@pytest.mark.parametrize(("masks", "hits"), [([0], 0), ([64 * 128], 5 * 4)])
def test_five_lines_thrash_a_set_of_four_tags_unless_the_hash_parts_them(masks, hits):
    assert row(twice(range(0, 320, 64)), POOLED | {"l1.index_xor_masks": masks})["l1_hit_sectors"] == hits


def test_pooled_lines_run_out_before_the_tags():
    assert row(twice(range(16)), POOLED)["l1_evictions"] == 0
    hits = [row(twice(range(20)), POOLED | {"l1.victim_candidates": n})["l1_hit_sectors"] for n in (1, 64)]
    assert 4 * 16 >= hits[0] > 4 * 8 > hits[1]  # the more candidates, the nearer to LRU, which keeps none


@pytest.mark.parametrize(("defers", "shared_at", "data_at"), [(False, 38, 501), (True, 32, 504)])
def test_a_deferred_miss_takes_its_passes_when_its_data_is_back(defers, shared_at, data_at):
    # Eight lines, looked up in two cycles, and eight passes, of which four remain after the last line comes.
    settings = {"l1.banked": True, "load_store.line_cycles": 0.25, "l1.defers_misses": defers}
    found = issues(kernel([load(1, 0, stride=32), SHARED_LOAD, use(9), use(1)]), settings)
    assert [cycle for cycle, _ in found[2:4]] == [shared_at, data_at]


def test_stores_wait_for_answers_to_earlier_ones():
    stores = kernel([op("STG.E R0 R1", lanes(128 * line)) for line in range(2)])
    assert cycles(stores, {"interconnect.stores_in_flight": 1}) == 160 + 200
