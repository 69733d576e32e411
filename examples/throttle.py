"""tracekit replay TRACE --gpu gtx580 --scheduler examples/throttle.py:Throttle"""

from tracekit.models import NO_WARP, Integers, Scheduler, Sm, counter, parameter, state


class Throttle(Scheduler):
    """Lets only the oldest warps access memory while L1 is evicting more lines than it reuses."""

    period: int = parameter(16, "L1 hits and evictions between two decisions", minimum=1)
    least_warps: int = parameter(1, "warps that may always access memory", minimum=1)
    cuts: int = counter("times the limit was halved")
    limit: int = state(64)
    hits: int = state()
    evictions: int = state()

    def on_hit(self, sm: Sm, warp: int, line: int) -> None:
        self.hits += 1

    def on_eviction(self, sm: Sm, warp: int, line: int) -> None:
        # A finished warp would not have used the line again.
        self.evictions += sm.warps[warp].resident

    def pick(self, sm: Sm, ready: Integers) -> int:
        if self.hits + self.evictions >= self.period:
            if self.evictions > self.hits:
                self.limit = max(self.least_warps, min(self.limit, sm.slots // sm.schedulers) // 2)
                self.cuts += 1
            elif not self.evictions:
                self.limit += 1
            self.hits = self.evictions = 0

        oldest = NO_WARP
        for warp in ready:
            # Warps at a barrier give up their rank, or they would keep out the warps that they wait for.
            rank = 0
            if sm.warps[warp].next_is_memory:
                for slot in range(self.index, sm.slots, sm.schedulers):
                    other = sm.warps[slot]
                    rank += other.resident and not other.at_barrier and other.age < sm.warps[warp].age
            if rank < self.limit and (oldest == NO_WARP or sm.warps[warp].age < sm.warps[oldest].age):
                oldest = warp
        return oldest
