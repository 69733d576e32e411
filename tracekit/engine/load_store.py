"""The load/store unit: one in-order pipeline for shared, global and local accesses.

An access is timed when it issues, by reserving each resource on its way; `data_ready` is the result.
"""

from tracekit.engine import cache, interconnect, l1, mshr
from tracekit.engine.coalescer import WORD_BITS, footprint
from tracekit.engine.cursor import locate
from tracekit.engine.hooks import scheduler_model, tell
from tracekit.engine.state import (
    ALL_SECTORS,
    LINE_BITS,
    LOAD,
    LOAD_STORE_UNIT,
    SHARED_ACCESS,
    STORE,
    TICK_BITS,
    TICKS,
    Config,
    Footprint,
    Machine,
    Op,
    Sm,
    Warp,
)
from tracekit.gpus.schema import MAX_WARPS
from tracekit.models import ADMIT
from tracekit.native import count_bits, inline

# Local memory lies above any real address. Each warp slot has its own stretch, of an odd number of lines so
# that one variable of every warp does not fall in one set.
_LOCAL_FIRST_LINE = 1 << 50
_LOCAL_LINES = (1 << 17) + 37


@inline
def take_queue_entry(config: Config, sm: Sm, warp: Warp) -> None:
    """Note the instruction that the unit has just been given. The next must wait for the oldest to leave."""
    unit = sm.units[LOAD_STORE_UNIT]
    sm.queue[sm.queue_head] = unit.free >> TICK_BITS
    sm.queue_head = sm.queue_head + 1 if sm.queue_head + 1 < config.queue_entries else 0
    unit.opens = unit.blocked_until = sm.queue[sm.queue_head]
    warp.next_access = sm.public.cycle + config.access_interval


@inline
def _last_pass(config: Config, sm: Sm, warp: Warp, start: int, ticks: int, pass_ticks: int) -> int:
    """The cycle at which the last pass of the `ticks` of work begun at `start` begins."""
    paced = max(warp.accesses_done, start) + int((ticks - pass_ticks) * config.warp_slowdown) + pass_ticks
    warp.accesses_done = max(paced, sm.units[LOAD_STORE_UNIT].free)
    return (warp.accesses_done - pass_ticks) >> TICK_BITS


@inline
def _replay(config: Config, sm: Sm, slot: int, times: int) -> None:
    """Before Maxwell, an access that needs more passes is issued again by its scheduler."""
    if config.replays_issue and times > 0:
        scheduler = sm.schedulers[sm.scheduler_of[slot]]
        scheduler.opens = max(scheduler.opens, sm.public.cycle) + times * config.issue_interval
        scheduler.wake = max(scheduler.wake, scheduler.opens)
        scheduler.blocked_until = scheduler.opens


@inline
def _load_line(m: Machine, sm: Sm, slot: int, op: Op, line: int, sectors: int, cycle: int) -> int:
    """One line of a load, leaving the pipeline at `cycle`. Returns the MSHR model's answer."""
    run, warp = m.run[0], sm.warps[slot]
    config, counts = run.config, run.counts
    first, way, missing, ready = 0, cache.NOT_FOUND, sectors, 0
    if op.cached:
        first = l1.set_start(config, sm, line)
        way = cache.find(m.l1_tags, first, config.l1_ways, line)
        if way != cache.NOT_FOUND:
            missing, ready = sectors & ~m.l1_lines[way].valid, cache.arrival(m.l1_lines[way], sectors)
            cache.touch(run, m.l1_lines[way])
    hits = count_bits(sectors & ~missing)
    if missing or ready > cycle + config.l1_latency:
        answer = mshr.offer(m, sm, slot, line, sectors, not missing)
        if answer != ADMIT:
            return answer
        allocates, delay = op.cached and not run.request.bypass, run.request.delay
        ready += delay
        if missing:
            if allocates and way == cache.NOT_FOUND:
                way = l1.allocate(m, sm, slot, first, line, cycle)
            if allocates and not config.l1_sectored:
                missing = ALL_SECTORS & ~m.l1_lines[way].valid
            fetched = interconnect.fetch(m, sm, line, missing, cycle) + delay
            ready = max(ready, fetched)
            if allocates:
                cache.expect(m.l1_lines[way], missing, cycle, fetched)
        warp.requests_ready = max(warp.requests_ready, ready)
        if config.hooks.mshr_on_fill or config.hooks.scheduler_on_fill:
            mshr.expect(m, sm, slot, sectors, ready - config.l1_latency)
    elif config.hooks.scheduler_on_hit:
        tell(run, config.hooks.scheduler_on_hit, scheduler_model(sm, slot), (sm.public, slot, line))
    if op.local:
        counts.local_load_sectors += count_bits(sectors)
        counts.l1_local_hit_sectors += hits
    else:
        counts.global_load_sectors += count_bits(sectors)
        counts.l1_hit_sectors += hits
    return ADMIT


@inline
def _store_line(m: Machine, sm: Sm, slot: int, op: Op, line: int, sectors: int, cycle: int) -> int:
    """One line of a store. Returns when it is done."""
    run = m.run[0]
    config = run.config
    if op.local:
        run.counts.local_store_sectors += count_bits(sectors)
    else:
        run.counts.global_store_sectors += count_bits(sectors)
    if config.l1_sets:
        first = l1.set_start(config, sm, line)
        way = cache.find(m.l1_tags, first, config.l1_ways, line)
        if op.cached:
            if way == cache.NOT_FOUND:
                way = l1.allocate(m, sm, slot, first, line, cycle)
            entry = m.l1_lines[way]
            cache.touch(run, entry)
            entry.valid |= sectors
            if op.local and config.local_write_back:
                entry.dirty |= sectors
                return cycle
        elif way != cache.NOT_FOUND:
            m.l1_tags[way] = cache.EMPTY
    return interconnect.write(m, sm, line, sectors, cycle)


@inline
def _access_lines(m: Machine, sm: Sm, slot: int, op: Op, found: Footprint, address: int) -> int:
    run, warp, unit = m.run[0], sm.warps[slot], sm.units[LOAD_STORE_UNIT]
    config = run.config
    base, words = address >> LINE_BITS, 1
    if op.local:
        base = _LOCAL_FIRST_LINE + (sm.public.index * MAX_WARPS + slot) * _LOCAL_LINES
        base += address >> WORD_BITS & (1 << 17) - 1
        words = max(1, op.width >> WORD_BITS)
    line_ticks = config.line_ticks if op.cached else config.bypass_line_ticks
    start = unit.free
    passes_ticks = found.wavefronts * TICKS or config.instruction_ticks * max(1, op.width >> WORD_BITS)
    for request in range(warp.next_line, found.lines * words):
        index, word = (request, 0) if words == 1 else (request % found.lines, request // found.lines)
        line, sectors, cycle = (
            base + found.line[index] + word,
            found.sectors[index] + 0,
            unit.free >> TICK_BITS,
        )
        if op.action == LOAD:
            answer = _load_line(m, sm, slot, op, line, sectors, cycle)
            if answer != ADMIT:
                warp.next_line = request
                return answer
        else:
            if op.action == STORE:
                done = _store_line(m, sm, slot, op, line, sectors, cycle)
            else:
                run.counts.atomic_sectors += count_bits(sectors)
                done = interconnect.update(m, sm, line, sectors, found.repeats[index] + 0, cycle)
                warp.requests_ready = max(warp.requests_ready, done)
            warp.stores_done = max(warp.stores_done, done)
        unit.free += line_ticks
    unit.free = max(unit.free, start + passes_ticks)
    last_pass = _last_pass(config, sm, warp, start, passes_ticks, max(line_ticks, config.instruction_ticks))
    warp.data_ready = max(warp.requests_ready, last_pass + config.l1_latency) + op.latency
    _replay(config, sm, slot, found.lines * words - 1 + (warp.requests > 0))
    if warp.requests:
        unit.free += config.miss_ticks
        mshr.expect(m, sm, slot, 0, warp.requests_ready - config.l1_latency)
    run.counts.global_load_requests += op.action == LOAD and not op.local
    run.end = max(run.end, warp.stores_done, warp.requests_ready)
    warp.next_line, warp.requests, warp.requests_ready = 0, 0, 0
    return ADMIT


@inline
def access(m: Machine, sm: Sm, slot: int, op: Op) -> int:
    """Run, or go on with, the warp's memory instruction. Returns ADMIT unless the MSHR model refused."""
    run, warp, unit = m.run[0], sm.warps[slot], sm.units[LOAD_STORE_UNIT]
    unit.free = max(unit.free, sm.public.cycle << TICK_BITS)
    answer = ADMIT
    for which in range(2 if op.to_shared and op.addresses > 1 else 1):
        in_shared = op.action == SHARED_ACCESS or which == 1
        address, pattern = locate(m, warp, which)
        found = footprint(m, op, in_shared, address, pattern, warp.mask)
        if in_shared:
            run.counts.shared_wavefronts += found.wavefronts
            start, ticks = unit.free, found.wavefronts * op.unit_ticks
            unit.free += ticks
            _replay(run.config, sm, slot, found.wavefronts - max(1, op.width >> 3))
            if not op.to_shared:
                warp.data_ready = _last_pass(run.config, sm, warp, start, ticks, op.unit_ticks) + op.latency
        else:
            answer = _access_lines(m, sm, slot, op, found, address)
            if answer != ADMIT:
                break
    take_queue_entry(run.config, sm, warp)
    return answer
