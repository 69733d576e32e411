"""Sampled against full replay, over kernels, cards, schedulers, MSHR sizes and plug-ins.

python benchmarks/sampling_error.py [SOURCE@GPU...]      # these, in place of its own kernels
"""

import statistics
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import tracekit

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
KERNELS = [
    "sgemm:n=512@gtx580",
    "sgemm:n=768,mwg=32,nwg=32@gtx680",
    "sgemm:n=640,sa=0,sb=0@gtx480",
    "sgemm:n=256,k=8192@k20",
    "sgemm:n=2048,k=128@h100",
    "sgemm-textbook:n=320,variant=global_uncoalesced@gtx480",
    "sgemm-textbook:n=448,variant=global_coalesced@gt630",
    "sgemm-textbook:n=640,variant=shared_coalesced@k40c",
    "symv:n=8000,algorithm=generic@c2050",
    "symv:n=9000,algorithm=reuse@k40c",
]
MODELS = {
    "lrr": {"scheduler": "lrr"},
    "gto": {"scheduler": "gto"},
    "two-level": {"scheduler": "two-level"},
    "2 MSHRs": {"mshr": "table", "settings": {"mshr.entries": 2}},
    "16 MSHRs": {"mshr": "table", "settings": {"mshr.entries": 16}},
    "barrier_first.py": {"scheduler": str(EXAMPLES / "barrier_first.py")},
    "overflow.py": {"mshr": str(EXAMPLES / "overflow.py")},
}


def timed_replay(trace, gpu, model, sample):
    start = time.process_time()
    kernels = tracekit.replay(trace, gpu, sample=sample, **MODELS[model]).kernels
    return kernels, time.process_time() - start


def compare(case):
    warnings.simplefilter("ignore", tracekit.TracekitWarning)
    kernel, model = case
    source, gpu = kernel.rsplit("@", 1)
    trace = tracekit.open_trace(source, gpu=gpu)
    sampled, seconds = timed_replay(trace, gpu, model, sample=True)
    is_whole = sampled["simulated_share"].min() == 1
    full, full_seconds = (sampled, seconds) if is_whole else timed_replay(trace, gpu, model, sample=False)
    instructions, cycles = sampled["warp_instructions"], sampled["cycles"]
    return {
        "error": 100 * (cycles.sum() / full["cycles"].sum() - 1),
        "estimate": 100 * (sampled["sampling_error"] * cycles).sum() / cycles.sum(),
        "share": (sampled["simulated_share"] * instructions).sum() / instructions.sum(),
        "traffic": sampled["dram_read_bytes"].sum() / max(1, full["dram_read_bytes"].sum()),
        "gain": full_seconds / seconds,
    }


def main(kernels):
    cases, rows = list(product(kernels, MODELS)), []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for (kernel, model), row in zip(cases, pool.map(compare, cases), strict=True):
            line = (
                "{error:+5.1f}% (estimate {estimate:3.1f}%)  share {share:4.0%}  DRAM reads x{traffic:4.2f}"
            )
            print(line.format(**row), f" {model:18}{kernel}", flush=True)
            rows += [row] if row["share"] < 1 else []
    print(f"{len(cases) - len(rows)} of {len(cases)} were replayed whole")
    if rows:
        errors = [abs(row["error"]) for row in rows]
        covered = sum(abs(row["error"]) <= row["estimate"] for row in rows)
        share, gain = (statistics.median(row[name] for row in rows) for name in ("share", "gain"))
        print(f"the others: mean error {statistics.mean(errors):.1f}%, worst {max(errors):.1f}%")
        print(f"{covered} are within their estimate; median share {share:.0%}, {gain:.1f} times as fast")


if __name__ == "__main__":
    main(sys.argv[1:] or KERNELS)
