import random
from dataclasses import replace

import numpy as np
import pytest

from tracekit import import_trace, open_trace
from tracekit.trace.uniformity import find_uniformity

LOW, HIGH, ALL = 0xFFFF, 0xFFFF0000, 0xFFFFFFFF
LETTERS = {"scalar": "s", "uniform": "u", "undecided": "?", "vector": "v", "control": "-"}


def letters(kernel):
    return "".join(LETTERS[verdict] for verdict, _ in find_uniformity(kernel).verdicts.values())


def as_accelsim_has_it(kernel):
    def plain(registers):
        return tuple(register for register in registers if register.name[0] == "R")

    program = (
        i._replace(operands=None, guard="", sources=plain(i.sources), destinations=plain(i.destinations))
        for i in kernel.program
    )
    return replace(kernel, program=tuple(program))


STRAIGHT = """
    S2R R0, SR_TID.X
    S2R R1, SR_CTAID.X
    ULDC UR4, c[0x0][0x0]
    IMAD R2, R1, UR4, RZ
    IADD3 R3, R2, R0, RZ
    MOV R3, 0x1
    FMUL R4, R3, R3
    EXIT
"""


def test_the_mark_follows_data_and_a_new_value_clears_it(sass_kernel):
    kernel = sass_kernel(STRAIGHT)
    assert letters(kernel) == "vsusvss-"
    assert find_uniformity(kernel).verdicts[4] == ("vector", "reads R0")


def test_without_operands_what_comes_from_a_special_register_is_undecided(sass_kernel):
    found = find_uniformity(as_accelsim_has_it(sass_kernel(STRAIGHT)))
    assert letters(as_accelsim_has_it(sass_kernel(STRAIGHT))) == "??u??ss-"
    assert not found.has_operands
    assert "does not name the special register" in found.verdicts[0][1]


@pytest.mark.parametrize(
    ("block", "expected"), [((32, 2, 1), "vss"), ((16, 2, 2), "vvs"), ((8, 2, 2), "vvv"), ((1, 32, 1), "svs")]
)
def test_a_thread_index_that_changes_only_between_warps_is_scalar(sass_kernel, block, expected):
    assert (
        letters(sass_kernel("S2R R0, SR_TID.X\nS2R R1, SR_TID.Y\nS2R R2, SR_TID.Z", block=block)) == expected
    )


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ("LDG.E R4, [R2.64]", "ss"),
        ("LDG.E R4, [R0.64]", "vv"),  # R1 is the pointer's upper half
        ("LDL R4, [R2]", "vv"),
        ("ATOMG.E.ADD PT, R4, [R2.64], R2", "vv"),
        ("SHFL.IDX PT, R4, R1, RZ, 0x1f", "vs"),
        ("SHFL.IDX PT, R4, R1, RZ, 0x101f", "vv"),  # each half-warp has its own lane 0
        ("SHFL.DOWN PT, R4, R1, 0x1, 0x1f", "vv"),
        ("VOTE.ANY R4, PT, P0", "vs"),
        ("@P0 MOV R4, 0x1", "vv"),
        ("SEL R4, R2, 0x1, P0", "vv"),
        ("S2R R4, SR_MYSTERY", "??"),
        ("MYSTERY R4, R2", "??"),
    ],
)
def test_sources_of_variation(sass_kernel, middle, expected):
    text = f"S2R R1, SR_LANEID\nISETP.GE.AND P0, PT, R1, 0x4, PT\nCS2R R2, SRZ\n{middle}\nFADD R5, R4, R4"
    assert letters(sass_kernel(text)) == "vvs" + expected


def test_a_write_under_a_uniform_guard_may_leave_the_old_value(sass_kernel):
    text = "S2R R0, SR_TID.X\nISETP.GE.AND P0, PT, RZ, 0x4, PT\n@P0 MOV R0, 0x1\nMOV R1, R0"
    assert letters(sass_kernel(text)) == "vssv"


@pytest.mark.parametrize(("register", "expected"), [("TID", "vvss-ssvs"), ("CTAID", "ssss-ssss")])
def test_what_one_side_of_a_branch_writes_varies_after_it(sass_kernel, register, expected):
    text = f"""
        S2R R0, SR_{register}.X
        ISETP.GE.AND P0, PT, R0, 0x10, PT
        MOV R1, 0x1
        MOV R2, 0x1
        @P0 BRA 0x70
        MOV R1, 0x2
        IADD3 R3, R1, R2, RZ
        MOV R4, R1
        MOV R5, R2
    """
    assert letters(sass_kernel(text)) == expected


def test_a_counter_is_scalar_inside_a_loop_that_lanes_leave_at_different_times(sass_kernel):
    text = """
        S2R R0, SR_TID.X
        MOV R1, RZ
        IADD3 R1, R1, 0x1, RZ
        ISETP.LT.AND P0, PT, R1, R0, PT
        @P0 BRA 0x20
        MOV R2, R1
    """
    assert letters(sass_kernel(text, [0, 1, 2, 3, (4, HIGH), (2, HIGH), (3, HIGH), (4, 0), 5])) == "vssv-v"


def test_lanes_that_exit_leave_the_rest_uniform(sass_kernel):
    text = "S2R R0, SR_TID.X\nISETP.GE.AND P0, PT, R0, 0x10, PT\n@P0 EXIT\nMOV R1, 0x1\nMOV R2, R1"
    kernel = sass_kernel(text, [0, 1, (2, HIGH), (3, LOW), (4, LOW)])
    assert (letters(kernel), letters(as_accelsim_has_it(kernel))) == ("vv-ss", "??-ss")


def test_values_pass_through_a_call(sass_kernel):
    text = "MOV R4, 0x20\nCALL.REL.NOINC 0x50\nMOV R1, R0\nMOV R2, R4\nEXIT\n"
    text += "S2R R0, SR_TID.X\nRET.REL.NODEC R4 0x0"
    assert letters(sass_kernel(text, [0, 1, 5, 6, 2, 3, 4])) == "s-vs-v-"


def random_program(rng):
    """Arithmetic and guarded branches, forwards and backwards, over four registers."""
    program = [("tid", 0, 0, 0, None), *(("set", r, r, 0, None) for r in (1, 2, 3)), ("less", 0, 1, 2, None)]
    program.append(("less", 1, 2, 1, None))
    for _ in range(14):
        kind = rng.choice(["add", "add", "add", "set", "less", "less", "jump", "jump"])
        guard = rng.randrange(2) if kind == "jump" or rng.random() < 0.15 else None
        result = (
            rng.randrange(6, 21)
            if kind == "jump"
            else rng.randrange(2)
            if kind == "less"
            else rng.randint(1, 3)
        )
        program.append((kind, result, rng.randrange(4), rng.randint(1, 3), guard))
    return [*program, *(("add", r, r, r, None) for r in (1, 2, 3))]


def as_sass(program):
    forms = {
        "tid": "S2R R{0}, SR_TID.X",
        "set": "MOV R{0}, {1:#x}",
        "add": "IADD3 R{0}, R{1}, R{2}, RZ",
        "less": "ISETP.LT.AND P{0}, PT, R{1}, R{2}, PT",
        "jump": "BRA {3:#x}",
    }
    return "\n".join(
        ("" if guard is None else f"@P{guard} ") + forms[kind].format(to, a, b, 16 * to)
        for kind, to, a, b, guard in program
    )


def run_on_a_warp(program):
    """The path, and the instructions whose lanes ever disagreed. The lanes furthest behind run first."""
    registers, predicates, at = np.zeros((4, 32), int), np.zeros((2, 32), bool), np.zeros(32, int)
    path, disagreed = [], set()
    while (index := int(at.min())) < len(program):
        if len(path) > 300:
            return None
        kind, to, a, b, guard = program[index]
        active = at == index
        lanes = active if guard is None else active & predicates[guard]
        path.append((index, int(lanes @ (1 << np.arange(32)))))
        at[active] += 1
        if kind == "jump":
            at[lanes] = to
            continue
        left, right = registers[a], registers[b]
        value = {
            "tid": np.arange(32),
            "set": np.full(32, a),
            "add": (left + right) % 37,
            "less": left < right,
        }[kind]
        if len(set(value[lanes])) > 1:
            disagreed.add(index)
        (predicates if kind == "less" else registers)[to, lanes] = value[lanes]
    return path, disagreed


def test_no_instruction_is_called_scalar_whose_lanes_disagree_when_it_runs(sass_kernel):
    rng, proved, diverged = random.Random(1), 0, 0
    for _ in range(400):
        program = random_program(rng)
        if run := run_on_a_warp(program):
            path, disagreed = run
            kernel = sass_kernel(as_sass(program), path)
            diverged += any(program[index][0] == "jump" and 0 < mask < ALL for index, mask in path)
            for version in kernel, as_accelsim_has_it(kernel):
                scalars = {
                    i for i, (verdict, _) in find_uniformity(version).verdicts.items() if verdict == "scalar"
                }
                assert not scalars & disagreed, as_sass(program)
                proved += len(scalars)
    assert diverged > 30
    assert proved > 2000


@pytest.mark.parametrize("name", ["nbody", "reduce"])
def test_a_listing_decides_what_an_accelsim_trace_leaves_open(shared, name, tmp_path):
    bare = open_trace(shared / "h100" / name)
    listed = import_trace(shared / "h100" / name, tmp_path / "trace.arrow", sass=shared / "h100" / name)
    before, after = letters(bare[0]), letters(listed[0])
    assert "?" in before
    assert "?" not in after
    assert all(old in ("?", new) for old, new in zip(before, after, strict=True))
