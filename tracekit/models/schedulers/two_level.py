from tracekit.models import NO_WARP, Integers, Scheduler, Sm, counter, parameter, state


class TwoLevel(Scheduler):
    """Round robin in a small active set. A warp leaves it to wait for memory or at a barrier."""

    active_warps: int = parameter(4, "size of each scheduler's active set", minimum=1, maximum=64)
    promotions: int = counter("warps that entered the active set")
    active: Integers = state(length=64)
    last: int = state(-1)

    def pick(self, sm: Sm, ready: Integers) -> int:
        ready_slots = 0
        for warp in ready:
            ready_slots |= 1 << warp

        members = 0
        for slot in range(self.index, sm.slots, sm.schedulers):
            held = sm.warps[slot]
            waits_long = held.at_barrier or (held.waits_for_memory and not ready_slots >> slot & 1)
            if waits_long or not held.resident:
                self.active[slot] = 0
            members += self.active[slot]

        for _ in range(self.active_warps - members):
            oldest = NO_WARP
            for warp in ready:
                if not self.active[warp] and (oldest == NO_WARP or sm.warps[warp].age < sm.warps[oldest].age):
                    oldest = warp
            if oldest == NO_WARP:
                break
            self.active[oldest] = 1
            self.promotions += 1

        choice = NO_WARP
        for warp in ready:
            if self.active[warp] and (choice == NO_WARP or choice <= self.last < warp):
                choice = warp
        if choice != NO_WARP:
            self.last = choice
        return choice
