"""cuSPARSE products of a random CSR matrix with a vector and with a dense matrix."""

import torch
from common import drawn, pick

n, density, columns = pick((4096, 0.01, 32), (6000, 0.004, 64))
matrix = (torch.randn(n, n) * (torch.rand(n, n) < density)).to_sparse_csr().cuda()
matrix @ drawn(n)
matrix @ drawn(n, columns)
torch.cuda.synchronize()
