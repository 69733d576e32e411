from tracekit.models import Integers, Scheduler, Sm


class Oldest(Scheduler):
    """Always takes the oldest warp that is ready."""

    def pick(self, sm: Sm, ready: Integers) -> int:
        choice = ready[0]
        for warp in ready:
            if sm.warps[warp].age < sm.warps[choice].age:
                choice = warp
        return choice
