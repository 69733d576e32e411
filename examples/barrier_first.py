"""tracekit replay TRACE --gpu gtx580 --scheduler examples/barrier_first.py:BarrierFirst"""

from tracekit.models import Integers, Scheduler, Sm, counter


class BarrierFirst(Scheduler):
    """Favours the block with the most warps waiting at a barrier, and otherwise the oldest warp."""

    hurried: int = counter("issues from a block that had warps waiting")

    def pick(self, sm: Sm, ready: Integers) -> int:
        choice, most_waiting = ready[0], -1
        for warp in ready:
            waiting = sm.blocks[sm.warps[warp].block].at_barrier
            is_older = sm.warps[warp].age < sm.warps[choice].age
            if waiting > most_waiting or (waiting == most_waiting and is_older):
                choice, most_waiting = warp, waiting
        self.hurried += most_waiting > 0
        return choice
