"""The replay loop: each SM in turn runs a short quantum of cycles, skipping those that are idle."""

from tracekit.engine import mshr
from tracekit.engine.accounting import sample_activity
from tracekit.engine.dispatch import dispatch
from tracekit.engine.issue import issue
from tracekit.engine.scheduler import choose
from tracekit.engine.state import DEADLOCK, FINISHED, NEEDS_BLOCKS, NEVER, RUNNING, Machine, Sm
from tracekit.gpus.schema import MAX_WARPS
from tracekit.models import ADMIT, FULL, NO_WARP
from tracekit.native import entry_point, inline, unsigned

# SMs meet only in L2 and the block dispatcher, both further away than this. Running one SM for a while keeps
# its state in the host's cache.
QUANTUM = 64
# With no warp issuing and nothing due for this many quanta, the schedulers are taken never to pick again.
# Cycles that they sleep through do not count.
PATIENCE = 200_000 // QUANTUM


@inline
def _unpark(sm: Sm, position: int) -> None:
    sm.parked_count -= 1
    for later in range(position, sm.parked_count):
        sm.parked[later] = sm.parked[later + 1]


@inline
def _run_cycle(m: Machine, sm: Sm, cycle: int) -> int:
    """Offer the refused loads again if data has arrived, then give each scheduler its turn."""
    schedulers = m.run[0].config.schedulers
    retrying = False
    if sm.next_arrival <= cycle:
        mshr.deliver(m, sm, cycle)
        retrying = sm.parked_count > 0
    sm.public.cycle = cycle
    position, turns, turn = 0, schedulers, sm.first_scheduler - 1
    # One loop serves both, so that `issue` is compiled in only once.
    while turns:
        if retrying:
            slot, scheduler = sm.parked[position] + 0, sm.schedulers[0]
        else:
            turns -= 1
            turn = turn + 1 if turn + 1 < schedulers else 0
            scheduler = sm.schedulers[unsigned(turn)]
            if scheduler.wake > cycle:
                continue
            slot = choose(m, sm, scheduler)
            if slot == NO_WARP:
                continue
        answer = issue(m, sm, slot & MAX_WARPS - 1, retrying)  # the mask spares sign checks
        if retrying:
            if answer == ADMIT:
                _unpark(sm, position)
            else:
                position += 1
            retrying = answer != FULL and position < sm.parked_count
        else:
            scheduler.wake = max(scheduler.wake, scheduler.opens)
            if answer != ADMIT:
                sm.parked[sm.parked_count] = slot
                sm.parked_count += 1
                sm.public.warps[slot].waits_for_memory = True
    wake = sm.next_arrival if sm.parked_count else NEVER
    for index in range(schedulers):
        wake = min(wake, sm.schedulers[index].wake)
    return max(wake, cycle + 1)


@entry_point("engine", "models")
def advance(m: Machine, instructions: int, quanta: int) -> None:
    """Run until so many more instructions have issued or quanta have passed, or `run.status` changes."""
    run = m.run[0]
    run.status = RUNNING
    target = run.counts.warp_instructions + instructions
    for _ in range(quanta):
        dispatch(m)
        if run.vacancies and run.more_blocks:
            run.status = NEEDS_BLOCKS
        elif not run.resident_blocks:
            run.status = FINISHED
            for index in range(run.sms_used):
                mshr.deliver(m, m.sms[index], NEVER - 1)
        if run.status != RUNNING or run.counts.warp_instructions >= target:
            return

        wake = NEVER
        for index in range(run.sms_used):
            wake = min(wake, m.sm_wake[index])
        if wake >= NEVER or run.futile_quanta > PATIENCE:
            run.status = DEADLOCK
            return
        run.cycle = max(run.cycle, wake)
        end, issued = run.cycle + QUANTUM, run.counts.warp_instructions
        for index in range(run.sms_used):
            cycle = m.sm_wake[index]
            if cycle < end:
                sm = m.sms[index]
                while cycle < end:
                    cycle = _run_cycle(m, sm, cycle)
                m.sm_wake[index] = cycle
        if run.status != RUNNING:  # a plug-in gave an invalid answer
            return
        run.cycle = end
        if run.counts.warp_instructions > issued:
            run.progress = max(run.progress, end)
        run.futile_quanta = run.futile_quanta + 1 if end > run.progress else 0
        sample_activity(run)
