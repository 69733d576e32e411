"""Scaled dot-product attention through FlashAttention, cuDNN and the memory-efficient back end."""

import torch
from common import drawn, pick
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

cases = pick(
    [((2, 8, 1024, 64), False), ((1, 8, 1024, 128), True)],
    [((1, 12, 1536, 64), True), ((4, 6, 640, 128), False)],
)
for shape, causal in cases:
    q, k, v = (drawn(*shape, dtype=torch.bfloat16) for _ in range(3))
    for backend in SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION:
        with sdpa_kernel(backend):
            scaled_dot_product_attention(q, k, v, is_causal=causal)
torch.cuda.synchronize()
