"""Sorts one long array, and many short rows."""

import torch
from common import drawn, pick

torch.sort(pick(drawn(2**20), torch.randint(10**9, (700_000,), dtype=torch.int32).cuda()))
torch.sort(drawn(*pick((256, 1024), (600, 400))))
torch.cuda.synchronize()
