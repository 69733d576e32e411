"""A generator of your own: a matrix transpose through a shared tile.

tracekit replay examples/transpose.py:transpose:n=1000,padded=0 --gpu gtx680
"""

from tracekit import KernelBuilder

TILE, ROWS = 32, 8


def transpose(gpu, n: int, padded: bool = True):
    tiles = -(-n // TILE)
    kernel = KernelBuilder("transpose", gpu, grid=(tiles, tiles), block=(TILE, ROWS))
    source, target = kernel.array(n, n), kernel.array(n, n)
    # One more column puts the elements of a column in different banks.
    tile = kernel.shared(TILE, TILE + padded)
    x, y = kernel.thread.x, kernel.thread.y
    left, top = kernel.block.x * TILE, kernel.block.y * TILE

    for step in range(0, TILE, ROWS):
        row, column = top + y + step, left + x
        value = kernel.load(source[row, column], mask=(row < n) & (column < n))
        kernel.store(tile[y + step, x], value)
    kernel.barrier()
    for step in range(0, TILE, ROWS):
        row, column = left + y + step, top + x
        kernel.store(target[row, column], kernel.load(tile[x, y + step]), mask=(row < n) & (column < n))
    return kernel.build()
