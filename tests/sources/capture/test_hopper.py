"""The kernels of hopper.cu as an H100 recorded them. What each must hold is read off its source."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

import tracekit
from tracekit.sources.capture.rebuild import rebuild
from tracekit.trace.executions import set_lanes
from tracekit.trace.expand import expand
from tracekit.trace.program import RANK_SHIFT, VALUES, Instruction, Rows, Tile

TILE_BYTES, PITCH = 64 * 64 * 2, 1024


class Use(NamedTuple):
    warp: int
    instruction: Instruction
    values: dict


@pytest.fixture
def units(recorded):
    return {launch.name: rebuild(launch, counted=True, notes={}) for launch in recorded("hopper")}


def uses(unit, role):
    """One for each lane that carried out an instruction of this role."""
    found = []
    for batch in expand(unit.kernel):
        for row, first, lanes in zip(
            batch.rows, batch.first_accesses(), set_lanes(batch.rows["mask"]), strict=True
        ):
            instruction = unit.kernel.program[row["instruction"]]
            if instruction.role == role:
                names = ("address",) * instruction.addresses + VALUES[role]
                for numbers in batch.lanes[first : first + len(names), lanes].T.tolist():
                    found.append(Use(int(row["warp"]), instruction, dict(zip(names, numbers, strict=True))))
    return found


def column(found, name, warp=None):
    return [use.values[name] for use in found if warp in (None, use.warp)]


def tile_of(use):
    return use.instruction.tiles[use.values["tile"]]


def test_a_pipeline_has_its_counts_parities_and_bytes(units):
    unit, producer = units["pipeline"], 4
    assert column(uses(unit, "init"), "arrivals", 0) == [1, 128, 1, 128]
    assert column(uses(unit, "wait"), "parity", 0)[::32] == [tile // 2 % 2 for tile in range(8)]
    assert column(uses(unit, "wait"), "parity", producer) == [tile // 2 % 2 ^ 1 for tile in range(8)]
    assert column(uses(unit, "arrive"), "bytes", producer) == [TILE_BYTES] * 8
    assert set(column(uses(unit, "arrive"), "bytes", 0)) == {0}
    assert unit.caveats == []


def test_tiles_lie_where_the_map_says_and_end_with_the_tensor(units):
    found = uses(units["pipeline"], "tile_load")
    start = found[0].values["address"]
    expected = [block * 64 * PITCH + tile * 128 for block in range(4) for tile in range(8)]
    assert [address - start for address in column(found, "address")] == expected
    whole, half = (Tile(TILE_BYTES, (Rows(0, size, 64, PITCH),)) for size in (128, 64))
    assert list(map(tile_of, found[:8])) == [whole] * 7 + [half]


def test_both_blocks_of_a_pair_expect_both_multicast_tiles(units):
    unit = units["multicast"]
    assert unit.kernel.launch.cluster == (1, 2, 1)
    assert column(uses(unit, "tile_load"), "multicast") == [0b11] * 4
    assert column(uses(unit, "arrive"), "bytes") == [2 * TILE_BYTES] * 4
    assert [barrier >> RANK_SHIFT for barrier in column(uses(unit, "arrive"), "barrier")] == [0, 0, 1, 1]


def test_im2col_reads_nothing_for_padding(units):
    # 64 pixels are the first image and two rows of the second. The top tap pads one row of each, and the
    # bottom tap the first image's last.
    read = [sum(r.bytes * r.repeats for r in tile_of(use).rows) for use in uses(units["im2col"], "tile_load")]
    assert read == [48 * 128, 64 * 128, 56 * 128]


def test_a_tma_store_is_estimated_and_says_so(units):
    found = uses(units["tile_store"], "tile_store")
    assert [tile_of(use).bytes for use in found] == [TILE_BYTES] * 4
    assert len(set(column(found, "address"))) == 4
    assert ["TMA stores" in caveat for caveat in units["tile_store"].caveats] == [True]


@pytest.mark.parametrize("role", ["tile_load", "tile_store"])
def test_bulk_copies_are_observed_both_ways(units, role):
    found = uses(units["bulk"], role)
    assert [address - found[0].values["address"] for address in column(found, "address")] == [
        0,
        4096,
        8192,
        12288,
    ]
    assert set(map(tile_of, found)) == {Tile(4096, (Rows(0, 4096),))}
    assert units["bulk"].caveats == []


def test_neighbours_reach_each_others_shared_memory(units):
    unit = units["neighbours"]
    assert [i.opcode for i in unit.kernel.program if i.space == "cluster"] == ["LD.E"]
    for role in "remote_store", "tile_send":
        assert {(use.warp, use.values["barrier"] >> RANK_SHIFT) for use in uses(unit, role)} == {
            (block, block % 2 ^ 1) for block in range(4)
        }
    assert column(uses(unit, "arrive"), "bytes") == [128 + 512] * 4


def test_cp_async_counts_a_byte_a_lane_towards_its_barrier(units):
    unit = units["copy_barrier"]
    assert set(column(uses(unit, "init"), "arrivals")) == {64}
    assert column(uses(unit, "arrive_after_copies"), "bytes") == [-1] * 128
    assert [size for size in column(uses(unit, "arrive"), "bytes") if size] == [64, 64]


def test_a_barrier_in_a_register_is_listed_for_each_number(units):
    kernel = units["named"].kernel
    rows = tracekit.flat_view([kernel]).collect().select("warp", "instruction").rows()
    barriers = [
        (warp, kernel.program[index]) for warp, index in rows if kernel.program[index].opcode[:3] == "BAR"
    ]
    met = Counter((warp, i.barrier, i.barrier_threads) for warp, i in barriers)
    assert met == {(0, 1, 64): 1, (1, 1, 64): 1, (2, 2, 64): 4, (3, 2, 64): 4}


def test_a_spin_is_one_load_that_waits_for_its_signal(units):
    polls, signals = uses(units["chain"], "poll"), uses(units["chain"], "signal")
    assert column(polls, "signals") == [1] * 31
    assert column(polls, "address") == column(signals, "address")[:31]


def test_a_block_that_spins_as_one_loses_its_idle_barriers(units):
    unit = units["semaphore"]
    assert column(uses(unit, "poll"), "signals") == list(range(16))
    rows = (
        tracekit.flat_view([unit.kernel]).collect().filter(pl.col("opcode").cast(str).str.starts_with("BAR"))
    )
    assert rows.group_by("block", "warp").len()["len"].to_list() == [2] * 32


def test_a_grid_barrier_waits_for_every_block(units):
    assert set(column(uses(units["grid_barrier"], "poll"), "signals")) >= {16, 32, 48}


def test_each_replays_unaided_in_about_the_cards_time(units):
    measured = pl.read_csv(Path(__file__).with_name("hopper-h100.csv"))
    results = tracekit.replay([unit.kernel for unit in units.values()], "h100")
    assert results.kernels["name"].to_list() == measured["name"].to_list()
    assert results.counters.filter(counter="released_barriers")["value"].to_list() == [0] * len(units)
    assert results.kernels["cycles"].to_list() == pytest.approx(measured["cycles"].to_list(), rel=0.2)
