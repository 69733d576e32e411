"""A load takes 30 cycles from shared memory, 40 from L1, 200 from L2 and 500 from DRAM."""

import numpy as np
import pytest

from tests.paper import cycles, issues, kernel, lanes, load, op, row, run, use


def test_each_level_has_its_latency():
    past_l1 = op("LDG.E.CG R3 = R0", lanes())
    results = run(kernel([load(1, 0), use(1), load(2, 0), use(2), past_l1, use(3)]))
    assert results.instructions["memory"].to_list() == [0, 499, 0, 39, 0, 199, 0]
    columns = (
        "global_load_sectors",
        "l1_hit_sectors",
        "l2_read_sectors",
        "l2_read_hit_sectors",
        "dram_read_bytes",
    )
    assert results.kernels.select(columns).row(0) == (12, 4, 8, 4, 128)


def test_independent_loads_overlap():
    assert cycles(kernel([load(1, 0), load(2, 1), load(3, 2), use(3)])) == 504


@pytest.mark.parametrize(
    ("addresses", "width", "mask", "sectors"),
    [
        (lanes(), 4, 0xFFFFFFFF, 4),
        (lanes(4), 4, 0xFFFFFFFF, 5),
        (lanes(stride=0), 4, 0xFFFFFFFF, 1),
        (lanes(stride=8), 4, 0xFFFFFFFF, 8),
        (lanes(stride=128), 4, 0xFFFFFFFF, 32),
        (lanes(stride=16), 16, 0xFFFFFFFF, 16),
        (lanes(124, -4), 4, 0xFFFFFFFF, 4),
        (lanes(), 4, 0x80000001, 2),
    ],
)
def test_lanes_coalesce_into_sectors(addresses, width, mask, sectors):
    found = row(kernel([op("LDG.E R4 = R0", addresses, width=width, mask=mask)]))
    assert (found["global_load_sectors"], found["dram_read_bytes"]) == (sectors, 32 * sectors)


def test_half_warps_coalesce_apart_on_old_cards():
    assert row(kernel([load(1, 0, stride=0)]), {"load_store.coalesce_lanes": 16})["global_load_sectors"] == 2


@pytest.mark.parametrize(
    ("setting", "fetched"), [({}, 32), ({"l2.fetch_bytes": 64}, 64), ({"l1.sectored": False}, 128)]
)
def test_a_miss_fetches_a_sector_or_more(setting, fetched):
    assert row(kernel([load(1, 0, stride=0)]), setting)["dram_read_bytes"] == fetched


@pytest.mark.parametrize(
    ("stride", "width", "wavefronts"),
    [(4, 4, 1), (0, 4, 1), (8, 4, 2), (128, 4, 32), (132, 4, 1), (16, 16, 4)],
)
def test_shared_memory_banks(stride, width, wavefronts):
    found = row(kernel([op("LDS R4 = R0", lanes(stride=stride), width=width), use(4)]))
    assert found["shared_wavefronts"] == wavefronts
    assert found["shared_memory"] == 29 + wavefronts - 1


def test_shared_atomics_on_one_word_take_turns():
    assert row(kernel([op("ATOMS.ADD R1 = R0", lanes(stride=0))]))["shared_wavefronts"] == 32


@pytest.mark.parametrize(("lines", "hits", "evictions"), [(16, 64, 0), (17, 0, 18)])
def test_l1_evicts_the_least_recently_used_of_its_16_lines(lines, hits, evictions):
    sweep = [step for line in range(lines) for step in (load(1, line), use(1))]
    found = row(kernel(sweep * 2))
    assert (found["l1_hit_sectors"], found["l1_evictions"]) == (hits, evictions)


@pytest.mark.parametrize(("allocate", "hits"), [(False, 0), (True, 4)])
def test_a_store_evicts_or_updates_its_line(allocate, hits):
    warp = [load(1, 0), use(1), op("STG.E R0 R1", lanes()), load(2, 0)]
    assert row(kernel(warp), {"l1.stores_allocate": allocate})["l1_hit_sectors"] == hits


def test_local_memory_is_private_coalesced_and_stays_in_l1():
    spill = [op("STL R0 R1", lanes(64, 0)), op("LDL R2 = R0", lanes(64, 0)), use(2)]
    found = row(kernel(spill, spill[1:]))
    assert (found["local_load_sectors"], found["l1_local_hit_sectors"]) == (8, 4)
    assert (found["l2_write_sectors"], found["global_load_sectors"]) == (0, 0)


def test_l2_writes_back_only_what_it_evicts():
    stores = [op("STG.E R0 R1", lanes(128 * line)) for line in range(20)]
    found = row(kernel(stores), {"l2.bytes": 16 * 128})
    assert (found["l2_write_sectors"], found["dram_write_bytes"], found["dram_read_bytes"]) == (
        80,
        4 * 128,
        0,
    )


@pytest.mark.parametrize("port", ["dram.peak_gb_per_s", "l2.slice_bytes_per_cycle"])
def test_bandwidth_spaces_the_lines(port):
    # At 8 bytes a cycle a line takes 16 cycles, so the tenth starts at 144.
    assert cycles(kernel([*(load(line + 1, line) for line in range(10)), use(10)]), {port: 8}) == 144 + 502


def test_opening_a_dram_row_adds_latency():
    chase = [step for line in (0, 7, 8) for step in (load(1, line), use(1))]  # a row holds 8 lines
    waits = run(kernel(chase), {"dram.row_miss_ns": 50}).instructions["memory"]
    assert waits.filter(waits > 0).to_list() == [549, 499, 549]


def test_random_replacement_keeps_some_of_a_sweep_that_does_not_fit():
    sweep = [step for line in range(17) for step in (load(1, line), use(1))]
    assert 0 < row(kernel(sweep * 3), {"l1.replacement": "random"})["l1_hit_sectors"] < 2 * 17 * 4


def test_replays_take_the_schedulers_issue_slots():
    conflicted = kernel([op("LDS R1 = R0", lanes(stride=16))])  # four wavefronts
    assert (cycles(conflicted), cycles(conflicted, {"load_store.replays_issue": True})) == (2, 5)


def test_a_card_without_caches_goes_to_dram_each_time():
    found = row(kernel([load(1, 0), use(1), load(2, 0), use(2)]), {"l2.bytes": 0, "l1.pool_bytes": 0})
    assert (found["active_cycles"], found["dram_read_bytes"]) == (1003, 256)


def test_global_atomics_on_one_word_take_turns():
    def two_atomics(stride):
        warp = [op(f"ATOMG.E.ADD R{register} = R0", lanes(stride=stride)) for register in (2, 3)]
        return cycles(kernel([*warp, use(3)]), {"l2.same_word_cycles": 10}, caches="warm")

    assert (two_atomics(4), two_atomics(0)) == (1 + 202, 310 + 202)


def test_a_kernel_ends_when_its_stores_are_done_and_a_fence_waits_for_them():
    store = op("STG.E R0 R1", lanes())
    assert cycles(kernel([store])) == 200
    assert cycles(kernel([store, "MEMBAR.GL"])) == 200 + 50 + 1


def copy(line):
    return op("LDGSTS.E R0 R1", lanes(128 * line), lanes())


@pytest.mark.parametrize(("pending", "waits_until"), [(0, 513), (1, 500), (2, 15)])
def test_an_async_wait_leaves_the_latest_groups_pending(pending, waits_until):
    # The copies issue in cycles 0 and 13.
    warp = [copy(0), "LDGDEPBAR", "FADD R5 = R0", "FADD R6 = R5", copy(1), "LDGDEPBAR"]
    assert issues(kernel([*warp, op("DEPBAR.LE", immediate=pending)]))[-2] == (waits_until, 0)


@pytest.mark.parametrize(
    ("caches", "expected"), [(None, [502, 502]), ("carry", [502, 202]), ("warm", [202, 202])]
)
def test_cache_modes(caches, expected):
    kernels = run([kernel([load(1, 0), use(1)], number=number) for number in (1, 2)], caches=caches).kernels
    assert kernels["active_cycles"].to_list() == expected
    assert set(kernels["caches"]) == {caches or "cold"}


@pytest.mark.parametrize("seed", range(3))
def test_sectors_and_wavefronts_equal_a_plain_count(seed):
    rng = np.random.default_rng(seed)
    accesses = [
        (4 * rng.integers(0, 1 << rng.integers(3, 12), 32), int(rng.integers(1 << 32))) for _ in range(80)
    ]
    found = row(
        kernel(
            [op(text, at, mask=mask) for at, mask in accesses for text in ("LDG.E R1 = R0", "LDS R2 = R0")]
        )
    )
    touched = [{int(at[lane]) for lane in range(32) if mask >> lane & 1} for at, mask in accesses]
    assert found["global_load_sectors"] == sum(len({at // 32 for at in each}) for each in touched)
    assert found["shared_wavefronts"] == sum(
        np.bincount([at // 4 % 32 for at in each]).max() for each in touched
    )
