"""Restores what SASS leaves implicit: a wide operand names only the lowest of its registers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, repeat

from tracekit.trace.limits import REGISTER_FILES
from tracekit.trace.opcodes import opcode_class, opcode_space
from tracekit.trace.program import ZERO_REGISTERS, Register

_SIZE = re.compile(r"[USFB]?(8|16|32|64|128|256)(?:x(2|4))?")
_NUMBER_TYPE = re.compile(r"(?:BF|TF|[USF])(8|16|32|64)")
_SHAPE = re.compile(r"(16|8)(8)(\d+)")
_GROUP_SHAPE = re.compile(r"64x(\d+)x\d+")
_REPEATS = re.compile(r"x([1-9]\d{0,2})")
_PACKED = ("FADD2", "FMUL2", "FFMA2")  # two floats in a pair of registers
_MAY_BE_WIDE = ("MOV", "UMOV", "IADD", "UIADD3", "SEL", "USEL", "ISETP", "UISETP", "IMNMX", "UIMNMX")

Spans = tuple[tuple[int, ...], tuple[int, ...]]  # of destinations and of sources; any further ones are 1


def access_width(opcode: str) -> int:
    """The bytes that each lane of a memory instruction moves."""
    name, *modifiers = opcode.split(".")
    if name in ("LDSM", "STSM"):  # a lane gives the address of one row of a matrix
        return 16
    size = next(filter(None, map(_SIZE.fullmatch, modifiers)), None)
    return int(size[1]) // 8 * int(size[2] or 1) if size else 4


def lists_result_as_source(opcode: str) -> bool:
    """True if a predicate may come first, and a tracer then takes the result's register for a source."""
    return opcode.partition(".")[0] in ("SHFL", "ATOM", "ATOMG", "LOP3", "MATCH")


def _memory_spans(opcode: str, name: str, modifiers: list[str]) -> Spans:
    if name in ("LDSM", "STSM"):
        data = int(modifiers[-1]) if modifiers and modifiers[-1] in ("2", "4") else 1
    else:
        data = max(access_width(opcode) // 4, 1)
    address = 2 if "E" in modifiers and opcode_space(opcode) in ("global", "") else 1
    if name == "LDGSTS":
        return (), (1, address)
    if data == 8:  # named as two halves
        return (4, 4), (address,) if name.startswith("LD") else (address, 4, 4)
    return (data,), (address,) if name.startswith("LD") else (address, data, data)


def _conversion_spans(name: str, modifiers: list[str]) -> Spans:
    spans = [(m[0][0] in "US", 2 if m[1] == "64" else 1) for m in map(_NUMBER_TYPE.fullmatch, modifiers) if m]
    integer = [span for is_integer, span in spans if is_integer] or [1]
    real = [span for is_integer, span in spans if not is_integer] or [1]
    result, source = {"F2I": (integer, real), "I2F": (real, integer), "I2I": (integer, integer)}.get(
        name, (real, real)
    )
    return (result[0],), (source[-1],)


def _matrix_spans(name: str, modifiers: list[str]) -> Spans:
    """A warp holds each fragment spread over its 32 lanes, in registers of 32 bits."""
    if group := next(filter(None, map(_GROUP_SHAPE.fullmatch, modifiers)), None):
        return (int(group[1]) // (4 if "F16" in modifiers[:2] else 2),), ()
    if any(modifier.startswith("STEP") for modifier in modifiers):  # Volta works on pairs, a step at a time
        return (2,), (2, 2, 2)
    shape = next(filter(None, map(_SHAPE.fullmatch, modifiers)), None)
    sizes = shape.groups() if shape else modifiers[0].split("x") if modifiers else ()
    if len(sizes) != 3 or not all(size.isdecimal() for size in sizes):
        return (), ()
    m, n, k = map(int, sizes)
    integer_bits = 4 if {"S4", "U4"} & set(modifiers) else 8
    bits = {"DMMA": 64, "BMMA": 1, "QMMA": 8, "OMMA": 4, "IMMA": integer_bits}.get(
        name, 32 if "TF32" in modifiers else 16
    )
    sum_bits = 64 if name == "DMMA" else 16 if "F16" in modifiers and "F32" not in modifiers else 32
    a = m * k * bits // (2 if "SP" in modifiers else 1)
    a, b, c = (max(total // 1024, 1) for total in (a, k * n * bits, m * n * sum_bits))
    return (c,), (a, b, c)


@lru_cache(maxsize=4096)
def _spans(opcode: str) -> Spans:
    name, *modifiers = opcode.split(".")
    kind = opcode_class(opcode)
    if kind in ("load", "store", "atomic", "async_copy"):
        return _memory_spans(opcode, name, modifiers)
    if kind == "fp64":
        return (1 if name == "DSET" else 2,), (2, 2, 2)
    if name in ("F2F", "F2I", "I2F", "I2I", "FRND"):
        return _conversion_spans(name, modifiers)
    if kind == "tensor":
        return _matrix_spans(name, modifiers)
    if name in ("IMAD", "UIMAD") and ("WIDE" in modifiers or "HI" in modifiers):
        return (2 if "WIDE" in modifiers else 1,), (1, 1, 2)
    if name in ("LDC", "ULDC", "LDCU"):
        return (max(access_width(opcode) // 4, 1),), ()
    if name in ("LDTM", "STTM"):
        count = next((int(m[1]) for m in map(_REPEATS.fullmatch, modifiers) if m), 1)
        return (count,), (1, count) if name == "STTM" else ()
    if name in ("CS2R", "CS2UR"):
        return (1 if "32" in modifiers else 2,), ()
    if name == "LEPC":
        return (2,), ()
    if name in _PACKED or (name in _MAY_BE_WIDE and {"64", "S64", "U64"} & set(modifiers)):
        return (2,), (2, 2, 2)
    return (), ()


def _register(name: str, span: int) -> Register:
    file = name.rstrip("0123456789")
    if name in ZERO_REGISTERS or file not in ("R", "UR") or file == name:
        return Register(name)
    number = int(name[len(file) :])
    # The hardware aligns wide operands, so an odd register cannot begin one.
    fits = number % 2 == 0 and number + span <= REGISTER_FILES[file]
    return Register(name, span if fits else 1)


def _widened(names: Sequence[str], spans: tuple[int, ...]) -> tuple[Register, ...]:
    remaining = chain(spans, repeat(1))
    return tuple(Register(n) if "P" in n else _register(n, next(remaining)) for n in names)


def widen(
    opcode: str, destinations: Sequence[str], sources: Sequence[str]
) -> tuple[tuple[Register, ...], tuple[Register, ...]]:
    """The registers with their spans, from their names in the order of the listing.

    Predicates may stand anywhere. A memory operand is one source, its base register, and comes first. Pass an
    empty name for an immediate or constant operand where its place is known; it is left out of the result.
    """
    results, operands = _spans(opcode)
    return _widened(destinations, results), tuple(r for r in _widened(sources, operands) if r.name)
