"""Turns a recorded launch into a kernel of a trace."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tracekit.errors import InputError
from tracekit.sources.capture import recording
from tracekit.sources.capture.expand import Expansion
from tracekit.sources.capture.flow import Flow, always_raises, has_second_test
from tracekit.sources.capture.quotas import Counts
from tracekit.sources.capture.recording import RecordedLaunch
from tracekit.sources.capture.settle import Events, executions, settle
from tracekit.sources.sass import Function, read_listing
from tracekit.trace.kernel import Copy, Kernel, Launch
from tracekit.trace.opcodes import is_modelled, mnemonic, opcode_class
from tracekit.trace.pack import pack

_INSTRUCTION_BYTES = 16
_RESERVED_SHARED_BYTES, _RESERVED_IN_CUBIN_FROM = 1024, 90
_TOLERANCE = 0.01  # of the profiler's instruction count
_UNRELATED = 0.1  # counts from a run whose events differ by more than this say nothing about this one


@dataclass
class Rebuilt:
    kernel: Kernel
    caveats: list[str]  # each reads on from the kernel's name


@lru_cache(maxsize=256)
def _function(path: Path) -> Function:
    return read_listing(path)[0]


def _nodes(launch: RecordedLaunch, functions: list[Function], addresses: NDArray[Any]) -> NDArray[np.int64]:
    """The instruction at each address, or -1 in code that has no listing."""
    nodes, first = np.full(len(addresses), -1), 0
    for function in functions:
        index = (addresses.astype(np.int64) - launch.functions()[function.name].start) // _INSTRUCTION_BYTES
        np.copyto(nodes, first + index, where=(index >= 0) & (index < len(function.instructions)))
        first += len(function.instructions)
    return nodes


def _counts(listed: list[list[list[int]]], functions: list[Function], lanes: NDArray[np.int64]) -> Counts:
    """The profiler lists the kernel first and does not name callees: each takes the counts that fit it."""
    tables, first = [], 0
    for function in functions:
        size, candidates = len(function.instructions), []
        for rows in (listed[1:] or [[]]) if first else listed[:1]:
            table = np.zeros((size, len(Counts._fields)), np.int64)
            for pc, *values in rows:
                if pc < size * _INSTRUCTION_BYTES:
                    table[pc // _INSTRUCTION_BYTES] = values
            candidates.append(table)
        seen = lanes[first : first + size]
        tables.append(
            min(candidates, key=lambda table: np.abs(Counts(*table.T).passing - seen)[seen > 0].sum())
        )
        first += size
    return Counts(*np.concatenate(tables).T)


def _difference(flow: Flow, counts: Counts, lanes: NDArray[np.int64]) -> float:
    """How far the two runs disagree on the lanes that ran each instruction that raises events."""
    compared = np.array([always_raises(i) and not has_second_test(i) for i in flow.program])
    raising = {mnemonic(flow.program[node].opcode) for node in flow.observed}
    compared &= [mnemonic(instruction.opcode) in raising for instruction in flow.program]
    return float(np.abs(counts.passing - lanes)[compared].sum() / max(lanes[compared].sum(), 1))


def _launch(recorded: RecordedLaunch, functions: list[Function], dynamic_shared: int) -> Launch:
    architecture = functions[0].architecture
    reserved = _RESERVED_SHARED_BYTES if architecture >= _RESERVED_IN_CUBIN_FROM else 0
    copies = (line.split() for line in recorded.facts["copy"])
    return Launch(
        name=recorded.name,
        number=recorded.number,
        grid=recorded.dimensions("grid"),
        block=recorded.dimensions("block"),
        cluster=recorded.dimensions("cluster"),
        registers=recorded.integer("registers"),
        shared_bytes=max(recorded.integer("static_shared") - reserved, 0) + dynamic_shared,
        architecture=architecture,
        origin="captured",
        stream=recorded.integer("stream"),
        context=recorded.integer("context"),
        functions=tuple(function.name for function in functions) if len(functions) > 1 else (),
        copies=tuple(
            Copy(cast(Any, direction), int(address), int(size)) for direction, address, size in copies
        ),
    )


def _gaps(expansion: Expansion, flow: Flow, runs: NDArray[np.int64]) -> Iterator[str]:
    ran = [(node, flow.program[node]) for node in np.flatnonzero(runs).tolist()]
    if names := sorted({mnemonic(i.opcode) for _, i in ran if not is_modelled(i)}):
        yield f"uses instructions that the engine does not model: {', '.join(names)}"
    unplaced = {
        mnemonic(i.opcode)
        for node, i in ran
        if (i.width or opcode_class(i.opcode) == "texture") and not expansion.addresses[node]
    }
    if unplaced:
        yield f"has accesses whose addresses cannot be recorded: {', '.join(sorted(unplaced))}"
    if any(i.opcode.startswith("CALL.ABS") and not i.guard and node not in flow.observed for node, i in ran):
        yield "calls the driver's own code (printf, malloc or assert), which is left out"


def rebuild(recorded: RecordedLaunch, *, counted: bool, notes: dict[str, str]) -> Rebuilt:
    """`counted` says that there was a counting run, so that a launch without counts was missed by it."""
    functions = [_function(recorded.folder / name) for name in recorded.facts["listing"]]
    raw = recorded.events()
    kinds, nodes = raw["kind_and_ticks"] & 0xFF, _nodes(recorded, functions, raw["pc"])
    # A call into code that has no listing is passed over. The target of a relative call is not reported.
    is_absolute = np.array(
        [i.opcode.startswith("CALL.ABS") for function in functions for i in function.instructions]
    )
    calls = np.flatnonzero((kinds == recording.CALL) & is_absolute[nodes])
    nodes[calls[_nodes(recorded, functions, raw["base"][calls]) < 0]] = -1
    kept = np.flatnonzero((nodes >= 0) & (kinds != recording.ENTER) & (kinds != recording.COPY_TARGET))
    launch = _launch(recorded, functions, int(raw["base"][0]))
    starts = raw["warp"][kept].searchsorted(np.arange(launch.blocks * launch.warps_per_block + 1))
    if silent := int((np.diff(starts) == 0).sum()):
        raise InputError(f"{silent} of its warps left no record")
    masks, ticks = raw["mask"][kept].astype(np.int64), (raw["kind_and_ticks"][kept] >> 8).astype(np.int64)
    events = Events(starts, nodes[kept], masks, ticks)
    size = sum(len(function.instructions) for function in functions)
    lanes = np.bincount(events.nodes, np.bitwise_count(masks), size).astype(np.int64)
    flow = Flow(functions, np.flatnonzero(lanes).tolist())

    caveats, counts, carve_out = [], None, None
    if recorded.path("counts").exists():
        profiled = json.loads(recorded.path("counts").read_text())
        counts, carve_out = _counts(profiled["functions"], functions, lanes), profiled["carve_out"]
        if difference := _difference(flow, counts, lanes):
            counts = counts if difference < _UNRELATED else None
            outcome = (
                "its counts are approximate" if counts else "unobserved paths are taken to be the shortest"
            )
            caveats.append(
                f"behaved differently on the counting run ({difference:.2%} of its events), so {outcome}"
            )
    elif counted:
        caveats.append(
            "was not launched alike on the counting run, so unobserved paths are taken to be the shortest"
        )

    cohorts = settle(flow, events, counts)
    runs = executions(cohorts, size)
    expansion = Expansion(flow, counts, cohorts, runs, events, raw, kept, recorded.patterns())
    total, guessed = int(runs.sum()), expansion.on_guessed_paths()
    notes = {"tracer": "tracekit capture", **notes, "estimated paths": f"{guessed} of {total} instructions"}
    notes["estimated guards"] = f"{int(runs[expansion.guessed_guards].sum())} of {total} instructions"
    if counts:
        notes["counted instructions"] = str(wanted := int(counts.warps.sum()))
        if abs(total - wanted) > _TOLERANCE * wanted:
            caveats.append(f"has {total:,} instructions in the trace, but {wanted:,} on the counting run")
    elif guessed and not caveats:
        caveats.append("has branches that no event decides; without counts, it takes the shortest paths")
    if any(cohort.path.jumps for cohort in cohorts):
        caveats.append("has events that no path of its listing connects; the trace jumps between them")
    if launch.cluster != (1, 1, 1):
        caveats.append("runs in clusters, which the engine does not model")
    caveats += _gaps(expansion, flow, runs)
    if caveats:
        notes["caveats"] = "; ".join(caveats)
    launch = replace(launch, carve_out_bytes=carve_out, notes=notes)
    return Rebuilt(
        Kernel(launch, expansion.program, lambda: pack(expansion.batches(), launch.warps_per_block)), caveats
    )
