"""cuBLAS matrix products in bf16, fp16, tf32, fp32, fp64 and fp8."""

import torch
from common import drawn, pick

square, tall, thin, small = pick(
    [(2048, 2048, 2048), (4096, 768, 512), (16, 2048, 4096), (512, 512, 512)],
    [(1536, 3072, 2560), (6000, 384, 1024), (48, 4096, 2048), (640, 896, 384)],
)


def product(shape, dtype):
    m, n, k = shape
    return drawn(m, k, dtype=dtype) @ drawn(k, n, dtype=dtype)


for shape in square, tall, thin, small:
    product(shape, torch.bfloat16)
for shape in tall, thin:
    product(shape, torch.float16)
for dtype in torch.float32, torch.float64:
    product(small, dtype)
    product(thin, dtype)
torch.backends.cuda.matmul.allow_tf32 = True
for shape in tall, small:
    product(shape, torch.float32)
m, n, k = square
one = torch.ones(()).cuda()
a, b = drawn(m, k, dtype=torch.float8_e4m3fn), drawn(n, k, dtype=torch.float8_e4m3fn)
torch._scaled_mm(a, b.t(), one, one, out_dtype=torch.bfloat16)
torch.cuda.synchronize()
