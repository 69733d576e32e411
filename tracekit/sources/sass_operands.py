"""Turns the text of one SASS instruction into an `Instruction`."""

import re
from functools import lru_cache

from tracekit.trace.opcodes import mnemonic, opcode_class, opcode_space
from tracekit.trace.operands import access_width, widen
from tracekit.trace.program import Instruction, Register

_TEXT = re.compile(r"(?:@(!?U?P[0-7T])\s+)?([A-Z][\w.]*)\s*(.*)")
_REGISTER = re.compile(r"(?<![\w.])(?:U?R(?:[0-9]+|Z)|U?P[0-7T])(?!\w)")
_PREDICATE = re.compile(r"U?P[0-7T]")
_INTEGER = re.compile(r"-?0x[0-9a-f]{1,16}")
_WITHOUT_RESULT = {"store", "async_copy", "branch", "barrier", "fence", "async_wait", "nop"}
_EXCEPTIONS = {"RED", "REDG", "REDAS", "SUST", "SURED", "R2B", "QSPC", "ELECT", "STSCUL"}
MEMORY_CLASSES = ("load", "store", "atomic", "async_copy")


def _result_count(opcode: str, operands: list[str]) -> int:
    """How many of the leading operands are written."""
    name = mnemonic(opcode)
    is_predicate = [bool(_PREDICATE.fullmatch(operand)) for operand in operands]
    if name in ("SYNCS", "BMOV", "LDT", "LDTM"):
        return int(bool(operands and _REGISTER.fullmatch(operands[0])))
    if not operands or (opcode_class(opcode) in _WITHOUT_RESULT) != (name in _EXCEPTIONS):
        return 0
    if opcode_class(opcode) in ("load", "atomic") and any("[" in operand for operand in operands):
        return next(place for place, operand in enumerate(operands) if "[" in operand)
    if name in ("IMNMX", "UIMNMX") and is_predicate[0]:  # Blackwell's: two predicates, then the result
        return 3
    if is_predicate[0]:  # then a second predicate or a register is written too
        return 1 if name in ("FCHK", "VOTE", "VOTEU", "STSCUL") else 2
    if name in ("TEX", "TLD", "TLD4", "TXD") and len(operands) > 5:  # from Volta on, in two halves
        return 2
    # Carries and votes follow the result. A predicate that comes last is read.
    return 1 + [*is_predicate[1:-1], False].index(False)


def _predicate_set(operands: list[str]) -> list[str]:
    """The predicates that `PR` stands for, by the mask in the last operand."""
    mask = int(operands[-1], 16) if _INTEGER.fullmatch(operands[-1]) else 0x7F
    prefix = "UP" if "UPR" in operands else "P"
    return [f"{prefix}{number}" for number in range(7) if mask >> number & 1]


def _nonzero(register: Register) -> Register:
    """Blackwell's UR63 is an ordinary register. In a trace that name means zero, so give its pair."""
    return Register("UR62", 2) if register.name == "UR63" else register


def _registers(opcode: str, operands: list[str]) -> tuple[tuple[Register, ...], tuple[Register, ...]]:
    count = _result_count(opcode, operands)
    written: list[str] = []
    read, uniform = [], []
    for place, operand in enumerate(operands):
        names = _predicate_set(operands) if operand in ("PR", "UPR") else _REGISTER.findall(operand)
        if place < count:
            written += names
        elif "[" in operand:  # an address: the base register keeps the operand's place
            read.append(next((name for name in names if name[0] == "R"), ""))
            wide = {name for name in names if f"desc[{name}]" in operand}
            uniform += [Register(n, 2 if n in wide and n != "URZ" else 1) for n in names if n[0] == "U"]
        else:
            read += names or [""]
    destinations, sources = widen(opcode, written, read)
    # A 32-bit offset, or one float that a packed instruction uses for both halves.
    narrow = {name for name in read if any(f"[{name}.U32" in operand for operand in operands)}
    paired = {name for each in operands if not each.endswith(".F32") for name in _REGISTER.findall(each)}
    narrow |= set(read) - paired if mnemonic(opcode).endswith("2") else set()
    sources = (*(Register(r.name) if r.name in narrow else r for r in sources), *uniform)
    return tuple(map(_nonzero, destinations)), tuple(map(_nonzero, sources))


@lru_cache(maxsize=2**16)
def parse_instruction(text: str) -> Instruction:
    """`@P0 LDG.E R2, [R4.64]`, at PC 0 and with no address recorded. ValueError if it is no instruction."""
    found = _TEXT.fullmatch(text)
    if not found:
        raise ValueError(f"{text[:60]!r} is not an instruction")
    guard, opcode, rest = found.groups()
    operands = [operand.strip() for operand in rest.split(",")] if rest else []
    integers = [int(operand, 16) for operand in operands if _INTEGER.fullmatch(operand)]
    kind = opcode_class(opcode)
    # BAR names a barrier and a thread count, either of which may lie in a register.
    barrier, threads, *_ = [int(o, 16) if _INTEGER.fullmatch(o) else 0 for o in operands] + [0, 0]
    return Instruction(
        0,
        opcode,
        *_registers(opcode, operands),
        space=opcode_space(opcode),
        width=access_width(opcode) if kind in MEMORY_CLASSES else 0,
        immediate=(integers[-1] + 2**63) % 2**64 - 2**63 if integers else None,
        guard="" if guard in (None, "PT", "UPT") else guard,
        barrier=barrier if kind == "barrier" else 0,
        barrier_threads=threads if kind == "barrier" else 0,
        operands=rest,
    )
