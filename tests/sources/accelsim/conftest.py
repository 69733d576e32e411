import lzma
import re

import pytest

from tracekit import flat_view

HEADER = {
    "kernel name": "_Z4tinyPf",
    "kernel id": 1,
    "grid dim": "(1,1,1)",
    "block dim": "(32,1,1)",
    "shmem": 0,
    "nregs": 16,
    "binary version": 80,
    "cuda stream id": 0,
    "shmem base_addr": "0x00007f0200000000",
    "local mem base_addr": "0x00007f0100000000",
    "nvbit version": "1.7",
    "accelsim tracer version": 5,
    "enable lineinfo": 0,
}


@pytest.fixture
def kernel_file(tmp_path):
    """Writes one warp's lines as a grouped file, whose first instruction is line 19, or else any body."""

    def write(*lines, body=None, name="kernel-1.traceg", header=None):
        opening = "".join(f"-{key} = {value}\n" for key, value in (HEADER | (header or {})).items())
        if body is None:
            instructions = "".join(f"{line} \n" for line in lines)
            body = f"#BEGIN_TB\nthread block = 0,0,0\nwarp = 0\ninsts = {len(lines)}\n{instructions}#END_TB\n"
        (tmp_path / name).write_text(f"{opening}#traces format = PC mask\n{body}")
        return tmp_path / name

    return write


def _plain_reading(path):
    """(block, warp, pc, opcode, mask, addresses) of each line, read with none of the importer's code."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt") as file:
        text = file.read()
    header = dict(re.findall(r"^-(.+?) = (.*)$", text, re.MULTILINE))
    width, height, _ = map(int, header["grid dim"].strip("()").split(","))
    has_place = "#BEGIN_TB" not in text or float(header["accelsim tracer version"]) < 3
    rows = []
    for line in text.splitlines():
        words = line.replace(",", " ").split()
        if line.startswith("thread block"):
            x, y, z = map(int, words[3:])
        elif line.startswith("warp"):
            warp = int(words[2])
        elif words and line[0] not in "-#i":
            if has_place:
                (x, y, z, warp), words = map(int, words[:4]), words[4:]
            pc, mask, count, *words = words[int(header.get("enable lineinfo", 0)) :]
            opcode, count, *words = words[int(count) :]
            size, *payload = words[int(count) :]
            lanes, addresses = int(mask, 16).bit_count(), None
            if size != "0" and payload[0] == "0":
                addresses = [int(word, 16) for word in payload[1 : 1 + lanes]]
            elif size != "0":
                addresses = [int(payload[1], 16)][:lanes]
                for lane in range(1, lanes):
                    addresses.append(addresses[-1] + int(payload[2 if payload[0] == "1" else 1 + lane]))
            rows.append((x + width * (y + height * z), warp, int(pc, 16), opcode, int(mask, 16), addresses))
    return sorted(rows, key=lambda row: row[:2])


@pytest.fixture
def plain_reading():
    return _plain_reading


@pytest.fixture
def rows():
    """The same rows from a trace."""
    return lambda trace: (
        flat_view(trace).select("block", "warp", "pc", "opcode", "mask", "addresses").collect().rows()
    )
