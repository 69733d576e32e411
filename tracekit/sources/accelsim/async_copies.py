"""The tracer writes LDGSTS twice, its shared side first. This makes one instruction of the two."""

from collections.abc import Iterable, Iterator

import numpy as np

from tracekit.sources.text import LineError
from tracekit.trace.executions import Executions, join
from tracekit.trace.program import Instruction


class AsyncCopyPairs:
    """Grouping usually drops the shared side, so each static instruction's first execution decides."""

    def __init__(self, program: list[Instruction]) -> None:
        self._program = program  # grows while the batches are read
        self._is_copy = np.zeros(0, bool)
        self._paired: dict[int, bool] = {}

    def merged(self, batches: Iterable[Executions]) -> Iterator[Executions]:
        """`batches` are in order of warp."""
        held: list[Executions] = []
        for batch in batches:
            if added := self._program[len(self._is_copy) :]:
                copies = [each.opcode.startswith("LDGSTS") and each.addresses > 0 for each in added]
                self._is_copy = np.append(self._is_copy, copies)
            if not self._is_copy.any():
                yield batch
                continue
            batch = join([*held, batch])
            # Hold back a last copy that has no twin yet.
            twins = self._twins(batch)
            waits = (
                len(batch) and self._is_copy[batch.rows["instruction"][-1]] and len(batch) - 2 not in twins
            )
            batch, rest = batch.split(len(batch) - bool(waits))
            held = [rest]
            yield self._merge(batch, twins)
        yield from (self._merge(rest, np.zeros(0, np.int64)) for rest in held)

    def _twins(self, batch: Executions) -> np.ndarray:
        """The first row of each pair."""
        rows = batch.rows
        copies = self._is_copy[rows["instruction"][:-1]].nonzero()[0]
        alike = copies[rows[copies] == rows[copies + 1]]
        # In a stretch of equal rows, every second one opens a pair.
        opens = np.diff(alike, prepend=-2) > 1
        return alike[(alike - np.maximum.accumulate(np.where(opens, alike, 0))) % 2 == 0]

    def _merge(self, batch: Executions, twins: np.ndarray) -> Executions:
        rows, lanes, shared_sides = batch.rows.copy(), batch.lanes.copy(), batch.first_accesses()[twins]
        lanes[shared_sides], lanes[shared_sides + 1] = (
            batch.lanes[shared_sides + 1],
            batch.lanes[shared_sides],
        )
        rows["addresses"][twins] = 2
        rows = np.delete(rows, twins + 1)
        copies = rows[self._is_copy[rows["instruction"]]]
        for code in np.unique(copies["instruction"] * 2 + (copies["addresses"] == 2)).tolist():
            index, paired = code // 2, bool(code % 2)
            if self._paired.setdefault(index, paired) != paired:
                raise LineError(f"LDGSTS at PC {self._program[index].pc:04x} lacks one of its two lines", -1)
            self._program[index] = self._program[index]._replace(addresses=1 + paired)
        return Executions(rows, lanes)
