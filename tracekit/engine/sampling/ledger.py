"""The account of what was simulated and what was left out."""

import math

import numpy as np

from tracekit.engine.cache import EMPTY
from tracekit.engine.constants import LINE_BITS
from tracekit.engine.host.card import Card
from tracekit.engine.host.tally import EXECUTED, FIRST_CAUSE, Skip, Tally
from tracekit.engine.sampling import pace
from tracekit.engine.sm.accounting import MEMORY_WAIT, MSHR_FULL
from tracekit.trace.counts import Counts

TYPICAL_CYCLES, MIX_TOLERANCE = 50_000, 0.15
# The error that is put down for a rate which was measured only once.
UNCHECKED_DOUBT = 0.1


class Ledger:
    def __init__(self, card: Card, counts: Counts) -> None:
        self.card, self.blocks, self._mix = card, counts.blocks, counts.warps / counts.warps.sum()
        self.skips: list[Skip] = []
        self.dropped_blocks = 0
        self._instructions = float(counts.warps.sum())
        self.left_out = Tally.of(card) * 0

    @property
    def pending_blocks(self) -> int:
        return self.blocks - self.dropped_blocks - int(self.card.dispatcher["dispatched"])

    def total(self) -> Tally:
        return Tally.of(self.card) + self.left_out

    def allowance(self, doubt: float) -> float:
        simulated = self.card.instructions
        return pace.allowance(doubt, self._instructions, simulated, simulated + self.left_out.instructions)

    def is_typical(self, stretch: Tally) -> bool:
        """Whether a stretch outlasts any latency by far, and has the whole kernel's mix of instructions."""
        mix = stretch.profile[:, EXECUTED] / stretch.instructions
        return stretch.cycles > TYPICAL_CYCLES and np.abs(mix - self._mix).sum() / 2 < MIX_TOLERANCE

    def leave_out(self, tally: Tally, doubt: float, recent_accesses: int) -> int:
        """Returns the skip's number. The measured stretch began at `recent_accesses` of L2."""
        doubt = UNCHECKED_DOUBT if math.isinf(doubt) else doubt
        self.skips.append(Skip(int(self.card.run["cycle"]), tally, doubt * tally.cycles))
        self.left_out += tally
        self._age_l2(tally.count("dram_read_bytes"), recent_accesses)
        return len(self.skips) - 1

    def revise(self, number: int, after: Tally) -> None:
        """Charge a skip at the mean of the rates on its two sides."""
        cycle, tally, error = self.skips[number]
        change = (after * (tally.instructions / after.instructions) - tally) * 0.5
        self.skips[number] = Skip(cycle, tally + change, max(error, abs(change.cycles)))
        self.left_out += change

    def _age_l2(self, streamed_bytes: float, recent_accesses: int) -> None:
        """Drop the clean lines that the data left out would have evicted, lest a later block hit them."""
        tags, lines = self.card.arrays["l2_tags"], self.card.arrays["l2_lines"]
        held = np.flatnonzero(tags != EMPTY)
        excess = len(held) + (int(streamed_bytes) >> LINE_BITS) - len(tags)
        if excess <= 0:
            return
        now = int(self.card.run["l2_accesses"])
        unused_for = (now - lines["used"][held].astype(np.int64)) & 0xFFFFFFFF
        stale = (unused_for > now - recent_accesses) & ((lines["dirty"] | lines["pending"])[held] == 0)
        tags[held[stale][np.argsort(-unused_for[stale], kind="stable")[:excess]]] = EMPTY

    def lost_warmth(self, stretch: Tally) -> float:
        """The share of a stretch's time that may come of L2 lacking what earlier skips would have brought in.

        That counts where blocks share their data, and L2 could hold what the kernel reads.
        """
        gpu, reads = self.card.gpu, stretch.count("l2_read_sectors")
        whole_kernel = stretch.count("dram_read_bytes") * self._instructions / stretch.instructions
        if not reads or whole_kernel > gpu.l2.bytes:
            return 0
        hit_share = stretch.count("l2_read_hit_sectors") / reads
        penalty = (1 - hit_share) * (gpu.dram.latency_cycles - gpu.l2.latency_cycles)
        causes = stretch.profile[:, FIRST_CAUSE:].sum(axis=0)
        waiting = (causes[MEMORY_WAIT] + causes[MSHR_FULL]) / max(1, causes.sum())
        return float(waiting * hit_share * penalty / max(1, gpu.l2.latency_cycles + penalty))

    def l2_is_settling(self, stretch: Tally) -> bool:
        """Whether heavy writes are still filling L2, so that their write-backs have yet to take bandwidth."""
        gpu = self.card.gpu
        written = stretch.count("l2_write_sectors") * 32
        peak = gpu.dram.peak_gb_per_s * 1e3 / self.card.clock_mhz * stretch.cycles
        so_far = Tally.of(self.card)
        filled = so_far.count("dram_read_bytes") + so_far.count("l2_write_sectors") * 32
        return written > 0.05 * peak and filled < 1.5 * gpu.l2.bytes
