"""Works out when a warp's next instruction can issue, and hands the warp to its scheduler.

Every result's time is known when its instruction issues, so a warp is looked at once for each instruction.
"""

from tracekit.engine.state import (
    ASYNC_GROUPS,
    ASYNC_WAIT,
    CAUSE_BITS,
    DEPENDENCY,
    FENCE,
    FETCH,
    LATEST_COMPARISON,
    LOAD_STORE_UNIT,
    MEMORY_WAIT,
    UNITS,
    Machine,
    Op,
    Sm,
    Warp,
)
from tracekit.native import count_bits, inline, unsigned

# A warp that waits longer than this leaves the set that its scheduler scans at every issue.
NEAR_CYCLES = 40
_UNIT_KINDS = len(UNITS)


@inline
def mark_written(m: Machine, warp: Warp, first: int, count: int, cycle: int, cause: int) -> None:
    for operand in range(first, first + count):
        entry = unsigned(warp.scoreboard + m.operands[unsigned(operand)])
        m.scoreboard[entry] = max(m.scoreboard[entry], cycle << CAUSE_BITS | cause)


@inline
def _wait_for_fetch(m: Machine, sm: Sm, warp: Warp, op: Op, earliest: int) -> int:
    run = m.run[0]
    warp.fetch_group = op.fetch_group
    entry = sm.public.index * run.config.fetch_groups + op.fetch_group
    if not m.fetched[entry]:
        m.fetched[entry] = earliest + run.config.fetch_miss
    return m.fetched[entry] << CAUSE_BITS | FETCH


@inline
def prepare(m: Machine, sm: Sm, slot: int, earliest: int) -> int:
    """Look at the warp's current instruction. Returns the cycle at which its operands alone are ready."""
    warp, public = sm.warps[slot], sm.public.warps[slot]
    op = m.ops[unsigned(warp.op)]
    latest = warp.next_access << CAUSE_BITS | DEPENDENCY if op.unit == LOAD_STORE_UNIT else 0
    for operand in range(op.operands, op.operands + op.reads):
        latest = max(latest, m.scoreboard[unsigned(warp.scoreboard + m.operands[unsigned(operand)])])
    if not warp.mask:
        latest = max(latest, m.scoreboard[warp.scoreboard + LATEST_COMPARISON])
    if op.action >= ASYNC_WAIT:
        if op.action == FENCE:
            latest = max(latest, warp.stores_done << CAUSE_BITS | MEMORY_WAIT)
        elif op.action == ASYNC_WAIT and warp.commits > op.argument:
            done = warp.groups_done[(warp.commits - op.argument - 1) % ASYNC_GROUPS]
            latest = max(latest, done << CAUSE_BITS | MEMORY_WAIT)
    if op.fetch_group != warp.fetch_group:
        latest = max(latest, _wait_for_fetch(m, sm, warp, op, earliest))
    waited = max(latest, earliest << CAUSE_BITS | DEPENDENCY)
    sm.ready_at[slot], warp.cause = waited >> CAUSE_BITS, waited & (1 << CAUSE_BITS) - 1
    private = m.run[0].config.private_units >> op.unit & 1
    sm.unit_of[slot] = op.unit + private * _UNIT_KINDS * sm.scheduler_of[slot]
    public.pc, public.unit, public.lanes = op.pc, op.unit, count_bits(warp.mask)
    public.next_is_memory, public.waits_for_memory = op.accesses_memory, warp.cause == MEMORY_WAIT
    return latest >> CAUSE_BITS


@inline
def enqueue(m: Machine, sm: Sm, slot: int) -> None:
    scheduler, ready = sm.schedulers[unsigned(sm.scheduler_of[slot])], sm.ready_at[slot]
    if ready > sm.public.cycle + NEAR_CYCLES:
        scheduler.far |= 1 << slot
        scheduler.far_wake = min(scheduler.far_wake, ready)
        run = m.run[0]
        run.progress = max(run.progress, ready)
    else:
        scheduler.near |= 1 << slot
    scheduler.wake = min(scheduler.wake, max(ready, scheduler.opens))
