"""How closely whole programs replay on the H100: the set in benchmarks/programs.

    python benchmarks/program_error.py FOLDER [NAME...] --record held-out     # on the card
    python benchmarks/program_error.py FOLDER [NAME...] [--kernels]

FOLDER has NAME.arrow and NAME-h100.arrow for each program: its trace, and its measurement.
"""

import argparse
import sys
import warnings
from pathlib import Path

import polars as pl

import tracekit

PROGRAMS = Path(__file__).with_name("programs")
NAMES = sorted(path.stem for path in PROGRAMS.glob("*.py") if path.stem != "common")
LARGE_READ_BYTES = 1e6
METRICS = ["cycles", "dram_read_bytes"]


def record(folder, name, shapes, repeats):
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, PROGRAMS / f"{name}.py", shapes]
    tracekit.capture(command, folder / f"{name}.arrow")
    tracekit.write_measurements(tracekit.measure(command, repeats=repeats), folder / f"{name}-h100.arrow")


def traced(trace):
    """The profiler's count in a kernel's notes leaves out the polls."""
    rows = []
    for kernel in trace:
        notes = kernel.launch.notes
        in_trace = int(notes["estimated paths"].split()[2])
        counted = int(notes["counted instructions"]) if "counted instructions" in notes else None
        uses_wgmma = any("GMMA" in instruction.opcode for instruction in kernel.program)
        rows.append((kernel.launch.number, uses_wgmma, in_trace, counted))
    return pl.DataFrame(rows, ["launch", "wgmma", "instructions", "instructions_measured"], orient="row")


def compared(folder, name):
    trace = tracekit.read_trace(folder / f"{name}.arrow")
    results = tracekit.replay(trace, "h100")
    measured = tracekit.read_measurements(folder / f"{name}-h100.arrow").filter(
        pl.col("metric").is_in(METRICS)
    )
    medians = measured.pivot("metric", index="launch", values="value", aggregate_function="median")
    kernels = results.kernels.select("launch", "name", *METRICS).join(medians, "launch", suffix="_measured")
    return kernels.join(traced(trace), "launch").with_columns(program=pl.lit(name)).sort("launch")


def error(column):
    return 100 * (pl.col(column) / pl.col(f"{column}_measured") - 1)


def summary():
    reads_much = pl.col("dram_read_bytes_measured") > LARGE_READ_BYTES
    dram = error("dram_read_bytes").filter(reads_much).abs()
    return {
        "kernels": pl.len(),
        "cycles %": error("cycles").abs().mean(),
        "wgmma": pl.col("wgmma").sum(),
        "their %": error("cycles").filter("wgmma").abs().mean(),
        "total %": 100 * (pl.col("cycles").sum() / pl.col("cycles_measured").sum() - 1),
        "worst instructions %": error("instructions").abs().max(),
        "over 2%": (error("instructions").abs() > 2).sum(),
        "read 1 MB": dram.len(),
        "worst DRAM %": dram.max(),
        "over 10%": (dram > 10).sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--record", choices=["fitted", "held-out"], help="capture and measure these shapes")
    parser.add_argument("--repeats", type=int, default=3, help="of each measurement")
    parser.add_argument("--kernels", action="store_true", help="print every kernel too")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*TMA stores", tracekit.TracekitWarning)
    if options.record:
        for name in options.names:
            record(options.folder, name, options.record, options.repeats)
    kernels = pl.concat([compared(options.folder, name) for name in options.names], how="vertical_relaxed")
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=1, fmt_str_lengths=60)
    pl.Config(tbl_formatting="NOTHING", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True)
    if options.kernels:
        errors = {f"{column} %": error(column) for column in ("instructions", *METRICS)}
        print(
            kernels.select(
                "program", "launch", "name", "cycles_measured", "dram_read_bytes_measured", **errors
            )
        )
    by_program = kernels.group_by("program", maintain_order=True).agg(**summary())
    print(pl.concat([by_program, kernels.select(program=pl.lit("all"), **summary())]))


if __name__ == "__main__":
    main()
