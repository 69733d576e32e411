"""Wall time of 1,000 small replays on one core, on two, and from the cache: python -m benchmarks.sweep_speed

Each figure is a whole `tracekit sweep` command, start-up included. It needs two idle cores.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRACE = Path(__file__).parent.parent / "traces" / "h100" / "vecadd_small"
GRID = ("--set", "l2.latency_cycles=200:396:4", "--set", "dram.latency_cycles=500:690:10")


def seconds(folder: Path, jobs: int, grid: tuple[str, ...] = GRID) -> float:
    options = ("--gpu", "h100", "--jobs", jobs, "--cache", folder, "-o", folder / "sweep.parquet")
    command = [sys.executable, "-m", "tracekit", "sweep", TRACE, *grid, *options]
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def machine_speed_up() -> float:
    """What two independent copies of a plain loop gain here. Cores that share hardware give less than 2."""

    def together(copies: int) -> float:
        start = time.perf_counter()
        loop = [sys.executable, "-c", "sum(i*i for i in range(50_000_000))"]
        for process in [subprocess.Popen(loop) for _ in range(copies)]:
            process.wait()
        return time.perf_counter() - start

    return 2 * together(1) / together(2)


if __name__ == "__main__":
    print(f"load average before: {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        seconds(Path(scratch, "compile"), 1, ())
        one, two = (seconds(Path(scratch, str(jobs)), jobs) for jobs in (1, 2))
        cached = seconds(Path(scratch, "2"), 2)
    print(f"one core {one:.1f} s; two cores {two:.1f} s ({one / two:.2f}x); from the cache {cached:.1f} s")
    print(f"a plain loop gains {machine_speed_up():.2f}x from the second core")
