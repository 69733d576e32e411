"""Works out each warp's path, masks and addresses through compiled code, and deals them out in chunks."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from tracekit.sources.generators.code import Op
from tracekit.sources.generators.index import Field, Index, Loop, Mask, Term, at, classify
from tracekit.trace.chunk import ACCESS, END, LOOP, RUN, SCRIPT, STEP, WARP, WARP_SIZE, Chunk
from tracekit.trace.kernel import Launch

_CHUNK_WARPS = 4096
Step = tuple[int, bool, int, int, int, int]


class Scripts:
    """Addresses that differ by a constant form an offset group, so most warps share one script."""

    def __init__(self, ops: list[Op], launch: Launch) -> None:
        self._launch = launch
        self._fields: list[Field] = []
        self._accesses = self._list_accesses([op.element.address for op in ops if op.element])
        # Each stretch is a marker, or instructions under one mask: its first op, length and accesses.
        runs = [list(run) for _, run in groupby(ops, lambda op: op.mask if op.opcode else op)]
        self._stretches = [(run[0], len(run), sum(op.element is not None for op in run)) for run in runs]
        regions = [op.mask if op.opens is None else op.opens for op in ops]
        masks = [region.holds for region in regions if isinstance(region, Mask)]
        self._masks = list(dict.fromkeys(mask for mask in masks if isinstance(mask, Field)))
        trips = [region.trips for region in regions if isinstance(region, Loop)]
        self._classes = classify(*trips, *(field.which for field in self._fields + self._masks))[1]

    def _list_accesses(self, addresses: list[Index]) -> np.ndarray:
        accesses = np.zeros(len(addresses), ACCESS)
        accesses["base"] = [address.constant for address in addresses]
        groups: dict[frozenset, int] = {}
        for number, address in enumerate(addresses):
            start = address.start
            if start.stream not in groups:
                groups[start.stream] = len(groups)
                self._fields.append(start.evaluate())
            accesses["group"][number] = groups[start.stream]
            for loop, stride in address.strides.items():
                accesses["strides"][number, loop.depth] = stride
        return accesses

    def chunks(self) -> Iterator[Chunk]:
        blocks, size = self._launch.blocks, _CHUNK_WARPS // self._launch.warps_per_block
        for first in range(0, blocks, size):
            yield self._chunk(np.arange(first, min(first + size, blocks), dtype=np.int64))

    def _lanes(self, fields: list[Field], block: int) -> np.ndarray:
        """The fields' tables for a block, by warp, field and lane. Lanes past the last thread hold 0."""
        threads, warps = self._launch.threads_per_block, self._launch.warps_per_block
        lanes = np.zeros((len(fields), warps * WARP_SIZE), np.int64)
        for row, field in zip(lanes, fields, strict=True):
            row[:threads] = field.threads(block, threads)
        return lanes.reshape(len(fields), warps, WARP_SIZE).swapaxes(0, 1)

    def _chunk(self, blocks: np.ndarray) -> Chunk:
        launch, groups = self._launch, len(self._fields)
        first, classes = classify(at(self._classes, blocks))
        patterns = {bytes(8 * WARP_SIZE): 0}
        known: dict[tuple, int] = {}
        paths: list[tuple[np.ndarray, np.ndarray]] = []
        script_of = np.zeros((len(first), launch.warps_per_block), np.int32)
        starts = np.zeros((*script_of.shape, groups), np.int64)
        for kind, block in enumerate(blocks[first].tolist()):
            addresses = self._lanes(self._fields, block)
            masks = self._lanes(self._masks, block) @ (1 << np.arange(WARP_SIZE))
            starts[kind] = addresses[:, :, 0]
            for warp, lanes in enumerate(addresses - addresses[:, :, :1]):
                shapes = [patterns.setdefault(row.tobytes(), len(patterns)) for row in lanes]
                present = (1 << min(WARP_SIZE, launch.threads_per_block - warp * WARP_SIZE)) - 1
                key = (kind, present, *shapes, *masks[warp].tolist())
                if key not in known:
                    known[key] = len(paths)
                    steps, taken = self._walk(
                        block, present, dict(zip(self._masks, masks[warp], strict=True))
                    )
                    accesses = self._accesses[taken]
                    accesses["pattern"] = np.array(shapes, np.int32)[accesses["group"]]
                    paths.append((np.array(steps, STEP), accesses))
                script_of[kind, warp] = known[key]
        classes = at(classes, np.arange(len(blocks)))
        offsets = starts[classes]
        for group, field in enumerate(self._fields):
            offsets[:, :, group] += at(field.block, blocks)[:, None]
        warps = np.zeros(len(blocks) * launch.warps_per_block, WARP)
        warps["script"], warps["first_offset"] = script_of[classes].ravel(), np.arange(len(warps)) * groups
        scripts = np.zeros(len(paths), SCRIPT)
        for side, (count, start) in enumerate([("steps", "first_step"), ("accesses", "first_access")]):
            scripts[count] = [len(path[side]) for path in paths]
            scripts[start] = np.cumsum(scripts[count]) - scripts[count]
        # Naming the type keeps its padding, which concatenation would drop.
        all_steps = np.concatenate([path[0] for path in paths], dtype=STEP)
        all_accesses = np.concatenate([path[1] for path in paths], dtype=ACCESS)
        table = np.frombuffer(b"".join(patterns), np.int64).reshape(-1, WARP_SIZE).copy()
        return Chunk(blocks, warps, offsets.ravel(), scripts, all_steps, all_accesses, table)

    def _walk(self, block: int, present: int, masks: dict[Term, int]) -> tuple[list[Step], np.ndarray]:
        """One warp's steps, and which of the program's accesses it makes."""
        steps: list[Step] = []
        taken = np.zeros(len(self._accesses), bool)
        active, instruction, access = [present], 0, 0
        for op, length, accesses in self._stretches:
            if isinstance(op.opens, Mask):
                active.append(active[-1] & masks[op.opens.holds])
            elif op.opens is not None:
                trips = int(at(op.opens.trips, block))
                active.append(active[-1] if trips else 0)
                if active[-1]:
                    steps.append((LOOP, False, 0, trips, 0, 0))
            elif op.closes is not None:
                if active.pop() and isinstance(op.closes, Loop):
                    steps.append((END, False, 0, 0, 0, 0))
            else:
                if lanes := active[-1]:
                    mask = lanes if op.mask is None else lanes & masks[op.mask.holds]
                    steps.append((RUN, False, instruction, length, mask, lanes))
                    taken[access : access + accesses] = True
                instruction, access = instruction + length, access + accesses
        return steps, taken
