"""Counts executed instructions from the folded scripts, without unfolding them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracekit.trace._compiled import compiled
from tracekit.trace.chunk import END, LOOP, MAX_LOOP_DEPTH, RUN, Chunk
from tracekit.trace.kernel import Kernel


class Counts(NamedTuple):
    """The arrays have an entry for each instruction of the program."""

    blocks: int  # in the trace, which may be fewer than in the grid
    warps: NDArray[np.int64]  # executions, those with an empty mask included
    threads: NDArray[np.int64]  # lanes that passed the guard
    inferred: NDArray[np.int64]  # executions that are estimates


@compiled
def _repeats(kinds: np.ndarray, counts: np.ndarray) -> np.ndarray:
    repeats, trips = np.zeros(len(kinds), np.int64), np.ones(MAX_LOOP_DEPTH + 1, np.int64)
    depth = 0
    for index in range(len(kinds)):
        if kinds[index] == LOOP:
            trips[depth + 1] = trips[depth] * counts[index]
            depth += 1
        elif kinds[index] == END:
            depth -= 1
        else:
            repeats[index] = trips[depth]
    return repeats


def _step_repeats(chunk: Chunk) -> NDArray[np.int64]:
    return _repeats(chunk.steps["kind"].copy(), chunk.steps["count"].copy())


def _step_executions(chunk: Chunk) -> NDArray[np.int64]:
    """How often each step runs, over all warps of the chunk; 0 for steps that are not runs."""
    followers = np.bincount(chunk.warps["script"], minlength=len(chunk.scripts))
    return _step_repeats(chunk) * followers.repeat(chunk.scripts["steps"])


def count_instructions(kernel: Kernel) -> Counts:
    blocks, changes = 0, np.zeros((3, len(kernel.program) + 1), np.int64)
    for chunk in kernel.chunks():
        blocks += len(chunk.blocks)
        is_run = chunk.steps["kind"] == RUN
        runs, executions = chunk.steps[is_run], _step_executions(chunk)[is_run]
        for change, weight in zip(
            changes, (1, np.bitwise_count(runs["mask"]), runs["inferred"]), strict=True
        ):
            np.add.at(change, runs["first"], executions * weight)
            np.subtract.at(change, runs["first"] + runs["count"], executions * weight)
    return Counts(blocks, *changes.cumsum(axis=1)[:, :-1])


def warp_lengths(chunk: Chunk) -> NDArray[np.int64]:
    """How many instructions each warp of the chunk executes."""
    before = np.append(0, (_step_repeats(chunk) * chunk.steps["count"]).cumsum())
    first = chunk.scripts["first_step"]
    return (before[first + chunk.scripts["steps"]] - before[first])[chunk.warps["script"]]


def trip_lengths(steps: NDArray[np.void]) -> NDArray[np.int64]:
    """For each step that opens an outermost loop, the instructions in one trip; 0 for the other steps."""
    kinds, counts = steps["kind"].astype(np.uint8), steps["count"].copy()
    through = (_repeats(kinds, counts) * counts).cumsum()
    depth = (kinds == LOOP).cumsum() - (kinds == END).cumsum()
    opens, closes = (kinds == LOOP) & (depth == 1), (kinds == END) & (depth == 0)
    lengths = np.zeros(len(steps), np.int64)
    lengths[opens] = (through[closes] - through[opens]) // counts[opens]
    return lengths
