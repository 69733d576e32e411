"""The static program of a kernel."""

from typing import Literal, NamedTuple

Space = Literal["", "global", "shared", "local", "constant", "texture"]

ZERO_REGISTERS = frozenset({"RZ", "R255", "URZ", "UR63", "PT", "UPT"})


class Register(NamedTuple):
    """A register operand: `R4`, `UR6`, `P0`, `UP1` or a zero register. `R4` with `span` 4 covers R4 to R7."""

    name: str
    span: int = 1


class Control(NamedTuple):
    """The scheduling hints that the compiler encodes beside an instruction (Maxwell and later)."""

    stall: int  # cycles before the warp may issue again
    yields: bool
    write_barrier: int  # scoreboard released when the result is written; -1 for none
    read_barrier: int  # scoreboard released when the sources have been read; -1 for none
    wait_mask: int  # scoreboards that must be clear before issue
    reuse_mask: int  # source operands kept in the reuse cache


class Instruction(NamedTuple):
    pc: int
    opcode: str  # with its dotted modifiers
    destinations: tuple[Register, ...] = ()
    sources: tuple[Register, ...] = ()  # a store's address comes before its data
    space: Space = ""  # for a generic access, where its addresses fall
    width: int = 0  # bytes a lane
    addresses: int = 0  # accesses recorded at each execution; an async copy's are global, then shared
    immediate: int | None = None  # the last integer immediate: DEPBAR's count, for one
    guard: str = ""  # `P0` or `!P0`
    barrier: int = 0  # which of the block's barriers a BAR names
    barrier_threads: int = 0  # how many threads that barrier waits for; 0 for the whole block
    function: int = 0  # index into `Launch.functions`: the PCs of callees collide
    file: str = ""
    line: int = 0  # 0 when unknown
    operands: str | None = None  # the full SASS operand text, where the source gave it
    control: Control | None = None

    @property
    def text(self) -> str:
        """The instruction as a listing would show it, as far as the trace knows."""
        operands = self.operands
        if operands is None:
            operands = ", ".join(register.name for register in self.destinations + self.sources)
        return f"{'@' + self.guard + ' ' if self.guard else ''}{self.opcode} {operands}".rstrip()


Program = tuple[Instruction, ...]
