"""Writes allocated operations as a trace's static program."""

from functools import cache

from tracekit.sources.generators.code import Group, Op, Value
from tracekit.sources.generators.index import Loop, Mask
from tracekit.trace.program import Instruction, Program, Register


def listing(ops: list[Op], numbers: dict[Group, int], architecture: int) -> Program:
    def pc(position: int) -> int:
        if architecture >= 70:
            return 16 * position
        # Kepler puts a control word before every seven instructions.
        return 8 * (position + position // 7 + 1 if architecture >= 30 else position)

    @cache
    def register(value: Value) -> Register:
        return Register(f"R{numbers[value.group] + value.offset}", value.words)

    program: list[Instruction] = []
    starts: list[int] = []
    for op in ops:
        if op.opens is not None:
            starts.append(len(program))
        elif op.closes is not None:
            start = starts.pop()
            if isinstance(op.closes, Loop):
                program[-1] = program[-1]._replace(operands=f"{pc(start):#x}")
            if isinstance(op.closes, Mask) or op.closes.own_trips:  # a branch ahead of it may skip it
                program[start - 1] = program[start - 1]._replace(operands=f"{pc(len(program)):#x}")
        else:
            registers = tuple(map(register, op.values))
            results = 1 if op.result else 0
            instruction = Instruction(
                pc(len(program)),
                op.opcode,
                (Register(op.sets),) if op.sets else registers[:results],
                registers[results:],
                space=op.element.array.space if op.element else "",
                width=op.width,
                addresses=1 if op.element else 0,
                guard=op.guard,
                operands=op.text.format(*(each.name for each in registers)),
            )
            program.append(instruction)
    return tuple(program)
