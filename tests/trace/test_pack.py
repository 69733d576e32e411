import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tracekit.trace import pack as packing
from tracekit.trace import sort
from tracekit.trace.checks import check_chunk
from tracekit.trace.chunk import FULL_MASK, LOOP
from tracekit.trace.executions import EXECUTION, Executions, join, set_lanes
from tracekit.trace.expand import expand
from tracekit.trace.program import Instruction

# Instructions 1, 4, 7, … have one address, and 2, 5, 8, … have two.
PROGRAM = tuple(Instruction(16 * index, "OP", width=4, addresses=index % 3) for index in range(12))


def executions(rows):
    """From (warp, instruction, mask, base) rows."""
    records = [(warp, index, mask, mask | 1, index % 3, index == 5) for warp, index, mask, _ in rows]
    lanes = [base + np.arange(32) * (4 + base % 3) for _, index, _, base in rows for _ in range(index % 3)]
    return Executions(np.array(records, EXECUTION), np.array(lanes, np.int64).reshape(-1, 32))


def meaning(batch):
    masks = batch.rows["mask"].repeat(batch.rows["addresses"])
    return batch.rows.tolist(), batch.lanes[set_lanes(masks)].tolist()


def random_warp(rng, warp, depth=0, base=0):
    """Nested loops, whose trips now and then break the pattern."""
    seed, stride, rows = rng.random(), rng.choice([0, 3, 300]), []
    for trip in range(rng.choice([1, 2, 3, 4]) if depth else 1):
        body = random.Random(seed)
        for _ in range(body.randrange(1, 4)):
            if depth < 5 and body.random() < 0.45:
                rows += random_warp(body, warp, depth + 1, base + trip * stride)
            else:
                mask, first = body.choice([FULL_MASK, 0, 0xF0]), body.randrange(10)
                rows += [(warp, first + step, mask, base + trip * stride) for step in range(2)]
    if not depth:
        at = rng.randrange(len(rows))
        rows[at] = (*rows[at][:3], rng.randrange(999))
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_packing_loses_nothing(kernel, monkeypatch, seed):
    rng = random.Random(seed)
    if seed % 2:  # cut inside blocks and warps
        for name, size in ("_BATCH_BYTES", 8000), ("_WARP_BYTES", 30_000), ("_CHUNK_BYTES", 4000):
            monkeypatch.setattr(packing, name, size)
    flat = executions([row for warp in sorted(rng.sample(range(16), 9)) for row in random_warp(rng, warp)])
    chunks = list(packing.pack(flat.split(rng.randrange(len(flat))), 2))
    launch = replace(kernel.launch, grid=(8, 1, 1), block=(64, 1, 1))
    packed = replace(kernel, launch=launch, program=PROGRAM, chunks=lambda: iter(chunks))
    for chunk in chunks:
        check_chunk(packed, chunk)
    assert meaning(join(list(expand(packed)))) == meaning(flat)
    assert np.concatenate([chunk.blocks for chunk in chunks]).tolist() == sorted({*flat.rows["warp"] // 2})


def test_nested_loops_fold_outermost_first_and_warps_share_the_script():
    rows = []
    for warp in range(4):
        rows.append((warp, 0, FULL_MASK, 0))
        for outer in range(50):
            rows.append((warp, 1, FULL_MASK, 9000 * warp + 300 * outer))
            rows += [(warp, 4, FULL_MASK, 30 * warp + 600 * outer + 12 * inner) for inner in range(8)]
    (chunk,) = packing.pack([executions(rows)], 2)
    assert len(chunk.scripts) == len(chunk.patterns) == 1
    assert chunk.steps["count"][chunk.steps["kind"] == LOOP].tolist() == [50, 8]
    assert chunk.accesses["strides"].tolist() == [[300, 0, 0, 0], [600, 12, 0, 0]]
    assert chunk.offsets.tolist() == [0, 0, 9000, 30, 18000, 60, 27000, 90]


@pytest.mark.parametrize("batch_bytes", [300, 1200, 2400])
def test_chunks_are_cut_only_between_groups_of_blocks(monkeypatch, batch_bytes):
    monkeypatch.setattr(packing, "_BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(packing, "_CHUNK_BYTES", 1)
    blocks = [block for block in range(1, 60) if block not in (7, 8, 20)]
    flat = executions([(2 * block + warp, 1, FULL_MASK, block) for block in blocks for warp in range(2)])
    chunks = [chunk.blocks.tolist() for chunk in packing.pack([flat], 2, together=4)]
    assert [block for chunk in chunks for block in chunk] == blocks
    assert all(before[-1] // 4 != after[0] // 4 for before, after in pairwise(chunks))
    assert max(map(len, chunks)) <= 12


def test_rows_out_of_order_are_refused():
    with pytest.raises(ValueError, match="in order of warp"):
        list(packing.pack([executions([(1, 0, 1, 0), (0, 0, 1, 0)])], 1))


def test_sorting_through_several_merge_passes_is_stable(monkeypatch):
    for name, size in ("_RUN_BYTES", 20_000), ("_PAGE_BYTES", 3000), ("_FAN_IN", 3):
        monkeypatch.setattr(sort, name, size)
    rng = random.Random(1)
    rows = [(rng.choice([0, 1, 1, 1, at // 50]), rng.randrange(12), FULL_MASK, at) for at in range(1000)]
    expected = executions(sorted(rows, key=lambda row: row[0]))
    assert meaning(join(list(sort.sort_by_warp([executions(rows)])))) == meaning(expected)
