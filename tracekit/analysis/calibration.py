"""Fits bounded parameters to a replay's errors, and says which of them the data cannot determine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

Values = dict[str, float]
# For each set of values, log(predicted / measured) of every fitted kernel.
Residuals = Callable[[list[Values]], list[list[float]]]

# A replay's time moves in small jumps, so slopes are taken over this share of a parameter's range.
STEP = 0.04
OUTLIER = 0.1  # errors beyond this weigh linearly, so that one badly modelled kernel cannot steer the fit
LEAST_NOISE = 0.01  # no measurement or model is trusted beyond this
NO_EFFECT = 1e-3
WIDEST = 0.25  # standard error, as a share of the range, beyond which a value means nothing
LEAST_OWN_EFFECT = 0.05


class Parameter(NamedTuple):
    key: str
    start: float
    low: float
    high: float
    is_whole: bool

    def value(self, position: float) -> float:
        value = float(self.low + min(max(position, 0), 1) * (self.high - self.low))
        return round(value) if self.is_whole else min(max(float(f"{value:.5g}"), self.low), self.high)

    def position(self, value: float) -> float:
        return min(max((value - self.low) / (self.high - self.low), 0), 1)


class Estimate(NamedTuple):
    key: str
    start: float
    value: float
    low: float
    high: float
    standard_error: float | None
    determined: bool
    note: str


def _values(parameters: Sequence[Parameter], positions: Any) -> Values:
    return {parameter.key: parameter.value(at) for parameter, at in zip(parameters, positions, strict=True)}


def _slopes(parameters: Sequence[Parameter], positions: Any, residuals: Residuals) -> Any:
    """Central differences, all asked for at once so that their replays run in parallel."""
    centre, trials, widths = _values(parameters, positions), [], []
    for parameter, at in zip(parameters, positions, strict=True):
        step = max(STEP, parameter.is_whole / (parameter.high - parameter.low))
        below, above = parameter.value(at - step), parameter.value(at + step)
        trials += [centre | {parameter.key: below}, centre | {parameter.key: above}]
        widths.append(parameter.position(above) - parameter.position(below) or step)
    found = np.array(residuals(trials))
    return (found[1::2] - found[::2]).T / widths


def _estimate(
    parameters: Sequence[Parameter], index: int, value: float, slopes: Any, noise: float
) -> Estimate:
    parameter, own = parameters[index], slopes[:, index]
    known = (parameter.key, parameter.start)
    bounds = (parameter.low, parameter.high)
    effective = np.abs(slopes).max(axis=0) >= NO_EFFECT
    if not effective[index]:
        return Estimate(*known, parameter.start, *bounds, None, False, "has no effect on the fitted kernels")
    # What is left of its effect once the other parameters have imitated it as well as they can.
    rivals = [int(other) for other in np.flatnonzero(effective) if other != index]
    weights = np.linalg.lstsq(slopes[:, rivals], own)[0]
    left, whole = float(np.linalg.norm(own - slopes[:, rivals] @ weights)), float(np.linalg.norm(own))
    if noise > WIDEST * whole:
        return Estimate(*known, value, *bounds, None, False, "its effect is lost in the remaining error")
    if noise > WIDEST * left or left < LEAST_OWN_EFFECT * whole:
        rival = rivals[np.argmax(np.abs(weights) * np.linalg.norm(slopes[:, rivals], axis=0))]
        return Estimate(*known, value, *bounds, None, False, f"trades off against {parameters[rival].key}")
    note = "" if 0.005 < parameter.position(value) < 0.995 else "ended at a bound"
    return Estimate(*known, value, *bounds, noise / left * (parameter.high - parameter.low), True, note)


def fit(parameters: Sequence[Parameter], residuals: Residuals, steps: int) -> list[Estimate]:
    """SciPy's trust-region least squares, on each parameter's position between its bounds."""
    # Positions run from 1 to 2, because the first trust region is as wide as the start is far from 0.
    solution = least_squares(
        lambda at: residuals([_values(parameters, at - 1)])[0],
        [1 + min(max(parameter.position(parameter.start), 1e-3), 1 - 1e-3) for parameter in parameters],
        lambda at: _slopes(parameters, at - 1, residuals),
        bounds=(1, 2),
        loss="soft_l1",
        f_scale=OUTLIER,
        xtol=1e-3,
        ftol=1e-4,
        max_nfev=steps,
    )
    positions = solution.x - 1
    slopes = _slopes(parameters, positions, residuals)
    freedom = max(1, len(solution.fun) - len(parameters))
    noise = max(LEAST_NOISE, float(np.sqrt(np.sum(solution.fun**2) / freedom)))
    values = _values(parameters, positions).values()
    return [_estimate(parameters, index, value, slopes, noise) for index, value in enumerate(values)]
