"""Runs one warp through the control-flow graph, steered by the events that it raised.

Each lane heads for its own next event. Lanes part at a branch when their events lie on different sides, and
meet again at the compiler's convergence points. Where both sides would do, a `Chooser` decides.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from tracekit.sources.capture.flow import Flow, Role
from tracekit.trace.chunk import WARP_SIZE

SPLIT = -1  # the outcome of a branch that parts a warp; any other outcome is the successor taken
NO_EVENT = -1

Stack = tuple[int, ...]  # return addresses
Place = tuple[int, Stack]


class Chooser(Protocol):
    def choose(
        self, branch: int, ways: tuple[int, ...], lanes: int, trips: int
    ) -> tuple[dict[int, int], bool]:
        """The lanes that go each way, and whether that is a guess. `trips` counts earlier stays in a loop."""

    def divide(self, branch: int, parts: dict[int, int], lanes: int) -> dict[int, int] | None:
        """As `parts`, which events decided, with `lanes` added; None to leave those with the others."""


@dataclass
class Path:
    # Stretches of the program: first, last, active lanes, the last one's mask, its event, whether inferred.
    stretches: list[tuple[int, int, int, int, int, bool]] = field(default_factory=list)
    forced: Counter[tuple[int, int]] = field(default_factory=Counter)  # (branch, outcome) that events decided
    open_events: dict[int, set[int]] = field(default_factory=dict)  # the open branches ahead of each event
    jumps: int = 0  # times that no path led to a lane's next event


def _next_events(masks: Sequence[int]) -> tuple[dict[int, int], list[dict[int, int]]]:
    """The lanes by their first event and, for each event, its lanes by their next one."""
    heads: dict[int, int] = {}
    following = []
    for event in reversed(range(len(masks))):
        mask = masks[event]
        following.append({later: lanes & mask for later, lanes in heads.items() if lanes & mask})
        heads = {later: lanes & ~mask for later, lanes in heads.items() if lanes & ~mask}
        heads[event] = mask
    return heads, following[::-1]


class _Walk:
    def __init__(
        self,
        flow: Flow,
        ways: Callable[[int, int], tuple[int, ...]],
        nodes: Sequence[int],
        masks: Sequence[int],
        chooser: Chooser,
    ) -> None:
        self.flow, self.ways, self.nodes, self.chooser = flow, ways, nodes, chooser
        self.unmet = list(masks)  # each event's lanes that have yet to reach it
        self.heads, self.following = _next_events(masks)
        self.ready: list[tuple[int, Stack, int]] = [(0, (), sum(self.heads.values()))]
        self.joining: dict[Place, int] = {}  # lanes past a convergence point
        self.waiting: dict[Place, int] = {}  # lanes at an event that other lanes shared with them
        self.trips: dict[int, Counter[int]] = {}
        self.guessing = False
        self.idle = 0  # branches since an event or a choice
        self.path = Path()

    def run(self) -> Path:
        while self.ready or self.joining or self.waiting:
            if self.ready:
                if len(self.ready) > 1:
                    self.ready.sort(key=lambda group: self._earliest(group[2]), reverse=True)
                self._advance(*self.ready.pop(), patient=True)
            else:
                parked = self.joining or self.waiting
                place = min(parked, key=lambda place: (-len(place[1]), place[0]))  # the innermost
                self._advance(*place, parked.pop(place), patient=parked is self.joining)
        return self.path

    def _earliest(self, lanes: int) -> int:
        earliest = len(self.nodes)
        for event, theirs in self.heads.items():
            if theirs & lanes and event < earliest:
                earliest = event
        return earliest

    def _meet(self, event: int, lanes: int) -> None:
        self.idle = 0
        self.unmet[event] &= ~lanes
        if rest := self.heads.pop(event) & ~lanes:
            self.heads[event] = rest
        for later, theirs in self.following[event].items():
            if theirs & lanes:
                self.heads[later] = self.heads.get(later, 0) | theirs & lanes

    def _jump(self, event: int, stack: Stack, lanes: int) -> None:
        self.path.jumps += 1
        self.guessing = True
        self.ready.append((self.nodes[event], stack, lanes))

    def _advance(self, first: int, stack: Stack, lanes: int, patient: bool) -> None:
        """Run a group of lanes until it parts, waits or ends."""
        flow, emit = self.flow, self.path.stretches.append
        while lanes and (event := self._earliest(lanes)) < len(self.nodes):
            if self.idle > WARP_SIZE * len(flow.program):  # groups are circling in wait for one another
                self.path.jumps += 1
                self.ready.append((first, stack, lanes & ~self.heads[event]))
                first, lanes, patient = self.nodes[event], lanes & self.heads[event], False
            node = flow.stops[first]
            role, guarded, mask = flow.roles[node], flow.conditional[node], lanes
            if role == Role.BRANCH:
                parts, guessed = self._branch(node, stack, lanes, event)
                if flow.program[node].guard:
                    mask &= ~parts.get(node + 1, 0)
                emit((first, node, lanes, mask, NO_EVENT, self.guessing))
                self.guessing |= guessed
                if len(parts) != 1:
                    self.ready += [(way, stack, theirs) for way, theirs in parts.items()]
                    return
                [(first, lanes)] = parts.items()
                continue

            if self.nodes[event] == node:
                mask = self.heads[event] & lanes
                if (patient and self.unmet[event] & ~lanes) or (mask != lanes and not guarded):
                    if first < node:
                        emit((first, node - 1, lanes, lanes, NO_EVENT, self.guessing))
                    self._regroup((node, stack), lanes, event, patient)
                    return
                emit((first, node, lanes, mask, event, self.guessing or not patient))
                self._meet(event, mask)
                self.guessing, patient = False, True
            elif not guarded and (node in flow.observed or not flow.successors[node]):
                self._jump(event, stack, self.heads[event] & lanes)
                lanes &= ~self.heads[event]
                continue
            else:
                mask = 0 if guarded and (node in flow.observed or role != Role.JOIN) else lanes
                emit((first, node, lanes, mask, NO_EVENT, self.guessing))

            first = node + 1
            if role == Role.JOIN and (self.ready or self.joining or self.waiting):
                self.joining[first, stack] = self.joining.get((first, stack), 0) | lanes
                return
            if role > Role.JOIN:
                self._transfer(node, stack, mask)
                if lanes := lanes & ~mask:
                    self.ready.append((first, stack, lanes))
                return

    def _regroup(self, place: Place, lanes: int, event: int, patient: bool) -> None:
        """Make the group that stands at an event the one that raised it."""
        if patient and place in self.waiting:
            self.ready.append((*place, lanes | self.waiting.pop(place)))
        elif patient and self.unmet[event] & ~lanes:
            self.waiting[place] = lanes
        else:
            self.ready.append((*place, lanes & ~self.heads[event]))
            self._advance(*place, lanes & self.heads[event], patient)

    def _transfer(self, node: int, stack: Stack, lanes: int) -> None:
        flow, role = self.flow, self.flow.roles[node]
        if role == Role.RETURN and stack:
            self.ready.append((stack[-1], stack[:-1], lanes))
        elif role == Role.CALL and flow.targets.get(node):
            self.ready.append((flow.targets[node][0], (*stack, node + 1), lanes))
        else:  # a callee raises an event before it returns, which shows where a call went
            parts: Counter[int] = Counter()
            for event, theirs in self.heads.items():
                if theirs & lanes and role == Role.CALL:
                    parts[flow.entry_before(self.nodes[event])] += theirs & lanes
                elif theirs & lanes:
                    self._jump(event, stack, theirs & lanes)
            self.ready += [(entry, (*stack, node + 1), theirs) for entry, theirs in parts.items()]

    def _branch(self, node: int, stack: Stack, lanes: int, earliest: int) -> tuple[dict[int, int], bool]:
        parts: dict[int, int] = {}
        undecided = []
        for event, theirs in self.heads.items():
            if theirs := theirs & lanes:
                ways = self.ways(node, self.nodes[event])
                if len(ways) == 1:
                    parts[ways[0]] = parts.get(ways[0], 0) | theirs
                elif ways:
                    undecided.append((event, ways, theirs))
                else:
                    self._jump(event, stack, theirs)
        undecided.sort()
        stay, loop = self.flow.stays.get(node, (None, -1))
        trips = self.trips.get(loop)
        shared = [way for _, own, _ in undecided[:1] for way in own if all(way in u[1] for u in undecided)]
        free, chosen, guessed = sum(theirs for *_, theirs in undecided), None, False
        if len(shared) > 1 and (not parts or stay is None):
            self.path.open_events.setdefault(undecided[0][0], set()).add(node)
            if parts:
                guessed = (chosen := self.chooser.divide(node, parts, free)) is not None
            else:
                chosen, guessed = self.chooser.choose(node, tuple(shared), free, trips[node] if trips else 0)
        self.idle = 0 if chosen and not parts and list(chosen) != shared[:1] else self.idle + 1
        was_split = len(parts) > 1
        for event, ways, theirs in undecided if chosen is None else ():
            # Lanes keep with the others if they can, but at a loop's end the earliest event must come nearer.
            way = next((way for way in ways if way in parts and (stay is None or event != earliest)), ways[0])
            parts[way] = parts.get(way, 0) | theirs
        if parts and (chosen is None or was_split) and len(self.flow.successors[node]) > 1:
            self.path.forced[node, next(iter(parts)) if len(parts) == 1 else SPLIT] += 1
        parts = chosen or parts
        if stay in parts:
            if trips is None:
                trips = self.trips[loop] = Counter()
            trips[node] += 1
        elif trips:
            del self.trips[loop]
        return parts, guessed


def walker(flow: Flow) -> Callable[[Sequence[int], Sequence[int], Chooser], Path]:
    """A function from a warp's events (their instructions and masks) to its path."""
    ways = cache(flow.ways)
    return lambda nodes, masks, chooser: _Walk(flow, ways, nodes, masks, chooser).run()
