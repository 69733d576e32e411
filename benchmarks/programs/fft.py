"""cuFFT transforms: a batch of short ones, a long one and a real one in two dimensions."""

import torch
from common import drawn, pick

torch.fft.fft(drawn(*pick((1024, 1024), (3000, 512)), dtype=torch.complex64))
torch.fft.fft(drawn(pick(2**20, 2**19 * 3), dtype=torch.complex64))
torch.fft.rfft2(drawn(*pick((1024, 1024), (768, 2048))))
torch.cuda.synchronize()
