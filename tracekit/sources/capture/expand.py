"""Joins the warps' paths with their recorded addresses, one row for each executed instruction."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tracekit.sources.capture.clusters import in_own_block
from tracekit.sources.capture.events import BARRIER, GLOBAL, LOCAL, REMOTE, SHARED, Integers, Stream
from tracekit.sources.capture.flow import Flow, Role, always_raises
from tracekit.sources.capture.operands import Operands
from tracekit.sources.capture.quotas import Counts
from tracekit.sources.capture.settle import Cohort
from tracekit.trace.chunk import FULL_MASK, WARP_SIZE
from tracekit.trace.executions import EXECUTION, Executions, ranges, set_lanes
from tracekit.trace.kernel import Launch
from tracekit.trace.limits import MAX_BARRIERS, MAX_THREADS
from tracekit.trace.opcodes import opcode_class
from tracekit.trace.program import Instruction, Space

_SPACES: dict[int, Space] = {GLOBAL: "global", SHARED: "shared", LOCAL: "local", REMOTE: "cluster"}
_BATCH_ROWS = 1 << 17
_FORMS = MAX_BARRIERS * (MAX_THREADS + 1)
_MADE_UP_ADDRESS, _MADE_UP_BYTES_A_LAUNCH = 1 << 46, 1 << 32  # far below what CUDA allocates


class Guards:
    """The lanes that pass each instruction's guard, where no event tells."""

    def __init__(self, flow: Flow, counts: Counts | None, runs: Integers) -> None:
        self.masks = np.full(len(flow.program), FULL_MASK, np.uint32)
        self.guessed = np.zeros(len(flow.program), bool)
        for node in np.flatnonzero(runs).tolist():
            instruction = flow.program[node]
            if not instruction.guard or node in flow.observed or flow.roles[node] == Role.BRANCH:
                continue
            share = counts.passing[node] / counts.active[node] if counts and counts.active[node] else None
            if share is None and (always_raises(instruction) or instruction.guard.endswith("T")):
                share = 0
            self.guessed[node] = share not in (0, 1)
            if share is not None:
                is_needed = share > 0 and instruction.opcode.startswith(("UTMA", "SYNCS.EXCH"))
                self.masks[node] = FULL_MASK if is_needed else (1 << round(share * WARP_SIZE)) - 1


def _forms(stream: Stream) -> Integers:
    """For each event, what its instruction leaves open: the address space, or the barrier and its threads."""
    forms = stream.kinds.astype(np.int64)
    events = stream.having(BARRIER)
    reported = stream.raw["base"][stream.rows[events]]
    threads, index = np.minimum(reported >> 32, MAX_THREADS), reported % MAX_BARRIERS
    forms[events] = threads * MAX_BARRIERS + index
    return forms


def _in_form(instruction: Instruction, form: int) -> Instruction:
    if opcode_class(instruction.opcode) == "barrier" and "R" in (instruction.operands or ""):
        threads, index = divmod(form, MAX_BARRIERS)
        return instruction._replace(barrier=index, barrier_threads=threads)
    if instruction.width and form in _SPACES and (form == REMOTE or not instruction.space):
        return instruction._replace(space=_SPACES[form])
    return instruction


class Expansion:
    def __init__(
        self,
        launch: Launch,
        flow: Flow,
        guards: Guards,
        cohorts: list[Cohort],
        runs: Integers,
        stream: Stream,
        operands: Operands,
    ) -> None:
        """`runs` counts each instruction's executions."""
        self._launch, self._guards, self._cohorts = launch, guards, cohorts
        self._stream, self._operands = stream, operands
        self._starts = stream.warps.searchsorted(np.arange(launch.blocks * launch.warps_per_block + 1))
        nodes = np.flatnonzero(runs)
        program = [self._listed(flow, node) for node in nodes.tolist()]
        self._index_of_node, self._addresses, self._recorded = np.zeros((3, len(flow.program)), np.int64)
        self._index_of_node[nodes] = np.arange(len(nodes))
        self._addresses[nodes] = [instruction.addresses for instruction in program]
        self._recorded[nodes] = [instruction.recorded for instruction in program]

        # An instruction is listed once more for each further form that it takes.
        self._keys = stream.nodes * _FORMS + _forms(stream)
        self._distinct_keys = np.unique(self._keys)
        plain, indices, previous = list(program), [], None
        for node, form in (divmod(key, _FORMS) for key in self._distinct_keys.tolist()):
            index = int(self._index_of_node[node])
            instruction = _in_form(plain[index], form)
            if node == previous and runs[node] and instruction != program[index]:
                index = len(program)
                program.append(instruction)
            elif runs[node]:
                program[index] = instruction
            indices.append(index)
            previous = node
        self._index_of_key = np.array(indices)
        self.program = tuple(i._replace(space=i.space or "global") if i.width else i for i in program)
        # Those for which a lane passed the guard, as far as is known.
        is_silent = np.bincount(stream.nodes, minlength=len(runs)) == 0
        is_off = (guards.masks == 0) | (is_silent & np.isin(np.arange(len(runs)), list(flow.observed)))
        self.carried_out = [self.program[index] for index in np.flatnonzero(~is_off[nodes])]

    def _listed(self, flow: Flow, node: int) -> Instruction:
        instruction, addresses = flow.program[node], 0
        if instruction.width and (node in flow.observed or not self._guards.masks[node]):
            addresses = 2 if opcode_class(instruction.opcode) == "async_copy" else 1
        role, tiles = self._operands.roles.get(node, ""), self._operands.tiles.get(node, ())
        return instruction._replace(addresses=addresses, role=role, tiles=tiles)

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
        made_up = _MADE_UP_ADDRESS + self._launch.number % 4096 * _MADE_UP_BYTES_A_LAUNCH
        for warps in np.split(np.arange(len(cohort_of)), edges):
            own = cohort_of[warps]
            batch = self._batch(warps.repeat(sizes[own]), stretches[ranges(firsts[own], sizes[own])])
            made_up = self._place_estimated_stores(batch, made_up)
            self._fill_unseen_inits(batch)
            yield batch

    def _batch(self, warps: Integers, stretches: NDArray[np.void]) -> Executions:
        stream = self._stream
        lengths = stretches["last"] - stretches["first"] + 1
        nodes, lasts = ranges(stretches["first"], lengths), lengths.cumsum() - 1
        raised = stretches["event"] >= 0
        events, at = self._starts[warps[raised]] + stretches["event"][raised], lasts[raised]

        rows = np.zeros(len(nodes), EXECUTION)
        rows["warp"] = warps.repeat(lengths)
        rows["active"] = active = stretches["active"].repeat(lengths)
        masks = active & self._guards.masks[nodes]
        masks[lasts] &= stretches["mask"]
        indices = self._index_of_node[nodes]
        indices[at] = self._index_of_key[self._distinct_keys.searchsorted(self._keys[events])]
        rows["instruction"] = indices
        rows["addresses"] = recorded = self._recorded[nodes]
        rows["inferred"] = stretches["inferred"].repeat(lengths) | self._guards.guessed[nodes]

        firsts, addresses = (recorded.cumsum() - recorded)[at], self._addresses[nodes[at]]
        lanes = np.zeros((recorded.sum(), WARP_SIZE), np.int64)
        for operand in range(2):
            has = addresses > operand
            found = stream.raw[stream.rows[events[has]] + operand]
            lanes[firsts[has] + operand] = stream.patterns[found["pattern"]] + found["base"][:, None]
        self._operands.fill(lanes, firsts, stream.rows[events])

        # A lane that only fills with zeros has a null source. It borrows a neighbour's, to add no traffic.
        copies, sources_at = at[addresses == 2], firsts[addresses == 2]
        sources = lanes[sources_at] * set_lanes(masks[copies])
        highest = sources.max(axis=1, initial=0)
        lanes[sources_at] = np.where(sources == 0, highest[:, None], sources)
        masks[copies[highest == 0]] = 0
        rows["mask"] = masks
        return Executions(rows, lanes)

    def _rows_of(self, batch: Executions, nodes: list[int]) -> Integers:
        indices = self._index_of_node[[node for node in nodes if self._recorded[node]]]
        return np.flatnonzero(np.isin(batch.rows["instruction"], indices))

    def _place_estimated_stores(self, batch: Executions, address: int) -> int:
        """Lay the tiles end to end from `address`. Gives where they end."""
        stores = list(self._operands.estimated_stores)
        if not stores:
            return address
        rows, size = self._rows_of(batch, stores), self._operands.tiles[stores[0]][0].bytes
        batch.lanes[batch.first_accesses()[rows]] = address + size * np.arange(len(rows))[:, None]
        batch.rows["inferred"][rows] = True
        return address + size * len(rows)

    def _fill_unseen_inits(self, batch: Executions) -> None:
        """Each lane sets up one of the barriers. Doing so twice is harmless, as a block barrier follows."""
        for node, (offsets, counts) in self._operands.unseen_inits.items():
            rows = self._rows_of(batch, [node])
            firsts, warps = batch.first_accesses()[rows], batch.rows["warp"][rows]
            own_block = in_own_block(self._launch, warps, np.zeros_like(warps))
            batch.lanes[firsts] = own_block[:, None] | np.resize(offsets, WARP_SIZE)
            batch.lanes[firsts + 1] = np.resize(counts, WARP_SIZE)
            batch.rows["inferred"][rows] = True
