"""Says which instruction makes each access of a chunk, with what mask and how often, without unfolding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracekit.trace.chunk import END, LOOP, MAX_LOOP_DEPTH, RUN, Chunk
from tracekit.trace.executions import ranges
from tracekit.trace.program import Program


class AccessSites(NamedTuple):
    """An entry for each of `Chunk.accesses`."""

    instruction: NDArray[np.int64]
    second: NDArray[np.bool_]  # the shared side of an async copy, or a value that is no address
    mask: NDArray[np.int64]
    script: NDArray[np.int64]
    trips: NDArray[np.int64]  # of the loop around it at each depth; 1 where there is none


def access_sites(program: Program, chunk: Chunk) -> AccessSites:
    steps = chunk.steps
    addresses = np.array([instruction.recorded for instruction in program], np.int64)
    before = np.append(0, addresses.cumsum())
    runs = np.flatnonzero(steps["kind"] == RUN)
    first = before[steps["first"][runs]]
    made = before[steps["first"][runs] + steps["count"][runs]] - first
    slots, step = ranges(first, made), runs.repeat(made)
    instruction = np.arange(len(program)).repeat(addresses)[slots]

    opens = steps["kind"] == LOOP
    depth = opens.cumsum() - (steps["kind"] == END).cumsum()
    trips = np.ones((len(step), MAX_LOOP_DEPTH), np.int64)
    for level in range(depth.max(initial=0)):
        opener = np.maximum.accumulate(np.where(opens & (depth == level + 1), np.arange(len(steps)), 0))
        trips[:, level] = np.where(depth[step] > level, steps["count"][opener[step]], 1)
    script = np.arange(len(chunk.scripts)).repeat(chunk.scripts["accesses"])
    has_address = np.array([each.addresses > 0 for each in program], bool)
    second = (slots > before[instruction]) | ~has_address[instruction]
    return AccessSites(instruction, second, steps["mask"][step].astype(np.int64), script, trips)
