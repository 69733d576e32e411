"""How long a matrix instruction keeps a tensor core, by its shape and type."""

import re

from tracekit.engine.sm.warp_groups import GROUP_WARPS
from tracekit.gpus import Gpu
from tracekit.trace.opcodes import mnemonic, opcode_class
from tracekit.trace.program import Instruction, Program

_SHAPE = re.compile(r"\.(\d+)x(\d+)x(\d+)|\.(16|8)(8)(\d+)")
# Whatever the type, a warp-group product is this deep. A sparse one's B is twice as deep.
_DEPTH_BYTES = 32


def _shape(opcode: str) -> tuple[int, ...] | None:
    found = _SHAPE.search(opcode)
    return tuple(int(size) for size in found.groups() if size) if found else None


def is_group_product(opcode: str) -> bool:
    return mnemonic(opcode) in ("HGMMA", "IGMMA", "QGMMA", "BGMMA")


def tensor_passes(opcode: str) -> float:
    """The work of a matrix instruction, in units of a 16x8x16 FP16 product."""
    if (shape := _shape(opcode)) is None:
        return 1
    m, n, k = shape
    cost = 2 if "TF32" in opcode else {"I": 0.5, "Q": 0.5, "B": 1 / 16, "D": 16}.get(opcode[0], 1)
    if "SP" in opcode.split("."):
        cost /= 2
    warps = GROUP_WARPS if is_group_product(opcode) else 1
    return m * n * k * cost / warps / (16 * 8 * 16)


def product_slowdown(opcode: str, gpu: Gpu) -> float:
    """How much longer an mma keeps a tensor core than a 16x8x16 in FP16."""
    passes, figures = tensor_passes(opcode), gpu.tensor
    if opcode.startswith("DMMA"):  # one of 8 rows takes as long as one of 16
        return passes / 16 * figures.fp64_slowdown * (2 if (_shape(opcode) or (16,))[0] == 8 else 1)
    return passes if passes > 1 else figures.fixed_share + (1 - figures.fixed_share) * passes


def ends_group(instruction: Instruction) -> bool:
    return instruction.immediate == 1 if instruction.operands is None else "gsb0" in instruction.operands


def _has_a_in_registers(instruction: Instruction) -> bool:
    if instruction.operands is not None:
        return instruction.operands.partition(",")[2].lstrip().startswith(("R", "-R"))
    sums = {register.name for register in instruction.destinations} | {"RZ", "R255"}
    return any(name[0] == "R" and name not in sums for name, _ in instruction.sources)


def group_product_cycles(instruction: Instruction, gpu: Gpu) -> float:
    """The longer of its arithmetic and of reading its operands, which the four warps do together."""
    m, n, _ = _shape(instruction.opcode) or (64, 8, 16)
    b_rows = n * (2 if "SP" in instruction.opcode.split(".") else 1)
    operand_bytes = (b_rows + (0 if _has_a_in_registers(instruction) else m)) * _DEPTH_BYTES
    arithmetic = tensor_passes(instruction.opcode) * gpu.tensor.group_pass_cycles
    return max(arithmetic, operand_bytes / gpu.shared.row_bytes, gpu.tensor.group_least_cycles)


def as_clocked(gpu: Gpu, program: Program) -> Gpu:
    """The card at the clock that it runs this program at. DRAM, and an L2 with its own clock, keep theirs."""
    opcodes = {instruction.opcode for instruction in program} if gpu.tensor.clock_share < 1 else ()
    if not any(opcode_class(opcode) == "tensor" and mnemonic(opcode) != "DMMA" for opcode in opcodes):
        return gpu
    sm = gpu.sm.model_copy(update={"clock_mhz": gpu.sm.clock_mhz * gpu.tensor.clock_share})
    dram = gpu.dram.model_copy(update={"reference_mhz": gpu.dram.reference_mhz or gpu.sm.clock_mhz})
    return gpu.model_copy(update={"sm": sm, "dram": dram})
