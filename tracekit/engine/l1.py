"""An SM's L1 data cache. A line is allocated when it is missed."""

from tracekit.engine import cache, interconnect
from tracekit.engine.hooks import scheduler_model, tell
from tracekit.engine.state import LINE_BITS, Config, Machine, Sm
from tracekit.native import inline


@inline
def set_start(config: Config, sm: Sm, line: int) -> int:
    if config.l1_xor_count:
        index = line
        for position in range(config.l1_xor_count):
            index ^= (line >> (config.l1_xor_bits[position] - LINE_BITS) & 1) << position
        index %= config.l1_sets
    else:
        index = cache.spread(line, config.l1_sets)
    return (sm.public.index * config.l1_sets + index) * config.l1_ways


@inline
def allocate(m: Machine, sm: Sm, slot: int, first: int, line: int, cycle: int) -> int:
    """Make room for `line` in the set that starts at `first`. Returns its way."""
    run = m.run[0]
    way = cache.victim(run, m.l1_tags, m.l1_lines, first, run.config.l1_ways, run.config.l1_random)
    entry, evicted = m.l1_lines[way], m.l1_tags[way]
    if evicted != cache.EMPTY:
        run.counts.l1_evictions += 1
        hook = run.config.hooks.scheduler_on_eviction
        tell(run, hook, scheduler_model(sm, entry.owner), (sm.public, entry.owner + 0, evicted))
        if entry.dirty:
            interconnect.write(m, sm, evicted, entry.dirty, cycle)
    m.l1_tags[way] = line
    cache.clear(entry)
    entry.owner = slot
    cache.touch(run, entry)
    return way
