"""The optional scalar unit: it runs, once for the whole warp, arithmetic whose lanes provably agree."""

from dataclasses import replace

from tracekit.engine.constants import TICKS
from tracekit.engine.host.decode import Decoded
from tracekit.engine.sm.op import ARITHMETIC
from tracekit.gpus import Gpu
from tracekit.models import UNITS
from tracekit.trace.kernel import Kernel
from tracekit.trace.opcodes import opcode_class

SCALAR_UNIT = UNITS.index("scalar")
_STAYING = ("constant", "special_register", "clock", "shuffle")


def with_scalar_unit(decoded: Decoded, kernel: Kernel, gpu: Gpu) -> Decoded:
    """They still take an issue slot, but neither a vector unit nor the vector register file."""
    if not gpu.scalar.units:
        return decoded
    from tracekit.trace.uniformity import find_uniformity  # slow to import, and seldom needed

    wanted = ("scalar",) if "uniform" in gpu.instructions else ("scalar", "uniform")
    ops = decoded.ops.copy()
    chosen = [
        index
        for index, (verdict, _) in find_uniformity(kernel).verdicts.items()
        if verdict in wanted
        and ops["action"][index] == ARITHMETIC
        and opcode_class(kernel.program[index].opcode) not in _STAYING
    ]
    sharers = gpu.issue.schedulers if "scalar" in gpu.issue.private_units else 1
    ops["unit"][chosen], ops["register_ticks"][chosen] = SCALAR_UNIT, 0
    ops["even_reads"][chosen] = ops["odd_reads"][chosen] = ops["writes_vector"][chosen] = 0
    ops["unit_ticks"][chosen] = round(gpu.scalar.interval_cycles * sharers / gpu.scalar.units * TICKS)
    if gpu.scalar.latency_cycles:
        ops["latency"][chosen] = gpu.scalar.latency_cycles
    return replace(decoded, ops=ops)
