"""One warp scheduler's turn: gather the warps that could issue, and ask the plug-in to pick."""

from tracekit.engine.hooks import ask, first_field
from tracekit.engine.scoreboard import NEAR_CYCLES
from tracekit.engine.state import BAD_PICK, NEVER, Machine, Scheduler, Sm
from tracekit.gpus.schema import MAX_WARPS
from tracekit.models import NO_WARP
from tracekit.native import inline, lowest_bit, unsigned


@inline
def _bring_near(sm: Sm, scheduler: Scheduler) -> None:
    rest, scheduler.far_wake = scheduler.far, NEVER
    while rest:
        slot = lowest_bit(rest)
        rest &= rest - 1
        if sm.ready_at[slot] <= sm.public.cycle + NEAR_CYCLES:
            scheduler.far ^= 1 << slot
            scheduler.near |= 1 << slot
        else:
            scheduler.far_wake = min(scheduler.far_wake, sm.ready_at[slot])


@inline
def _issuable_at(sm: Sm, slot: int) -> int:
    return max(sm.ready_at[unsigned(slot)], sm.units[unsigned(sm.unit_of[unsigned(slot)])].opens)


@inline
def choose(m: Machine, sm: Sm, scheduler: Scheduler) -> int:
    """The warp that issues now, or NO_WARP. Sets the scheduler's next turn, leaving that warp aside."""
    run, cycle = m.run[0], sm.public.cycle
    if scheduler.far_wake <= cycle:
        _bring_near(sm, scheduler)
    rest, wake, count = scheduler.near, scheduler.far_wake, 0
    while rest:
        slot = lowest_bit(rest)
        rest &= rest - 1
        ready_at = _issuable_at(sm, slot)
        is_ready = ready_at <= cycle
        m.ready[unsigned(count)] = slot
        count += is_ready
        wake = min(wake, NEVER if is_ready else ready_at)
    if not count:
        scheduler.wake = wake
        return NO_WARP

    slot = ask(run, run.config.hooks.scheduler_pick, scheduler.model, (sm.public, m.ready[:count]))
    scheduler.opens = cycle + run.config.issue_interval
    if 0 <= slot < MAX_WARPS and scheduler.near >> slot & 1 and _issuable_at(sm, slot) <= cycle:
        scheduler.near ^= 1 << slot
        scheduler.wake = scheduler.opens if count > 1 else wake
        return slot
    if slot != NO_WARP:
        run.status, run.culprit = BAD_PICK, slot
    scheduler.wake = scheduler.opens = max(scheduler.opens, min(first_field(scheduler.model), NEVER))
    return NO_WARP
