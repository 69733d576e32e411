"""Made-up recordings of spins. Warps run one after another, so the first is the writer."""

import polars as pl

import tracekit

ALL, FLAG, OTHER = 0xFFFFFFFF, 4096, 8192
POLL, STORE = "LDG.E.STRONG.GPU R0, [R2.64]", "STG.E [R4.64], R0"


def loads(kernel):
    """How often the second block ran each load, and the load's role."""
    rows = (
        tracekit.flat_view([kernel])
        .collect()
        .filter(pl.col("opcode").cast(str).str.starts_with("LD"), block=1)
    )
    counted = rows.group_by("instruction").len().sort("instruction")
    return [(times, kernel.program[index].role) for index, times in counted.rows()]


def spin(rebuilt, body, reads):
    lines = ["@P1 BRA 0x30", STORE, "EXIT", *body, "@P0 BRA 0x30", "EXIT"]
    writer = [(1, ALL, FLAG, 0), (2, ALL, 0, 0)]
    reader = [*((3 + index, ALL, address, 0) for index, address in reads), (len(lines) - 1, ALL, 0, 0)]
    result = rebuilt(lines, [writer, reader])
    assert not any("jumps" in caveat for caveat in result.caveats)
    return result.kernel


def test_a_thousand_polls_become_one(rebuilt):
    kernel = spin(rebuilt, [POLL], [(0, FLAG)] * 1000)
    assert loads(kernel) == [(1, "poll")]
    assert [i.opcode for i in kernel.program if i.role == "signal"] == ["STG.E"]


def test_a_loop_with_two_loads_of_one_flag_keeps_both(rebuilt):
    assert loads(spin(rebuilt, [POLL, POLL], [(0, FLAG), (1, FLAG)] * 9)) == [(1, "poll")] * 2


def test_a_volatile_walk_through_memory_is_no_spin(rebuilt):
    kernel = spin(rebuilt, [POLL, "IADD3 R2, R2, 0x80, RZ"], [(0, FLAG + 128 * trip) for trip in range(9)])
    assert loads(kernel) == [(9, "")]


def test_plain_loads_of_one_address_are_no_spin(rebuilt):
    assert loads(spin(rebuilt, ["LDG.E R0, [R2.64]"], [(0, FLAG)] * 9)) == [(9, "")]


def test_a_loop_that_works_between_its_reads_keeps_its_trips(rebuilt):
    assert loads(spin(rebuilt, [POLL, STORE], [(0, FLAG), (1, OTHER)] * 9)) == [(9, "")]
