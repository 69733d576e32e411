from pathlib import Path

import pytest

import tracekit
from tracekit.sources.sass import read_listing
from tracekit.sources.sass_operands import parse_instruction
from tracekit.trace.checks import check_instruction
from tracekit.trace.opcodes import is_modelled, opcode_class
from tracekit.trace.program import Control

LISTING = Path(__file__).with_name("vecadd.sass")
TRACE = Path(__file__).parents[2] / "traces/h100/vecadd_small"


def names(registers):
    return " ".join(name if span == 1 else f"{name}x{span}" for name, span in registers)


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("ISETP.GE.AND P0, PT, R3, UR4, !P1", "P0 PT", "R3 UR4 P1"),
        ("IADD3 R4, P1, P0, R6.reuse, -R2, RZ", "R4 P1 P0", "R6 R2 RZ"),
        ("SEL R1, R2, 0x1, !P3", "R1", "R2 P3"),
        ("LOP3.LUT P1, R4, R6, 0x3, RZ, 0xc0, !PT", "P1 R4", "R6 RZ PT"),
        ("FCHK P0, R9, R0", "P0", "R9 R0"),
        ("VOTE.ANY R1, P2, P0", "R1 P2", "P0"),
        ("VOTE.ALL P2, P0", "P2", "P0"),
        ("R2P PR, R6, 0x5", "P0 P2", "R6"),
        ("IMAD.WIDE R2, R5, 0x4, R6", "R2x2", "R5 R6x2"),
        ("S2R R0, SR_CTAID.X", "R0", ""),
        ("LDG.E.128 R4, desc[UR6][R2.64+-0x8]", "R4x4", "R2x2 UR6x2"),
        ("LDG.E R4, [R2.U32+UR4]", "R4", "R2 UR4"),
        ("STS.64 [UR4+0x10], R8", "", "R8x2 UR4"),
        ("ATOMG.E.ADD.STRONG.GPU PT, R1, desc[UR4][R6.64], R3", "PT R1", "R6x2 R3 UR4x2"),
        ("REDG.E.ADD.STRONG.GPU desc[UR4][R6.64], R3", "", "R6x2 R3 UR4x2"),
        ("LDGSTS.E.BYPASS.128 [R1], desc[UR4][R8.64], P0", "", "R1 R8x2 P0 UR4x2"),
        ("BRA !P2, 0x80", "", "P2"),
        # Blackwell
        ("LDG.E.ENL2.256 R12, R8, desc[UR4][R2.64]", "R12x4 R8x4", "R2x2 UR4x2"),
        ("STG.E.ENL2.256 desc[UR4][R4.64], R8, R12", "", "R4x2 R8x4 R12x4 UR4x2"),
        ("ATOMS.CAST.SPIN.64 P0, [R13], R8, R10", "P0", "R13 R8x2 R10x2"),
        ("ISETP.GE.S64.AND P1, PT, R2.reuse, UR6, PT", "P1 PT", "R2x2 UR6x2 PT"),
        ("IMNMX.S64 PT, PT, R4, R2, R6, !PT, !PT", "PT PT R4x2", "R2x2 R6x2 PT PT"),
        ("FMUL2 R14, R14.F32x2.HI_LO, R6.F32", "R14x2", "R14x2 R6"),
        ("LDCU.128 UR76, c[0x0][0x470]", "UR76x4", ""),
        ("FFMA R5, R5, R5, UR63", "R5", "R5 R5 UR62x2"),
        ("LDTM.x4 R4, tmem[UR6]", "R4x4", "UR6"),
        ("STTM.x4 tmem[UR6+0x4], R4", "", "R4x4 UR6"),
    ],
)
def test_operands(text, written, read):
    instruction = parse_instruction(text)
    assert (names(instruction.destinations), names(instruction.sources)) == (written, read)
    assert instruction.text == text
    check_instruction(instruction)


def test_tensor_memory_is_known_but_not_modelled():
    product = parse_instruction("UTCHMMA gdesc[UR10], gdesc[UR10], tmem[UR6], tmem[UR4], idesc[UR5], UPT")
    assert opcode_class(product.opcode) and not is_modelled(product)
    assert is_modelled(parse_instruction("CREDUX.MAX.S32 UR6, R0"))


def test_guards_barriers_and_immediates():
    barrier = parse_instruction("@!UP1 BAR.SYNC.DEFER_BLOCKING 0x2, 0x40")
    assert (barrier.guard, barrier.barrier, barrier.barrier_threads) == ("!UP1", 2, 64)
    assert parse_instruction("DEPBAR.LE SB0, 0x3").immediate == 3


def test_a_load_sets_the_barrier_that_its_user_waits_for():
    [function] = read_listing(LISTING)
    loads = [i for i in function.instructions if i.opcode == "LDG.E"]
    [add] = (i for i in function.instructions if i.opcode == "FADD")
    assert add.control.wait_mask == 1 << loads[0].control.write_barrier == 1 << loads[1].control.write_barrier
    assert (function.architecture, add.control.write_barrier) == (90, -1)


def test_nvdisasm_labels_and_source_lines(tmp_path):
    (tmp_path / "k.sass").write_text("""
        .target sm_90
        .section .text.k,"ax",@progbits
        //## File "k.cu", line 4
        /*0000*/ BRX R6 -0x10 (*"BRANCH_TARGETS .L_x_0,.L_x_1"*);
    .L_x_0:
        //## File "k.cu", line 7
        /*0010*/ @P0 BRA `(.L_x_1) ;
    .L_x_1:
        /*0020*/ EXIT ;
    """)
    [function] = read_listing(tmp_path / "k.sass")
    assert function.targets == {0: (0x10, 0x20), 0x10: (0x20,)}
    assert [(i.text, i.line) for i in function.instructions] == [
        ("BRX R6 -0x10", 4),
        ("@P0 BRA 0x20", 7),
        ("EXIT", 7),
    ]


def test_maxwell_keeps_one_control_word_for_three_instructions(tmp_path):
    (tmp_path / "k.sass").write_text("""
        code for sm_61
        Function : k
                                                /* 0x001fc400fe2007f6 */
        /*0008*/   MOV R1, c[0x0][0x20] ;       /* 0x4c98078000870001 */
        /*0010*/ { MOV R2, R1 ;                 /* 0x5c98078000170002 */
        /*0018*/   S2R R0, SR_TID.X  }          /* 0xf0c8000002170000 */
    """)
    instructions = read_listing(tmp_path / "k.sass")[0].instructions
    assert [i.control for i in instructions] == [Control(stall, False, -1, -1, 0, 0) for stall in (6, 1, 1)]
    assert instructions[2].text == "S2R R0, SR_TID.X"


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), "A title\n{}".format]
)
def test_import_restores_predicates_and_control_bits(cli, tmp_path, save):
    other_target = (
        LISTING.read_text().replace("sm_90", "sm_80").replace("SM90", "SM80").replace("FADD", "FMUL")
    )
    (tmp_path / "app.sass").write_text(save(other_target + LISTING.read_text()), "utf-8")
    assert cli("import", TRACE, "--sass", tmp_path / "app.sass", "-o", tmp_path / "t.arrow").exit_code == 0
    [kernel], plain = tracekit.read_trace(tmp_path / "t.arrow"), tracekit.open_trace(TRACE)
    assert all(instruction.control for instruction in kernel.program)
    assert "@P0 EXIT" in [instruction.text for instruction in kernel.program]
    assert tracekit.flat_view([kernel]).collect().equals(tracekit.flat_view(plain).collect())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("FADD", "FMUL", "another build"),
        ("_Z6vecadd", "_Z6vecsub", "lists none of the trace's kernels (vecadd)"),
        ("Function", "", "holds no SASS function"),
        ("LDC R1", "LDC R300", "line 6: there is no register 'R300'"),
    ],
)
def test_a_wrong_listing_is_refused(cli, tmp_path, old, new, message):
    (tmp_path / "app.sass").write_text(LISTING.read_text().replace(old, new))
    result = cli("import", TRACE, "--sass", tmp_path / "app.sass", "-o", tmp_path / "t.arrow")
    assert (result.exit_code, (tmp_path / "t.arrow").exists()) == (2, False)
    assert message in result.stderr


def test_reuse_bits_agree_with_the_text_of_real_listings(shared):
    instructions = read_listing(shared / "h100/sgemm_blocked/kernel-1.sass")[0].instructions
    assert sum(i.control.reuse_mask != 0 for i in instructions) > 50
    assert all(i.control.reuse_mask.bit_count() == i.text.count(".reuse") for i in instructions)
