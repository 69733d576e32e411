"""Merges shared loads of adjacent, aligned elements into 64- and 128-bit loads, as ptxas does."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

from tracekit.sources.generators.code import WIDEST_ACCESS, WORD, Group, Op, Value, fresh
from tracekit.sources.generators.index import Index


def merge_shared_loads(ops: list[Op]) -> list[Op]:
    @cache
    def aligned(stream: frozenset, width: int) -> bool:
        index = Index(0, dict(stream))
        start = index.start.evaluate()
        strides = any(stride % width for stride in index.strides.values())
        return not (strides or (start.table % width).any() or (start.block % width).any())

    # Loads can merge if no barrier, branch or shared store comes between them.
    neighbours: dict[tuple, dict[int, Op]] = defaultdict(dict)
    stretch, writes = 0, Counter(op.result.group for op in ops if op.result)
    for op in ops:
        address = op.element.address if op.element and op.element.array.space == "shared" else None
        is_aligned = op.element and op.element.array.aligned and not op.is_irregular
        if op.is_fence or (address and not op.result):
            stretch += 1
        elif address and op.result and op.mask is None and writes[op.result.group] == 1 and is_aligned:
            neighbours[stretch, address.stream, op.width].setdefault(address.constant, op)

    merged: dict[Op, Op] = {}
    homes: dict[Group, tuple[Group, int]] = {}
    for (_, stream, narrow), loads in neighbours.items():
        for width in (WIDEST_ACCESS, WIDEST_ACCESS // 2):
            for start in [at for at in loads if at % width == 0 and width > narrow]:
                places = range(start, start + width, narrow)
                if all(at in loads for at in places) and aligned(stream, width):
                    result = fresh(width // WORD)
                    wide = replace(loads[start], result=result, width=width)
                    for at in places:
                        load = loads.pop(at)
                        merged[load] = wide
                        homes[load.values[0].group] = result.group, (at - start) // WORD

    def moved(value: Value) -> Value:
        group, offset = homes.get(value.group, (value.group, 0))
        return Value(group, value.offset + offset, value.words)

    if not merged:
        return ops
    kept = dict.fromkeys(merged.get(op, op) for op in ops)
    return [replace(op, sources=tuple(map(moved, op.sources))) for op in kept]
