"""How much may be left out: the less a kernel's rate has settled, the more of it is simulated."""

import math

import numpy as np

# Instructions to simulate, spread evenly over the kernel, at and below a doubt of SETTLED; and at any doubt.
LEAST_BUDGET, MOST_BUDGET = 3_000_000, 48_000_000
SETTLED = 0.01
# A longer kernel's errors average out over more waves, so its most is less, down to a quarter.
LONG_KERNEL = 150_000_000
_WORTHWHILE = 1.5  # the least gain in speed for which a kernel is disturbed at all
_REMEMBERED = 8


def allowance(doubt: float, total: float, simulated: float, done: float) -> float:
    """The instructions that may be left out now, once `done` of `total` are behind us."""
    most = MOST_BUDGET * min(1, max(0.25, LONG_KERNEL / total))
    budget = min(most, LEAST_BUDGET * max(1, doubt / SETTLED) ** 1.5)
    return max(0, simulated * total / budget - done) if total > _WORTHWHILE * budget else 0


class Rates:
    """Successive measurements of the cycles that an instruction takes."""

    def __init__(self) -> None:
        self._logarithms: list[float] = []

    def note(self, rate: float) -> None:
        self._logarithms.append(math.log(rate))

    @property
    def doubt(self) -> float:
        """The relative trend in the latest ones; or the error of their mean, if that is more."""
        recent = np.array(self._logarithms[-_REMEMBERED:])
        if len(recent) < 3:
            return math.inf
        half = len(recent) // 2
        trend = abs(recent[-half:].mean() - recent[:half].mean())
        return float(max(trend, recent.std(ddof=1) / math.sqrt(len(recent))))
