"""Matrix instructions. On paper, a warp's share of a 64xNx16 wgmma takes N/2 cycles, and a group 20 more."""

import csv

import pytest

import tracekit
from tests.paper import ROOT, issues, kernel, load, op, row, use
from tracekit.engine.host.decode import timing_of
from tracekit.engine.host.tensor import group_product_cycles
from tracekit.trace.program import Instruction

PRIVATE = {"issue.private_units": ["tensor"]}


def product(n, ends=False, a="gdesc[UR4]"):
    operands = f"R24, {a}, R24" + ", gsb0" * ends
    return op(f"HGMMA.64x{n}x16.F32 R24:8 = R24", operands=operands)


def wait(pending):
    return op("WARPGROUP.DEPBAR.LE", immediate=pending)


def times(*warps, settings=None):
    return [cycle for cycle, _ in issues(kernel(*warps), PRIVATE | (settings or {}))]


def test_a_warp_runs_on_until_it_waits_for_the_group():
    assert times([product(128), product(128, True), "NOP", wait(0)]) == [0, 1, 2, 128 + 20, 149]


def test_a_wait_leaves_the_latest_groups_pending():
    assert times([product(128, True), product(128, True), wait(1), wait(0)])[2:4] == [64 + 20, 128 + 20]


def test_without_operand_text_the_immediate_ends_a_group():
    assert times([op("HGMMA.64x128x16.F32 R24:8 = R24", immediate=1), wait(0)])[1] == 64 + 20


def test_a_narrow_product_is_bound_by_shared_memory():
    # A's 2,048 bytes and B's 512 take 20 cycles, and the arithmetic 8.
    assert times([product(16, True), wait(0)])[1] == 20 + 20
    assert times([product(16, True, a="R4, gdesc[UR4]"), wait(0)])[1] == 8 + 20


def test_the_warps_of_a_scheduler_share_its_tensor_core():
    warp = [product(128, True), wait(0)]
    assert times(warp, warp)[-2] == 128 + 20
    assert times(warp, warp, settings={"issue.schedulers": 2})[2] == 64 + 20


def test_a_product_waits_until_the_warps_of_its_group_have_arrived():
    step = ["WARPGROUP.ARRIVE", product(8, True, a="R4, gdesc[UR4]")]
    late = ["FADD R1 = R1"] * 4 + step  # it starts in cycle 1, and arrives in 32
    assert [cycle for cycle, warp in issues(kernel(step, late), PRIVATE) if warp == 0][:2] == [0, 33]


def test_a_warp_that_never_arrives_is_given_up_on():
    with pytest.warns(tracekit.TracekitWarning, match="1 of its waits were released"):
        assert len(times(["WARPGROUP.ARRIVE", "WARPGROUP.WAIT", "BAR.SYNC"], ["BAR.SYNC"])) == 6


def test_a_full_queue_holds_up_the_warp():
    assert times([product(128)] * 4, settings={"tensor.group_queue_entries": 1})[:4] == [0, 1, 64, 128]


def test_vector_instructions_slow_down_beside_a_product():
    warp = [product(128), "FADD R1 = R0", "FADD R2 = R0", "FADD R3 = R0"]
    assert times(warp, settings={"tensor.group_issue_cycles": 4})[:4] == [0, 1, 5, 9]


def test_matrix_instructions_lower_the_clock_but_not_drams():
    slowed = {"tensor.clock_share": 0.5, "l2.reference_mhz": 1000, "l1.latency_cycles": 0}
    found = [
        row(kernel([load(1, 0), use(1), op(last, mask=0)]), slowed) for last in ("DMMA.8x8x4", "HMMA.1688")
    ]
    assert [each["active_cycles"] for each in found] == [500 + 3, 250 + 3]
    assert [each["time_s"] for each in found] == pytest.approx([1e-6 + 503e-9, 1e-6 + 506e-9])


def measured(name):
    with (ROOT / "benchmarks/cuda/tensor-h100.csv").open() as file:
        return next(float(row["value"]) for row in csv.DictReader(file) if row["name"] == name)


@pytest.mark.parametrize(
    ("opcode", "name"),
    [
        ("HMMA.16816.F32", "f16 m16n8k16"),
        ("HMMA.1688.F32", "f16 m16n8k8"),
        ("HMMA.1688.F32.TF32", "tf32 m16n8k8"),
        ("HMMA.1684.F32.TF32", "tf32 m16n8k4"),
        ("IMMA.16832.S8.S8", "s8 m16n8k32"),
        ("DMMA.8x8x4", "fp64 m8n8k4"),
        ("DMMA.16x8x4", "fp64 m16n8k4"),
        ("DMMA.16x8x16", "fp64 m16n8k16"),
    ],
)
def test_mma_rates_are_the_h100s(opcode, name):
    timing, _ = timing_of(Instruction(0, opcode), tracekit.load_gpu("h100"))
    interval = measured(f"mma {name} interval with 4 warps a scheduler")
    assert 4 * 32 / timing.lanes_per_cycle == pytest.approx(interval, rel=0.01)


@pytest.mark.parametrize(("a", "place"), [("gdesc[UR4]", "shared memory"), ("R4, gdesc[UR4]", "registers")])
@pytest.mark.parametrize("n", [8, 16, 32, 64, 128, 256])
def test_wgmma_rates_are_the_h100s(n, a, place):
    interval = measured(f"wgmma bf16 n{n} with A in {place} interval of 2 warpgroups")
    found = group_product_cycles(product(n, a=a)[0], tracekit.load_gpu("h100"))
    assert found == pytest.approx(interval, rel=0.01)
