"""Gives TMA copies, bulk copies and st.async their operands, and says what bytes each barrier receives."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tracekit.sources.capture import tensor_maps
from tracekit.sources.capture.clusters import OFFSET_MASK, in_own_block
from tracekit.sources.capture.events import (
    BULK_LOAD,
    BULK_SEND,
    BULK_STORE,
    REMOTE_STORE,
    SHARED,
    TENSOR_LOAD,
    Integers,
    Stream,
)
from tracekit.sources.capture.operands import Operands
from tracekit.trace.executions import set_lanes
from tracekit.trace.kernel import Launch
from tracekit.trace.opcodes import mnemonic, opcode_class
from tracekit.trace.program import RANK_SHIFT, Program, Role, Rows, Tile

_BULK_UNIT = 16  # bytes
_LOW_HALF = 0xFFFF
_FIRST_MAP_WORD = 11
_UNSEEN_STORES: dict[str, Role] = {"UTMASTG": "tile_store", "UTMAREDG": "tile_reduce"}
_LINE_BYTES, _LARGEST_ESTIMATE = 128, 64 << 10


class Deliveries(NamedTuple):
    """Bytes that events send to mbarriers."""

    events: Integers
    barriers: Integers  # with their blocks' ranks
    bytes: Integers


class _Copies:
    def __init__(self, launch: Launch, stream: Stream, program: Program, operands: Operands) -> None:
        self.launch, self.stream, self.program, self.operands = launch, stream, program, operands
        self.numbers: dict[int, dict[Tile, int]] = defaultdict(dict)  # of each instruction's tiles
        self.deliveries = [Deliveries(*np.zeros((3, 0), np.int64))]

    def _place(self, events: Integers, addresses: Integers, tiles: list[Tile], which: Integers) -> Integers:
        """Record the copies' addresses and tiles. Gives their bytes."""
        pairs, pair_of = np.unique(self.stream.nodes[events] * len(tiles) + which, return_inverse=True)
        numbers = []
        for node, tile in zip(*np.divmod(pairs, max(len(tiles), 1)), strict=True):
            known = self.numbers[int(node)]
            numbers.append(known.setdefault(tiles[tile], len(known)))
        self.operands.put(self.stream.rows[events], 0, addresses)
        self.operands.put(self.stream.rows[events], 1, np.array(numbers, np.int64)[pair_of])
        return np.array([tile.bytes for tile in tiles], np.int64)[which]

    def _place_bulk(
        self, events: Integers, addresses: Integers, units: Integers, is_global: bool
    ) -> Integers:
        sizes, which = np.unique((units & _LOW_HALF) * _BULK_UNIT, return_inverse=True)
        tiles = [Tile(size, (Rows(0, size),) if is_global and size else ()) for size in sizes.tolist()]
        return self._place(events, addresses, tiles, which)

    def _load(self, events: Integers, barriers: Integers, multicasts: Integers, sizes: Integers) -> None:
        barriers = in_own_block(self.launch, self.stream.warps[events], barriers)
        self.operands.assign(np.unique(self.stream.nodes[events]), "tile_load")
        self.operands.put(self.stream.rows[events], 2, barriers)
        self.operands.put(self.stream.rows[events], 3, multicasts)
        copies, ranks = np.nonzero(set_lanes(np.where(multicasts, multicasts, 1 << (barriers >> RANK_SHIFT))))
        targets = ranks << RANK_SHIFT | barriers[copies] & OFFSET_MASK
        self.deliveries.append(Deliveries(events[copies], targets, sizes[copies]))

    def tensor_loads(self) -> None:
        events = self.stream.having(TENSOR_LOAD)
        arguments = self.stream.arguments(events)
        words = arguments[:, _FIRST_MAP_WORD : _FIRST_MAP_WORD + tensor_maps.MAP_WORDS]
        maps, map_of = np.unique(words, axis=0, return_inverse=True)
        barriers, coordinates = arguments[:, 1], arguments[:, 2:7]
        is_multicast, mask_and_offsets = arguments[:, 8], arguments[:, 9]
        addresses, which = np.zeros((2, len(events)), np.int64)
        tiles: list[Tile] = []
        for index, encoded in enumerate(maps):
            own = map_of == index
            tensor = tensor_maps.decode(encoded)
            found = tensor_maps.loads(tensor, coordinates[own], mask_and_offsets[own] & _LOW_HALF)
            addresses[own], which[own] = found[0], found[2] + len(tiles)
            tiles += found[1]
        sizes = self._place(events, addresses, tiles, which)
        self._load(events, barriers, np.where(is_multicast, mask_and_offsets >> 16, 0), sizes)

    def bulk_copies(self) -> None:
        events = self.stream.having(BULK_LOAD)
        sources, mask_and_size, barriers, is_multicast = self.stream.arguments(events)[:, :4].T
        sizes = self._place_bulk(events, sources, mask_and_size, is_global=True)
        self._load(events, barriers, np.where(is_multicast, mask_and_size >> 16, 0), sizes)

        events = self.stream.having(BULK_STORE)
        targets, units = self.stream.arguments(events)[:, :2].T
        self._place_bulk(events, targets, units, is_global=True)
        for node in np.unique(self.stream.nodes[events]).tolist():
            reduces = mnemonic(self.program[node].opcode) == "UBLKRED"
            self.operands.assign([node], "tile_reduce" if reduces else "tile_store")

        events = self.stream.having(BULK_SEND)
        targets, units, barriers = self.stream.arguments(events)[:, :3].T
        sizes = self._place_bulk(events, targets, units, is_global=False)
        self.operands.assign(np.unique(self.stream.nodes[events]), "tile_send")
        self.operands.put(self.stream.rows[events], 2, barriers)
        self.deliveries.append(Deliveries(events, barriers, sizes))

    def remote_stores(self) -> None:
        events, lanes = self.stream.by_lane(self.stream.having(REMOTE_STORE))
        nodes, barriers = self.stream.nodes[events], self.stream.addresses(events, lanes, operand=1)
        self.operands.assign(np.unique(nodes), "remote_store")
        self.operands.put(self.stream.rows[events], 1, barriers, lanes)
        widths = np.array([instruction.width for instruction in self.program])
        self.deliveries.append(Deliveries(events, barriers, widths[nodes]))


def record_copies(launch: Launch, stream: Stream, program: Program, operands: Operands) -> Deliveries:
    copies = _Copies(launch, stream, program, operands)
    copies.tensor_loads()
    copies.bulk_copies()
    copies.remote_stores()
    operands.tiles |= {node: tuple(tiles) for node, tiles in copies.numbers.items()}
    return Deliveries(*map(np.concatenate, zip(*copies.deliveries, strict=True)))


def _staged_bytes(stream: Stream, program: Program) -> int:
    """What shared stores wrote for TMA to read: a proxy fence follows them before any shared load does."""
    widths, is_fenced = np.zeros((2, len(program)), np.int64)
    fence_is_next = False
    for node, instruction in reversed(list(enumerate(program))):
        kind = opcode_class(instruction.opcode)
        if instruction.opcode.startswith("FENCE.VIEW.ASYNC"):
            fence_is_next = True
        elif kind == "load" and instruction.space == "shared":
            fence_is_next = False
        elif kind == "store":
            widths[node], is_fenced[node] = instruction.width, fence_is_next
    events = stream.having(SHARED)
    written = np.bitwise_count(stream.masks[events]) * widths[stream.nodes[events]]
    return int(written @ is_fenced[stream.nodes[events]] or written.sum())


def estimate_stores(stream: Stream, program: Program, runs: Integers, operands: Operands) -> None:
    """TMA stores raise no event. Each of the `runs` takes an equal share of the bytes that were staged."""
    stores = [
        node for node in np.flatnonzero(runs).tolist() if mnemonic(program[node].opcode) in _UNSEEN_STORES
    ]
    if not stores:
        return
    lines = round(_staged_bytes(stream, program) / runs[stores].sum() / _LINE_BYTES)
    size = min(max(lines, 1) * _LINE_BYTES, _LARGEST_ESTIMATE)
    for node in stores:
        operands.assign([node], _UNSEEN_STORES[mnemonic(program[node].opcode)])
        operands.tiles[node] = (Tile(size, (Rows(0, size),)),)
    operands.estimated_stores |= set(stores)
