"""What each instruction needs of the instruction cache, the constant cache and the register banks."""

import re
from typing import Any

from tracekit.engine.sm import op
from tracekit.gpus import Gpu
from tracekit.trace.opcodes import mnemonic, opcode_class
from tracekit.trace.program import Instruction, Program

_CONSTANT = re.compile(r"\bc\[(0x[0-9a-f]+)\]\[(?:[^]]*\+)?(0x[0-9a-f]+)\]")
_CONSTANT_LINE_BYTES = 64
_REGISTER = re.compile(r"(?<![A-Z])R(\d+)")
# Their rates are measured with their operands, or they read these in their own time.
_OUTSIDE_BANKS = ("tensor", "uniform", "branch", "barrier", "constant", "special_function", "convert")


def _source_slots(instruction: Instruction) -> list[str]:
    """The text of each operand after the result, less the predicates."""
    operands = [each.strip() for each in (instruction.operands or "").split(",")]
    slots = [each for each in operands if not re.fullmatch(r"!?U?P[T\d]", each)]
    return slots[any(register.name[0] == "R" for register in instruction.destinations) :]


def _bank_reads(instruction: Instruction, before: Instruction | None) -> tuple[int, int]:
    """Even and odd registers read. One that the instruction before marked `.reuse` in its place is not."""
    kept = _source_slots(before) if before else []
    spans = {name: span for name, span in instruction.sources}
    numbers: set[int] = set()
    for place, text in enumerate(_source_slots(instruction)):
        if found := _REGISTER.search(text):
            earlier = _REGISTER.search(kept[place]) if place < len(kept) and ".reuse" in kept[place] else None
            if not earlier or earlier[1] != found[1]:
                numbers.update(range(int(found[1]), int(found[1]) + min(spans.get(found[0], 1), 4)))
    odd = sum(number % 2 for number in numbers)
    return min(len(numbers) - odd, 8), min(odd, 8)


def set_bank_reads(ops: Any, program: Program, gpu: Gpu) -> None:
    before = None
    for index, instruction in enumerate(program):
        is_arithmetic = ops["action"][index] == op.ARITHMETIC and ops["unit"][index] != op.LOAD_STORE_UNIT
        ops["writes_vector"][index] = is_arithmetic and any(
            name[0] == "R" and name != "RZ" for name, _ in instruction.destinations
        )
        if is_arithmetic and opcode_class(instruction.opcode) not in _OUTSIDE_BANKS:
            if gpu.registers.even_odd_banks and instruction.control:
                ops["even_reads"][index], ops["odd_reads"][index] = _bank_reads(instruction, before)
            if _REGISTER.search(instruction.operands or ""):
                before = instruction


def set_stretches(ops: Any, program: Program, gpu: Gpu, architecture: int) -> int:
    """Number the stretches of code in order, and then the lines of constants. Returns how many there are."""
    size = instruction_bytes(architecture)
    groups = [(each.function, each.pc // (gpu.fetch.instructions * size)) for each in program]
    numbers: dict[tuple[int, int], int] = {}
    count = 0
    for function, group in sorted(set(groups)):
        count += (function, group - 1) not in numbers  # only neighbours in memory get consecutive numbers
        numbers[function, group] = count
        count += 1
    ops["fetch_group"] = [numbers[group] for group in groups]
    ops["is_far_code"] = [0 < gpu.fetch.preloaded_bytes <= each.pc for each in program]
    lines: dict[tuple[str, int], int] = {}
    for index, instruction in enumerate(program if gpu.fetch.constant_line_cycles else ()):
        if found := _CONSTANT.search(instruction.operands or ""):
            line = found[1], int(found[2], 16) // _CONSTANT_LINE_BYTES
            ops["constant_line"][index] = count + lines.setdefault(line, len(lines))
            ops["awaits_constant"][index] = mnemonic(instruction.opcode) != "LDC"
    return count + len(lines)


def instruction_bytes(architecture: int) -> int:
    return 16 if architecture >= 70 else 8
