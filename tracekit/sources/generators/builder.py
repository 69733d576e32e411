"""Describes a kernel as its source does, and compiles it into the trace that a card would run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tracekit.errors import InputError, unknown
from tracekit.gpus import Gpu
from tracekit.sources.generators.code import (
    WIDEST_ACCESS,
    WORD,
    Array,
    Element,
    Op,
    Value,
    align,
    fresh,
    parts,
)
from tracekit.sources.generators.compiler import compile_kernel
from tracekit.sources.generators.compiler.allocation import ALLOCATIONS
from tracekit.sources.generators.index import Index, Loop, Mask, coordinates
from tracekit.sources.generators.scripts import Scripts
from tracekit.trace.chunk import MAX_LOOP_DEPTH
from tracekit.trace.kernel import Kernel, Launch
from tracekit.trace.opcodes import opcode_class

MAX_BLOCKS = 1 << 22
MAX_OPERATIONS = 20_000
_FIRST_ADDRESS = 1 << 32
_ALLOCATION_BYTES = 1 << 20  # the driver starts large buffers on such a boundary
_FIRST_ARGUMENT = 0x140


def require(condition: object, constraint: str) -> None:
    if not condition:
        raise InputError(constraint)


class Position(NamedTuple):
    x: Index
    y: Index
    z: Index


def _shape(what: str, sizes: int | Sequence[int]) -> tuple[int, int, int]:
    given = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    require(1 <= len(given) <= 3 and min(given) >= 1, f"the {what} {sizes} needs one to three positive sizes")
    x, y, z = [*given, 1, 1][:3]
    return x, y, z


class KernelBuilder:
    """Records what one thread does; `thread` and `block` hold its coordinates.

    `allocation` is `compiler`, `naive` or `conflict-free`. `assembly` writes code as a person would:
    32-bit addresses, and loads that stay where they are unless registers are to spare.
    """

    def __init__(
        self,
        name: str,
        gpu: Gpu,
        *,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        allocation: str = "compiler",
        assembly: bool = False,
    ) -> None:
        self._name, self._gpu, self._allocation, self._assembly = name, gpu, allocation, assembly
        self._grid, self._block = _shape("grid", grid), _shape("block", block)
        threads, blocks, most = math.prod(self._block), math.prod(self._grid), gpu.sm.threads_per_block
        require(threads <= most, f"a block has {threads} threads, but {gpu.name} allows {most}")
        require(blocks <= MAX_BLOCKS, f"the grid has {blocks:,} blocks; the limit is {MAX_BLOCKS:,}")
        if allocation not in ALLOCATIONS:
            raise unknown("allocation", allocation, ALLOCATIONS)
        self.thread = Position(*coordinates(self._block, "TID"))
        self.block = Position(*coordinates(self._grid, "CTAID"))
        self._ops: list[Op] = []
        self._loops: list[Loop] = []
        self._next_address, self._next_argument = _FIRST_ADDRESS, _FIRST_ARGUMENT
        self._shared_bytes = self._copy = 0

    def array(
        self, *shape: int, element_bytes: int = WORD, read_only: bool = False, stepped: bool = False
    ) -> Array:
        """A global array of one or two dimensions. Kernels that declare the same arrays in order share them.

        `read_only` is `const __restrict__`. `stepped` walks it by adding to a pointer, not by indexing.
        """
        size = self._bytes(shape, element_bytes)
        array = Array(
            "global", self._next_address, shape[-1], element_bytes, self._next_argument, read_only, stepped
        )
        self._next_address += align(size, _ALLOCATION_BYTES)
        self._next_argument += 16
        require(self._next_address < 1 << 46, "the arrays need more than 64 TiB")
        return array

    def shared(self, *shape: int, element_bytes: int = WORD, aligned: bool = True) -> Array:
        """An array in the block's shared memory. Unless known to be `aligned`, its loads are never merged."""
        base, most = align(self._shared_bytes, WIDEST_ACCESS), self._gpu.shared.bytes_per_block
        needed = self._shared_bytes = base + self._bytes(shape, element_bytes)
        require(
            needed <= most,
            f"a block needs {needed:,} bytes of shared memory, but {self._gpu.name} allows {most:,}",
        )
        return Array("shared", base, shape[-1], element_bytes, aligned=aligned)

    def loop(self, trips: Index | int, *, unroll: int = 1) -> Iterator[Index]:
        """`for i in kernel.loop(n)` is a real loop, where `range` unrolls. Trips may differ by block."""
        count = Index.of(trips).evaluate()
        require(not count.table.any(), "a loop's trip count must be the same for all threads of a block")
        require(0 <= count.block.min() <= count.block.max() < 1 << 31, "a trip count must be 0 to 2^31 - 1")
        require(unroll >= 1, "unroll must be at least 1")
        yield from self._repeat(count.block // unroll, Index(), unroll)
        if unroll > 1:
            yield from self._repeat(count.block % unroll, Index.of(trips) // unroll * unroll, 1)

    @contextmanager
    def when(self, mask: Mask) -> Iterator[None]:
        """Only the threads in `mask` run the body; a warp with none of them branches over it."""
        if not mask.always:
            self._add(Op("", opens=mask))
        yield
        if not mask.always:
            self._add(Op("", closes=mask))

    def load(self, element: Element, *, mask: Mask | None = None) -> Value:
        return self.load_vector(element, 1, mask=mask)[0]

    def load_vector(
        self, element: Element, count: int, *, mask: Mask | None = None, into: Sequence[Value] = ()
    ) -> list[Value]:
        """Load adjacent elements at once. `into` overwrites an earlier load's values, as a prefetch does."""
        values: list[Value] = []
        for piece, width in self._pieces(element, count):
            words = width // WORD
            result = Value(into[len(values)].group, 0, words) if into else fresh(words)
            self._add(Op("LD", result=result, element=piece, width=width, mask=mask, early=True))
            values += parts(result, element.array.element_bytes // WORD)
        return values

    def store(self, element: Element, *values: Value, mask: Mask | None = None) -> None:
        """Store one value, or several to adjacent elements at once."""
        words = [word for value in values for word in parts(value, 1)]
        require(
            len(words) * WORD == len(values) * element.array.element_bytes, "a value must fill its element"
        )
        for piece, width in self._pieces(element, len(values)):
            given, words = words[: width // WORD], words[width // WORD :]
            data = given[0]._replace(words=len(given))
            if parts(data, 1) != given or data.offset % data.words:
                data = fresh(len(given))
                for target, source in zip(parts(data, 1), given, strict=True):
                    self._add(Op("MOV", "{0}, {1}", target, (source,)))
            self._add(Op("ST", sources=(data,), element=piece, width=width, mask=mask))

    def zero(self, element_bytes: int = WORD) -> Value:
        value = fresh(element_bytes // WORD)
        for word in parts(value, 1):
            self._add(Op("MOV", "{0}, RZ", word))
        return value

    def compute(self, opcode: str, *sources: Value, into: Value | None = None) -> Value:
        """Any arithmetic instruction, such as `MUFU.RSQ`. `into` overwrites a value that a loop carries."""
        require(opcode_class(opcode), f"{opcode!r} is not a known SASS opcode")
        require(1 <= len(sources) <= 3, f"{opcode} needs one to three sources")
        result = into or fresh(sources[0].words)
        self._add(Op(opcode, "{0}, {1}, {2}, {3}"[: 3 + 5 * len(sources)], result, sources))
        return result

    def add(self, a: Value, b: Value, *, into: Value | None = None) -> Value:
        return self.compute("FADD" if a.words == 1 else "DADD", a, b, into=into)

    def multiply(self, a: Value, b: Value, *, into: Value | None = None) -> Value:
        return self.compute("FMUL" if a.words == 1 else "DMUL", a, b, into=into)

    def accumulate(self, total: Value, a: Value, b: Value) -> None:
        """`total += a * b`, as one fused multiply-add."""
        self.compute("FFMA" if a.words == 1 else "DFMA", a, b, total, into=total)

    def barrier(self) -> None:
        self._add(Op("BAR.SYNC", "0x0"))

    def clock(self) -> Value:
        """Read the clock. A replay reports the span between a warp's first and last read."""
        value = fresh()
        self._add(Op("CS2R", "{0}, SR_CLOCKLO", value))
        return value

    def build(self) -> Kernel:
        require(not self._loops, "a loop was left early; `break` cannot end a kernel's loop")
        gpu, threads = self._gpu, math.prod(self._block)
        ops, program, registers = compile_kernel(self._ops, gpu, threads, self._allocation, self._assembly)
        launch = Launch(
            self._name,
            1,
            self._grid,
            self._block,
            registers,
            self._shared_bytes,
            gpu.architecture,
            "generated",
        )
        return Kernel(launch, program, Scripts(ops, launch).chunks)

    def _add(self, op: Op) -> None:
        if len(self._ops) >= MAX_OPERATIONS:
            raise InputError(f"the kernel unrolls to over {MAX_OPERATIONS:,} operations, which is the limit")
        if op.element and any(loop not in self._loops for loop in op.element.address.strides):
            raise InputError("a loop's index is used after the loop has ended")
        if op.mask is not None and op.mask.always:
            op.mask = None
        self._ops.append(op)

    def _repeat(self, trips: np.ndarray, first: Index, unroll: int) -> Iterator[Index]:
        if not trips.any():
            return
        loop = None if (trips == 1).all() else Loop(len(self._loops), trips)
        if loop:
            require(loop.depth < MAX_LOOP_DEPTH, f"loops nest at most {MAX_LOOP_DEPTH} deep")
            self._loops.append(loop)
            self._add(Op("", opens=loop))
            first += Index(0, {loop: unroll})
        for step in range(unroll):
            self._copy += 1
            yield first + step
        if loop:
            self._add(Op("", closes=self._loops.pop()))

    def _pieces(self, element: Element, count: int) -> Iterator[tuple[Element, int]]:
        """The instructions that a vector access becomes, with their widths."""
        require(
            count >= 1 and count & (count - 1) == 0, f"a vector's length must be a power of two, not {count}"
        )
        array = element.array
        step = min(count, WIDEST_ACCESS // array.element_bytes)
        for at in range(0, count, step):
            piece = array[element.row, element.column + at] if at else element
            yield piece._replace(copy=self._copy), step * array.element_bytes

    @staticmethod
    def _bytes(shape: tuple[int, ...], element_bytes: int) -> int:
        require(
            len(shape) in (1, 2) and min(shape) >= 1, f"an array needs one or two positive sizes: {shape}"
        )
        require(element_bytes in (4, 8), f"an element has 4 or 8 bytes, not {element_bytes}")
        return math.prod(shape) * element_bytes
