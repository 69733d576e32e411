"""DRAM: channels of banks, each with one open row. A channel serves open rows first, and else the oldest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from tracekit.engine import pool
from tracekit.engine.cache import deal, spread
from tracekit.engine.constants import NEVER, SECTOR_BYTES, TICK_BITS, TICKS
from tracekit.engine.memory import events
from tracekit.engine.memory.requests import (
    AT_CHANNEL,
    BACK_FROM_DRAM,
    BANK_FREE,
    BUS_FREE,
    COMPLETE,
    WRITE,
    Packet,
)
from tracekit.engine.pool import Chain
from tracekit.gpus.schema import MAX_QUEUE_ENTRIES
from tracekit.native import Array, Byte, Int32, count_bits, inline, unsigned

if TYPE_CHECKING:
    from tracekit.engine.machine import Machine

ALARMS = 2  # packets that a channel owns: BUS_FREE, then BANK_FREE
# JEDEC's limit on opening rows is a window of four, so a channel that has opened none may hurry three.
_ACTIVATIONS_SAVED = 3
_NOBODY = -1


class DramFigures:
    channels: int
    banks: int
    queue_entries: int
    row_lines: int
    read_ticks: int  # for a sector
    write_ticks: int
    latency: int  # beyond an L2 hit's
    activate_ticks: int
    row_cycle_ticks: int
    row_miss: int
    refresh_interval: int
    refresh: int


class Bank:
    row: int  # 0 if none is open
    open_from: int
    next_activation: int  # tick


class Entry:
    row: int
    bank: Int32
    packet: Int32


class Channel:
    bus_free: int  # tick
    next_activation: int  # tick
    next_refresh: int
    first_alarm: int
    alarm_is_set: Annotated[Array[Byte], ALARMS]
    overflow: Chain  # requests that the queue has no room for, which their slices hold
    count: int
    queue: Annotated[Array[Entry], MAX_QUEUE_ENTRIES]  # oldest first


@inline
def request(m: Machine, slice_index: int, kind: int, line: int, sectors: int) -> Packet:
    index = pool.take(m.slices[unsigned(slice_index)].packets, m.packets)
    packet = m.packets[unsigned(index)]
    packet.kind, packet.line, packet.slice, packet.follower = kind, line, slice_index, pool.NONE
    packet.sectors, packet.wanted = sectors, sectors
    events.book(m, index, AT_CHANNEL, m.run[0].calendar.now)
    return packet


@inline
def take_event(m: Machine, index: int) -> int:
    """Note a new request or an alarm. Returns its channel."""
    config, packet = m.run[0].config, m.packets[unsigned(index)]
    if packet.stage == AT_CHANNEL:
        packet.sender = spread(packet.line >> config.l2.interleave_bits, config.dram.channels)
        pool.append(m.channels[unsigned(packet.sender)].overflow, m.packets, index)
    else:
        m.channels[unsigned(packet.sender)].alarm_is_set[packet.stage - BUS_FREE] = False
    return packet.sender


@inline
def _refill_queue(m: Machine, channel: Channel) -> None:
    config = m.run[0].config
    figures, bits = config.dram, config.l2.interleave_bits
    while channel.overflow.first and channel.count < figures.queue_entries:
        entry = channel.queue[unsigned(channel.count)]
        channel.count += 1
        entry.packet = pool.pop(channel.overflow, m.packets)
        packet = m.packets[unsigned(entry.packet)]
        _, rank = deal(packet.line >> bits, figures.channels)
        entry.row = (rank << bits | packet.line & (1 << bits) - 1) // figures.row_lines + 1
        entry.bank = packet.sender * figures.banks + spread(entry.row, figures.banks)


@inline
def _choose(m: Machine, channel: Channel, before: int) -> tuple[int, int]:
    """The position of a request that can start by the tick `before`; or _NOBODY, and when one can."""
    oldest, earliest = _NOBODY, NEVER << TICK_BITS
    for position in range(channel.count):
        entry = channel.queue[unsigned(position)]
        bank = m.banks[unsigned(entry.bank)]
        if bank.row == entry.row:
            return position, 0
        if oldest == _NOBODY:
            earliest = min(earliest, max(bank.next_activation, channel.next_activation))
            if earliest < before:
                oldest = position
    return oldest, earliest


@inline
def _transfer(m: Machine, channel: Channel, position: int, start: int) -> None:
    """Opening a row delays the data, but leaves the bus to other banks meanwhile."""
    figures, counts, entry = m.run[0].config.dram, m.worker[0].counts, channel.queue[unsigned(position)]
    bank, index = m.banks[unsigned(entry.bank)], entry.packet + 0
    counts.dram_accesses += 1
    if bank.row == entry.row:
        counts.dram_row_hits += 1
    else:
        bank.row, bank.open_from = entry.row, (start >> TICK_BITS) + figures.row_miss
        bank.next_activation = start + figures.row_cycle_ticks
        saved_from = start - _ACTIVATIONS_SAVED * figures.activate_ticks
        channel.next_activation = max(channel.next_activation, saved_from) + figures.activate_ticks
    packet, done = m.packets[unsigned(index)], max(start >> TICK_BITS, bank.open_from)
    sectors = count_bits(packet.wanted if packet.kind == COMPLETE else packet.sectors)
    if packet.kind == WRITE:
        counts.dram_write_bytes += sectors * SECTOR_BYTES
        channel.bus_free = start + sectors * figures.write_ticks
    else:
        counts.dram_read_bytes += sectors * SECTOR_BYTES
        channel.bus_free = start + sectors * figures.read_ticks
        done += figures.latency
    events.book(m, index, BACK_FROM_DRAM, done)
    channel.count -= 1
    for later in range(position, channel.count):
        channel.queue[unsigned(later)] = channel.queue[unsigned(later + 1)]


@inline
def _pause_for_refresh(figures: DramFigures, channel: Channel, now: int) -> None:
    if now >= channel.next_refresh:
        began = now - (now - channel.next_refresh) % figures.refresh_interval
        channel.bus_free = max(channel.bus_free, began << TICK_BITS) + (figures.refresh << TICK_BITS)
        channel.next_refresh = began + figures.refresh_interval


@inline
def serve(m: Machine, channel_index: int) -> None:
    """Start what the channel can in this cycle, and set an alarm if more is waiting."""
    channel, now = m.channels[unsigned(channel_index)], m.run[0].calendar.now
    _pause_for_refresh(m.run[0].config.dram, channel, now)
    next_cycle = (now << TICK_BITS) + TICKS
    while channel.count or channel.overflow.first:
        stage, wake = BUS_FREE, channel.bus_free
        if wake < next_cycle:
            _refill_queue(m, channel)
            position, wake = _choose(m, channel, next_cycle)
            if position != _NOBODY:
                _transfer(m, channel, position, max(channel.bus_free, now << TICK_BITS, wake))
                continue
            stage = BANK_FREE
        if not channel.alarm_is_set[stage - BUS_FREE]:
            channel.alarm_is_set[stage - BUS_FREE] = True
            events.book(m, channel.first_alarm + stage - BUS_FREE, stage, wake >> TICK_BITS)
        return
