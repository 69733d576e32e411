"""Kernels that depend on data touch what a plain Python loop over their threads would."""

import numpy as np
import pytest

import tracekit
from tests.paper import ROOT
from tests.sources.generators.conftest import FIRST_ARRAY
from tracekit import InputError, KernelBuilder, load_gpu


def builder(grid=1, block=32, gpu="gtx480"):
    kernel = KernelBuilder("k", load_gpu(gpu), grid=grid, block=block)
    return kernel, kernel.block.x * block + kernel.thread.x


def spmv(starts, columns, gpu, block=128, unroll=1):
    rows = len(starts) - 1
    kernel, row = builder(-(-rows // block), block, gpu)
    starts, indices = kernel.data(starts), kernel.data(columns)
    values, x, y = kernel.array(len(columns)), kernel.array(rows), kernel.array(rows)
    with kernel.when(row < rows):
        first, end = kernel.load_index(starts[row]), kernel.load_index(starts[row + 1])
        total = kernel.zero()
        for step in kernel.loop(end - first, unroll=unroll):
            column = kernel.load_index(indices[first + step])
            kernel.accumulate(total, kernel.load(values[first + step]), kernel.load(x[column]))
        kernel.store(y[row], total)
    return kernel.build()


def chase(following, steps, gpu="gtx480"):
    kernel, thread = builder(block=1, gpu=gpu)
    following = kernel.data(following)
    node = kernel.load_index(following[thread])
    for _ in kernel.loop(steps - 1):
        kernel.load_index(following[node], into=node)
    kernel.store(kernel.array(1 << 10)[node % 2], kernel.zero())
    return kernel.build()


def loads(kernel):
    rows = tracekit.flat_view([kernel]).collect().drop_nulls("addresses")
    found = rows.select("opcode", "addresses").rows()
    return [[(a - FIRST_ARRAY) // 4 for a in lanes] for opcode, lanes in found if opcode.startswith("LD")]


@pytest.mark.parametrize("seed", range(8))
def test_a_sparse_product_reads_each_entry_once_and_gathers_its_columns(streams, seed):
    random = np.random.default_rng(seed)
    rows, block = int(random.integers(1, 300)), int(random.choice([20, 32, 100]))
    starts = np.append(0, random.integers(0, 12, rows).cumsum() + 1)
    columns = random.integers(0, rows, starts[-1])
    ran = streams([spmv(starts, columns, ["gtx480", "k20", "h100"][seed % 3], block, unroll=1 + seed % 4)])
    assert ran.touches("LD", 1).tolist() == ran.touches("LD", 2).tolist() == [1] * len(columns)
    assert ran.touches("LD", 3).tolist() == np.bincount(columns).tolist()
    assert ran.touches("ST", 4).tolist() == [1] * rows
    assert ran.lanes("FFMA") == len(columns)


def test_lanes_leave_a_loop_as_their_trips_end():
    kernel, thread = builder(block=4)
    array = kernel.array(100)
    for step in kernel.loop(kernel.lookup([2, 0, 3, -1], thread)):
        kernel.load(array[10 * thread + step])
    assert loads(kernel.build()) == [[0, 20], [1, 21], [22]]


@pytest.mark.parametrize("trips", [-3, 0, 1, 4, 7])
def test_an_unrolled_loop_runs_its_remainder(trips):
    kernel, thread = builder(block=1)
    array = kernel.array(100)
    for step in kernel.loop(kernel.lookup([trips], thread), unroll=4):
        kernel.load(array[step])
    assert sorted(loads(kernel.build())) == [[step] for step in range(trips)]


def test_masks_and_trips_may_follow_a_loops_index():
    kernel, thread = builder(block=3)
    array = kernel.array(3, 10)
    for row in kernel.loop(3):
        for column in kernel.loop(row):
            kernel.load(array[row, (column + 2) % 3], mask=(thread >= row) & (thread < 3))
    assert loads(kernel.build()) == [[12, 12], [22], [20]]


def test_a_branch_follows_loaded_flags(streams):
    flags = np.arange(200) % 7 == 0
    kernel, thread = builder(grid=2, block=100)
    frontier, costs = kernel.data(flags), kernel.array(200)
    with kernel.when(kernel.load_index(frontier[thread]).equals(1)):
        kernel.store(costs[thread], kernel.zero())
    built, wanted = kernel.build(), np.flatnonzero(flags).tolist()
    flags[:] = False  # as a search does before it builds its next launch
    assert np.flatnonzero(streams([built]).touches("ST", 1)).tolist() == wanted


def test_a_loop_carries_an_index_and_waits_for_each_load():
    assert loads(chase([3, 0, 1, 2], 5)) == [[0], [3], [2], [1], [0]]
    short, long = (
        tracekit.replay([chase([0], steps)], "gtx480").kernels["cycles"].item() for steps in (9, 109)
    )
    assert long - short >= 100 * load_gpu("gtx480").l1.latency_cycles


def test_an_index_that_is_overwritten_serves_earlier_loads_first():
    kernel, thread = builder(block=2)
    following = kernel.data([1, 2, 3, 0])
    node = kernel.load_index(following[thread])
    kernel.load(following[node])
    kernel.load_index(following[node], into=node, mask=thread < 1)
    kernel.load(following[node])
    assert loads(kernel.build()) == [[0, 1], [1, 2], [1], [2, 2]]


def test_shared_addresses_from_data_conflict_in_the_banks():
    def wavefronts(places):
        kernel, thread = builder()
        kernel.load(kernel.shared(1024)[kernel.lookup(places, thread)])
        return tracekit.replay([kernel.build()], "gtx480").kernels["shared_wavefronts"].item()

    assert wavefronts(np.arange(32)[::-1]) == 1
    assert wavefronts(np.arange(32) % 8 * 32) == 8


def test_heavy_blocks_get_smaller_chunks_and_the_file_replays_alike(tmp_path, monkeypatch):
    trace = tracekit.generate(f"{ROOT}/examples/spmv.py:spmv:n=2000", "gtx680")
    cycles = tracekit.replay(trace, "gtx680").kernels["cycles"].item()
    monkeypatch.setattr("tracekit.sources.generators.irregular.MAX_BLOCK_INSTRUCTIONS", 4000)
    assert len(list(trace[0].chunks())) > 4
    tracekit.write_trace(trace, tmp_path / "spmv.arrow")
    assert tracekit.replay(tmp_path / "spmv.arrow", "gtx680").kernels["cycles"].item() == cycles


def test_a_block_past_the_limit_is_refused():
    kernel, thread = builder(grid=5, block=1024)
    for _ in kernel.loop(30_000 + thread % 2):
        kernel.zero()
    with pytest.raises(InputError, match="block 0 runs over 2,000,000 warp instructions"):
        tracekit.replay([kernel.build()], "gtx480")


def test_the_h100s_sparse_product_written_with_no_gpu():
    """`spmv` of benchmarks/cuda/workloads.cu, against Nsight Compute's figures for it."""
    random = np.random.RandomState(7)  # std::mt19937(7), so the rows have the same lengths
    starts = np.append(0, (1 + random.randint(0, 2**32, 16384, np.uint32) % 24).cumsum()).astype(int)
    columns = random.randint(0, 2**32, starts[-1], np.uint32) % 16384
    [row] = tracekit.replay([spmv(starts, columns, "h100", unroll=4)], "h100").kernels.to_dicts()
    assert row["global_load_sectors"] == pytest.approx(608_728, rel=0.01)
    assert row["dram_read_bytes"] == pytest.approx(1_771_520, rel=0.01)
    assert row["cycles"] == pytest.approx(14_249, rel=0.25)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda k, t: k.array(9)[np.arange(32)], "use `kernel.lookup"),
        (lambda k, t: np.arange(32)[t], "use `kernel.lookup"),
        (lambda k, t: np.arange(32) + t, "use `kernel.lookup"),
        (lambda k, t: list(k.loop(np.arange(32))), "use `kernel.lookup"),
        (lambda k, t: k.array(9)[tuple(range(32))], "not with 32 indices"),
        (lambda k, t: k.data([0.5]), "integers or booleans, not float64"),
        (lambda k, t: k.data([]), "positive sizes"),
        (lambda k, t: k.lookup(np.eye(3, dtype=int), t), "an index for each axis"),
        (lambda k, t: k.load_index(k.array(32)[t]), "needs an array from `data`"),
        (lambda k, t: k.load_index(k.data([0])[0], into=t), "`into` must be"),
        (lambda k, t: t * t, "not by another index"),
        (lambda k, t: t % 0, "divided by 0"),
        (lambda k, t: k.load_index(k.data(range(9))[t]), "thread 9 of block 0 uses element 9 of a global"),
        (lambda k, t: k.load(k.shared(9)[k.lookup([-1], 0)]), "element -1 of a shared array of 9"),
        (lambda k, t: k.load(k.array(9)[k.lookup([0], t)]), "element 1 of a lookup of 1"),
        (lambda k, t: [k.zero() for _ in k.loop(k.lookup([2**62], 0))], "over 200,000 instructions"),
        (lambda k, t: k.load(k.array(9)[max([i % 2 for i in k.loop(4)])]), "after the loop has ended"),
    ],
)
def test_mistakes_are_named(write, message):
    kernel, thread = builder()
    with pytest.raises(InputError, match=message):
        write(kernel, thread)
        tracekit.replay([kernel.build()], "gtx480")
