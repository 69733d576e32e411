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
    barrier: bool = False,
) -> Kernel:
    """One block makes independent 4-byte loads between two clock reads."""
    require(warps or threads, "give warps or threads")
    lanes = lanes or (WARP_SIZE if threads else 1)
    threads = threads or WARP_SIZE * (warps or 1)
    filled = -(-threads // WARP_SIZE)
    require(warps in (None, filled), f"threads ({threads}) make {filled} warps, but warps is {warps}")
    require(max(lanes, share_lanes) <= WARP_SIZE, f"lanes and share_lanes must be at most {WARP_SIZE}")
    require(loads <= 1024, "loads must be at most 1024")
    kernel = KernelBuilder("loads", gpu, grid=1, block=threads)
    lane, warp = kernel.thread.x % WARP_SIZE, kernel.thread.x // WARP_SIZE
    lines = WARP_SIZE * -(-filled // share_warps)
    data, output = kernel.array(loads * lines * _LINE, stepped=True), kernel.array(3, threads)
    word = (warp // share_warps * WARP_SIZE + lane // share_lanes) * _LINE + lane % share_lanes
    total = kernel.zero()
    with kernel.when(lane < lanes):
        if barrier:
            kernel.barrier()
        start = kernel.clock()
        for load in range(loads):
            kernel.add(total, kernel.load(data[word + load * lines * _LINE]), into=total)
        if barrier:
            kernel.barrier()
        for row, value in enumerate([start, kernel.clock(), total]):
            kernel.store(output[row, kernel.thread.x], value)
    built = kernel.build()
    derived = {"warps": str(filled), "threads": str(threads), "lanes": str(lanes)}
    return replace(built, launch=replace(built.launch, caches="warm", parameters=derived))
