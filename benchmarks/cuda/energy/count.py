"""Measure the micro-benchmarks' power, and count their events with Nsight Compute. Run `make` first.

python count.py EVENTS.csv      a row a benchmark, for fit.py
"""

import csv
import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from tracekit.engine.host.energy import count_events

SETTLE_S, UPDATES = "0.22", "4"
PER_INSTRUCTION = ("inst_executed", "thread_inst_executed_true")
ACTIVE = "sm__cycles_active.sum"
COUNTERS = {
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "l2_read_sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "l2_write_sectors": "lts__t_sectors_srcunit_tex_op_write.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
}


def instruction(row: dict[str, str]) -> tuple[str, int, int, int]:
    opcode = next(word for word in row["Source"].split() if not word.startswith("@"))
    bits = next((int(part) for part in opcode.split(".") if part in ("64", "128")), 32)
    warps, lanes = (int(row[name]) for name in PER_INSTRUCTION)
    return opcode, bits // 8 if opcode.startswith(("LD", "ST")) else 0, warps, lanes


def joined(readings: str, raw_page: str, source_page: str) -> pl.DataFrame:
    launches = list(csv.DictReader(io.StringIO(raw_page)))[1:]  # the first row holds units
    listings = [part.splitlines()[1:] for part in source_page.split('"Kernel Name"')[1:]]
    listings = listings[:: len(listings) // len(launches)]  # Nsight Compute 2025.3 prints each one twice
    events = []
    for launch, listing in zip(launches, listings, strict=True):
        counts = {name: float(launch[counter].replace(",", "")) for name, counter in COUNTERS.items()}
        instructions = map(instruction, csv.DictReader(listing))
        events.append(count_events(instructions, counts, float(launch[ACTIVE].replace(",", ""))))
    rows = pl.read_csv(io.StringIO(readings)).drop("energy_j").to_dicts()
    rows = [
        row | {cost.removesuffix("_pj"): round(count) for cost, count in counted.items()}
        for row, counted in zip(
            rows, itertools.chain([{}], events), strict=True
        )  # the first is the idle card
    ]
    return pl.DataFrame(rows).fill_null(0)


def output(*words: str) -> str:
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    program = str(Path(__file__).resolve().with_name("events"))
    readings = output(program, "--measure", SETTLE_S, UPDATES)
    with tempfile.TemporaryDirectory() as folder:
        report, metrics = f"{folder}/events.ncu-rep", ",".join([*PER_INSTRUCTION, ACTIVE, *COUNTERS.values()])
        output(
            "ncu",
            "--clock-control",
            "none",
            "--cache-control",
            "none",
            "--metrics",
            metrics,
            "-o",
            report,
            program,
        )
        raw = output("ncu", "-i", report, "--csv", "--page", "raw", "--print-units", "base")
        source = output("ncu", "-i", report, "--csv", "--page", "source", "--print-source", "sass")
    joined(readings, raw, source).write_csv(sys.argv[1])
