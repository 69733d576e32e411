"""Turns each series of tests of an mbarrier, which capture prolonged, into one wait."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tracekit.sources.capture.events import EXIT, MBARRIER_WAIT, Integers, Stream, first_lanes
from tracekit.sources.capture.flow import Flow


class Waits(NamedTuple):
    """The tests that stand for a series which ended well, in the order of their rows."""

    rows: Integers
    ends: Integers  # the row of the series' last test
    lanes: Integers  # that passed
    nodes: Integers  # every instruction that tests a barrier


def without_retries(stream: Stream, flow: Flow) -> tuple[Stream, Waits]:
    """Of a series, the first test from which the warp can go on to its next event becomes the wait."""
    tests = stream.having(MBARRIER_WAIT)
    nodes = np.flatnonzero([i.opcode.startswith("SYNCS.PHASECHK") for i in flow.program])
    if not len(tests):
        return stream, Waits(tests, tests, tests, tests)
    masks, lanes = stream.masks[tests], first_lanes(stream.masks[tests])
    passed = stream.details(tests) >> 32 & masks
    later, earlier = tests[1:], tests[:-1]
    steps = (stream.kinds != EXIT).cumsum()  # lanes that have passed may leave meanwhile
    retries = (steps[later] == steps[earlier] + 1) & (stream.warps[later] == stream.warps[earlier])
    retries &= masks[1:] & masks[:-1] & ~passed[:-1] != 0
    retries &= stream.addresses(later, lanes[1:]) == stream.addresses(earlier, lanes[1:])
    firsts = np.flatnonzero(np.append(True, ~retries))
    lasts = np.append(firsts[1:], len(tests)) - 1

    @cache
    def leads_to(node: int, following: int) -> bool:
        return any(successor in flow.distances(following) for successor in flow.successors[node])

    keep, chosen = np.ones(len(stream.rows), bool), tests[firsts]
    for series in np.flatnonzero(lasts > firsts).tolist():
        test, last = firsts[series], lasts[series]
        following = int(stream.nodes[min(tests[last] + 1, len(keep) - 1)])
        while test < last and not leads_to(int(stream.nodes[tests[test]]), following):
            test += 1
        chosen[series] = tests[test]
        keep[tests[test + 1 : last + 1]] = False
    passed = np.bitwise_or.reduceat(passed, firsts)
    order = np.flatnonzero(passed)
    order = order[stream.rows[chosen[order]].argsort()]
    waits = Waits(stream.rows[chosen[order]], stream.rows[tests[lasts[order]]], passed[order], nodes)
    return stream.only(keep), waits
