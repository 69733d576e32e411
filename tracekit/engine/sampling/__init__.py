"""Sampled replay: simulate stretches of a kernel on the whole card, and leave out more of the same.

Contention stays right because every SM is simulated at its true occupancy. What is left out, trips of a long
loop or whole waves of blocks, is charged at the rate that was measured just before.
"""

from tracekit.engine.host.card import Card
from tracekit.engine.host.tally import Skip
from tracekit.engine.sampling.ledger import Ledger
from tracekit.engine.sampling.loops import LoopSkipper
from tracekit.engine.sampling.waves import WaveSkipper
from tracekit.trace.counts import Counts

# A kernel this short takes a fraction of a second, so it is replayed whole.
WHOLE_BELOW = 1_000_000


def run_sampled(card: Card, counts: Counts) -> list[Skip]:
    """Run the started kernel to its end. Returns what was left out."""
    # A skip would put barriers' phases and counts of signals out of step, and split clusters.
    if counts.warps.sum() < WHOLE_BELOW or card.run["config"]["sync"]["in_use"]:
        card.finish()
        return []
    ledger = Ledger(card, counts)
    waves, loops = WaveSkipper(ledger), LoopSkipper(ledger)
    while not waves.finished:
        loops.round(waves.advance)
    return ledger.skips
