"""Charges each cycle of each warp to one cause and one instruction, and samples activity over time."""

from tracekit.engine.state import ACTIVITY_SAMPLES, Machine, Run, Sm
from tracekit.native import inline, unsigned


@inline
def _record(m: Machine, sm: Sm, slot: int, op: int, cause: int, start: int) -> None:
    run, end = m.run[0], sm.warps[slot].since
    if end > start and run.intervals < len(m.timeline) and sm.public.index == 0:
        interval = m.timeline[run.intervals]
        interval.slot, interval.cause, interval.op = slot, cause, op
        interval.block = sm.public.blocks[sm.public.warps[slot].block].index
        interval.start, interval.end = start, end
        run.intervals += 1


@inline
def charge(m: Machine, sm: Sm, slot: int, op: int, cause: int, until: int) -> None:
    """Charge the warp's cycles that are not charged yet, up to `until`."""
    warp = sm.warps[slot]
    since = warp.since
    # Adding nothing is faster than the branch, which the host cannot predict.
    warp.since = until = max(until, since)
    m.profile[unsigned(op)].cycles[unsigned(cause)] += until - since
    if len(m.timeline):
        _record(m, sm, slot, op, cause, since)


@inline
def sample_activity(run: Run) -> None:
    """Note the running totals. When the samples fill up, keep every second one and double the spacing."""
    if run.cycle - run.start < (run.samples + 1) * run.sample_cycles:
        return
    sample = run.activity[run.samples]
    sample.cycle = run.cycle
    sample.warp_instructions = run.counts.warp_instructions
    sample.mshr_entry_cycles = run.counts.mshr_entry_cycles
    sample.dram_bytes = run.counts.dram_read_bytes + run.counts.dram_write_bytes
    run.samples += 1
    if run.samples == ACTIVITY_SAMPLES:
        run.samples //= 2
        run.sample_cycles *= 2
        for index in range(run.samples):
            run.activity[index] = run.activity[2 * index + 1]
