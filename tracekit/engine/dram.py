"""DRAM: channels of fixed bandwidth and latency, with rows to open and pauses for refresh."""

from tracekit.engine.cache import spread
from tracekit.engine.state import SECTOR_BYTES, TICK_BITS, Machine
from tracekit.native import Array, count_bits, inline


@inline
def reserve(m: Machine, ports: Array[int], port: int, cycle: int, ticks: int) -> int:
    """Queue work that arrives at `cycle` on a resource shared by all SMs; return when it starts.

    SMs are simulated in turn, a quantum at a time, so work does not come in order of time. It queues behind
    the backlog since the start of the quantum, and so never behind a gap that a later arrival left.
    """
    start = max(ports[port], m.run[0].cycle << TICK_BITS)
    ports[port] = start + ticks
    return max(cycle, start >> TICK_BITS)


@inline
def _access(m: Machine, channel: int, line: int, cycle: int, ticks: int) -> int:
    """When the channel starts to move the data. Opening a row delays it, and takes the channel's time."""
    config = m.run[0].config
    row = line // config.dram_row_lines + 1
    bank = channel * config.dram_open_rows + spread(row, config.dram_open_rows)
    if m.open_rows[bank] == row:
        return reserve(m, m.channels, channel, cycle, ticks)
    m.open_rows[bank] = row
    return (
        reserve(m, m.channels, channel, cycle, max(ticks, config.dram_activate_ticks)) + config.dram_row_miss
    )


@inline
def read_dram(m: Machine, line: int, sectors: int, cycle: int) -> int:
    """When the data is in L2."""
    run = m.run[0]
    config, count = run.config, count_bits(sectors)
    run.counts.dram_read_bytes += count * SECTOR_BYTES
    channel = spread(line, config.dram_channels)
    start = _access(m, channel, line, cycle, count * config.dram_read_ticks)
    # The channels refresh in turn. The bandwidth that this costs is part of the efficiency.
    turn = channel * config.refresh_interval // config.dram_channels
    into_refresh = (start - run.start + turn) % config.refresh_interval
    return start + max(0, config.refresh_cycles - into_refresh) + config.dram_latency


@inline
def write_dram(m: Machine, line: int, sectors: int, cycle: int) -> int:
    """When the channel has taken the data."""
    run = m.run[0]
    config, count = run.config, count_bits(sectors)
    run.counts.dram_write_bytes += count * SECTOR_BYTES
    return _access(m, spread(line, config.dram_channels), line, cycle, count * config.dram_write_ticks)
