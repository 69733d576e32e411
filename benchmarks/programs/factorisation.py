"""cuSOLVER's Cholesky factorisation and, held out, LU as well."""

import torch
from common import HELD_OUT, drawn, pick

n = pick(256, 384)
root = torch.randn(n, n)
torch.linalg.cholesky_ex((root @ root.T + n * torch.eye(n)).cuda())
if HELD_OUT:
    torch.linalg.lu_factor_ex(drawn(192, 192))
torch.cuda.synchronize()
