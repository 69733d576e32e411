import numpy as np
import pytest

from tracekit.trace.chunk import ACCESS, END, LOOP, RUN, SCRIPT, STEP, WARP, Chunk
from tracekit.trace.kernel import Copy, Kernel, Launch
from tracekit.trace.program import Control, Instruction, Register


@pytest.fixture
def chunk():
    """Blocks 0 and 2, of one warp each: three trips of a two-lane load, then an inferred exit."""
    steps = [(LOOP, 0, 0, 3, 0, 0), (RUN, 0, 0, 1, 3, 7), (END, 0, 0, 0, 0, 0), (RUN, 1, 1, 1, 7, 7)]
    return Chunk(
        blocks=np.array([0, 2]),
        warps=np.array([(0, 0), (0, 1)], WARP),
        offsets=np.array([1000, 2000]),
        scripts=np.array([(0, 4, 0, 1)], SCRIPT),
        steps=np.array(steps, STEP),
        accesses=np.array([(8, (100, 0, 0, 0), 0, 0)], ACCESS),
        patterns=np.arange(32)[None] * 4,
    )


@pytest.fixture
def kernel(chunk):
    registers = (Register("R2"),), (Register("R4", 2), Register("UR4"))
    control = Control(2, True, 0, -1, 3, 1)
    program = (
        Instruction(0, "LDG.E", *registers, "global", 4, 1, -1, "!P0", file="a.cu", line=3, control=control),
        Instruction(16, "EXIT", operands=""),
    )
    details = {"stream": 2**63, "copies": (Copy("set", 1, 2),), "caches": "warm", "notes": {"device": "none"}}
    return Kernel(
        Launch("tiny", 4, (3, 1, 1), (32, 1, 1), 8, 0, 90, "generated", **details),
        program,
        lambda: iter([chunk]),
    )
