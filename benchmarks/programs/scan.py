"""Running sums of one long array, and of a matrix in both directions."""

import torch
from common import drawn, pick

drawn(pick(2**20, 3_000_000)).cumsum(0)
matrix = drawn(*pick((512, 1024), (900, 700)))
matrix.cumsum(1)
matrix.cumsum(0)
torch.cuda.synchronize()
