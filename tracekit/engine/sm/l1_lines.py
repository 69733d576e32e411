"""Where L1 keeps a line, and which line makes room.

Either each way of a set has its own data, or the lines are pooled: there are tags for the whole of L1 and
shared memory, and a tag takes any line of what the carve-out leaves.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from tracekit.engine import cache
from tracekit.engine.cache import EMPTY, NOT_FOUND
from tracekit.engine.constants import ALL_WORDS
from tracekit.engine.hooks import tell
from tracekit.engine.memory import interconnect
from tracekit.engine.memory.requests import WRITE
from tracekit.engine.pool import NONE
from tracekit.engine.sm import mshr
from tracekit.engine.sm.scheduler import scheduler_of
from tracekit.gpus.schema import MAX_INDEX_BITS
from tracekit.native import Array, Byte, Int32, count_bits, inline, unsigned

if TYPE_CHECKING:
    from tracekit.engine.machine import Machine
    from tracekit.engine.sm.core import Sm


class L1Figures:
    sets: int
    ways: int
    lines: int  # of data
    reservable: int
    pooled: bool
    candidates: int
    at_random: bool
    latency: int
    xor_count: int
    xor_masks: Annotated[Array[int], MAX_INDEX_BITS]  # over a line's number
    sectored: bool
    local_write_back: bool
    allocates_at_fill: bool
    bypass_takes_line: bool
    defers_misses: bool
    fill_sector_ticks: int  # of the banks


class L1Line:
    used: Annotated[int, "u4"]
    position: Int32  # in the list of idle lines
    idle_way: Int32  # that list, which is laid over the same records
    valid: Byte
    pending: Byte
    dirty: Byte
    owner: Byte


class L1:
    accesses: int
    lines_awaiting: int  # data, whether they will keep it or not
    reserved: int  # those that will
    idle: int  # pooled lines that have a tag and await nothing


@inline
def set_start(figures: L1Figures, sm: Sm, line: int) -> int:
    if figures.xor_count:
        index = line
        for position in range(figures.xor_count):
            index ^= (count_bits(line & figures.xor_masks[position]) & 1) << position
        index = index & figures.sets - 1 if figures.pooled else index % figures.sets
    else:
        index = cache.spread(line, figures.sets)
    return (sm.public.index * figures.sets + index) * figures.ways


@inline
def _idle(m: Machine, sm: Sm, position: int) -> L1Line:
    figures = m.run[0].config.l1
    return m.l1_lines[unsigned(sm.public.index * figures.sets * figures.ways + position)]


@inline
def _list_idle(m: Machine, sm: Sm, way: int) -> None:
    if m.run[0].config.l1.pooled:
        _idle(m, sm, sm.l1.idle).idle_way, m.l1_lines[unsigned(way)].position = way, sm.l1.idle
        sm.l1.idle += 1


@inline
def _unlist_idle(m: Machine, sm: Sm, way: int) -> None:
    if m.run[0].config.l1.pooled:
        sm.l1.idle -= 1
        position, last = m.l1_lines[unsigned(way)].position + 0, _idle(m, sm, sm.l1.idle).idle_way + 0
        _idle(m, sm, position).idle_way, m.l1_lines[unsigned(last)].position = last, position


@inline
def touch(m: Machine, sm: Sm, way: int) -> None:
    sm.l1.accesses += 1
    m.l1_lines[unsigned(way)].used = sm.l1.accesses


@inline
def reserve(m: Machine, sm: Sm, way: int, sectors: int) -> None:
    entry = m.l1_lines[unsigned(way)]
    if not entry.pending:
        _unlist_idle(m, sm, way)
        sm.l1.reserved += 1
    entry.pending |= sectors


@inline
def fill(m: Machine, sm: Sm, way: int, sectors: int) -> None:
    entry = m.l1_lines[unsigned(way)]
    entry.valid |= sectors
    entry.pending &= ~sectors
    if not entry.pending:
        sm.l1.reserved -= 1
        if m.l1_tags[unsigned(way)] != EMPTY:
            _list_idle(m, sm, way)


@inline
def drop(m: Machine, sm: Sm, way: int) -> None:
    m.l1_tags[unsigned(way)] = EMPTY
    if not m.l1_lines[unsigned(way)].pending:
        _unlist_idle(m, sm, way)


@inline
def victim(m: Machine, sm: Sm, first: int) -> int:
    """The way that a new line would take, or NOT_FOUND if its set, or too much of L1, awaits data."""
    figures = m.run[0].config.l1
    if sm.l1.reserved >= figures.reservable:
        return NOT_FOUND
    return cache.victim(figures, m.l1_tags, m.l1_lines, first, sm.l1.accesses, 0)


@inline
def _victim_in_pool(m: Machine, sm: Sm) -> int:
    """The least recently used of a few lines drawn at random."""
    chosen, longest, candidates = NOT_FOUND, -1, m.run[0].config.l1.candidates
    for draw in range(candidates):
        way = _idle(m, sm, cache.scatter(sm.l1.accesses * candidates + draw, sm.l1.idle)).idle_way + 0
        age = cache.unused_for(m.l1_lines[unsigned(way)], sm.l1.accesses)
        if age > longest:
            chosen, longest = way, age
    return chosen


@inline
def _evict(m: Machine, sm: Sm, way: int) -> None:
    worker, entry, line = m.worker[0], m.l1_lines[unsigned(way)], m.l1_tags[unsigned(way)]
    worker.counts.l1_evictions += 1
    hook, owner = m.run[0].config.hooks.scheduler_on_eviction, entry.owner + 0
    tell(worker, hook, scheduler_of(sm, owner).model, (sm.public, owner, line))
    if entry.dirty:
        index = mshr.open_miss(m, sm, NONE, line)
        m.packets[unsigned(index)].words = ALL_WORDS
        interconnect.send(m, sm.public.index, index, WRITE, entry.dirty + 0, sm.public.cycle)
    drop(m, sm, way)


@inline
def replace(m: Machine, sm: Sm, slot: int, way: int, line: int) -> None:
    figures, entry = m.run[0].config.l1, m.l1_lines[unsigned(way)]
    is_taken = m.l1_tags[unsigned(way)] != EMPTY
    if is_taken or (figures.pooled and sm.l1.idle + sm.l1.reserved == figures.lines):
        _evict(m, sm, way if is_taken else _victim_in_pool(m, sm))
    m.l1_tags[unsigned(way)] = line
    entry.valid, entry.dirty, entry.owner = 0, 0, slot
    touch(m, sm, way)
    _list_idle(m, sm, way)
