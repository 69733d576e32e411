"""PyTorch and Triton kernels that no GPU file was fitted on. Inputs are made on the host."""

import torch
import triton
import triton.language as tl
from torch.nn import functional


@triton.jit
def triton_softmax(source, target, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(source + at, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + at, powers / tl.sum(powers, axis=0), mask=columns < width)


@triton.jit
def triton_matmul(a, b, c, n, TILE: tl.constexpr):
    within = tl.arange(0, TILE)
    rows, columns = tl.program_id(0) * TILE + within, tl.program_id(1) * TILE + within
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, n, TILE):
        left = tl.load(a + rows[:, None] * n + (k + within)[None, :])
        total += tl.dot(left, tl.load(b + (k + within)[:, None] * n + columns[None, :]))
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def drawn(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype).cuda()


torch.manual_seed(0)
x = drawn(2048, 1000)
functional.gelu(x)
functional.layer_norm(x, (1000,))
x.sum(dim=0)
functional.max_pool2d(drawn(8, 16, 64, 64), 3, 2)
functional.embedding(torch.randint(2048, (1024,)).cuda(), x)
triton_softmax[(2048,)](x, torch.empty_like(x), 1000, BLOCK=1024)
a, b = drawn(512, 512, dtype=torch.float16), drawn(512, 512, dtype=torch.float16)
triton_matmul[(16, 16)](a, b, drawn(512, 512), 512, TILE=32)
torch.cuda.synchronize()
