"""Start-up time, the cost of many small kernels, and growth with the size of a trace.

    python benchmarks/startup.py [start] [kernels] [growth]

Each figure is that of a whole `tracekit` process, once the engine has been compiled.
"""

import lzma
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

TRACES = Path(__file__).parent.parent / "traces/h100"
KERNELS, REPEATS = 10_000, 5


def run(*arguments):
    """Wall seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "tracekit", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def report(label, *arguments, repeats=1):
    runs = [run(*arguments) for _ in range(repeats)]
    wall, cpu, megabytes = map(statistics.median, zip(*runs, strict=True))
    print(f"{label:44} {wall:8.2f} {cpu:8.2f} {megabytes:8.0f}", flush=True)


def header_and_blocks(workload):
    with lzma.open(TRACES / workload / "kernel-1.traceg.xz", "rt") as file:
        header = "".join(iter(file.readline, "#BEGIN_TB\n"))
        yield header
        lines = []
        for line in file:
            lines.append(line)
            if line == "#END_TB\n":
                yield "".join(lines).partition("thread block")[2].partition("\n")[2]
                lines = []


def write_kernel(path, header, blocks, count):
    with path.open("w") as file:
        file.write(re.sub(r"-grid dim = .*", f"-grid dim = ({count},1,1)", header))
        for index, block in enumerate(blocks):
            file.write(f"#BEGIN_TB\nthread block = {index},0,0\n{block}")


def start(folder):
    report("--help", "--help", repeats=REPEATS)
    for gpu in ("h100", "gtx580"):
        report(
            f"replay of a small trace on {gpu}",
            "replay",
            folder / "small.arrow",
            "--gpu",
            gpu,
            repeats=REPEATS,
        )


def kernels(folder):
    """Launches of the first two blocks of vecadd_small."""
    header, *blocks = header_and_blocks("vecadd_small")
    names = [f"kernel-{number}.traceg" for number in range(1, KERNELS + 1)]
    for number, name in enumerate(names, 1):
        write_kernel(folder / name, header.replace("kernel id = 1", f"kernel id = {number}"), blocks[:2], 2)
    (folder / "kernelslist.g").write_text("\n".join(names))
    report(f"import of {KERNELS:,} kernels", "import", folder, "-o", folder / "many.arrow")
    for gpu in ("h100", "gtx580"):
        report(
            f"their replay on {gpu}",
            "replay",
            folder / "many.arrow",
            "--gpu",
            gpu,
            "-o",
            folder / "run.arrow",
        )


def growth(folder):
    """The 144 blocks of sgemm_tiled, once and ten times over."""
    text, stored = folder / "grown.traceg", folder / "grown.arrow"
    for times in (1, 10):
        blocks = (block for _ in range(times) for block in islice(header_and_blocks("sgemm_tiled"), 1, None))
        write_kernel(text, next(header_and_blocks("sgemm_tiled")), blocks, 144 * times)
        report(
            f"import of sgemm_tiled x {times} ({text.stat().st_size / 1e6:,.0f} MB)",
            "import",
            text,
            "-o",
            stored,
        )
        report("its replay on h100", "replay", stored, "--gpu", "h100")


def main(chosen):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run("import", TRACES / "vecadd_small", "-o", folder / "small.arrow")
        for gpu in ("h100", "gtx580"):
            run("replay", folder / "small.arrow", "--gpu", gpu)
        print(f"{'':44} {'wall s':>8} {'CPU s':>8} {'peak MB':>8}")
        for part in (start, kernels, growth):
            if not chosen or part.__name__ in chosen:
                part(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
