"""How many conclusions of a design study tracekit shares with Accel-Sim, on the same traces and card.

python benchmarks/peer_study.py FOLDER [KEY=VALUE...]   # holds traces/, models.py and sensitivity.csv

Two speed-ups agree if they have the same direction, within 5% being no change, and are within 1.25 times.
"""

import sys
import warnings
from pathlib import Path

import polars as pl

import tracekit

# A GTX 480 cut down to two SMs and one channel, with the latencies and rates that Accel-Sim shows for it.
MATCHED = {
    "sm.count": 2,
    "dram.channels": 1,
    "dram.peak_gb_per_s": 29.57,
    "l2.slices": 2,
    "l2.bytes": 131072,
    "l1.replacement": "lru",
    "l2.ways": 8,
    "mshr.loads_per_warp": 64,
    "l1.latency_cycles": 80,
    "l2.latency_cycles": 358,
    "dram.latency_cycles": 581,
    "dram.read_efficiency": 0.5,
    "interconnect.read_bytes_per_cycle": 11,
}
KERNELS = ["kmeans", "atax", "syrk", "kmeans_t", "spmv", "stream", "sgemm"]


def changes(folder):
    """Each one's scheduler and settings."""
    warp_limit = f"{folder / 'models.py'}:WarpLimit"
    return {
        "gto": ("gto", {}),
        "two-level": ("two-level", {"scheduler.active_warps": 6}),
        **{f"swl{limit}": (warp_limit, {"scheduler.limit": limit}) for limit in (1, 2, 4)},
        **{f"mshr{entries}": ("lrr", {"mshr.entries": entries}) for entries in (8, 32, 128)},
        "l1_48k": ("lrr", {"l1.pool_bytes": 98304, "l1.ways": 6}),
    }


def direction(speed_up):
    return (speed_up > 1.05) - (speed_up < 0.95)


def agree(ours, theirs):
    return direction(ours) == direction(theirs) and max(ours / theirs, theirs / ours) <= 1.25


def main(folder, overrides):
    warnings.simplefilter("ignore", tracekit.TracekitWarning)
    rows = pl.read_csv(folder / "sensitivity.csv").filter(simulator="accel-sim")
    peer = {
        (kernel, name): value for kernel, name, value in rows.select("kernel", "setting", "speedup").rows()
    }
    studied, agreed = changes(folder), 0

    def cycles(trace, scheduler, settings):
        results = tracekit.replay(
            trace, "gtx480", scheduler=scheduler, settings=MATCHED | overrides | settings
        )
        return results.kernels["active_cycles"].sum()

    print("speed-up here / in Accel-Sim; * where they disagree")
    print(f"{'':9}" + "".join(f"{name:>12}" for name in studied))
    for kernel in KERNELS:
        trace = tracekit.open_trace(folder / "traces" / f"{kernel}.arrow")
        baseline, cells = cycles(trace, "lrr", {}), []
        for name, (scheduler, settings) in studied.items():
            ours, theirs = baseline / cycles(trace, scheduler, settings), peer[kernel, name]
            agreed += agree(ours, theirs)
            cells.append(f"{'' if agree(ours, theirs) else '*'}{ours:.2f}/{theirs:.2f}")
        print(f"{kernel:9}" + "".join(f"{cell:>12}" for cell in cells))
    print(f"{agreed} of {len(KERNELS) * len(studied)} conclusions agree")


if __name__ == "__main__":
    main(Path(sys.argv[1]), dict(setting.split("=") for setting in sys.argv[2:]))
