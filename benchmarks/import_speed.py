"""Measures import speed, memory and file size: python -m benchmarks.import_speed [FOLDER ...]

Each folder is an Accel-Sim trace. With none, it writes and imports a large raw file, a large file of random
gathers and 10,000 small kernels. Times are CPU seconds of one process, with compiled code already cached.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import tracekit

BUNDLED = Path(__file__).parent.parent / "traces" / "h100"
HEADER = """-kernel name = kernel{0}
-kernel id = {0}
-grid dim = ({1},1,1)
-block dim = (256,1,1)
-shmem = 0
-nregs = 16
-binary version = 90
-accelsim tracer version = 5
#traces format
"""
WARPS, BODY, RESIDENT = 8, 20, 1024


def instruction(step: int, addresses: str, variant: int = 0) -> str:
    if step == BODY - 1:
        return f"{16 * step:04x} ffffffff 0 EXIT 0 0 0 \n"
    if step % 5 == 0:
        return f"{16 * step:04x} ffffffff 1 R2 LDG.E 1 R4 4 {addresses} 0 \n"
    return f"{16 * step:04x} ffffffff 1 R6 IADD3 2 R2 R6 0 {variant} \n"


def write_raw(folder: Path, lines: int) -> None:
    blocks = lines // (WARPS * BODY * RESIDENT) * RESIDENT
    with open(folder / "kernel-1.trace", "w") as file:
        file.write(HEADER.format(1, blocks))
        for wave in range(0, blocks, RESIDENT):
            for step in range(BODY):
                line = "%d 0 0 %d " + instruction(step, "1 0x%x 4" if step % 5 == 0 else "").replace("\n", "")
                warps = range(wave * WARPS, (wave + RESIDENT) * WARPS)
                if step % 5 == 0:
                    file.writelines(line % (*divmod(w, WARPS), (step << 32) + 128 * w) + "\n" for w in warps)
                else:
                    file.writelines(line % divmod(w, WARPS) + "\n" for w in warps)


def write_grouped(path: Path, number: int, blocks: int, addresses: list[str]) -> None:
    with open(path, "w") as file:
        file.write(HEADER.format(number, blocks))
        for block in range(blocks):
            file.write(f"#BEGIN_TB\nthread block = {block},0,0\n")
            for warp in range(WARPS):
                first = (block * WARPS + warp) * BODY
                file.write(f"warp = {warp}\ninsts = {BODY}\n")
                file.writelines(
                    instruction(step, addresses[(first + step) % len(addresses)], number % 100)
                    for step in range(BODY)
                )
            file.write("#END_TB\n")


def write_gathers(folder: Path, lines: int) -> None:
    deltas = np.random.default_rng(1).integers(-(2**20), 2**20, (100_003, 31)) * 4
    addresses = ["2 0x7f0000000000 " + " ".join(map(str, row)) for row in deltas.tolist()]
    write_grouped(folder / "kernel-1.traceg", 1, lines // 10 // (WARPS * BODY), addresses)


def write_small_kernels(folder: Path, lines: int) -> None:
    for number in range(1, 10_001):
        write_grouped(folder / f"kernel-{number}.traceg", number, 1, ["1 0x7f0000000000 4"])


def measure(folder: Path, output: Path) -> tuple[int, float, float, float]:
    tracekit.kernel_counts(tracekit.import_trace(BUNDLED / "vecadd_small", output))
    start = time.process_time()
    trace = tracekit.import_trace(folder, output)
    imported = time.process_time()
    lines = tracekit.kernel_counts(trace)["warp_instructions"].sum()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return int(lines), imported - start, time.process_time() - imported, peak


def report(name: str, folder: Path, output: Path) -> tuple[int, float, int, int]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # a process of its own, for its peak memory
        lines, seconds, reading, peak = pool.apply(measure, (folder, output))
    source, stored = sum(path.stat().st_size for path in folder.glob("*.trace*")), output.stat().st_size
    print(
        f"{name:20} {lines:12,} lines {seconds:6.2f} s {lines / seconds / 1e6:5.2f} M/s {peak:5.0f} MB peak "
        f"{source:14,} -> {stored:11,} bytes, read back in {reading:.2f} s",
        flush=True,
    )
    return lines, seconds, source, stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument(
        "--lines", type=int, default=10_000_000, help="in the raw file; a tenth in the gathers"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "trace.arrow")
        if arguments.folders:
            rows = [report(folder.name, folder, output) for folder in arguments.folders]
            lines, seconds, source, stored = map(sum, zip(*rows, strict=True))
            print(f"all: {lines:,} lines at {lines / seconds / 1e6:.2f} M/s, {source:,} -> {stored:,} bytes")
            return
        for name, write in (
            ("raw", write_raw),
            ("gathers", write_gathers),
            ("10,000 kernels", write_small_kernels),
        ):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), arguments.lines)
                report(name, Path(folder), output)


if __name__ == "__main__":
    main()
