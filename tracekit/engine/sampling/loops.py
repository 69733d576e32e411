"""Moves the resident warps forward through their outermost loops, once these run at a steady rate.

All warps of a block skip the same number of trips, so they still meet at their barriers; and blocks keep their
distance from each other, so they share as much of the caches as before.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tracekit.engine.card import Card
from tracekit.engine.sampling.ledger import Ledger
from tracekit.engine.tally import Tally
from tracekit.trace.counts import trip_lengths

# A measured stretch is whole trips of every warp, and at least this long.
STRETCH_INSTRUCTIONS, STRETCH_CYCLES = 60_000, 3_000
RATE_TOLERANCE = 0.02
MOST_STRETCHES = 6
# A block stops short at its last trip. This much of a skip may be lost that way: more while other blocks
# wait to take its place, as the card then stays full.
CLIPPED_SHARE, CLIPPED_SHARE_IN_TAIL = 0.25, 0.10


class _Blocks(NamedTuple):
    """The resident blocks: arrays by SM and block slot."""

    warps: Any
    spare_trips: Any  # that all its warps have beyond their current one; 0 unless they are in the same loop
    trip: Any  # instructions in one trip of all its warps


class LoopSkipper:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.card = ledger, ledger.card
        self._steps: Any = None

    def _by_block(self, per_warp: Any) -> Any:
        card: Card = self.card
        shape = (len(card.sms), card.occupancy.blocks, card.kernel.launch.warps_per_block)
        return per_warp[:, : shape[1] * shape[2]].reshape(shape)

    def _blocks(self) -> _Blocks:
        sms = self.card.sms
        if self._steps is not self.card.arrays["steps"]:
            self._steps = self.card.arrays["steps"]
            self._trip_lengths = np.append(trip_lengths(self._steps), 0)
        resident = self._by_block(sms["public"]["warps"]["resident"])
        looping = resident & (self._by_block(sms["warps"]["depth"]) > 0)
        loop = self._by_block(sms["warps"]["loops"][:, :, 0])
        trips = np.where(looping, loop["trips"], 0)
        together = ((trips == trips.max(axis=2, keepdims=True)) | ~resident).all(axis=2) & looping.any(axis=2)
        spare = np.where(looping, loop["trips"] - loop["iteration"] - 1, np.iinfo(np.int64).max).min(axis=2)
        trip = self._trip_lengths[np.where(looping, loop["step"] - 1, -1)].sum(axis=2)
        return _Blocks(resident.sum(axis=2), np.where(together, spare, 0), trip)

    def _issued_by_sm(self) -> Any:
        return self.card.sms["issued"].copy()

    def round(self, advance: Callable[[int], bool]) -> None:
        """Simulate on; and if the warps are in long loops, measure their rate and skip."""
        blocks = self._blocks()
        trip = max(1, int(blocks.trip.sum()))
        length = -(-STRETCH_INSTRUCTIONS // trip) * trip
        if (blocks.spare_trips * blocks.trip).sum() < 4 * length:
            advance(STRETCH_INSTRUCTIONS)
            return
        if not advance(length):  # lets the caches and queues settle
            return
        marks = [(Tally.of(self.card), self._issued_by_sm(), int(self.card.run["accesses"]))]
        rates: list[float] = []
        while len(rates) < MOST_STRETCHES:
            start = marks[-1][0]
            while (stretch := Tally.of(self.card) - start).cycles < STRETCH_CYCLES:
                if not advance(length - int(stretch.instructions) % length if stretch.cycles else length):
                    return
            marks.append((Tally.of(self.card), self._issued_by_sm(), int(self.card.run["accesses"])))
            rates.append(stretch.cycles / stretch.instructions)
            if len(rates) > 1 and abs(rates[-1] / rates[-2] - 1) < RATE_TOLERANCE:
                break
        # The later half of the stretches, and at least two.
        before, issued, accesses = marks[min(len(rates) // 2, len(rates) - 2)]
        measured = marks[-1][0] - before
        if not self.ledger.l2_is_settling(measured):
            self._skip(measured, marks[-1][1] - issued, accesses)

    def _skip(self, measured: Tally, issued_by_sm: Any, accesses: int) -> None:
        blocks = self._blocks()
        sm_warps = blocks.warps.sum(axis=1)
        # SMs that hold as many warps are taken to run equally fast, so that noise does not pull them apart.
        class_rate = np.bincount(sm_warps, issued_by_sm) / np.maximum(1, np.bincount(sm_warps, sm_warps))
        rate = class_rate[sm_warps, None] * blocks.warps  # instructions in the measured time
        can_skip = (blocks.spare_trips > 0) & (rate > 0)
        if not can_skip.any():
            return
        lasts = blocks.spare_trips[can_skip] * blocks.trip[can_skip] / rate[can_skip]
        spans = np.sort(lasts)
        weights = rate[can_skip][np.argsort(lasts, kind="stable")]
        kept = np.cumsum(weights * spans) + (weights.sum() - np.cumsum(weights)) * spans
        in_tail = self.ledger.pending_blocks == 0
        allowed = CLIPPED_SHARE_IN_TAIL if in_tail else CLIPPED_SHARE
        acceptable = kept >= (1 - allowed) * spans * rate.sum()
        if not acceptable.any():
            return
        span = spans[acceptable].max()
        wanted = np.rint(span * rate / np.maximum(1, blocks.trip)).astype(np.int64)
        trips = np.where(can_skip, np.minimum(wanted, blocks.spare_trips), 0)
        skipped = float((trips * blocks.trip).sum())
        if not skipped:
            return
        tally = measured * (skipped / measured.instructions)
        if in_tail:
            # The blocks that stay run no faster if latency binds them, and take up all the slack if
            # throughput does. Take the middle.
            tally = tally.lasting((tally.cycles + span * measured.cycles) / 2)

        iteration = self.card.sms["warps"]["loops"]["iteration"][:, :, 0]
        per_warp = trips.repeat(self.card.kernel.launch.warps_per_block, axis=1)
        slots = per_warp.shape[1]
        iteration[:, :slots] += per_warp * self.card.sms["public"]["warps"]["resident"][:, :slots]
        self.ledger.leave_out(tally, accesses)
