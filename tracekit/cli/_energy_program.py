"""What `measure --energy` does."""

import click
import polars as pl

from tracekit.cli._options import refuse_options
from tracekit.files import atomic_output
from tracekit.measurements import write_measurements
from tracekit.measurements.power_nvml import measure_energy


def measure_program(program: tuple[str, ...], output: str, repeats: int) -> None:
    refuse_options(
        ("kernel", "launches", "caches"), "does not go with --energy, which measures a whole program"
    )
    with atomic_output(output) as scratch:
        scratch.touch()  # a path that cannot be written fails before the program runs
        frame = measure_energy(program, repeats=repeats)
        write_measurements(frame, scratch)
    for card in frame.partition_by("parameters"):
        median = dict(card.group_by("metric").agg(pl.median("value")).rows())
        click.echo(
            f"{output}: {card['device'][0]}, {median['energy_j']:,.1f} J in {median['time_s']:.2f} s; "
            f"{median['active_energy_j']:,.1f} J in {median['active_time_s']:.2f} s of active time "
            f"(medians of {repeats})",
            err=True,
        )
