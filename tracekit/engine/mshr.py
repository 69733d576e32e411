"""Offers load requests to the MSHR model, and tells it when their data arrives."""

from tracekit.engine.hooks import ask, first_field, scheduler_model, tell
from tracekit.engine.state import BAD_ANSWER, MAX_ARRIVALS, NEVER, Machine, Run, Sm
from tracekit.gpus.schema import MAX_WARPS
from tracekit.models import ADMIT, FULL, WAIT
from tracekit.native import inline

_LONGEST_DELAY = 1_000_000


@inline
def _note_occupancy(run: Run, sm: Sm) -> None:
    public = sm.public
    run.counts.mshr_entry_cycles += public.mshr_entries * (public.cycle - sm.mshr_since)
    sm.mshr_since, public.mshr_entries = public.cycle, first_field(sm.mshr_model)
    run.mshr_peak = max(run.mshr_peak, public.mshr_entries)


@inline
def offer(m: Machine, sm: Sm, slot: int, line: int, sectors: int, in_flight: bool) -> int:
    run = m.run[0]
    if sm.arrivals >= MAX_ARRIVALS - MAX_WARPS:  # each warp may yet add the end of its instruction
        return FULL
    request, hooks = run.request, run.config.hooks
    request.warp, request.line, request.sectors, request.entry = slot, line, sectors, 0
    request.first, request.in_flight = sm.warps[slot].requests == 0, in_flight
    request.bypass, request.delay = False, 0
    answer = ask(run, hooks.mshr_admit, sm.mshr_model, (sm.public, request))
    if answer == ADMIT:
        request.delay = min(max(request.delay, 0), _LONGEST_DELAY)
        sm.public.warps[slot].loads += sm.warps[slot].requests == 0
        sm.warps[slot].requests += 1
        _note_occupancy(run, sm)
        tell(run, hooks.scheduler_on_miss, scheduler_model(sm, slot), (sm.public, request))
    elif answer != FULL and answer != WAIT:
        run.status, run.culprit = BAD_ANSWER, answer
    return answer


@inline
def expect(m: Machine, sm: Sm, slot: int, sectors: int, cycle: int) -> None:
    """Schedule the arrival of the request last offered, or with no sectors, of a whole instruction.

    Data arrives, and frees its entry, an L1 latency before a dependent instruction can use it.
    """
    heap, position = sm.public.index * MAX_ARRIVALS, sm.arrivals
    sm.arrivals += 1
    while position and m.arrivals[heap + (position - 1 >> 1)].cycle > cycle:
        m.arrivals[heap + position] = m.arrivals[heap + (position - 1 >> 1)]
        position = position - 1 >> 1
    arrival, request = m.arrivals[heap + position], m.run[0].request
    arrival.cycle, arrival.warp, arrival.sectors = cycle, slot, sectors
    arrival.line, arrival.entry = request.line, request.entry
    arrival.first, arrival.in_flight, arrival.bypass = request.first, request.in_flight, request.bypass
    sm.next_arrival = min(sm.next_arrival, cycle)


@inline
def _pop(m: Machine, sm: Sm) -> None:
    heap, position = sm.public.index * MAX_ARRIVALS, 0
    sm.arrivals -= 1
    last = m.arrivals[heap + sm.arrivals]
    while 2 * position + 1 < sm.arrivals:
        child = 2 * position + 1
        child += m.arrivals[heap + child + 1].cycle < m.arrivals[heap + child].cycle
        if m.arrivals[heap + child].cycle >= last.cycle:
            break
        m.arrivals[heap + position] = m.arrivals[heap + child]
        position = child
    m.arrivals[heap + position] = last
    sm.next_arrival = m.arrivals[heap].cycle if sm.arrivals else NEVER


@inline
def deliver(m: Machine, sm: Sm, until: int) -> None:
    """Tell the models of all that has arrived by `until`, each at its own cycle."""
    run = m.run[0]
    request, hooks = run.request, run.config.hooks
    while sm.next_arrival <= until:
        arrival = m.arrivals[sm.public.index * MAX_ARRIVALS]
        slot = arrival.warp + 0
        sm.public.cycle = max(arrival.cycle, sm.mshr_since)
        if arrival.sectors:
            request.warp, request.line, request.sectors = slot, arrival.line, arrival.sectors
            request.first, request.in_flight, request.entry = arrival.first, arrival.in_flight, arrival.entry
            request.bypass, request.delay = arrival.bypass, 0
            tell(run, hooks.mshr_on_fill, sm.mshr_model, (sm.public, request))
            tell(run, hooks.scheduler_on_fill, scheduler_model(sm, slot), (sm.public, request))
        else:
            sm.public.warps[slot].loads -= 1
            tell(run, hooks.mshr_on_complete, sm.mshr_model, (sm.public, slot))
        _note_occupancy(run, sm)
        _pop(m, sm)
