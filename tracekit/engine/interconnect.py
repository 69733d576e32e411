"""The path between an SM and L2: one port each way, and a queue that holds up the SM when it is full."""

from tracekit.engine.l2 import atomic_l2, is_far, read_l2, write_l2
from tracekit.engine.state import LOAD_STORE_UNIT, TICK_BITS, Config, Machine, Sm
from tracekit.native import count_bits, inline


@inline
def _hold_up(config: Config, sm: Sm, taken: int) -> None:
    unit = sm.units[LOAD_STORE_UNIT]
    unit.free = max(unit.free, taken - config.path_queue_ticks)


@inline
def _send(config: Config, sm: Sm, cycle: int, least_ticks: int, data_sectors: int) -> int:
    start = max(sm.request_port, cycle << TICK_BITS)
    sm.request_port = start + max(least_ticks, data_sectors * config.write_sector_ticks)
    _hold_up(config, sm, start)
    return start >> TICK_BITS


@inline
def _receive(config: Config, sm: Sm, cycle: int, sectors: int) -> int:
    # Responses do not come in order of request, so only the backlog counts, as in `dram.reserve`.
    start = max(sm.response_port, sm.public.cycle << TICK_BITS)
    ticks = count_bits(sectors) * config.read_sector_ticks
    sm.response_port = start + ticks
    last_sector = max(start, cycle << TICK_BITS) + ticks - config.read_sector_ticks
    return (last_sector >> TICK_BITS) + config.l2_latency


@inline
def fetch(m: Machine, sm: Sm, line: int, sectors: int, cycle: int) -> int:
    """When a dependent instruction can use the data."""
    config = m.run[0].config
    sent = _send(config, sm, cycle, config.request_ticks, 0)
    return _receive(config, sm, read_l2(m, sm.public.index, line, sectors, sent), sectors)


@inline
def write(m: Machine, sm: Sm, line: int, sectors: int, cycle: int) -> int:
    """When the write is acknowledged."""
    config = m.run[0].config
    taken = write_l2(m, line, sectors, _send(config, sm, cycle, config.store_ticks, count_bits(sectors)))
    _hold_up(config, sm, (taken - config.l2_latency) << TICK_BITS)
    return taken + config.l2_latency


@inline
def update(m: Machine, sm: Sm, line: int, sectors: int, repeats: int, cycle: int) -> int:
    """When an atomic's result is back."""
    config = m.run[0].config
    done = atomic_l2(
        m,
        line,
        sectors,
        repeats,
        _send(config, sm, cycle, config.request_ticks, max(count_bits(sectors), repeats)),
    )
    _hold_up(config, sm, (done - config.l2_latency - config.dram_latency) << TICK_BITS)
    return done + config.l2_latency + is_far(config, sm.public.index, line) * config.l2_far
