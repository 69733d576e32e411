"""Triton kernels that move their tiles with TMA: a matrix product and a scaled sum."""

import torch
import triton
import triton.language as tl
from common import drawn, pick
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def matmul(a, b, c, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, depth, K):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    c.store([row, column], total.to(tl.float16))


@triton.jit
def scaled_sum(x, y, out, M: tl.constexpr, N: tl.constexpr):
    at = [tl.program_id(0) * M, tl.program_id(1) * N]
    out.store(at, 2 * x.load(at) + y.load(at))


def described(*shape, tile):
    return TensorDescriptor.from_tensor(drawn(*shape, dtype=torch.float16), list(tile))


products = pick(
    [((2048, 2048, 1024), (128, 128, 64), 4, 3), ((1024, 1024, 2048), (64, 64, 64), 4, 4)],
    [((3072, 1536, 1536), (128, 256, 64), 8, 3), ((1280, 768, 4096), (64, 128, 32), 4, 5)],
)
for (m, n, k), (tm, tn, tk), warps, stages in products:
    a, b, c = described(m, k, tile=(tm, tk)), described(n, k, tile=(tn, tk)), described(m, n, tile=(tm, tn))
    matmul[(m // tm, n // tn)](a, b, c, k, tm, tn, tk, num_warps=warps, num_stages=stages)
(m, n), (tm, tn) = pick(((4096, 2048), (64, 64)), ((3072, 4096), (32, 128)))
scaled_sum[(m // tm, n // tn)](*(described(m, n, tile=(tm, tn)) for _ in range(3)), tm, tn)
torch.cuda.synchronize()
