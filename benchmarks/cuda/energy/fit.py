"""Fit a card's energy costs to the micro-benchmarks, and print them for its GPU file. Needs no GPU.

    python fit.py EVENTS.csv GPU

The fit is least squares on relative errors of power, with no cost below zero. The card's static power stays.
"""

import sys

import numpy as np
import polars as pl

from tracekit import load_gpu


def non_negative(rates: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Drop the most negative cost until none is left."""
    scales, kept = np.linalg.norm(rates, axis=0), np.ones(rates.shape[1], bool)
    while True:
        costs = np.zeros(len(kept))
        costs[kept] = np.linalg.lstsq(rates[:, kept] / scales[kept], targets)[0]
        if costs.min() >= 0:
            return costs / scales
        kept[costs.argmin()] = False


def main(path: str, card: str) -> None:
    table, gpu = pl.read_csv(path), load_gpu(card)
    costs = [name for name in table.columns if f"{name}_pj" in type(gpu.energy).model_fields]
    per_second = table.select(
        (pl.col(costs) / pl.col("time_s")).fill_nan(0), clock=pl.col("sm_mhz") * 1e6 * gpu.sm.count
    )
    measured, static = table["power_w"].to_numpy(), gpu.energy.board_w + gpu.sm.count * gpu.energy.leakage_w
    rates = per_second.to_numpy() * 1e-12
    fitted = non_negative(rates / measured[:, None], 1 - static / measured)
    errors = (static + rates @ fitted) / measured - 1
    for name, watts, error in zip(table["benchmark"], measured, errors, strict=True):
        print(f"# {name:24}{watts:6.0f} W {error:+7.1%}")
    print(f"# mean error {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}")
    for name, cost in zip(per_second.columns, fitted, strict=True):
        print(f"energy.{name}_pj = {float(f'{cost:.3g}'):g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
