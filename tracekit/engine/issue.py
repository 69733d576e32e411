"""Issues a warp's instructions to their units."""

from tracekit.engine import barriers, load_store
from tracekit.engine.accounting import charge
from tracekit.engine.cursor import next_instruction
from tracekit.engine.dispatch import finish_warp
from tracekit.engine.hooks import tell
from tracekit.engine.scoreboard import enqueue, mark_written, prepare
from tracekit.engine.state import (
    ARITHMETIC,
    ASYNC_COMMIT,
    ASYNC_GROUPS,
    ATOMIC,
    BARRIER_ARRIVE,
    BARRIER_WAIT,
    BRANCH,
    CLOCK,
    CONSTANT,
    FENCE,
    ISSUED,
    LOAD_STORE_UNIT,
    MEMORY_QUEUE,
    MSHR_FULL,
    NOT_SELECTED,
    SHARED_ACCESS,
    TICK_BITS,
    UNIT_BUSY,
    Machine,
    Op,
    Sm,
)
from tracekit.models import ADMIT
from tracekit.native import count_bits, inline, unsigned


@inline
def _account(m: Machine, sm: Sm, slot: int, op_index: int, op: Op) -> None:
    """Charge the wait that ends with this issue, and take the scheduler's register-file time."""
    run, warp, cycle = m.run[0], sm.warps[slot], sm.public.cycle
    scheduler = sm.schedulers[unsigned(sm.scheduler_of[slot])]
    # Each cause's share ends where the next one's begins.
    operands_end = max(warp.since, sm.ready_at[slot]) if warp.since < cycle else warp.since
    unit_end = max(operands_end, min(cycle, sm.units[unsigned(sm.unit_of[slot])].blocked_until))
    scheduler_end = max(unit_end, min(cycle, scheduler.blocked_until))
    busy = MEMORY_QUEUE if op.unit == LOAD_STORE_UNIT else UNIT_BUSY
    charge(m, sm, slot, op_index, warp.cause, operands_end)
    charge(m, sm, slot, op_index, busy, unit_end)
    charge(m, sm, slot, op_index, UNIT_BUSY, scheduler_end)
    charge(m, sm, slot, op_index, NOT_SELECTED, cycle)
    charge(m, sm, slot, op_index, ISSUED, cycle + 1)
    profile = m.profile[unsigned(op_index)]
    profile.executed += 1
    profile.lanes += count_bits(warp.mask)
    run.counts.warp_instructions += 1
    sm.public.warps[slot].issued += 1
    tell(run, run.config.hooks.scheduler_on_issue, scheduler.model, (sm.public, slot))
    if op.register_ticks:
        scheduler.registers_free = max(scheduler.registers_free, cycle << TICK_BITS) + op.register_ticks
        if scheduler.registers_free >> TICK_BITS > scheduler.opens:
            scheduler.opens = scheduler.blocked_until = scheduler.registers_free >> TICK_BITS


@inline
def _occupy_unit(m: Machine, sm: Sm, slot: int, op: Op) -> int:
    """Returns the cycle at which the unit starts on the instruction."""
    config, unit, cycle = m.run[0].config, sm.units[unsigned(sm.unit_of[slot])], sm.public.cycle
    start = max(unit.free, cycle << TICK_BITS)
    unit.free = start + op.unit_ticks
    if op.unit == LOAD_STORE_UNIT:
        load_store.take_queue_entry(config, sm, sm.warps[slot])
    else:
        # A scheduler that issues every few cycles may pass work that starts before its next turn.
        unit.opens = (unit.free >> TICK_BITS) - config.issue_interval + 1
        if unit.opens > cycle + config.issue_interval:
            unit.blocked_until = unit.opens
    return start >> TICK_BITS


@inline
def _side_effects(m: Machine, sm: Sm, slot: int, op: Op) -> int:
    """What the rarer instructions do. Returns the cycles until the warp may issue again."""
    run, warp, cycle = m.run[0], sm.warps[slot], sm.public.cycle
    if op.action == CONSTANT:
        if not sm.constants_ready:
            sm.constants_ready = cycle + run.config.constant_miss
        warp.data_ready = max(warp.data_ready, sm.constants_ready + op.latency)
    elif op.action == ASYNC_COMMIT:
        warp.groups_done[warp.commits % ASYNC_GROUPS] = warp.copies_done
        warp.commits += 1
        warp.data_ready = max(warp.data_ready, warp.copies_done)
    elif op.action == CLOCK:
        warp.first_clock = warp.first_clock or cycle
        run.timed_cycles = max(run.timed_cycles, cycle - warp.first_clock)
    elif op.action == FENCE:
        return max(op.issue_gap, op.latency)
    elif op.action == BRANCH and warp.mask:
        return max(op.issue_gap, run.config.taken_branch)
    return op.issue_gap


@inline
def _can_pair(m: Machine, sm: Sm, slot: int, operands_ready: int) -> bool:
    cycle = sm.public.cycle
    return (
        operands_ready <= cycle
        and m.ops[sm.warps[slot].op].action < BRANCH
        and sm.units[unsigned(sm.unit_of[slot])].opens <= cycle
        and sm.schedulers[unsigned(sm.scheduler_of[slot])].registers_free >> TICK_BITS <= cycle
    )


@inline
def issue(m: Machine, sm: Sm, slot: int, resumed: bool) -> int:
    """Issue from a warp, or go on with its refused load. Returns ADMIT, or the MSHR model's refusal."""
    config, warp, cycle = m.run[0].config, sm.warps[slot], sm.public.cycle
    pairs_left = 0 if resumed else config.issue_width - 1
    while True:
        op_index = warp.op
        op, mask = m.ops[unsigned(op_index)], warp.mask
        gap = op.issue_gap + 0
        if not resumed:
            _account(m, sm, slot, op_index, op)
        if SHARED_ACCESS <= op.action <= ATOMIC and mask:
            answer = load_store.access(m, sm, slot, op)
            if answer != ADMIT:
                return answer
            if resumed:
                charge(m, sm, slot, op_index, MSHR_FULL, cycle + 1)
            if op.to_shared:
                warp.copies_done = max(warp.copies_done, warp.data_ready)
            # The next scheduler gets first call on the unit, so that none is starved of it.
            sm.first_scheduler = sm.scheduler_of[slot] + 1
        else:
            warp.data_ready = _occupy_unit(m, sm, slot, op) + op.latency
            if op.action != ARITHMETIC:
                gap = _side_effects(m, sm, slot, op)
        mark_written(m, warp, op.operands + op.reads, op.writes + 0, warp.data_ready, op.cause + 0)
        if op.late_reads:
            read = sm.units[unsigned(sm.unit_of[slot])].free >> TICK_BITS
            mark_written(m, warp, op.operands + op.reads + op.writes, op.late_reads + 0, read, MEMORY_QUEUE)
        warp.cursor.access += op.addresses

        goes_on = next_instruction(m, warp)
        operands_ready = prepare(m, sm, slot, cycle + gap) if goes_on else 0
        if op.action >= BARRIER_ARRIVE and mask and (goes_on or op.barrier_warps):
            barriers.arrive(m, sm, slot, op_index, goes_on)
            if op.action == BARRIER_WAIT and goes_on:
                return ADMIT
        if not goes_on:
            finish_warp(m, sm, slot, op_index)
            return ADMIT
        if not (pairs_left and op.action < BRANCH and _can_pair(m, sm, slot, operands_ready)):
            enqueue(m, sm, slot)
            return ADMIT
        pairs_left -= 1
