"""Sampled against full replay: 20 SGEMM configurations, the SYMV algorithms and a folder of H100 traces.

python benchmarks/sampling_error.py [FOLDER]
"""

import random
import statistics
import sys
import time
import warnings
from pathlib import Path

import tracekit

SGEMM_SPACE = {
    **dict.fromkeys(("mwg", "nwg"), (16, 32, 64, 128)),
    **dict.fromkeys(("mdimc", "ndimc", "mdima", "ndimb"), (8, 16, 32)),
    **dict.fromkeys(("vwm", "vwn"), (1, 2, 4, 8)),
    **dict.fromkeys(("strm", "strn", "sa", "sb"), (0, 1)),
    "kwg": (16, 32),
    "kwi": (2, 8),
}


def sgemm_configurations(count):
    chance = random.Random(1)
    while count:
        keys = ",".join(f"{key}={chance.choice(values)}" for key, values in SGEMM_SPACE.items())
        try:
            tracekit.generate(f"sgemm:n=1024,{keys}", "gtx680")
        except tracekit.InputError:
            continue
        count -= 1
        yield keys


def timed_replay(trace, gpu, sample):
    start = time.process_time()
    kernels = tracekit.replay(trace, gpu, sample=sample).kernels
    return kernels, time.process_time() - start


def compare(label, source, gpu):
    trace = tracekit.open_trace(source, gpu=gpu)
    sampled, seconds = timed_replay(trace, gpu, sample=True)
    share = (sampled["simulated_share"] * sampled["warp_instructions"]).sum() / sampled[
        "warp_instructions"
    ].sum()
    full = timed_replay(trace, gpu, sample=False)[0] if share < 1 else sampled
    error = 100 * (sampled["cycles"].sum() / full["cycles"].sum() - 1)
    traffic = sampled["dram_read_bytes"].sum() / max(1, full["dram_read_bytes"].sum())
    print(
        f"{error:+6.1f}%  share {share:6.1%}  DRAM reads x{traffic:4.2f}  {seconds:4.1f} s  {label}",
        flush=True,
    )
    return abs(error), share


def main(folder=None):
    warnings.simplefilter("ignore", tracekit.TracekitWarning)
    configurations = list(sgemm_configurations(20))
    groups = {
        "SYMV": [(name, f"symv:n=12000,algorithm={name}", "k40c") for name in ("naive", "generic", "reuse")],
        "SGEMM": [(keys, f"sgemm:n=1024,{keys}", "gtx680") for keys in configurations],
    }
    if folder:
        traces = [path for path in sorted(Path(folder).iterdir()) if path.is_dir() or path.suffix == ".arrow"]
        groups["H100"] = [(path.stem, path, "h100") for path in traces]
    for name, cases in groups.items():
        errors, shares = zip(*(compare(*case) for case in cases), strict=True)
        print(
            f"{name}: mean error {statistics.mean(errors):.1f}%, worst {max(errors):.1f}%, "
            f"mean share {statistics.mean(shares):.0%}, {shares.count(1)} of {len(cases)} replayed whole\n"
        )
    large = [tracekit.generate(f"sgemm:n=2048,{keys}", "gtx680") for keys in configurations]
    seconds = [timed_replay(trace, "gtx680", sample=True)[1] for trace in large]
    print(
        f"SGEMM at n = 2048, sampled: median {statistics.median(seconds):.1f} CPU s, worst {max(seconds):.1f}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
