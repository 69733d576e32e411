"""Imports the text of NVBit's `mem_trace` tool as a trace of memory instructions alone."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracekit.errors import InputError, warn
from tracekit.progress import Progress
from tracekit.sources.accelsim.header import Overrides
from tracekit.sources.text import LineError, text_blocks
from tracekit.trace.checks import check_instruction, check_launch
from tracekit.trace.chunk import FULL_MASK, WARP_SIZE
from tracekit.trace.executions import EXECUTION, Executions
from tracekit.trace.file import TraceWriter
from tracekit.trace.kernel import Launch
from tracekit.trace.limits import MAX_PROGRAM, MAX_SHARED_BYTES
from tracekit.trace.opcodes import opcode_space
from tracekit.trace.operands import access_width
from tracekit.trace.pack import pack
from tracekit.trace.program import Instruction
from tracekit.trace.sort import sort_by_warp

LACKS = (
    "mem_trace records memory instructions only, with no arithmetic, barriers, PCs, registers or masks; "
    "replay gives their traffic, but its cycles are not the kernel's"
)
_NUMBER = r"(\d{1,20})"
_SIZES = ",".join([_NUMBER] * 3)
_CONTEXT = r"MEMTRACE: CTX (?:0x)?([0-9a-f]{1,16}) - "
_LAUNCH = re.compile(
    rf"{_CONTEXT}LAUNCH - Kernel pc \w+ - Kernel name (.+) - grid launch id {_NUMBER} - grid size {_SIZES} - "
    rf"block size {_SIZES} - nregs (-?\d{{1,20}}) - shmem (-?\d{{1,20}}) - cuda stream id (-?\d{{1,20}})\s*",
    re.IGNORECASE | re.ASCII,
)
_ACCESS = re.compile(
    rf"{_CONTEXT}grid_launch_id {_NUMBER} - CTA {_SIZES} - warp (\d{{1,2}}) - (\S+) - (.*)",
    re.IGNORECASE | re.ASCII,
)
_RECORD = re.compile(r"MEMTRACE: CTX \w+ - ", re.IGNORECASE)
_BATCH_ROWS = 2**12


class _Access(NamedTuple):
    launch: tuple[int, int]  # context and launch id
    block: tuple[int, ...]
    slot: int
    opcode: str
    lanes: np.ndarray


def _mask(lanes: np.ndarray, shared: bool) -> tuple[int, bool]:
    """The lanes that took part, and whether that is a guess: an idle lane and shared offset 0 both read 0."""
    mask = int.from_bytes(np.packbits(lanes != 0, bitorder="little").tobytes(), "little")
    if not shared or mask == FULL_MASK:
        return mask, False
    return (mask | mask >> 1 & 1 if mask else FULL_MASK), True


class _Reader:
    def __init__(self, path: Path, overrides: Overrides, progress: Callable[[float], None]) -> None:
        self.line = 0
        self.launches: dict[tuple[int, int], Launch] = {}
        self._blocks, self._overrides = text_blocks(path, progress), overrides
        self.id_shift = 0
        self._has_accesses = False

    def _add_launch(self, match: re.Match[str]) -> None:
        launch_id, x, y, z, width, height, depth, registers, shared, stream = map(int, match.groups()[2:])
        context = int(match[1], 16)
        launch = Launch(
            match[2],
            1,
            (x, y, z),
            (width, height, depth),
            registers,
            shared,
            0,
            "imported",
            stream % 2**64,
            context,
        )
        launch = replace(
            launch, notes={"source": "NVBit mem_trace", "caveat": LACKS}, **self._overrides.given
        )
        check_launch(launch)
        if (context, launch_id) in self.launches:
            raise LineError(f"launch {launch_id} appears twice; is this the output of two runs?")
        self.launches[context, launch_id] = launch

    def _access(self, match: re.Match[str]) -> _Access:
        context, (launch_id, *block, slot) = int(match[1], 16), map(int, match.groups()[1:6])
        if not self._has_accesses:  # older versions print a launch's id after incrementing it
            self.id_shift, self._has_accesses = int((context, launch_id) not in self.launches), True
        key = context, launch_id + self.id_shift
        if key not in self.launches:
            raise LineError(f"no LAUNCH line came before this access of launch {launch_id}")
        words = match[8].lower().split()
        try:
            lanes = np.frombuffer(bytes.fromhex("".join(word[2:] for word in words)), ">i8")
        except ValueError:
            lanes = np.zeros(0)
        if len(words) != WARP_SIZE or len(lanes) != WARP_SIZE:
            raise LineError(
                f"expected {WARP_SIZE} addresses of 16 hexadecimal digits; is the file cut short?"
            )
        return _Access(key, tuple(block), slot, match[7], lanes)

    def accesses(self) -> Iterator[_Access]:
        for block in self._blocks:
            for text in block.decode(errors="replace").removesuffix("\n").split("\n"):
                self.line += 1
                if record := _RECORD.search(text):  # other lines are the program's own output
                    if match := _ACCESS.fullmatch(text, record.start()):
                        yield self._access(match)
                    elif match := _LAUNCH.fullmatch(text, record.start()):
                        self._add_launch(match)
                    else:
                        raise LineError("neither a whole launch nor a whole access of mem_trace")


class _KernelBuilder:
    """Gives each opcode one static instruction, and numbers a block's warps as they first appear."""

    def __init__(self, launch: Launch) -> None:
        self.program: list[Instruction] = []
        self._launch = launch
        self._indices: dict[str, int] = {}
        self._slots: dict[int, bytes] = {}

    def _instruction(self, opcode: str) -> int:
        if opcode not in self._indices:
            if len(self.program) == MAX_PROGRAM:
                raise LineError(
                    f"the kernel has more than the limit of {MAX_PROGRAM:,} distinct instructions"
                )
            space = opcode_space(opcode) or "global"
            instruction = Instruction(16 * len(self.program), opcode, (), (), space, access_width(opcode), 1)
            check_instruction(instruction)
            self._indices[opcode] = len(self.program)
            self.program.append(instruction)
        return self._indices[opcode]

    def _warp(self, access: _Access) -> int:
        (x, y, z), (width, height, depth) = access.block, self._launch.grid
        if x >= width or y >= height or z >= depth:
            raise LineError("the block lies outside the grid of its launch")
        block = x + width * (y + height * z)
        slots = self._slots.get(block, b"")
        if access.slot not in slots:
            if len(slots) == self._launch.warps_per_block:
                raise LineError("the block has more warps than its launch's block size allows")
            slots = self._slots[block] = slots + bytes([access.slot])
        return block * self._launch.warps_per_block + slots.index(access.slot)

    def _rows(self, accesses: Iterable[_Access]) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
        for access in accesses:
            if access.opcode.startswith("LDGSTS") and access.lanes.max() < MAX_SHARED_BYTES:
                continue  # an async copy's shared side has a line of its own
            index = self._instruction(access.opcode)
            mask, guessed = _mask(access.lanes, self.program[index].space == "shared")
            yield (self._warp(access), index, mask, mask, 1, guessed), access.lanes

    def executions(self, accesses: Iterable[_Access]) -> Iterator[Executions]:
        remaining = self._rows(accesses)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            rows, lanes = zip(*batch, strict=True)
            yield Executions(np.array(list(rows), EXECUTION), np.array(lanes, np.int64))


def import_mem_trace(path: Path, writer: TraceWriter, overrides: Overrides, progress: Progress) -> None:
    reader = _Reader(path, overrides, lambda done: progress(path.name, done))
    done: set[tuple[int, int]] = set()
    number = 0
    try:
        for key, accesses in groupby(reader.accesses(), lambda access: access.launch):
            if key in done:
                raise LineError("the accesses of two launches are interleaved")
            done.add(key)
            launch, builder = reader.launches[key], _KernelBuilder(reader.launches[key])
            for chunk in pack(sort_by_warp(builder.executions(accesses)), launch.warps_per_block):
                writer.add_chunk(chunk)
            number = max(min(key[1], 2**32) + 1 - reader.id_shift, number + 1)
            writer.end_kernel(replace(launch, number=number), tuple(builder.program))
    except (LineError, InputError) as error:
        raise InputError(f"{path}, line {reader.line + getattr(error, 'ahead', 0)}: {error}") from None
    if not done:
        raise InputError(f"{path}: mem_trace recorded no accesses")
    silent = len(reader.launches) - len(done)
    warn(f"{path}: {LACKS}" + (f"; {silent:,} launches without accesses are left out" if silent else ""))
