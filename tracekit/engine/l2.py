"""The write-back L2, in slices and perhaps partitions.

Times here leave out the trip from the SM and back, which the interconnect adds in one piece.
"""

from tracekit.engine import cache
from tracekit.engine.dram import read_dram, reserve, write_dram
from tracekit.engine.state import ALL_SECTORS, Config, Line, Machine
from tracekit.native import count_bits, inline


@inline
def _home(config: Config, line: int) -> int:
    """The partition whose DRAM holds `line`."""
    return (
        (line >> config.l2_interleave_bits) * 0x2545F4914F6CDD1D >> 40 & 0xFFFF
    ) * config.l2_partitions >> 16


@inline
def is_far(config: Config, sm_index: int, line: int) -> bool:
    return sm_index % config.l2_partitions != _home(config, line)


@inline
def _visit(m: Machine, partition: int, line: int, cycle: int, ticks: int) -> tuple[int, int]:
    """Find or allocate `line` in a partition. Returns its way, and when the slice gets to it."""
    run = m.run[0]
    config = run.config
    index, ticks = cache.spread(line, config.l2_sets), max(ticks, config.l2_request_ticks)
    cycle = reserve(
        m,
        m.slices,
        partition * config.l2_slices + cache.spread(line >> config.l2_interleave_bits, config.l2_slices),
        cycle,
        ticks,
    )
    first = (partition * config.l2_sets + index) * config.l2_ways
    way = cache.find(m.l2_tags, first, config.l2_ways, line)
    if way == cache.NOT_FOUND:
        way = cache.victim(run, m.l2_tags, m.l2_lines, first, config.l2_ways, config.l2_random)
        if m.l2_tags[way] != cache.EMPTY and m.l2_lines[way].dirty:
            cycle = write_dram(m, m.l2_tags[way], m.l2_lines[way].dirty, cycle)
        m.l2_tags[way] = line
        cache.clear(m.l2_lines[way])
    cache.touch(run, m.l2_lines[way])
    return way, cycle


@inline
def _fill_from_dram(m: Machine, entry: Line, line: int, sectors: int, cycle: int) -> int:
    run = m.run[0]
    missing = sectors & ~entry.valid
    ready = max(cycle, cache.arrival(entry, sectors))
    if missing:
        if run.config.l2_fetch_sectors == 2:
            missing |= (missing & 0b0101) << 1 | (missing & 0b1010) >> 1
        elif run.config.l2_fetch_sectors > 2:
            missing = ALL_SECTORS
        missing &= ~entry.valid
        fetched = read_dram(m, line, missing, cycle)
        cache.expect(entry, missing, run.cycle, fetched)
        ready = max(ready, fetched)
    return ready


@inline
def read_l2(m: Machine, sm_index: int, line: int, sectors: int, cycle: int) -> int:
    """When the data leaves for the SM."""
    run = m.run[0]
    config = run.config
    if not config.l2_sets:
        return read_dram(m, line, sectors, cycle)
    run.counts.l2_read_sectors += count_bits(sectors)
    near, home = sm_index % config.l2_partitions, _home(config, line)
    way, cycle = _visit(m, near, line, cycle, count_bits(sectors) * config.l2_sector_ticks)
    entry = m.l2_lines[way]
    missing = sectors & ~entry.valid
    run.counts.l2_read_hit_sectors += count_bits(sectors & entry.valid)
    if near == home or not missing:
        return _fill_from_dram(m, entry, line, sectors, cycle)
    ready = cache.arrival(entry, sectors)
    way, cycle = _visit(m, home, line, cycle, count_bits(missing) * config.l2_sector_ticks)
    copied = _fill_from_dram(m, m.l2_lines[way], line, missing, cycle) + config.l2_far
    cache.expect(entry, missing, run.cycle, copied)
    return max(ready, copied)


@inline
def write_l2(m: Machine, line: int, sectors: int, cycle: int) -> int:
    """When the write has been taken. It allocates without reading DRAM."""
    run = m.run[0]
    config = run.config
    if not config.l2_sets:
        return write_dram(m, line, sectors, cycle)
    run.counts.l2_write_sectors += count_bits(sectors)
    # Every partition sees a write, to keep its copy right; the home slice is charged for them all.
    ticks = max(count_bits(sectors) * config.l2_sector_ticks, config.l2_request_ticks) * config.l2_partitions
    way, cycle = _visit(m, _home(config, line), line, cycle, ticks)
    m.l2_lines[way].valid |= sectors
    m.l2_lines[way].dirty |= sectors
    return cycle


@inline
def atomic_l2(m: Machine, line: int, sectors: int, repeats: int, cycle: int) -> int:
    """When the old values leave for the SM. Lanes on one word take turns."""
    config = m.run[0].config
    if not config.l2_sets:
        return write_dram(m, line, sectors, read_dram(m, line, sectors, cycle))
    ticks = count_bits(sectors) * config.l2_atomic_ticks + (repeats - 1) * config.l2_same_word_ticks
    way, cycle = _visit(m, _home(config, line), line, cycle, ticks)
    m.l2_lines[way].dirty |= sectors
    return _fill_from_dram(m, m.l2_lines[way], line, sectors, cycle)
