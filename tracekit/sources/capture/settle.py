"""Finds every warp's path: by its events where they decide, by the counts where they do not."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracekit.sources.capture.flow import Flow
from tracekit.sources.capture.quotas import Counts, Quotas, Shortest, outcome_counts
from tracekit.sources.capture.walk import SPLIT, Path, walker

STRETCH = np.dtype(
    [("first", "i4"), ("last", "i4"), ("active", "u4"), ("mask", "u4"), ("event", "i4"), ("inferred", "?")]
)
_PASSES = 3
_GOOD_ENOUGH = 0.001
_MAX_COHORTS, _MIN_COHORTS, _BRANCH_BUDGET = 1024, 16, 500_000


class Events(NamedTuple):
    """A launch's events, by warp."""

    starts: NDArray[np.int64]  # of each warp's, and the end
    nodes: NDArray[np.int64]
    masks: NDArray[np.int64]
    ticks: NDArray[np.int64]  # since the warp's previous event; 0 if unknown


@dataclass
class Cohort:
    """Warps that follow one path."""

    warps: NDArray[np.int64]
    stretches: NDArray[np.void]  # STRETCH
    path: Path  # without its stretches

    @classmethod
    def of(cls, warps: NDArray[np.int64], path: Path) -> "Cohort":
        stretches, path.stretches = np.array(path.stretches, STRETCH), []
        return cls(warps, stretches, path)


def executions(cohorts: list[Cohort], instructions: int) -> NDArray[np.int64]:
    """How often each instruction runs."""
    changes = np.zeros(instructions + 1, np.int64)
    for cohort in cohorts:
        np.add.at(changes, cohort.stretches["first"], len(cohort.warps))
        np.add.at(changes, cohort.stretches["last"] + 1, -len(cohort.warps))
    return changes.cumsum()[:-1]


def _alike(events: Events) -> Iterator[NDArray[np.int64]]:
    """Sets of warps that raised the same events."""
    keys = events.nodes << 32 | events.masks
    groups: dict[bytes, list[int]] = {}
    for warp, (start, end) in enumerate(
        zip(events.starts[:-1].tolist(), events.starts[1:].tolist(), strict=True)
    ):
        groups.setdefault(keys[start:end].tobytes(), []).append(warp)
    return map(np.array, groups.values())


def _forced(cohorts: list[Cohort]) -> Counter[tuple[int, int]]:
    total: Counter[tuple[int, int]] = Counter()
    for cohort in cohorts:
        for outcome, times in cohort.path.forced.items():
            total[outcome] += times * len(cohort.warps)
    return total


def _by_pace(
    cohorts: list[Cohort], events: Events, branches: set[int], most: int
) -> list[tuple[float, NDArray[np.int64]]]:
    """Cut cohorts by how long their warps took to get past `branches`, beside the mean. Slowest first."""
    timed = events.ticks[events.ticks > 0]
    overhead = float(np.percentile(timed, 10)) if len(timed) else 0.0
    times = []
    for cohort in cohorts:
        places = [event for event, ahead in cohort.path.open_events.items() if ahead & branches]
        ticks = events.ticks[events.starts[cohort.warps, None] + places]
        times.append(np.maximum(ticks - overhead, 0).mean(axis=1))
    everyone = np.concatenate(times)
    mean, size = everyone.mean(), -(-len(everyone) // most)
    # Times no longer than the cost of an event are mostly noise: good for an order, but not for a share.
    trust = mean / (mean + overhead / 8) if mean else 0.0
    parts = []
    for cohort, time in zip(cohorts, times, strict=True):
        for part in np.array_split(time.argsort(kind="stable"), -(-len(time) // size)):
            parts.append((1 + trust * (time[part].mean() / mean - 1) if trust else 1.0, cohort.warps[part]))
    return sorted(parts, key=lambda part: -part[0])


def settle(flow: Flow, events: Events, counts: Counts | None, spinning: list[int]) -> list[Cohort]:
    """The counts of the `spinning` instructions depend on timing, so no path is judged by them."""
    outcomes = outcome_counts(flow, counts) if counts else Counter()
    for branch, outcome in outcomes:
        if branch in spinning and outcome == flow.stays.get(branch, (None,))[0]:
            outcomes[branch, outcome] = 0
    walk = walker(flow)

    def follow(warps: NDArray[np.int64], chooser: Shortest | Quotas) -> Cohort:
        own = slice(*events.starts[warps[0] : warps[0] + 2])
        return Cohort.of(warps, walk(events.nodes[own].tolist(), events.masks[own].tolist(), chooser))

    best = [follow(warps, Shortest(is_guess=counts is None)) for warps in _alike(events)]
    if counts is None:
        return best

    def error(cohorts: list[Cohort]) -> float:
        missed = np.abs(executions(cohorts, len(flow.program)) - counts.warps)
        return np.delete(missed, spinning).sum() / max(np.delete(counts.warps, spinning).sum(), 1)

    least = error(best)
    branches = {branch for branch, _ in outcomes - _forced(best)}
    # Lanes can also have gone the wrong way where a warp is known to have parted.
    branches |= {branch for branch, outcome in outcomes if outcome == SPLIT}
    is_open = [any(ahead & branches for ahead in cohort.path.open_events.values()) for cohort in best]
    if not least or not any(is_open):
        return best
    settled = [cohort for cohort, flag in zip(best, is_open, strict=True) if not flag]
    decisions = sum(times for (_, outcome), times in outcomes.items() if outcome != SPLIT) / (
        len(events.starts) - 1
    )
    most = int(np.clip(_BRANCH_BUDGET / (1 + decisions), _MIN_COHORTS, _MAX_COHORTS))
    parts = _by_pace(
        [cohort for cohort, flag in zip(best, is_open, strict=True) if flag], events, branches, most
    )

    # A choice changes which later branches are forced, and so what is left to share out.
    latest, forced = best, None
    for attempt in range(_PASSES):
        before, forced = forced, _forced(latest)
        if forced == before:
            break
        quotas = Quotas(flow, counts, outcomes, forced)
        latest = list(settled)
        for pace, warps in parts:
            quotas.pace, quotas.warps = pace, len(warps)
            latest.append(follow(warps, quotas))
        if (missed := error(latest)) < least or attempt == 0:
            best, least = latest, missed
        if least < _GOOD_ENOUGH:
            break
    return best
