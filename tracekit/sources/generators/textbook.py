"""The four SGEMM kernels of CUDA textbooks: one output a thread, through global or shared memory."""

from typing import Literal

from tracekit.gpus import Gpu
from tracekit.sources.generators.builder import KernelBuilder, require
from tracekit.trace.kernel import Kernel

Variant = Literal["global_coalesced", "global_uncoalesced", "shared_coalesced", "shared_uncoalesced"]


def sgemm_textbook(gpu: Gpu, *, n: int, tile: int = 16, variant: Variant = "shared_coalesced") -> Kernel:
    """P = M N for row-major n x n matrices, with blocks of tile x tile threads."""
    require(n % tile == 0, f"n ({n}) must be a multiple of tile ({tile})")
    kernel = KernelBuilder(f"sgemm_{variant}", gpu, grid=(n // tile, n // tile), block=(tile, tile))
    left, right, result = (kernel.array(n, n) for _ in range(3))
    across, down = (1, 0) if variant.endswith("uncoalesced") else (0, 1)
    x, y = kernel.thread[across], kernel.thread[down]
    column, row = kernel.block[across] * tile + x, kernel.block[down] * tile + y
    total = kernel.zero()
    if variant.startswith("global"):
        for k in kernel.loop(n, unroll=2):
            kernel.accumulate(total, kernel.load(left[row, k]), kernel.load(right[k, column]))
    else:
        first, second = kernel.shared(tile, tile), kernel.shared(tile, tile)
        for step in kernel.loop(n // tile):
            kernel.store(first[y, x], kernel.load(left[row, step * tile + x]))
            kernel.store(second[y, x], kernel.load(right[step * tile + y, column]))
            kernel.barrier()
            for at in range(tile):
                kernel.accumulate(total, kernel.load(first[y, at]), kernel.load(second[at, x]))
            kernel.barrier()
    kernel.store(result[row, column], total)
    return kernel.build()
