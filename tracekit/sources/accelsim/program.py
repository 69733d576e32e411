"""Builds a kernel's program from the first line of each static instruction."""

from collections import defaultdict
from functools import lru_cache

from tracekit.errors import InputError
from tracekit.trace.checks import check_instruction
from tracekit.trace.opcodes import opcode_class, opcode_space
from tracekit.trace.operands import access_width, lists_result_as_source, widen
from tracekit.trace.program import Instruction, Space

_WINDOWS: tuple[Space, ...] = ("", "global", "shared", "local")


@lru_cache(maxsize=2**14)
def _instruction(
    text: bytes, pc: int, line: int, width: int, immediate: int | None, window: int
) -> Instruction:
    words = text.decode("ascii", "replace").split()
    # Some modifiers have small letters, so only text that has lost its capitals is changed.
    words = [word.upper() if word[0].islower() else word for word in words]
    count = int(words[0].rstrip(","))
    destinations, sources = words[1 : count + 1], words[count + 3 :]
    opcode = words[count + 1]
    if not destinations and lists_result_as_source(opcode) and len(sources) > 1:
        destinations, sources = ["PT", sources[0]], sources[1:]  # the trace does not say which predicate
    places = _with_gaps(opcode, sources, immediate)
    space = _WINDOWS[window] or opcode_space(opcode) or ("global" if width else "")
    # The tracer's width is a guess from the opcode, and misses signed bytes and matrix rows.
    known = opcode_class(opcode) in ("load", "store", "atomic", "async_copy")
    true_width = access_width(opcode) if width and known else width
    instruction = Instruction(
        pc,
        opcode,
        *widen(opcode, destinations, places),
        space,
        true_width,
        int(width > 0),
        immediate,
        line=line,
    )
    check_instruction(instruction)
    return instruction


def _with_gaps(opcode: str, sources: list[str], immediate: int | None) -> list[str]:
    """Mark where the tracer dropped an operand that is not a register, if the line shows it."""
    if opcode.startswith("IMAD.WIDE") and len(sources) == 2 and immediate:
        return [sources[0], "", sources[1]]
    return sources


class ProgramBuilder:
    """Instructions in the order of their first execution."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._texts_at: defaultdict[int, dict[tuple[object, ...], int]] = defaultdict(dict)

    def add(
        self, text: bytes, pc: int, source_line: int, width: int, immediate: int | None, window: int
    ) -> None:
        try:
            instruction = _instruction(text, pc, source_line, width, immediate, window)
        except (ValueError, IndexError):
            raise InputError("the registers and opcode are malformed") from None
        # A PC is an offset within its function, so another instruction at a known PC is a callee's.
        texts = self._texts_at[pc]
        function = texts.setdefault((*instruction[1:4], immediate), len(texts))
        self.instructions.append(instruction._replace(function=function) if function else instruction)

    def functions(self, kernel: str) -> tuple[str, ...]:
        count = max(map(len, self._texts_at.values()), default=1)
        return (kernel, *(f"callee {index}" for index in range(1, count))) if count > 1 else ()
