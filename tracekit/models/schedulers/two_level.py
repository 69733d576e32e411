from tracekit.models import NO_WARP, Integers, Scheduler, Sm, counter, parameter, state


class TwoLevel(Scheduler):
    """Round robin in a small active set. A warp leaves it to wait for memory or at a barrier."""

    active_warps: int = parameter(4, "size of each scheduler's active set", minimum=1, maximum=64)
    oldest_first: int = parameter(
        0, "1 promotes the oldest ready warp; 0, the one that left first", minimum=0, maximum=1
    )
    promotions: int = counter("warps that entered the active set")
    active: Integers = state(length=64)
    left: Integers = state(length=64)  # the cycle at which each slot last left the set
    last: int = state(-1)

    def pick(self, sm: Sm, ready: Integers) -> int:
        ready_slots = 0
        for warp in ready:
            ready_slots |= 1 << warp

        members = 0
        for slot in range(self.index, sm.slots, sm.schedulers):
            held = sm.warps[slot]
            waits_long = held.at_barrier or (held.waits_for_memory and not ready_slots >> slot & 1)
            if self.active[slot] and (waits_long or not held.resident):
                self.active[slot], self.left[slot] = 0, sm.cycle
            members += self.active[slot]

        for _ in range(self.active_warps - members):
            first, first_rank = NO_WARP, 0
            for warp in ready:
                rank = sm.warps[warp].age if self.oldest_first else self.left[warp]
                if not self.active[warp] and (first == NO_WARP or rank < first_rank):
                    first, first_rank = warp, rank
            if first == NO_WARP:
                break
            self.active[first] = 1
            self.promotions += 1

        choice = NO_WARP
        for warp in ready:
            if self.active[warp] and (choice == NO_WARP or choice <= self.last < warp):
                choice = warp
        if choice != NO_WARP:
            self.last = choice
        return choice
