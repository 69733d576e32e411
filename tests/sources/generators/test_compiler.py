import random
from collections import Counter

import pytest

from tracekit import KernelBuilder, generate, load_gpu
from tracekit.sources.generators.compiler.allocation import bank

SIX_BY_SIX = "sgemm:n=96,mwg=96,nwg=96,vwm=2,vwn=2,strm=1,strn=1,kwi=16,assembly=1,prefetch=1"


def mnemonics(kernel):
    return Counter(each.opcode.partition(".")[0] for each in kernel.program)


def conflicts(kernel):
    products = [each.sources for each in kernel.program if each.opcode == "FFMA"]
    return sum(len({bank(int(r.name[1:])) for r in sources}) < 3 for sources in products) / len(products)


def test_allocation_decides_bank_conflicts():
    naive, free = (generate(SIX_BY_SIX, "gtx680", allocation=a)[0] for a in ("naive", "conflict-free"))
    assert conflicts(naive) > 0.5
    assert conflicts(free) < 0.05
    assert free.launch.registers <= 63 and not mnemonics(free)["STL"]


def test_hoisting_keeps_full_occupancy():
    assert generate("sgemm-textbook:n=64", "gt630")[0].launch.registers <= 20


def test_only_a_card_short_of_registers_spills():
    small, large = (generate("sgemm:n=64,mdimc=8,ndimc=8", gpu)[0] for gpu in ("gtx680", "k20"))
    assert small.launch.registers <= 63 < large.launch.registers
    assert mnemonics(small)["STL"] > 0 == mnemonics(large)["STL"]


def test_adjacent_shared_loads_merge():
    opcodes = Counter(each.opcode for each in generate("sgemm-textbook:n=64", "k20")[0].program)
    assert (opcodes["LDS"], opcodes["LDS.128"]) == (16, 4)


@pytest.mark.parametrize("seed", range(8))
def test_hoisting_spilling_and_allocation_keep_the_result(seed):
    """Runs a random program's SASS on numbers; each load gives its own offset."""
    rng = random.Random(seed)
    kernel = KernelBuilder("random", load_gpu("gtx680"), grid=1, block=1)
    data, output = kernel.array(4096, read_only=True, stepped=True), kernel.array(4096, stepped=True)
    values, expected = [], []
    for at in range(0, 4 * rng.randrange(4, 60), 4):
        count = rng.choice([1, 2, 4])
        values += kernel.load_vector(data[at], count)
        expected += range(at, at + count)
        total, a, b = (rng.randrange(len(values)) for _ in range(3))
        kernel.accumulate(values[total], values[a], values[b])
        expected[total] += expected[a] * expected[b]
    for at, value in enumerate(values):
        kernel.store(output[at], value)

    registers, memory = {}, {"local": {}, "global": {}}
    for each in kernel.build().program:
        reads, writes = (
            [int(r.name[1:]) + word for r in side for word in range(r.span)]
            for side in (each.sources, each.destinations)
        )
        at = int(each.operands.partition("+")[2].partition("]")[0] or "0", 16) // 4
        if each.opcode.startswith("LD"):
            for word, register in enumerate(writes, at):
                registers[register] = memory["local"][word] if each.space == "local" else word
        elif each.opcode.startswith("ST"):
            memory[each.space].update(enumerate((registers[r] for r in reads[-each.width // 4 :]), at))
        elif each.opcode == "FFMA":
            a, b, total = (registers[r] for r in reads)
            registers[writes[0]] = a * b + total
        else:
            registers.update(dict.fromkeys(writes))
    assert memory["global"] == dict(enumerate(expected))
