"""Unfolds chunks into flat executions: the inverse of `pack`."""

from collections.abc import Iterator

import numpy as np

from tracekit.trace._compiled import compiled
from tracekit.trace.chunk import END, LOOP, MAX_LOOP_DEPTH, WARP_SIZE, Chunk
from tracekit.trace.executions import EXECUTION, Executions
from tracekit.trace.kernel import Kernel
from tracekit.trace.program import MAX_RECORDED

_ROWS, _ACCESSES = 2**16, 2**14  # in a batch
_WARP, _STEP, _DONE, _ACCESS, _DEPTH = range(5)  # the cursor; `_DONE` counts instructions of the step
_TRIP, _LOOP_STEP, _LOOP_ACCESS = range(3)  # each open loop


@compiled
def _fill(
    chunk: tuple[np.ndarray, ...],
    numbers: np.ndarray,
    addresses: np.ndarray,
    cursor: np.ndarray,
    loops: np.ndarray,
    rows: np.ndarray,
    lanes: np.ndarray,
) -> tuple[int, int]:
    warps, offsets, scripts, steps, accesses, patterns = chunk
    filled, touched = 0, 0
    while cursor[_WARP] < len(warps) and filled < len(rows) and touched + MAX_RECORDED <= len(lanes):
        warp, depth = warps[cursor[_WARP]], cursor[_DEPTH]
        script = scripts[warp["script"]]
        if cursor[_STEP] == script["steps"]:
            cursor[_WARP], cursor[_STEP], cursor[_ACCESS] = cursor[_WARP] + 1, 0, 0
            continue
        step = steps[script["first_step"] + cursor[_STEP]]
        if step["kind"] == LOOP:
            loops[depth, _TRIP], loops[depth, _LOOP_STEP] = 0, cursor[_STEP]
            loops[depth, _LOOP_ACCESS], cursor[_DEPTH] = cursor[_ACCESS], depth + 1
        elif step["kind"] == END:
            loop = loops[depth - 1]
            loop[_TRIP] += 1
            if loop[_TRIP] < steps[script["first_step"] + loop[_LOOP_STEP]]["count"]:
                cursor[_STEP], cursor[_ACCESS] = loop[_LOOP_STEP], loop[_LOOP_ACCESS]
            else:
                cursor[_DEPTH] -= 1
        else:
            row, instruction = rows[filled], step["first"] + cursor[_DONE]
            row["warp"], row["instruction"] = numbers[cursor[_WARP]], instruction
            row["mask"], row["active"] = step["mask"], step["active"]
            row["addresses"], row["inferred"] = addresses[instruction], step["inferred"]
            filled += 1
            for _ in range(addresses[instruction]):
                access = accesses[script["first_access"] + cursor[_ACCESS]]
                base = offsets[warp["first_offset"] + access["group"]] + access["base"]
                for level in range(depth):
                    base += loops[level, _TRIP] * access["strides"][level]
                for lane in range(WARP_SIZE):
                    lanes[touched, lane] = base + patterns[access["pattern"], lane]
                cursor[_ACCESS] += 1
                touched += 1
            cursor[_DONE] = (cursor[_DONE] + 1) % step["count"]
        cursor[_STEP] += cursor[_DONE] == 0
    return filled, touched


def expand_chunk(kernel: Kernel, chunk: Chunk) -> Iterator[Executions]:
    per_block = kernel.launch.warps_per_block
    numbers = (chunk.blocks[:, None] * per_block + np.arange(per_block)).ravel()
    addresses = np.array([instruction.recorded for instruction in kernel.program], np.int64)
    arrays = chunk.warps, chunk.offsets, chunk.scripts, chunk.steps, chunk.accesses, chunk.patterns
    cursor, loops = np.zeros(_DEPTH + 1, np.int64), np.zeros((MAX_LOOP_DEPTH, _LOOP_ACCESS + 1), np.int64)
    while cursor[_WARP] < len(numbers):
        rows, lanes = np.empty(_ROWS, EXECUTION), np.empty((_ACCESSES, WARP_SIZE), np.int64)
        filled, touched = _fill(arrays, numbers, addresses, cursor, loops, rows, lanes)
        if filled:
            yield Executions(rows[:filled], lanes[:touched])


def expand(kernel: Kernel) -> Iterator[Executions]:
    """Every warp instruction of a kernel, in order of warp, in batches of bounded size."""
    for chunk in kernel.chunks():
        yield from expand_chunk(kernel, chunk)
