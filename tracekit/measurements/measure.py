"""Measures a program's kernels with Nsight Compute."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tracekit.errors import InputError, unknown, warn
from tracekit.files import PathLike
from tracekit.measurements.read import read_measurements
from tracekit.selection import Selection
from tracekit.toolkit import cards, check_command, profile

_STALLS = "barrier lg_throttle long_scoreboard math_pipe_throttle mio_throttle no_instruction not_selected"
COUNTERS = (
    "gpu__time_duration.sum",
    "gpc__cycles_elapsed.max",
    "sm__cycles_active.max",
    "sm__cycles_active.avg",
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed_pred_on.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum",
    "lts__t_sectors_srcunit_tex_op_write.sum",
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    *(f"{unit}__cycles_elapsed.avg.per_second" for unit in ("gpc", "lts", "dram")),
    *(
        f"smsp__average_warps_issue_stalled_{cause}_per_issue_active.ratio"
        for cause in (*_STALLS.split(), "short_scoreboard", "wait")
    ),
    "launch__shared_mem_config_size",
    "device__attribute_display_name",
)
# Counters need several passes. Replaying one kernel would warm its caches, so `carry` reruns the program.
_CACHES = {
    "cold": ["--cache-control", "all"],
    "carry": ["--cache-control", "none", "--replay-mode", "application"],
}


def _selecting(selection: Selection, by_range: bool) -> list[str]:
    """Nsight Compute numbers only the launches that match a name, so a range goes to it alone."""
    if by_range:
        numbers = selection.numbers
        count = ["--launch-count", str(len(numbers))] if numbers.stop < sys.maxsize else []
        return ["--launch-skip", str(numbers.start - 1), *count]
    pattern = selection.pattern.pattern
    base = "mangled" if pattern.lstrip("^").startswith("_Z") else "demangled"
    return ["--kernel-name-base", base, "--kernel-name", f"regex:{pattern}"] if pattern else []


def measure(
    command: Sequence[PathLike],
    *,
    repeats: int = 3,
    kernel: str | None = None,
    launches: str | int | None = None,
    caches: str = "cold",
) -> pl.DataFrame:
    """Run `command` under Nsight Compute `repeats` times; the frame is like `read_measurements`'s.

    `kernel` and `launches` select as for `capture`. No setting of the card is changed.
    """
    words, selection = check_command(command), Selection(kernel, launches)
    if repeats < 1:
        raise InputError(f"repeats is {repeats}; it must be at least 1")
    if caches not in _CACHES:
        raise unknown("cache mode", caches, _CACHES)
    driver = cards()[0].driver
    options = ["--csv", "--print-units", "base", "--print-kernel-base", "mangled", *_CACHES[caches]]
    options += ["--metrics", ",".join(COUNTERS), *_selecting(selection, launches is not None)]
    nothing = InputError(f"{words[0]} launched no {'selected ' if kernel or launches else ''}kernel")
    with tempfile.TemporaryDirectory(prefix="tracekit-") as folder:
        logs = [Path(folder, f"run-{repeat + 1}.csv") for repeat in range(repeats)]
        for log in logs:
            if '"Kernel Name"' not in profile(words, options, log, quiet=False):
                raise nothing
        frame = read_measurements(logs)
    if launches is not None:
        frame = frame.filter(pl.col("name").is_in(list(filter(selection.has_name, frame["name"].unique()))))
        if frame.is_empty():
            raise nothing
    sequences = frame.group_by("repeat").agg(pl.struct("launch", "name", "grid", "block").hash().sum())
    if sequences["launch"].n_unique() > 1:
        warn("the program launched different kernels from one repeat to the next")
    return frame.with_columns(
        pl.col("launch") + selection.numbers.start - 1,
        source=pl.lit(Path(words[0]).name),
        line=pl.lit(None, pl.Int64),
        driver=pl.lit(driver),
        caches=pl.lit(caches),
    )
