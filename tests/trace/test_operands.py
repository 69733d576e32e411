import pytest

from tracekit.trace.operands import access_width, widen


@pytest.mark.parametrize(
    "opcode, destinations, sources, spans",
    [
        ("LDG.E.128.CONSTANT", "R4", "R2", [4, 2]),
        ("LDG.E.LTC128B", "R4", "R2", [1, 2]),
        ("LDS.U.64", "R4", "R2", [2, 1]),
        ("STG.E.64", "", "R2 R4", [2, 2]),
        ("STS.128", "", "R255 R4", [1, 4]),
        ("LDGSTS.E.BYPASS.128", "", "R6 R2", [1, 2]),
        ("ATOMG.E.ADD.F64.RN", "PT R4", "R2 R6", [1, 2, 2, 2]),
        ("LDSM.16.M88.4", "R8", "R2", [4, 1]),
        ("DFMA", "R2", "R4 R6 R8", [2, 2, 2, 2]),
        ("DSETP.GT.AND", "P0", "R4 R6 PT", [1, 2, 2, 1]),
        ("IMAD.WIDE.U32", "R2", "R4 R6 R8", [2, 1, 1, 2]),
        ("F2F.F32.F64", "R2", "R4", [1, 2]),
        ("F2F.F64.F32", "R2", "R4", [2, 1]),
        ("I2F.S64", "R2", "R4", [1, 2]),
        ("F2I.U64.TRUNC", "R2", "R4", [2, 1]),
        ("HMMA.16816.F32", "R4", "R8 R12 R4", [4, 4, 2, 4]),
        ("HMMA.1688.F16", "R4", "R8 R12 R4", [2, 2, 1, 2]),
        ("HMMA.1688.F32.TF32", "R4", "R8 R12 R4", [4, 4, 2, 4]),
        ("IMMA.16832.S8.S8", "R4", "R8 R12 R4", [4, 4, 2, 4]),
        ("DMMA.884", "R4", "R8 R12 R4", [4, 2, 2, 4]),
        ("CS2R", "R4", "", [2]),
        ("CS2R.32", "R4", "", [1]),
        ("ULDC.64", "UR4", "", [2]),
        ("FFMA", "R2", "R4 R6 R8", [1, 1, 1, 1]),
    ],
)
def test_spans(opcode, destinations, sources, spans):
    results, operands = widen(opcode, destinations.split(), sources.split())
    assert [register.span for register in results + operands] == spans


def test_a_gap_keeps_later_operands_in_their_places():
    assert widen("IMAD.WIDE", ["R2"], ["R4", "", "R8"])[1] == (("R4", 1), ("R8", 2))


def test_access_widths():
    opcodes = "LDG.E", "LDG.E.S8", "STS.U16", "RED.E.ADD.F16x2", "LDL.128", "LDSM.16.MT88.2"
    assert [access_width(opcode) for opcode in opcodes] == [4, 1, 2, 4, 16, 16]
