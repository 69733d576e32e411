"""Checks captured traces against NVBit's traces and the profiler's counts of the same workloads.

    python benchmarks/capture_check.py REFERENCE CAPTURED [--program ./workloads] [NAME...]

REFERENCE/NAME holds an Accel-Sim trace, ncu-1.csv and perhaps a *.sass listing. CAPTURED/NAME holds
trace.arrow; with --program, that is first captured from `PROGRAM NAME`, and the command is timed. Exits with
1 if an instruction count is off by more than 1%, an access is not NVBit's, the global-load sectors are not
the profiler's, or the replays are more than 5% apart. NVBit also lists async copies that only write zeros.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import polars as pl

import tracekit


def accesses(kernel) -> pl.DataFrame:
    """Each access, relative to the lowest address of its instruction: allocations move between runs."""
    view = tracekit.flat_view([kernel]).filter(pl.col("addresses").list.len() > 0, pl.col("mask") != 0)
    lowest = view.group_by("pc").agg(lowest=pl.col("addresses").list.min().min()).collect(engine="streaming")
    relative = pl.col("addresses") - pl.col("pc").replace_strict(lowest["pc"], lowest["lowest"])
    rows = view.select("block", "warp", "pc", "mask", relative.hash()).collect(engine="streaming")
    return rows.with_columns(nth=pl.int_range(pl.len()).over("block", "warp", "pc"))


def compare(reference: Path, captured: Path, scratch: Path):
    listings = sorted(reference.glob("*.sass"))
    plain = tracekit.import_trace(reference, scratch / "plain.arrow")
    listed = tracekit.import_trace(scratch / "plain.arrow", scratch / "listed.arrow", sass=listings)
    counted = tracekit.read_measurements(reference / "ncu-1.csv").pivot(
        "metric", index="launch", values="value"
    )
    for *theirs, ours, count in zip(
        plain, listed, tracekit.read_trace(captured), counted.to_dicts(), strict=True
    ):
        *their_results, result = (
            tracekit.replay([k], "h100").kernels.row(0, named=True) for k in (*theirs, ours)
        )
        mine, other = accesses(ours), accesses(theirs[0])
        same = len(mine.join(other, mine.columns))
        yield {
            "kernel": f"{reference.name}:{ours.launch.number}",
            "count %": 100 * (result["warp_instructions"] / count["warp_instructions"] - 1),
            "accesses": len(mine),
            "not NVBit's": len(mine) - same,
            "only NVBit's": len(other) - same,
            "sectors off": result["global_load_sectors"] - int(count["global_load_sectors"]),
            "cycles %": 100 * (result["cycles"] / their_results[0]["cycles"] - 1),
            "cycles % (--sass)": 100 * (result["cycles"] / their_results[1]["cycles"] - 1),
        }


@click.command(help=__doc__)
@click.argument("reference", type=Path)
@click.argument("captured", type=Path)
@click.argument("names", nargs=-1)
@click.option("--program")
def main(reference: Path, captured: Path, names: tuple[str, ...], program: str | None) -> None:
    rows = []
    for name in names or sorted(path.parent.name for path in reference.glob("*/kernelslist.g")):
        trace, timing = captured / name / "trace.arrow", {}
        if program:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "tracekit", "capture", "-o", trace, program, name], check=True
            )
            timing = {"seconds": time.perf_counter() - start}
        with tempfile.TemporaryDirectory() as scratch:
            rows += [row | timing for row in compare(reference / name, trace, Path(scratch))]
    table = pl.DataFrame(rows)
    with pl.Config(
        tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140, float_precision=2, tbl_hide_column_data_types=True
    ):
        print(table)
    cycles = pl.max_horizontal(pl.col("^cycles.*$").abs())
    differs = (pl.col("not NVBit's") != 0) | (pl.col("sectors off") != 0)
    sys.exit(not table.filter((pl.col("count %").abs() > 1) | differs | (cycles > 5)).is_empty())


if __name__ == "__main__":
    main()
