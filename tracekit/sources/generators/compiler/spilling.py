"""Moves values to local memory when registers run out: a load before each use, a store after each write.

Spilling comes after scheduling, as in ptxas, so an unrolled loop reloads an accumulator at every step.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

from tracekit.sources.generators.code import WORD, Array, Group, Op, Value, align, fresh, sized
from tracekit.sources.generators.compiler.liveness import live_ranges, pressure
from tracekit.sources.generators.index import Loop

_STACK = Array("local", 0, 0, WORD)
_SCRATCH_REGISTERS = 3  # kept free for reloaded values


def spill(ops: list[Op], registers: int, margin: int) -> list[Op]:
    """Make `ops` fit `registers`, with `margin` of them left over."""
    slots = _choose(ops, registers - margin)
    if not slots:
        return ops

    element = cache(_STACK.__getitem__)

    def transfer(mnemonic: str, home: Value, scratch: Value, op: Op) -> Op:
        word, width = slots[home.group] + home.offset, WORD * home.words
        opcode, place = sized(mnemonic, width), f"[R1+{WORD * word:#x}]"
        if mnemonic == "LDL":
            return Op(opcode, f"{{0}}, {place}", scratch, (), element(word), width)
        return Op(opcode, f"{place}, {{0}}", None, (scratch,), element(word), width, op.mask, guard=op.guard)

    rewritten: list[Op] = []
    for op in ops:
        scratch = {value: fresh(value.words) for value in op.values if value.group in slots}
        if not scratch:
            rewritten.append(op)
            continue
        rewritten += [transfer("LDL", v, scratch[v], op) for v in dict.fromkeys(op.sources) if v in scratch]
        sources = tuple(scratch.get(value, value) for value in op.sources)
        rewritten.append(replace(op, result=op.result and scratch.get(op.result, op.result), sources=sources))
        if op.result in scratch:
            rewritten.append(transfer("STL", op.values[0], scratch[op.values[0]], op))
    return rewritten


def _choose(ops: list[Op], registers: int) -> dict[Group, int]:
    """The values to spill, each with its first word on the stack: the longest lived and least used."""
    ranges = live_ranges(ops)
    live = pressure(ops, ranges)
    if live.max() <= registers:
        return {}
    traffic: dict[Group, float] = defaultdict(float)
    executions = [1.0]
    for op in ops:
        if isinstance(op.opens, Loop):
            executions.append(executions[-1] * op.opens.trips.max())
        elif isinstance(op.closes, Loop):
            executions.pop()
        for value in op.values:
            traffic[value.group] += executions[-1]
    candidates = sorted(ranges, key=lambda g: traffic[g] / (g.words * (ranges[g][1] - ranges[g][0])))
    slots: dict[Group, int] = {}
    top = 0
    for group in candidates:
        span = slice(*ranges[group])
        if live[span].max() > registers - _SCRATCH_REGISTERS and span.stop - span.start > 1:
            live[span] -= group.words
            slots[group] = align(top, group.words)
            top = slots[group] + group.words
    return slots
