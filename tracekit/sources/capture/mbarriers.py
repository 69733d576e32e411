"""Gives mbarrier instructions their operands.

The sanitizer reports who arrived at a barrier and whose test of it passed, but neither a barrier's count, a
test's parity nor the bytes expected. All three follow from the order of the events.
"""

from typing import NamedTuple

import numpy as np

from tracekit.sources.capture.clusters import OFFSET_MASK, clusters_and_ranks, in_own_block
from tracekit.sources.capture.copies import Deliveries
from tracekit.sources.capture.events import COPY_ARRIVE, MBARRIER, Integers, Stream, first_lanes
from tracekit.sources.capture.operands import EVERY_LANE, Operands
from tracekit.sources.capture.retries import Waits
from tracekit.trace.chunk import WARP_SIZE
from tracekit.trace.kernel import Launch
from tracekit.trace.program import NO_WAIT, RANK_SHIFT, Program

# Sanitizer_CudaBarrierInstructionKind and Sanitizer_CudaBarrierFlags.
_INITS, _ARRIVES, _DROPS = (1,), (2, 4), (3, 5)
_ONCE_A_WARP, _COUNT_IS_PER_LANE = 0x1, 0x4
_CLUSTER_SHIFT = RANK_SHIFT + 8
_INIT, _ARRIVE, _DROP, _PASS, _DELIVER = range(5)
_USE = np.dtype([(name, "i8") for name in ("action", "event", "time", "lane", "barrier", "amount")])


class _Phases(NamedTuple):
    """For each use."""

    counts: Integers  # of its barrier
    ended: Integers  # phases whose arrivals were all in
    expected: Integers  # bytes, at the first arrival of each phase


def _uses(action: int, events: Integers, **columns: Integers | int) -> np.ndarray:
    uses = np.zeros(len(events), _USE)
    for name, column in (columns | {"action": action, "event": events}).items():
        uses[name] = column
    return uses


def _lane_uses(stream: Stream, action: int, events: Integers, amounts: Integers | int = 0) -> np.ndarray:
    """A use for each lane's barrier, or one for the warp where its lanes all name the same."""
    amounts = np.broadcast_to(amounts, events.shape)
    differ = np.count_nonzero(stream.patterns, axis=1)[stream.raw["pattern"][stream.rows[events]]] > 0
    apart, lanes = stream.by_lane(events[differ])
    amounts = np.append(amounts[~differ], amounts[events.searchsorted(apart)])
    lanes = np.append(np.full((~differ).sum(), EVERY_LANE), lanes)
    events = np.append(events[~differ], apart)
    barriers = stream.addresses(events, np.maximum(lanes, 0))
    return _uses(action, events, time=stream.rows[events], lane=lanes, barrier=barriers, amount=amounts)


def _lanes_of(stream: Stream, uses: np.ndarray) -> Integers:
    return np.where(uses["lane"] == EVERY_LANE, np.bitwise_count(stream.masks[uses["event"]]), 1)


def _ended_with_drops(arrivals: Integers, drops: Integers, count: int) -> Integers:
    """A thread that drops out still arrives in this phase, and is not waited for in later ones."""
    ended, phase, pending = [], 0, count
    for arrived, dropped in zip(arrivals.tolist(), drops.tolist(), strict=True):
        pending, count = pending - arrived, count - dropped
        if arrived and pending <= 0:
            phase, pending = phase + 1, count
        ended.append(phase)
    return np.array(ended)


def _phases(actions: Integers, amounts: Integers) -> _Phases:
    """The uses of one barrier from its init on, in order."""
    arrivals = np.where((actions == _ARRIVE) | (actions == _DROP), amounts, 0)
    arrived, passes = arrivals.cumsum(), actions == _PASS
    # Nobody arrives for the second phase before somebody has seen the first one end.
    at_passes = arrived[passes & (arrived > 0)]
    count = int(at_passes[0]) if len(at_passes) else max(int(arrived[-1]), 1)
    ended = arrived // count
    if (actions == _DROP).any():
        ended = _ended_with_drops(arrivals, arrivals * (actions == _DROP), count)
    # Likewise a copy counts towards the phase after the last one that was seen to end.
    current = np.maximum.accumulate(ended * passes)
    delivered = np.bincount(current, amounts * (actions == _DELIVER), ended[-1] + 1).astype(np.int64)
    arrives = np.flatnonzero(arrivals)
    phases, firsts = np.unique(np.append(0, ended)[arrives], return_index=True)
    expected = np.zeros(len(actions), np.int64)
    expected[arrives[firsts]] = delivered[phases]
    return _Phases(np.full(len(actions), count), ended, expected)


def _all_phases(launch: Launch, stream: Stream, uses: np.ndarray) -> _Phases:
    clusters, _ = clusters_and_ranks(launch, stream.warps[uses["event"]])
    keys = clusters << _CLUSTER_SHIFT | uses["barrier"]
    order = np.lexsort((uses["time"], keys))
    actions = uses["action"][order]
    amounts = (uses["amount"] * np.where(uses["action"] == _DELIVER, 1, _lanes_of(stream, uses)))[order]
    is_first = np.diff(keys[order], prepend=-1) != 0
    is_first[1:] |= (actions[1:] == _INIT) & (actions[:-1] != _INIT)
    edges = np.flatnonzero(is_first)[1:]
    lives = map(_phases, np.split(actions, edges), np.split(amounts, edges))
    places = order.argsort()
    return _Phases(*(np.concatenate(column)[places] for column in zip(*lives, strict=True)))


def _arrivals(stream: Stream, action: int, events: Integers, details: Integers) -> np.ndarray:
    counts, flags = details & 0xFFFFFFFF, details >> 40
    is_once = flags & (_ONCE_A_WARP | _COUNT_IS_PER_LANE) == _ONCE_A_WARP
    once = events[is_once]
    lanes = first_lanes(stream.masks[once])
    barriers = stream.addresses(once, lanes)
    return np.append(
        _lane_uses(stream, action, events[~is_once], counts[~is_once]),
        _uses(action, once, time=stream.rows[once], lane=lanes, barrier=barriers, amount=counts[is_once]),
    )


def _collect(launch: Launch, stream: Stream, program: Program, waits: Waits) -> np.ndarray:
    """The inits, arrivals and tests that passed."""
    events = stream.having(MBARRIER)
    details = stream.details(events)
    kinds = details >> 32 & 0xFF
    parts = [_lane_uses(stream, _INIT, events[np.isin(kinds, _INITS)])]
    for action, own in (_ARRIVE, np.isin(kinds, _ARRIVES)), (_DROP, np.isin(kinds, _DROPS)):
        parts.append(_arrivals(stream, action, events[own], details[own]))
    # cp.async arrives either as a thread does or, as cuda::barrier has it, as one byte for each lane.
    copies = stream.having(COPY_ARRIVE)
    as_bytes = np.array(["TRANSCNT" in instruction.opcode for instruction in program])[stream.nodes[copies]]
    parts += [
        _lane_uses(stream, _ARRIVE, copies[~as_bytes], 1),
        _lane_uses(stream, _DELIVER, copies[as_bytes]),
    ]
    parts[-1]["amount"] = _lanes_of(stream, parts[-1])

    passes = _lane_uses(stream, _PASS, np.flatnonzero(np.isin(stream.rows, waits.rows)))
    wait_of = waits.rows.searchsorted(passes["time"])
    passes["time"] = waits.ends[wait_of]
    has_passed = (passes["lane"] == EVERY_LANE) | (waits.lanes[wait_of] >> passes["lane"] % WARP_SIZE & 1 > 0)
    uses = np.concatenate([*parts, passes[has_passed]])

    # Only an arrival that returns no state can go to another block.
    is_local = ~np.array([".RED" in instruction.opcode for instruction in program])[
        stream.nodes[uses["event"]]
    ]
    local = uses[is_local]
    uses["barrier"][is_local] = in_own_block(launch, stream.warps[local["event"]], local["barrier"])
    return uses


def _note_unseen(program: Program, uses: np.ndarray, counts: Integers, operands: Operands) -> None:
    """Some inits raise no event, nor does an arrival that counts no thread."""
    offsets = uses["barrier"] & OFFSET_MASK
    lacking = ~np.isin(offsets, offsets[uses["action"] == _INIT])
    offsets, firsts = np.unique(offsets[lacking], return_index=True)
    for node, instruction in enumerate(program):
        if node in operands.roles:
            continue
        if instruction.opcode.startswith("SYNCS.EXCH") and len(offsets):
            operands.assign([node], "init")
            operands.unseen_inits[node] = offsets[:WARP_SIZE], counts[lacking][firsts][:WARP_SIZE]
        elif instruction.opcode.startswith("SYNCS.ARRIVE") and (
            ".A0T" in instruction.opcode or instruction.guard
        ):
            operands.assign([node], "arrive")


def record_mbarriers(
    launch: Launch, stream: Stream, program: Program, waits: Waits, sent: Deliveries, operands: Operands
) -> None:
    uses = _collect(launch, stream, program, waits)
    if not len(uses):
        return
    copies = _uses(
        _DELIVER, sent.events, time=stream.rows[sent.events], barrier=sent.barriers, amount=sent.bytes
    )
    phases = _Phases(
        *(column[: len(uses)] for column in _all_phases(launch, stream, np.append(uses, copies)))
    )
    actions, rows, lanes = uses["action"], stream.rows[uses["event"]], uses["lane"]
    nodes = stream.nodes[uses["event"]]

    operands.assign(waits.nodes, "wait")
    tests = stream.rows[np.isin(stream.nodes, waits.nodes)]
    operands.put(tests, 1, np.full(len(tests), NO_WAIT))
    operands.assign(np.unique(nodes[actions == _INIT]), "init")
    operands.assign(np.unique(nodes[actions == _ARRIVE]), "arrive")
    operands.assign(np.unique(nodes[actions == _DROP]), "arrive_and_drop")
    operands.assign(np.unique(stream.nodes[stream.having(COPY_ARRIVE)]), "arrive_after_copies")

    parities = (phases.ended - 1) % 2
    seconds = np.select(
        [actions == _INIT, actions == _PASS, actions == _DELIVER],
        [phases.counts, parities, 0],
        uses["amount"],
    )
    operands.put(rows, 0, uses["barrier"], lanes)
    operands.put(rows, 1, seconds, lanes)
    landed, expects = actions == _DELIVER, phases.expected > 0
    operands.put(rows[landed], 2, np.full(landed.sum(), -1), lanes[landed])
    one_lane = np.where(lanes == EVERY_LANE, first_lanes(stream.masks[uses["event"]]), lanes)
    operands.put(rows[expects], 2, phases.expected[expects], one_lane[expects])
    _note_unseen(program, uses, phases.counts, operands)
