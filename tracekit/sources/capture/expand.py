"""Joins the warps' paths with their recorded addresses, one row for each executed instruction."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tracekit.sources.capture import recording
from tracekit.sources.capture.flow import Flow, Role, always_raises
from tracekit.sources.capture.quotas import Counts
from tracekit.sources.capture.settle import Cohort, Events
from tracekit.trace.chunk import FULL_MASK, WARP_SIZE
from tracekit.trace.executions import EXECUTION, Executions, ranges
from tracekit.trace.opcodes import opcode_class
from tracekit.trace.program import Instruction, Space

_SPACES: dict[int, Space] = {recording.GLOBAL: "global", recording.SHARED: "shared", recording.LOCAL: "local"}
_BATCH_ROWS = 1 << 17


class Expansion:
    def __init__(
        self,
        flow: Flow,
        counts: Counts | None,
        cohorts: list[Cohort],
        runs: NDArray[np.int64],
        events: Events,
        raw: NDArray[np.void],
        kept: NDArray[np.int64],
        patterns: NDArray[np.int64],
    ) -> None:
        """`runs` counts each instruction's executions; `kept` is the row of `raw` for each of `events`."""
        self._cohorts, self._starts, self._raw, self._kept, self._patterns = (
            cohorts,
            events.starts,
            raw,
            kept,
            patterns,
        )
        self._kinds = (raw["kind_and_ticks"][kept] & 0xFF).astype(np.uint8)
        size = len(flow.program)
        self.addresses = np.zeros(size, np.uint16)
        self.guessed_guards = np.zeros(size, bool)
        self._guards = np.full(size, FULL_MASK, np.uint32)  # the lanes that pass, where no event tells
        for node in np.flatnonzero(runs).tolist():
            self._describe(flow, counts, node)

        # A generic access is listed once more for each further space that it falls in.
        accessed = np.zeros((size, recording.EXIT + 1), bool)
        accessed[events.nodes, self._kinds] = True
        self._indices = np.zeros(accessed.shape, np.int32)
        program: list[Instruction] = []
        extras = []
        for node in np.flatnonzero(runs).tolist():
            instruction = flow.program[node]._replace(addresses=int(self.addresses[node]))
            kinds = [kind for kind in _SPACES if accessed[node, kind]]
            space = instruction.space or (
                _SPACES[(kinds or [recording.GLOBAL])[0]] if instruction.width else ""
            )
            self._indices[node] = len(program)
            program.append(instruction._replace(space=space))
            extras += [(node, kind, instruction._replace(space=_SPACES[kind])) for kind in kinds[1:]]
        for node, kind, instruction in extras:
            self._indices[node, kind] = len(program)
            program.append(instruction)
        self.program = tuple(program)

    def _describe(self, flow: Flow, counts: Counts | None, node: int) -> None:
        instruction = flow.program[node]
        share = counts.passing[node] / counts.active[node] if counts and counts.active[node] else None
        if instruction.guard and node not in flow.observed and flow.roles[node] != Role.BRANCH:
            if share is None and (always_raises(instruction) or instruction.guard.endswith("T")):
                share = 0
            self.guessed_guards[node] = share not in (0, 1)
            self._guards[node] = FULL_MASK if share is None else (1 << round(share * WARP_SIZE)) - 1
        if instruction.width and (node in flow.observed or not self._guards[node]):
            self.addresses[node] = 2 if opcode_class(instruction.opcode) == "async_copy" else 1

    def on_guessed_paths(self) -> int:
        guessed = ((len(c.warps), c.stretches[c.stretches["inferred"]]) for c in self._cohorts)
        return sum(warps * int((part["last"] - part["first"] + 1).sum()) for warps, part in guessed)

    def batches(self) -> Iterator[Executions]:
        stretches = np.concatenate([cohort.stretches for cohort in self._cohorts])
        sizes = np.array([len(cohort.stretches) for cohort in self._cohorts])
        rows = np.add.reduceat(
            stretches["last"] - stretches["first"] + 1, firsts := sizes.cumsum() - sizes, dtype=np.int64
        )
        cohort_of = np.zeros(len(self._starts) - 1, np.int64)
        for index, cohort in enumerate(self._cohorts):
            cohort_of[cohort.warps] = index
        edges = np.flatnonzero(np.diff(rows[cohort_of].cumsum() // _BATCH_ROWS)) + 1
        for warps in np.split(np.arange(len(cohort_of)), edges):
            own = cohort_of[warps]
            yield self._batch(warps.repeat(sizes[own]), stretches[ranges(firsts[own], sizes[own])])

    def _batch(self, warps: NDArray[np.int64], stretches: NDArray[np.void]) -> Executions:
        lengths = stretches["last"] - stretches["first"] + 1
        nodes, lasts = ranges(stretches["first"], lengths), lengths.cumsum() - 1
        raised = stretches["event"] >= 0
        events, at = self._starts[warps[raised]] + stretches["event"][raised], lasts[raised]

        rows = np.zeros(len(nodes), EXECUTION)
        rows["warp"] = warps.repeat(lengths)
        rows["active"] = active = stretches["active"].repeat(lengths)
        masks = active & self._guards[nodes]
        masks[lasts] &= stretches["mask"]
        indices = self._indices[nodes, 0]
        indices[at] = self._indices[nodes[at], self._kinds[events]]
        rows["instruction"] = indices
        rows["addresses"] = addresses = self.addresses[nodes]
        rows["inferred"] = stretches["inferred"].repeat(lengths) | self.guessed_guards[nodes]

        firsts = addresses.cumsum(dtype=np.int64) - addresses
        bases, patterns = np.zeros((2, addresses.sum(dtype=np.int64)), np.int64)
        for operand in range(2):
            has = addresses[at] > operand
            found = self._raw[self._kept[events[has]] + operand]
            bases[firsts[at[has]] + operand], patterns[firsts[at[has]] + operand] = (
                found["base"],
                found["pattern"],
            )
        lanes = self._patterns[patterns] + bases[:, None]

        # A lane that only fills with zeros has a null source. It borrows a neighbour's, to add no traffic.
        copies = at[addresses[at] == 2]
        sources = lanes[firsts[copies]] * (masks[copies, None] >> np.arange(WARP_SIZE, dtype=np.uint32) & 1)
        highest = sources.max(axis=1, initial=0)
        lanes[firsts[copies]] = np.where(sources == 0, highest[:, None], sources)
        masks[copies[highest == 0]] = 0
        rows["mask"] = masks
        return Executions(rows, lanes)
