from tracekit.models import Integers, Scheduler, Sm, state


class LooseRoundRobin(Scheduler):
    """Takes the warps in turn, passing over those that are not ready."""

    last: int = state(-1)

    def pick(self, sm: Sm, ready: Integers) -> int:
        passed = 0
        for warp in ready:
            passed += warp <= self.last
        self.last = ready[passed if passed < len(ready) else 0]
        return self.last
