"""Shares out among warps the branch outcomes that were counted but that no event accounts for."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracekit.sources.capture.flow import Flow, Role
from tracekit.sources.capture.walk import SPLIT


class Counts(NamedTuple):
    """For each instruction, totals over all warps."""

    warps: NDArray[np.int64]
    active: NDArray[np.int64]  # lanes
    passing: NDArray[np.int64]  # lanes that pass the guard
    splits: NDArray[np.int64]  # executions of a branch that parted the warp


def _edge_counts(flow: Flow, counts: Counts) -> dict[tuple[int, int], int]:
    """How often each edge out of a branch was taken. What enters an instruction is what executes it."""
    warps, active, passing, splits = (column.tolist() for column in counts)
    edges: dict[tuple[int, int], int] = {}
    sums: list[tuple[int, list[tuple[int, int]]]] = []
    branches = []
    for node, successors in enumerate(flow.successors):
        out = [(node, successor) for successor in successors]
        if not warps[node]:
            edges |= dict.fromkeys(out, 0)
        elif len(out) == 2:
            sums.append((warps[node] + splits[node], out))
            branches.append(out)
        elif len(out) == 1 and flow.roles[node] in (Role.PLAIN, Role.BRANCH):
            edges[out[0]] = warps[node]
        into = [(before, node) for before in flow.predecessors[node]]
        if not warps[node]:
            edges |= dict.fromkeys(into, 0)
        elif node not in flow.entries and any(flow.roles[before] == Role.BRANCH for before, _ in into):
            sums.append((warps[node], into))
    while True:
        known = len(edges)
        for total, group in sums:
            if len(unknown := [edge for edge in group if edge not in edges]) == 1:
                edges[unknown[0]] = max(total - sum(edges.get(edge, 0) for edge in group), 0)
        if len(edges) > known:
            continue
        # Branches that share both their ends are told apart by how many lanes pass their guards.
        unsolved = [out[1] for out in branches if out[1] not in edges]
        if not unsolved:
            return edges
        node = unsolved[0][0]
        whole = (warps[node] - splits[node]) * passing[node] / max(active[node], 1)
        edges[unsolved[0]] = splits[node] + round(whole)


def outcome_counts(flow: Flow, counts: Counts) -> Counter[tuple[int, int]]:
    """How often each branch had each outcome. The flow learns which edges were never taken."""
    edges = _edge_counts(flow, counts)
    flow.unused = {edge for edge, taken in edges.items() if not taken}
    outcomes: Counter[tuple[int, int]] = Counter()
    for node, successors in enumerate(flow.successors):
        if len(successors) > 1:
            splits = outcomes[node, SPLIT] = int(counts.splits[node]) if len(successors) == 2 else 0
            for way in successors:
                outcomes[node, way] = edges.get((node, way), int(counts.warps[way])) - splits
    return +outcomes


class Shortest(NamedTuple):
    """With nothing to share out, lanes take the nearest way."""

    is_guess: bool

    def choose(
        self, branch: int, ways: tuple[int, ...], lanes: int, trips: int
    ) -> tuple[dict[int, int], bool]:
        return {ways[0]: lanes}, self.is_guess

    def divide(self, branch: int, parts: dict[int, int], lanes: int) -> None:
        return None


def _lowest_lanes(lanes: int, count: int) -> int:
    rest = lanes
    for _ in range(count):
        rest &= rest - 1
    return lanes & ~rest


class Quotas:
    """Warps must come slowest first. Before each walk, set `warps` to how many it stands for, and `pace` to
    how long they took beside the mean."""

    def __init__(
        self, flow: Flow, counts: Counts, outcomes: Counter[tuple[int, int]], forced: Counter[tuple[int, int]]
    ) -> None:
        self.flow, self.counts, self.outcomes = flow, counts, outcomes
        self.free = outcomes - forced
        self.left = self.free.copy()
        self.warps, self.pace = 1, 1.0
        self._owed: dict[tuple[str, int], float] = defaultdict(float)
        self._planned: dict[int, int] = {}
        self._visits: Counter[int] = Counter()  # to each loop
        for branch, (stay, loop) in flow.stays.items():
            self._visits[loop] += sum(outcomes[branch, way] for way in flow.successors[branch] if way != stay)

    def _rounded(self, purpose: str, branch: int, wanted: float) -> int:
        """`wanted` as a whole number; what rounding loses goes to the next that asks."""
        self._owed[purpose, branch] += wanted * self.warps
        given = max(round(self._owed[purpose, branch] / self.warps), 0)
        self._owed[purpose, branch] -= given * self.warps
        return given

    def _stays(self, branch: int, out: int, trips: int) -> bool:
        stay, loop = self.flow.stays[branch]
        if trips == 0 or branch not in self._planned:
            mean = (self.outcomes[branch, stay] + self.outcomes[branch, SPLIT]) / max(self._visits[loop], 1)
            # A whole mean is rarely chance: every warp then made that many trips.
            is_uniform = mean.is_integer() and not self.outcomes[branch, SPLIT]
            self._planned[branch] = (
                int(mean) if is_uniform else self._rounded("trips", branch, mean * self.pace)
            )
        return trips < self._planned[branch] or self.left[branch, out] <= 0

    def choose(
        self, branch: int, ways: tuple[int, ...], lanes: int, trips: int
    ) -> tuple[dict[int, int], bool]:
        near, far = ways[0], max(ways[1:], key=lambda way: self.left[branch, way])
        if branch in self.flow.stays:
            far = self.flow.stays[branch][0]
            near = ways[0] if ways[0] != far else ways[1]
        free = {outcome: self.free[branch, outcome] for outcome in (near, far, SPLIT)}
        onward = free[far] + free[SPLIT]
        if 2 * (self.left[branch, far] + self.left[branch, SPLIT]) < self.warps:
            goes_far = False
        elif branch in self.flow.stays:
            goes_far = self._stays(branch, near, trips)
        else:
            in_loop = branch in self.flow.in_loop
            goes_far = not in_loop or self._rounded("far", branch, onward / sum(free.values())) > 0

        outcome = far if goes_far else near
        parts = {outcome: lanes}
        if goes_far and lanes & (lanes - 1) and self._rounded("split", branch, free[SPLIT] / onward):
            leaving = _lowest_lanes(lanes, min(self._leaving(branch, near), lanes.bit_count() - 1))
            outcome, parts = SPLIT, {near: leaving, far: lanes & ~leaving}
        elif not goes_far and self.left[branch, near] <= 0:  # every detour uses up a quota, so walks end
            outcome, parts = ways[0], {ways[0]: lanes}
        self.left[branch, outcome] -= self.warps
        return parts, sum(map(bool, free.values())) > 1 or free[SPLIT] > 0

    def divide(self, branch: int, parts: dict[int, int], lanes: int) -> dict[int, int] | None:
        if len(self.flow.successors[branch]) != 2 or not self.outcomes[branch, SPLIT]:
            return None
        way, other = sorted(self.flow.successors[branch], key=parts.__contains__)
        if way not in parts:
            rate = self.free[branch, SPLIT] / max(self.free[branch, SPLIT] + self.outcomes[branch, other], 1)
            if self.left[branch, SPLIT] <= 0 or not self._rounded("part", branch, rate):
                return None
            self.left[branch, SPLIT] -= self.warps
        wanted = self._leaving(branch, way) - parts.get(way, 0).bit_count()
        leaving = _lowest_lanes(lanes, max(wanted, 0))
        return {way: parts.get(way, 0) | leaving, other: parts[other] | lanes & ~leaving}

    def _leaving(self, branch: int, way: int) -> int:
        """The mean number of lanes that go `way` when the warp parts."""
        warps, active, passing, splits = (int(column[branch]) for column in self.counts)
        going = active - passing if way == branch + 1 else passing
        with_whole_warps = self.outcomes[branch, way] * active / warps
        return max(self._rounded("lanes", branch, max((going - with_whole_warps) / splits, 1)), 1)
