"""Predicted against measured speed-ups, for changes to kernels on an H100.

python benchmarks/speed_up_error.py FOLDER [KEY=VALUE...]     # such as benchmarks/changes/held-out

The folder holds trace.arrow, h100.arrow, and in launches.csv each launch's group and variant.
The first launch of a group is its baseline.
"""

import sys
from pathlib import Path

import polars as pl

import tracekit

NOTICEABLE = 1.1


def error(quantity):
    return 100 * (pl.col(f"predicted_{quantity}") / pl.col(f"measured_{quantity}") - 1)


def compare(folder, settings):
    measured = tracekit.read_measurements(folder / "h100.arrow").filter(metric="cycles")
    launches = pl.read_csv(folder / "launches.csv").with_columns(
        predicted_cycles=tracekit.replay(folder / "trace.arrow", "h100", settings=settings).kernels["cycles"],
        measured_cycles=measured.group_by("launch").agg(pl.median("value")).sort("launch")["value"],
    )
    for side in ("predicted", "measured"):
        cycles = pl.col(f"{side}_cycles")
        speed_up = pl.when(~pl.col("group").is_first_distinct()).then(cycles.first().over("group") / cycles)
        launches = launches.with_columns(speed_up.alias(f"{side}_speed_up"))
    return launches.with_columns(cycles_error=error("cycles"), speed_up_error=error("speed_up"))


def main(folder, settings):
    launches = compare(folder, settings)
    print(f"{'':38}{'cycles':>7}  speed-up, predicted / measured")
    for row in launches.iter_rows(named=True):
        change = (
            row["measured_speed_up"] and f"{row['predicted_speed_up']:.2f} / {row['measured_speed_up']:.2f}"
        )
        print(f"{row['group']:14}{row['variant']:24}{row['cycles_error']:+6.0f}%  {change or ''}")
    for name in ("cycles", "speed_up"):
        errors = launches[f"{name}_error"].drop_nulls().abs()
        print(f"{name}: mean error {errors.mean():.1f}%, worst {errors.max():.0f}%, of {len(errors)}")
    ours, theirs = (
        launches[f"{side}_speed_up"].drop_nulls().log(NOTICEABLE) for side in ("predicted", "measured")
    )
    wrong = (ours * theirs < 0) & ((ours.abs() > 1) | (theirs.abs() > 1))
    print(f"changes of over 10%, on either side, in the wrong direction: {wrong.sum()}")
    print(f"baseline, that no change has any effect: {(100 * (NOTICEABLE**-theirs - 1)).abs().mean():.0f}%")


if __name__ == "__main__":
    main(Path(sys.argv[1]), dict(setting.split("=") for setting in sys.argv[2:]))
