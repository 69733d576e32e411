"""Walks a warp through its script."""

from tracekit.engine.state import Machine, Warp
from tracekit.native import inline
from tracekit.trace.chunk import LOOP, MAX_LOOP_DEPTH, RUN


@inline
def next_instruction(m: Machine, warp: Warp) -> bool:
    """Move on by one instruction; False at the end of the script."""
    if warp.left > 1:
        warp.left -= 1
        warp.op += 1
        return True
    cursor = warp.cursor
    while cursor.step < cursor.end_step:
        step = m.steps[cursor.step]
        cursor.step += 1
        if step.kind == RUN:
            warp.op, warp.left, warp.mask = step.first, step.count, step.mask
            return True
        if step.kind == LOOP:
            loop = warp.loops[warp.depth]
            loop.trips, loop.step, loop.access = step.count, cursor.step, cursor.access
            warp.depth += 1
        else:
            loop = warp.loops[warp.depth - 1]
            loop.iteration += 1
            if loop.iteration < loop.trips:
                cursor.step, cursor.access = loop.step, loop.access
            else:
                loop.iteration = 0
                warp.depth -= 1
    return False


@inline
def locate(m: Machine, warp: Warp, which: int) -> tuple[int, int]:
    """The base address and the pattern of one of the current instruction's accesses."""
    access = m.accesses[warp.cursor.access + which]
    address = access.base + m.offsets[warp.cursor.offsets + access.group]
    for depth in range(MAX_LOOP_DEPTH):
        address += warp.loops[depth].iteration * access.strides[depth]
    return address, warp.cursor.patterns + access.pattern
