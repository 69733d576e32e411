"""Imports the kernels of a folder, list or kernel file."""

from collections import Counter
from dataclasses import replace
from functools import partial as bind
from pathlib import Path

from tracekit.errors import warn
from tracekit.progress import Progress
from tracekit.sources.accelsim.header import Overrides
from tracekit.sources.accelsim.kernel_file import KernelFile
from tracekit.sources.accelsim.listing import Entry
from tracekit.trace.file import TraceWriter


def import_accelsim(
    source: Path,
    entries: list[Entry],
    writer: TraceWriter,
    overrides: Overrides,
    partial: bool,
    progress: Progress,
) -> None:
    def report(index: int, done: float) -> None:
        progress(entries[index].path.name, (index + done) / len(entries))

    unknown: Counter[str] = Counter()
    caveats: Counter[str] = Counter()
    number = 0
    for index, entry in enumerate(entries):
        report(index, 0)
        file = KernelFile(entry.path, overrides, partial, bind(report, index))
        for chunk in file.chunks():
            writer.add_chunk(chunk)
        launch = file.launch
        number = max(launch.number, number + 1)  # the tracer's numbers restart in each context
        writer.end_kernel(replace(launch, number=number, copies=entry.copies), file.program)
        unknown += file.unknown_opcodes
        caveats += file.caveats
    if unknown:
        counts = ", ".join(f"{name} ({count:,})" for name, count in unknown.most_common(20))
        warn(f"{source}: {unknown.total():,} warp instructions have unknown opcodes, and are kept: {counts}")
    for caveat, count in caveats.items():
        warn(f"{source}: {count:,} {caveat}")
