"""A block's barriers. They count warps; a warp that has finished is no longer waited for."""

from tracekit.engine.accounting import charge
from tracekit.engine.hooks import scheduler_model, tell
from tracekit.engine.scoreboard import enqueue
from tracekit.engine.state import AT_BARRIER, BARRIER_WAIT, Machine, Sm
from tracekit.native import inline, lowest_bit


@inline
def release_if_complete(m: Machine, sm: Sm, block_slot: int, barrier: int) -> None:
    block, public = sm.blocks[block_slot], sm.public.blocks[block_slot]
    if block.arrived[barrier] < (block.expected[barrier] or public.warps):
        return
    waiting = block.waiting[barrier]
    block.arrived[barrier], block.waiting[barrier], block.expected[barrier] = 0, 0, 0
    while waiting:
        slot = lowest_bit(waiting)
        waiting &= waiting - 1
        op = sm.warps[slot].barrier_op
        resumes = sm.public.cycle + max(1, m.ops[op].latency)
        charge(m, sm, slot, op, AT_BARRIER, resumes)
        sm.public.warps[slot].at_barrier = False
        public.at_barrier -= 1
        sm.ready_at[slot] = max(sm.ready_at[slot], resumes)
        enqueue(m, sm, slot)


@inline
def arrive(m: Machine, sm: Sm, slot: int, op_index: int, goes_on: bool) -> None:
    """Count the warp in, and hold it if it waits here and has more to run."""
    run, op, block_slot = m.run[0], m.ops[op_index], sm.public.warps[slot].block
    block = sm.blocks[block_slot]
    block.arrived[op.argument] += 1
    block.expected[op.argument] = op.barrier_warps
    if op.action == BARRIER_WAIT and goes_on:
        block.waiting[op.argument] |= 1 << slot
        sm.warps[slot].barrier_op = op_index
        sm.public.warps[slot].at_barrier = True
        sm.public.blocks[block_slot].at_barrier += 1
    tell(run, run.config.hooks.scheduler_on_barrier, scheduler_model(sm, slot), (sm.public, slot))
    release_if_complete(m, sm, block_slot, op.argument)
