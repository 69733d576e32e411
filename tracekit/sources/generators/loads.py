"""The outstanding-request micro-benchmarks of Nugteren et al. and of Lashgar et al."""

from dataclasses import replace

from tracekit.gpus import Gpu
from tracekit.sources.generators.builder import KernelBuilder, require
from tracekit.trace.chunk import WARP_SIZE
from tracekit.trace.kernel import Kernel

_LINE = 32  # words


def loads(
    gpu: Gpu,
    *,
    warps: int | None = None,
    threads: int | None = None,
    loads: int = 1,
    lanes: int | None = None,
    share_lanes: int = 1,
    share_warps: int = 1,
    private_loads: int | None = None,
    skipped_loads: int | None = None,
    barrier: bool = False,
) -> Kernel:
    """One block makes independent 4-byte loads between two clock reads.

    No other warp shares a warp's last `private_loads`. The last warp leaves out its last `skipped_loads`.
    """
    require(warps or threads, "give warps or threads")
    lanes = lanes or (WARP_SIZE if threads else 1)
    threads = threads or WARP_SIZE * (warps or 1)
    filled = -(-threads // WARP_SIZE)
    require(warps in (None, filled), f"threads ({threads}) make {filled} warps, but warps is {warps}")
    require(max(lanes, share_lanes) <= WARP_SIZE, f"lanes and share_lanes must be at most {WARP_SIZE}")
    require(loads <= 1024, "loads must be at most 1024")
    shared, by_all = loads - (private_loads or 0), loads - (skipped_loads or 0)
    require(min(shared, by_all - 1) >= 0, "private_loads must be at most loads, and skipped_loads below it")
    kernel = KernelBuilder("loads", gpu, grid=1, block=threads)
    lane, warp = kernel.thread.x % WARP_SIZE, kernel.thread.x // WARP_SIZE
    lines = WARP_SIZE * -(-filled // (1 if private_loads else share_warps))
    data, output = kernel.array(loads * lines * _LINE, stepped=True), kernel.array(3, threads)
    in_warp = lane // share_lanes * _LINE + lane % share_lanes
    shared_word, own_word = (row * WARP_SIZE * _LINE + in_warp for row in (warp // share_warps, warp))
    total = kernel.zero()
    with kernel.when(lane < lanes):
        if barrier:
            kernel.barrier()
        start = kernel.clock()
        values = []
        for load in range(loads):
            word = (shared_word if load < shared else own_word) + load * lines * _LINE
            values.append(kernel.load(data[word], mask=None if load < by_all else warp < filled - 1))
        for value in values:
            kernel.add(total, value, into=total)
        if barrier:
            kernel.barrier()
        for row, value in enumerate([start, kernel.clock(), total]):
            kernel.store(output[row, kernel.thread.x], value)
    built = kernel.build()
    derived = {"warps": str(filled), "threads": str(threads), "lanes": str(lanes)}
    return replace(built, launch=replace(built.launch, caches="warm", parameters=derived))
