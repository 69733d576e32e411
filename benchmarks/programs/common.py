"""What the programs share. Each takes one argument, `fitted` or `held-out`, which chooses its shapes."""

import sys

import torch

HELD_OUT = sys.argv[1:] == ["held-out"]
torch.manual_seed(0)


def pick(fitted, held_out):
    return held_out if HELD_OUT else fitted


def drawn(*shape, dtype=torch.float32):
    """Random numbers made on the host, so that they add no kernel."""
    return torch.randn(*shape).to(dtype).cuda()
