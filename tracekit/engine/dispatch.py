"""Sends blocks, in order, to the places that fall vacant. It runs between the SMs' turns."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracekit.engine.constants import NEVER, TICK_BITS
from tracekit.engine.sm import blocks
from tracekit.native import inline, lowest_bit

if TYPE_CHECKING:
    from tracekit.engine.machine import Machine
    from tracekit.engine.sm.core import Sm


class LaunchFigures:
    turnaround: int
    dispatch_ticks: int
    warp_ticks: int


class Vacancy:
    cycle: int
    sm: int
    block: int


class Dispatcher:
    next_block: int  # in the window
    window_blocks: int
    more_blocks: bool  # beyond the window
    dispatched: int
    resident: int
    sms_used: int
    free: int  # tick
    first_vacancy: int  # in the ring `Machine.vacancies`, which is in order of time
    vacancies: int


@inline
def _vacancy(m: Machine, rank: int) -> Vacancy:
    return m.vacancies[(m.run[0].dispatcher.first_vacancy + rank) % len(m.vacancies)]


@inline
def collect_vacancies(m: Machine, sm: Sm) -> None:
    run = m.run[0]
    dispatcher, index = run.dispatcher, sm.public.index
    while sm.launches.vacated:
        slot = lowest_bit(sm.launches.vacated)
        sm.launches.vacated ^= 1 << slot
        sm.blocks[slot].taken = False
        cycle, rank = sm.blocks[slot].end + run.config.launch.turnaround, dispatcher.vacancies
        while rank:
            before = _vacancy(m, rank - 1)
            if (before.cycle, before.sm, before.block) < (cycle, index, slot):
                break
            moved = _vacancy(m, rank)
            moved.cycle, moved.sm, moved.block = before.cycle, before.sm, before.block
            rank -= 1
        vacancy = _vacancy(m, rank)
        vacancy.cycle, vacancy.sm, vacancy.block = cycle, index, slot
        dispatcher.vacancies += 1
        dispatcher.resident -= 1


@inline
def next_dispatch(m: Machine) -> int:
    dispatcher = m.run[0].dispatcher
    has_blocks = dispatcher.next_block < dispatcher.window_blocks or dispatcher.more_blocks
    return _vacancy(m, 0).cycle if has_blocks and dispatcher.vacancies else NEVER


@inline
def dispatch(m: Machine, until: int) -> bool:
    """Fill the places that are vacant before `until`. False if the window runs out first."""
    config, dispatcher = m.run[0].config, m.run[0].dispatcher
    while next_dispatch(m) < until:
        if dispatcher.next_block >= dispatcher.window_blocks:
            return False
        vacancy = _vacancy(m, 0)
        dispatcher.first_vacancy = (dispatcher.first_vacancy + 1) % len(m.vacancies)
        dispatcher.vacancies -= 1
        sent = max(dispatcher.free, vacancy.cycle << TICK_BITS)
        dispatcher.free = sent + config.launch.dispatch_ticks
        blocks.receive(m, m.sms[vacancy.sm], vacancy.block, dispatcher.next_block, sent)
        dispatcher.sms_used = max(dispatcher.sms_used, vacancy.sm + 1)
        dispatcher.next_block += 1
        dispatcher.dispatched += 1
        dispatcher.resident += 1
    return True
