"""Keeps one poll of each spin-wait. The tracer records every try, and never whether it passed."""

from collections.abc import Iterable, Iterator

import numpy as np

from tracekit.sources.accelsim.scan import SPIN_START
from tracekit.trace.executions import Executions, join, ranges, set_lanes
from tracekit.trace.opcodes import opcode_class
from tracekit.trace.program import NO_WAIT, Instruction

_LONGEST_LOOP = 64  # instructions from one poll of a spin to the next
_HORIZON = 4096  # instructions from a test that failed to the wait that follows it

_KIND = np.dtype(
    [
        ("polls_barrier", "?"),
        ("has_parity", "?"),
        ("only_tests", "?"),  # test_wait, which never suspends the warp
        ("reads", "?"),
        ("computes", "?"),  # more than steer the warp
        ("works", "?"),  # more than a spin loop would
        ("resets", "?"),  # a barrier may have been set up afresh past it
    ]
)


def _kind(instruction: Instruction) -> tuple[bool, ...]:
    name, role = opcode_class(instruction.opcode), instruction.role
    polls = instruction.opcode.startswith("SYNCS.PHASECHK") and instruction.recorded > 0
    works = not polls and (instruction.recorded > 0 or name in ("tensor", "barrier"))
    return (
        polls,
        role == "wait",
        role == "wait" and "TRYWAIT" not in instruction.opcode,
        name in ("load", "atomic") and instruction.addresses > 0 and bool(instruction.destinations),
        works or name not in ("branch", "nop"),
        works,
        role == "init" or name == "barrier",
    )


class Spins:
    """A poll failed if the warp's next poll is of the same thing.

    Loads count as polls only between the tracer's markers. Until the rows leave, `inferred` flags those.
    """

    def __init__(self, program: list[Instruction]) -> None:
        self._program = program  # grows while the batches are read
        self._kinds = np.zeros(0, _KIND)
        self._open_warp = -1  # whose marked region the last batch ended in
        self._retried = False  # whether the poll that is held back follows one that failed
        self.dropped = self.lone_tests = self.plain_polls = 0

    def collapsed(self, batches: Iterable[Executions]) -> Iterator[Executions]:
        """`batches` are in order of warp."""
        held: list[Executions] = []
        for batch in filter(len, batches):
            added = [_kind(instruction) for instruction in self._program[len(self._kinds) :]]
            self._kinds = np.append(self._kinds, np.array(added, _KIND))
            batch = join([*held, self._unmarked(batch)])
            if not self._kinds["polls_barrier"].any() and not batch.rows["inferred"].any():
                held = []
                yield batch
                continue
            polls = self._polls(batch)
            # The last poll's fate is not known until its warp's next has been seen.
            waits = (
                len(polls)
                and len(batch) - polls[-1] <= _HORIZON
                and batch.rows["warp"][polls[-1]] == batch.rows["warp"][-1]
            )
            cut = int(polls[-1]) if waits else len(batch)
            held = [batch.split(cut)[1]] if waits else []
            yield self._settled(batch, polls, cut)
        yield from (self._settled(rest, self._polls(rest), len(rest)) for rest in held)

    def _unmarked(self, batch: Executions) -> Executions:
        rows = batch.rows
        is_marker = rows["instruction"] < 0
        if self._open_warp < 0 and not is_marker.any():
            return batch
        latest = np.maximum.accumulate(np.where(is_marker, np.arange(len(rows)), -1))
        opener = np.where(rows["instruction"][latest] == SPIN_START, rows["warp"][latest], -1)
        inside = np.where(latest < 0, self._open_warp, opener) == rows["warp"]
        self._open_warp = int(rows["warp"][-1]) if inside[-1] else -1
        rows = rows[~is_marker]
        rows["inferred"] = inside[~is_marker]
        return Executions(rows, batch.lanes)

    def _polls(self, batch: Executions) -> np.ndarray:
        rows = batch.rows
        kinds = self._kinds.take(rows["instruction"])
        return np.flatnonzero(
            (kinds["polls_barrier"] | kinds["reads"] & (rows["inferred"] > 0)) & (rows["mask"] > 0)
        )

    def _settled(self, batch: Executions, polls: np.ndarray, cut: int) -> Executions:
        """The rows before `cut`, without the trips of spin loops that failed."""
        rows, lanes = batch.rows, batch.lanes
        if not len(polls):
            rows["inferred"] = 0
            return batch
        kinds, polled = self._kinds.take(rows["instruction"]), rows[polls]
        has_parity, reads = kinds["has_parity"][polls], kinds["reads"][polls]
        access, lane = batch.first_accesses()[polls], set_lanes(polled["mask"]).argmax(axis=1)
        subjects = (
            polled["warp"],
            polled["mask"],
            reads,
            lanes[access, lane],
            lanes[access + has_parity, lane],
        )
        gaps = np.diff(polls)

        def none_between(flags: np.ndarray) -> np.ndarray:
            totals = flags.cumsum()
            return np.asarray(totals[polls[1:] - 1] == totals[polls[:-1]])

        failed = np.logical_and.reduce([each[1:] == each[:-1] for each in subjects])
        failed &= (gaps <= _HORIZON) & none_between(kinds["resets"])
        loops = (np.diff(polled["instruction"]) == 0) & none_between(kinds["works"] & (rows["mask"] > 0))
        # Compilers put the first try in line, and the loop of further tries elsewhere.
        spun = failed & (gaps <= _LONGEST_LOOP) & (loops | none_between(kinds["computes"]))
        lanes[access[:-1][failed & has_parity[:-1]] + 1] = NO_WAIT

        leaving = polls < cut
        lone = ~np.append(failed, False) & ~np.append(self._retried, failed)
        self._retried = bool(np.append(self._retried, failed)[-1]) and not leaving[-1]
        self.lone_tests += int((leaving & lone & kinds["only_tests"][polls]).sum())
        self.plain_polls += int((leaving & reads & ~np.append(spun, False)).sum())
        self.dropped += int(gaps[spun].sum())
        kept = np.ones(cut, bool)
        kept[ranges(polls[:-1][spun], gaps[spun])] = False
        result = batch.take(kept.nonzero()[0])
        result.rows["inferred"] = 0
        return result
