"""Captures a program's kernels on a real GPU."""

import signal
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np

from tracekit.errors import InputError, warn
from tracekit.files import PathLike, atomic_output
from tracekit.names import short_name
from tracekit.progress import Progress, silent
from tracekit.sources.capture.build import build
from tracekit.sources.capture.counts import count
from tracekit.sources.capture.recording import RecordedLaunch, disassemble, launches_in, record
from tracekit.toolkit import cards, check_command, describe_exit, find_tool
from tracekit.trace.chunk import WARP_SIZE
from tracekit.trace.kernel import Kernel, Launch, Trace
from tracekit.trace.program import Instruction
from tracekit.trace.selection import selector

_MAX_BUFFER_MIB = 1 << 20
_MAX_WARNINGS = 20


def _named(launches: Sequence[RecordedLaunch]) -> str:
    others = f" and {len(launches) - 1} more" if len(launches) > 1 else ""
    return f"launch {launches[0].number} ({short_name(launches[0].name)}){others}"


def _load_compiled_code(path: Path) -> None:
    """Write a trace of one instruction, so that Numba loads or compiles while the program runs."""
    from tracekit.trace.executions import EXECUTION, Executions
    from tracekit.trace.file import write_trace
    from tracekit.trace.pack import pack

    rows = Executions(np.zeros(1, EXECUTION), np.zeros((0, WARP_SIZE), np.int64))
    launch = Launch("sample", 1, (1, 1, 1), (1, 1, 1), 0, 0, 0, "generated")
    write_trace([Kernel(launch, (Instruction(0, "EXIT"),), lambda: pack([rows], 1))], path)


def kernels_of(
    launches: Sequence[RecordedLaunch], *, counted: bool, notes: dict[str, str], progress: Progress
) -> Iterator[Kernel]:
    """The launches that can be rebuilt; the others gain an error. Each caveat is warned of once."""
    from tracekit.sources.capture.rebuild import rebuild

    caveats = defaultdict(list)
    for done, launch in enumerate(launches):
        progress(short_name(launch.name), done / len(launches))
        if launch.facts["error"]:
            continue
        try:
            rebuilt = rebuild(launch, counted=counted, notes=notes)
        except InputError as error:
            launch.add("error", error)
            continue
        for caveat in rebuilt.caveats:
            caveats[caveat].append(launch)
        yield rebuilt.kernel
    for caveat, affected in list(caveats.items())[:_MAX_WARNINGS]:
        warn(f"{_named(affected)} {caveat}")
    if len(caveats) > _MAX_WARNINGS:
        warn(f"{len(caveats) - _MAX_WARNINGS} more caveats are in the kernels' notes; see `tracekit info`")


def _problems(program: str, status: int, launches: Sequence[RecordedLaunch]) -> list[str]:
    refused = defaultdict(list)
    for launch in launches:
        for error in launch.facts["error"][:1]:
            refused[error].append(launch)
    crash = [f"{program} {describe_exit(status)}"] if status else []
    return crash + [f"{_named(them)} could not be captured: {error}" for error, them in refused.items()][:5]


def capture(
    command: Sequence[PathLike],
    path: PathLike,
    *,
    kernel: str | None = None,
    launches: str | None = None,
    counts: bool = True,
    buffer_mib: int = 4096,
    progress: Progress | None = None,
) -> Trace:
    """Run `command`, and write a trace of its kernels to `path`.

    `kernel` and `launches` select as for `replay`. With `counts`, the program runs a
    second time, under Nsight Compute. If it fails or a kernel is refused, the other kernels are written and
    then InputError is raised.
    """
    words, selection = check_command(command), selector(kernel, launches)
    if not 1 <= buffer_mib <= _MAX_BUFFER_MIB:
        raise InputError(f"the buffer is {buffer_mib} MiB, outside 1 to {_MAX_BUFFER_MIB}")
    found = cards()
    find_tool("nvdisasm")
    notes = {"device": " or ".join(sorted({card.name for card in found})), "driver": found[0].driver}
    with atomic_output(path) as scratch, tempfile.TemporaryDirectory(prefix="tracekit-") as folder:
        scratch.touch()  # a path that cannot be written fails before the program runs
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(_load_compiled_code, Path(folder, "sample.arrow"))
            injection = build(card.architecture for card in found)
            status, names, processes = record(words, Path(folder), injection, selection, buffer_mib)
            recorded = launches_in(Path(folder))
            whole = [launch for launch in recorded if not launch.facts["error"]]
            listing = pool.submit(disassemble, whole)
            counted = (
                counts
                and bool(whole)
                and count(words, whole, names, processes, cut_short=status == -signal.SIGINT)
            )
            for task in (loading, listing):
                task.result()
        from tracekit.trace.file import read_trace, write_trace

        kernels = kernels_of(recorded, counted=counted, notes=notes, progress=progress or silent)
        if (first := next(kernels, None)) is None:
            chosen = f"none of the {len(names)} launches of {words[0]} was selected" if names else None
            raise InputError(
                "; ".join(_problems(words[0], status, recorded)) or chosen or f"{words[0]} launched no kernel"
            )
        write_trace(chain([first], kernels), scratch)
        problems = _problems(words[0], status, recorded)
    trace = read_trace(path)
    if problems:
        raise InputError(f"{'; '.join(problems)}. Kept in {path}: {len(trace)} of {len(names)} launches")
    return trace
