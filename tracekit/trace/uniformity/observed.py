"""What a trace shows of each instruction's successors, masks and addresses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tracekit.trace._compiled import compiled
from tracekit.trace.accesses import access_sites
from tracekit.trace.chunk import END, LOOP, MAX_LOOP_DEPTH, WARP_SIZE, Chunk
from tracekit.trace.kernel import Kernel
from tracekit.trace.program import Program

RAN, FELL_THROUGH, SOME_LANES, NO_LANES = 1, 2, 4, 8


@dataclass(frozen=True)
class Observed:
    """The arrays have an entry for each instruction."""

    seen: NDArray[np.uint8]  # SOME_LANES: it left out a lane that had not exited
    edges: set[tuple[int, int]]  # from one instruction to the next that its warp ran
    entries: set[int]
    one_address: NDArray[np.int64]  # executions in which all lanes touched the same address
    many_addresses: NDArray[np.int64]


@compiled
def _follow(scripts: np.ndarray, steps: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Mark `seen`, and return the edges between runs. A warp starts from -1."""
    edges, count = np.empty((len(steps), 2), np.int64), 0
    alive, loop_starts = np.zeros(len(steps) + 1, np.int64), np.zeros(MAX_LOOP_DEPTH, np.int64)
    for script in scripts:
        start, end = script["first_step"], script["first_step"] + script["steps"]
        alive[end] = 0
        for index in range(end - 1, start - 1, -1):
            is_run = steps[index]["kind"] != LOOP and steps[index]["kind"] != END
            alive[index] = alive[index + 1] | (steps[index]["mask"] if is_run else 0)
        last, depth = -1, 0
        for index in range(start, end):
            step = steps[index]
            if step["kind"] == LOOP:
                loop_starts[depth] = index
                depth += 1
                continue
            if step["kind"] == END:
                depth -= 1
                body = loop_starts[depth]
                if steps[body]["count"] > 1:
                    while steps[body]["kind"] == LOOP:
                        body += 1
                    edges[count, 0], edges[count, 1] = last, steps[body]["first"]
                    count += 1
                continue
            edges[count, 0], edges[count, 1] = last, step["first"]
            count += 1
            left_out = alive[loop_starts[0] if depth else index] & ~np.int64(step["mask"])
            flags = RAN | (NO_LANES if not step["mask"] else SOME_LANES if left_out else 0)
            last = step["first"] + step["count"] - 1
            for instruction in range(step["first"], last + 1):
                seen[instruction] |= flags | (FELL_THROUGH if instruction < last else 0)
    return edges[:count]


def _count_addresses(program: Program, chunk: Chunk, one: np.ndarray, many: np.ndarray) -> None:
    sites = access_sites(program, chunk)
    followers = np.bincount(chunk.warps["script"], minlength=len(chunk.scripts))
    executions = sites.trips.prod(axis=1) * followers[sites.script] * (sites.mask != 0) * ~sites.second
    shapes, shape = np.unique(
        chunk.accesses["pattern"].astype(np.int64) << 32 | sites.mask, return_inverse=True
    )
    lanes, is_on = chunk.patterns[shapes >> 32], (shapes[:, None] >> np.arange(WARP_SIZE) & 1).astype(bool)
    leader = np.take_along_axis(lanes, is_on.argmax(axis=1)[:, None], axis=1)
    differ = ((lanes != leader) & is_on).any(axis=1)[shape]
    np.add.at(one, sites.instruction, executions * ~differ)
    np.add.at(many, sites.instruction, executions * differ)


def observe(kernel: Kernel) -> Observed:
    size = len(kernel.program)
    seen, (one, many) = np.zeros(size, np.uint8), np.zeros((2, size), np.int64)
    edges: set[tuple[int, int]] = set()
    for chunk in kernel.chunks():
        found = _follow(chunk.scripts, chunk.steps, seen)
        edges.update(divmod(code, size) for code in np.unique(found[:, 0] * size + found[:, 1]).tolist())
        _count_addresses(kernel.program, chunk, one, many)
    entries = {target for source, target in edges if source < 0}
    edges -= {(-1, entry) for entry in entries}
    edges.update((index, index + 1) for index in np.flatnonzero(seen & FELL_THROUGH).tolist())
    return Observed(seen, edges, entries, one, many)
