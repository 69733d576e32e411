"""Starts blocks in the places that fall vacant, in order, and retires their warps."""

from tracekit.engine.accounting import charge
from tracekit.engine.barriers import release_if_complete
from tracekit.engine.cursor import next_instruction
from tracekit.engine.hooks import scheduler_model, tell
from tracekit.engine.scoreboard import enqueue, prepare
from tracekit.engine.state import BARRIERS, LOAD_STORE_UNIT, MEMORY_QUEUE, TICK_BITS, Machine, Sm
from tracekit.native import inline


@inline
def _vacate(m: Machine, sm: Sm, block_slot: int) -> None:
    run, end = m.run[0], sm.blocks[block_slot].end
    run.resident_blocks -= 1
    run.end = max(run.end, end)
    sm.active_until = max(sm.active_until, end)
    vacancy = m.vacancies[(run.first_vacancy + run.vacancies) % len(m.vacancies)]
    vacancy.sm, vacancy.block, vacancy.cycle = sm.public.index, block_slot, end + run.config.block_turnaround
    run.vacancies += 1


@inline
def finish_warp(m: Machine, sm: Sm, slot: int, last_op: int) -> None:
    warp, block_slot = sm.warps[slot], sm.public.warps[slot].block
    block, public = sm.blocks[block_slot], sm.public.blocks[block_slot]
    if warp.stores_done > sm.public.cycle:  # its registers are held until its stores have left the SM
        drained = max(sm.units[LOAD_STORE_UNIT].free, sm.request_port) >> TICK_BITS
        charge(m, sm, slot, last_op, MEMORY_QUEUE, min(drained, warp.stores_done))
    block.end = max(block.end, warp.since)
    sm.public.warps[slot].resident = False
    public.warps -= 1
    tell(m.run[0], m.run[0].config.hooks.scheduler_on_exit, scheduler_model(sm, slot), (sm.public, slot))
    if not public.warps:
        _vacate(m, sm, block_slot)
    elif public.at_barrier:
        for barrier in range(BARRIERS):
            release_if_complete(m, sm, block_slot, barrier)


@inline
def _start_warp(m: Machine, sm: Sm, slot: int, block_slot: int, source: int, start: int) -> None:
    warp, public, cursor = sm.warps[slot], sm.public.warps[slot], m.cursors[source]
    warp.cursor.step, warp.cursor.end_step, warp.cursor.access = cursor.step, cursor.end_step, cursor.access
    warp.cursor.offsets, warp.cursor.patterns = cursor.offsets, cursor.patterns
    warp.left, warp.fetch_group, warp.since = 0, -1, start
    warp.commits, warp.copies_done, warp.stores_done, warp.first_clock = 0, 0, 0, 0
    if next_instruction(m, warp):
        registers = m.run[0].config.registers
        warp.scoreboard = (sm.public.index * sm.public.slots + slot) * registers
        for entry in range(warp.scoreboard, warp.scoreboard + registers):
            m.scoreboard[entry] = 0
        public.resident, public.age, public.block, public.issued = True, sm.ages, block_slot, 0
        public.note = 0
        sm.ages += 1
        sm.public.blocks[block_slot].warps += 1
        prepare(m, sm, slot, start)
        enqueue(m, sm, slot)
        m.sm_wake[sm.public.index] = min(m.sm_wake[sm.public.index], sm.ready_at[slot])
        tell(m.run[0], m.run[0].config.hooks.scheduler_on_start, scheduler_model(sm, slot), (sm.public, slot))


@inline
def dispatch(m: Machine) -> None:
    """Fill the vacancies from the window, as far as it reaches."""
    run = m.run[0]
    config = run.config
    while run.vacancies and run.next_block < run.window_blocks:
        vacancy = m.vacancies[run.first_vacancy]
        run.first_vacancy = (run.first_vacancy + 1) % len(m.vacancies)
        run.vacancies -= 1
        sm, block_slot = m.sms[vacancy.sm], vacancy.block
        sent = max(run.dispatch_port, run.cycle << TICK_BITS)
        run.dispatch_port = sent + config.dispatch_ticks
        begun = max(sent, vacancy.cycle << TICK_BITS, sm.launch_port)
        sm.launch_port = begun + config.warps_per_block * config.warp_setup_ticks
        start = begun >> TICK_BITS

        if not sm.ages:
            sm.active_since = start
        run.sms_used = max(run.sms_used, sm.public.index + 1)
        block = sm.blocks[block_slot]
        block.position, block.end = run.next_block, start
        for barrier in range(BARRIERS):
            block.arrived[barrier], block.expected[barrier] = 0, 0
        sm.public.blocks[block_slot].index = m.block_indices[run.next_block]
        for index in range(config.warps_per_block):
            slot = block_slot * config.warps_per_block + index
            source = run.next_block * config.warps_per_block + index
            _start_warp(
                m, sm, slot, block_slot, source, (begun + index * config.warp_setup_ticks) >> TICK_BITS
            )
        run.next_block += 1
        run.dispatched += 1
        run.resident_blocks += 1
        if not sm.public.blocks[block_slot].warps:
            _vacate(m, sm, block_slot)
