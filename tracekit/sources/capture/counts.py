"""The counting run: Nsight Compute says how often each instruction ran, summed over all warps."""

import bisect
import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from tracekit.errors import InputError, warn
from tracekit.sources.capture.recording import RecordedLaunch
from tracekit.toolkit import profile

# The columns of a row of counts, after its PC: warps, active lanes, lanes that pass the guard, splits.
_PER_INSTRUCTION = (
    "inst_executed",
    "thread_inst_executed",
    "thread_inst_executed_true",
    "smsp__branch_targets_threads_divergent",
)
_STARTS, _CARVE_OUT = "launch__function_pcs", "launch__shared_mem_config_size"
_INSTANCE = re.compile(r"(\w+): ([^;)]*)")
_LONGEST_ARGUMENT = 100_000


def _instances(cell: str) -> dict[int, int]:
    """`3 (0x10: 1; 0x20: 2)`. The values are whole, whatever marks the locale puts in them."""
    return {int(key, 0): int(re.sub(r"\D", "", value) or 0) for key, value in _INSTANCE.findall(cell)}


def _profiled(log: str) -> Iterator[dict[str, str]]:
    """For each launch, its metrics beside its other columns. Cells outgrow the csv module's limit."""
    rows = (line.strip()[1:-1].split('","') for line in log.splitlines() if line.startswith('"'))
    header = next(rows, [])
    launches: dict[str, dict[str, str]] = {}
    for row in (dict(zip(header, cells, strict=True)) for cells in rows if len(cells) == len(header)):
        launches.setdefault(row["ID"], row)[row["Metric Name"]] = row["Metric Value"]
    return iter(launches.values())


def _save(launch: RecordedLaunch, profiled: dict[str, str]) -> None:
    starts = list(_instances(profiled.get(_STARTS, "")).values())
    columns = [_instances(profiled.get(metric, "")) for metric in _PER_INSTRUCTION]
    shape = [tuple(map(int, re.findall(r"\d+", profiled[f"{size} Size"]))) for size in ("Grid", "Block")]
    if not starts or not columns[0] or shape != [launch.dimensions("grid"), launch.dimensions("block")]:
        return
    functions: dict[int, list[list[int]]] = {start: [] for start in starts}
    ascending = sorted(starts)
    for address, warps in columns[0].items():
        start = ascending[bisect.bisect(ascending, address) - 1]
        if warps and address >= start:
            functions[start].append([address - start, *(column.get(address, 0) for column in columns)])
    carve_out = _instances(profiled.get(_CARVE_OUT, "")).get(0)
    launch.path("counts").write_text(json.dumps({"carve_out": carve_out, "functions": [*functions.values()]}))


def store_counts(log: str, expected: Sequence[tuple[str, RecordedLaunch | None]]) -> None:
    """Pair each profiled launch with the next expected one of its name."""
    queues: dict[str, deque[RecordedLaunch | None]] = defaultdict(deque)
    for name, launch in expected:
        queues[name].append(launch)
    for profiled in _profiled(log):
        if (queue := queues[profiled["Kernel Name"]]) and (launch := queue.popleft()):
            _save(launch, profiled)


def count(
    command: Sequence[str],
    launches: Sequence[RecordedLaunch],
    names: Sequence[str],
    processes: int,
    *,
    cut_short: bool,
) -> bool:
    """Run `command` again to count `launches`; False if nothing was counted.

    `names` are all that it launched. If the first run was `cut_short`, this one ends after the last launch.
    """
    options = ["--csv", "--print-units", "base", "--print-kernel-base", "mangled", "--cache-control", "none"]
    options += [
        "--print-metric-instances",
        "details",
        "--metrics",
        ",".join((*_PER_INSTRUCTION, _STARTS, _CARVE_OUT)),
    ]
    by_number = {launch.number: launch for launch in launches}
    expected = [(name, by_number.get(number)) for number, name in enumerate(names, 1)]
    wanted = {launch.name for launch in launches}
    pattern = f"regex:^({'|'.join(map(re.escape, sorted(wanted)))})$"
    if wanted != set(names) and len(pattern) < _LONGEST_ARGUMENT:
        options += ["--kernel-name-base", "mangled", "--kernel-name", pattern]
        expected = [entry for entry in expected if entry[0] in wanted]
    if processes == 1:
        places = [place for place, (_, launch) in enumerate(expected) if launch]
        expected = expected[places[0] : places[-1] + 1]
        options += ["--launch-skip", str(places[0]), "--launch-count", str(len(expected))]
        options += ["--kill", "yes"] if cut_short else []

    log, failure = launches[0].folder / "counts.csv", None
    try:
        profile(command, options, log, quiet=True)
    except InputError as error:  # a program that crashes may have been counted up to there
        failure = error
    if log.exists():
        store_counts(log.read_text(errors="replace"), expected)
    if failure and not any(launch.path("counts").exists() for launch in launches):
        warn(f"there was no counting run, so unobserved paths are taken to be the shortest: {failure}")
        return False
    return True
