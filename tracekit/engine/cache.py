"""The set-associative, sectored store that L1 and L2 are both built on."""

from tracekit.engine.state import Line, Run
from tracekit.native import Array, inline, signed, unsigned

EMPTY = -(1 << 62)
NOT_FOUND = -1


@inline
def _scatter(number: int, limit: int) -> int:
    """A hash below `limit`."""
    mixed = number * 0x1E3779B97F4A7C15
    return ((mixed ^ mixed >> 29) * 0x3F58476D1CE4E5B9 >> 32 & 0xFFFFFFFF) * limit >> 32


@inline
def spread(line: int, sets: int) -> int:
    """A set for `line`. Neighbouring lines fill the sets evenly, and power-of-two strides scatter."""
    line &= (1 << 56) - 1
    stretch = signed(unsigned(line) // unsigned(sets))
    index = line - stretch * sets + ((stretch * 0x1E3779B97F4A7C15 >> 32 & 0xFFFFFFFF) * sets >> 32)
    return index - sets if index >= sets else index


@inline
def find(tags: Array[int], first: int, ways: int, line: int) -> int:
    for index in range(first, first + ways):
        if tags[unsigned(index)] == line:
            return index
    return NOT_FOUND


@inline
def victim(run: Run, tags: Array[int], lines: Array[Line], first: int, ways: int, at_random: bool) -> int:
    chosen, longest = first, -1
    for index in range(first, first + ways):
        if tags[unsigned(index)] == EMPTY:
            return index
        unused_for = (run.accesses - lines[unsigned(index)].used) & 0xFFFFFFFF
        if unused_for > longest:
            chosen, longest = index, unused_for
    return first + _scatter(run.accesses, ways) if at_random else chosen


@inline
def touch(run: Run, line: Line) -> None:
    run.accesses += 1
    line.used = run.accesses


@inline
def clear(line: Line) -> None:
    line.ready, line.valid, line.pending, line.dirty = 0, 0, 0, 0


@inline
def expect(line: Line, sectors: int, now: int, ready: int) -> None:
    """Note that `sectors` arrive at `ready`. A line keeps one time for all that is on its way."""
    line.pending = sectors if line.ready <= now else line.pending | sectors
    line.valid |= sectors
    line.ready = max(line.ready, ready)


@inline
def arrival(line: Line, sectors: int) -> int:
    return line.ready if line.pending & sectors else 0
