from tracekit.models import Integers, Scheduler, Sm, state


class GreedyThenOldest(Scheduler):
    """Stays with one warp until it stalls, then takes the oldest that is ready."""

    last_age: int = state(-1)

    def pick(self, sm: Sm, ready: Integers) -> int:
        choice = ready[0]
        for warp in ready:
            if sm.warps[warp].age == self.last_age:
                return warp
            if sm.warps[warp].age < sm.warps[choice].age:
                choice = warp
        self.last_age = sm.warps[choice].age
        return choice
