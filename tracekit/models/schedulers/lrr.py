from tracekit.models import Integers, Scheduler, Sm, state


class LooseRoundRobin(Scheduler):
    """Takes the warps in turn, passing over those that are not ready."""

    last: int = state(-1)

    def pick(self, sm: Sm, ready: Integers) -> int:
        choice = ready[0]
        for warp in ready:
            if warp > self.last:
                choice = warp
                break
        self.last = choice
        return choice
