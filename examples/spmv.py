"""A kernel that depends on data: a sparse matrix in CSR form times a vector, a row to a thread.

tracekit replay examples/spmv.py:spmv:n=16384,band=64 --gpu gtx480
"""

import numpy as np

from tracekit import KernelBuilder

THREADS = 128


def spmv(gpu, n: int, band: int = 1024, mean_length: int = 16):
    random = np.random.default_rng(0)
    lengths = random.poisson(mean_length, n)
    rows = np.repeat(np.arange(n), lengths)
    near_diagonal = (rows + random.integers(-band, band, len(rows))) % n

    kernel = KernelBuilder("spmv", gpu, grid=-(-n // THREADS), block=THREADS)
    starts, columns = kernel.data(np.append(0, lengths.cumsum())), kernel.data(near_diagonal)
    values, x, y = kernel.array(len(rows)), kernel.array(n), kernel.array(n)
    row = kernel.block.x * THREADS + kernel.thread.x

    with kernel.when(row < n):
        first, end = kernel.load_index(starts[row]), kernel.load_index(starts[row + 1])
        total = kernel.zero()
        for step in kernel.loop(end - first):
            column = kernel.load_index(columns[first + step])
            kernel.accumulate(total, kernel.load(values[first + step]), kernel.load(x[column]))
        kernel.store(y[row], total)
    return kernel.build()
