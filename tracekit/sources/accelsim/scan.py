"""The compiled scanner of a kernel file. Its text always ends with a line end, which stops every loop."""

from typing import Any

import numpy as np

from tracekit.native import Array, cached, inline
from tracekit.sources.text import LONG_LINE
from tracekit.trace.chunk import WARP_SIZE
from tracekit.trace.limits import MAX_LINE_BYTES, MAX_PROGRAM, MAX_WIDTH

NEVER, SOMETIMES, ALWAYS = range(3)  # whether lines end with an immediate
FIXED, GLOBAL, SHARED, LOCAL = range(4)  # where a generic access falls; FIXED when the opcode says
WINDOW_BYTES = 2**24

_MAX_IDLE_LINES = 2**20
_TOO_MANY = f"the kernel has more than the limit of {MAX_PROGRAM:,} distinct instructions"
_TOO_IDLE = f"more than the limit of {_MAX_IDLE_LINES:,} lines in a row are blank or comments"
_NEWLINE, _SPACE, _HASH, _MINUS, _DOT, _COMMA, _EQUALS, _ZERO, _NINE, _A, _F, _X = b"\n #-.,=09afx"
_LOWER = 0x20
_OUTSIDE, _UNNAMED = -2, -1  # values of `Scanner.block`


def _word(text: str) -> int:
    """The last seven letters as one number, as `_name` reads them."""
    return int.from_bytes(bytes(letter | _LOWER for letter in text.encode()[-7:]))


_BEGIN, _END, _THREAD, _WARP, _INSTS, _CLUSTER = map(
    _word, ("#BEGIN_TB", "#END_TB", "thread", "warp", "insts", "cluster")
)
_LD, _ST, _ATOM = map(_word, ("LD", "ST", "ATOM"))


class Scanner:
    grouped: bool
    leading: int  # numbers before the source line or PC
    line_info: bool
    immediates: int
    grid_x: int
    grid_y: int
    grid_z: int
    warps_per_block: int
    shared_base: int
    local_base: int

    at: int
    line: int
    idle_lines: int
    block: int
    last_block: int
    warp: int  # in the grid; the latest named
    awaits_count: bool
    remaining: int  # instructions that the warp still owes
    rows: int
    accesses: int
    instructions: int
    discoveries: int
    extended_lines: int  # with a fork's extra fields
    overlong_payloads: int  # with more addresses than the mask has lanes


class Discovery:
    """The first line of a static instruction."""

    line: int
    start: int  # of the text from the destination count to the last source
    end: int
    pc: int
    source_line: int
    width: int
    has_immediate: bool
    immediate: int
    window: int


def start(scanner: Any) -> None:
    scanner["block"], scanner["last_block"], scanner["warp"] = _OUTSIDE, -1, -1


def with_room(table: np.ndarray, instructions: int) -> np.ndarray:
    """The hash table of digests and instruction numbers, grown if that many would crowd it."""
    if 2 * instructions <= len(table):
        return table
    grown = np.zeros((1 << (2 * instructions).bit_length(), 2), np.int64)
    for digest, number in table[table[:, 1] > 0].tolist():
        slot = digest % len(grown)
        while grown[slot, 1]:
            slot = (slot + 1) % len(grown)
        grown[slot] = digest, number
    return grown


def inside_block(scanner: Any) -> bool:
    return bool(scanner["block"] != _OUTSIDE)


@inline
def _peek(text: Array[int], s: Scanner) -> int:
    """Skip blanks, and give the next byte."""
    while text[s.at] <= _SPACE and text[s.at] != _NEWLINE and text[s.at]:
        s.at += 1
    return text[s.at]


@inline
def _expect_more(text: Array[int], s: Scanner) -> None:
    if _peek(text, s) == _NEWLINE:
        raise ValueError("the line ends too early; is the file cut short?")


@inline
def _decimal(text: Array[int], s: Scanner) -> int:
    _expect_more(text, s)
    negative = text[s.at] == _MINUS
    first = at = s.at + negative
    value = 0
    while _ZERO <= text[at] <= _NINE:
        value = value * 10 + (text[at] - _ZERO)
        at += 1
    if at == first or at - first > 19 or value < 0 or (text[at] > _SPACE and text[at] != _COMMA):
        raise ValueError("expected a decimal number")
    s.at = at + (text[at] == _COMMA)
    return -value if negative else value


@inline
def _hexadecimal(text: Array[int], s: Scanner) -> int:
    _expect_more(text, s)
    first = at = s.at + 2 * (text[s.at] == _ZERO and text[s.at + 1] | _LOWER == _X)
    value = 0
    while text[at] > _SPACE:
        letter = text[at] | _LOWER
        if not (_ZERO <= letter <= _NINE or _A <= letter <= _F):
            raise ValueError("expected a hexadecimal number")
        value = value << 4 | (letter - _ZERO if letter <= _NINE else letter - _A + 10)
        at += 1
    if at == first or at - first > 16:
        raise ValueError("expected a hexadecimal number of at most 16 digits")
    s.at = at
    return value


@inline
def _name(text: Array[int], s: Scanner) -> int:
    """Read a word up to its first dot."""
    word = 0
    while text[s.at] > _SPACE and text[s.at] != _DOT and text[s.at] != _EQUALS:
        word = (word << 8 | text[s.at] | _LOWER) & (2**56 - 1)
        s.at += 1
    return word


@inline
def _skip_word(text: Array[int], s: Scanner) -> None:
    while text[s.at] > _SPACE:
        s.at += 1


@inline
def _skip_registers(text: Array[int], s: Scanner) -> None:
    count = _decimal(text, s)
    if not 0 <= count <= MAX_LINE_BYTES:
        raise ValueError("expected a count of registers")
    for _ in range(count):
        _expect_more(text, s)
        _skip_word(text, s)


@inline
def _block(text: Array[int], s: Scanner) -> int:
    x, y, z = _decimal(text, s), _decimal(text, s), _decimal(text, s)
    if not (0 <= x < s.grid_x and 0 <= y < s.grid_y and 0 <= z < s.grid_z):
        raise ValueError("the block lies outside the grid of the header")
    return x + s.grid_x * (y + s.grid_y * z)


@inline
def _warp(text: Array[int], s: Scanner, block: int) -> int:
    warp = _decimal(text, s)
    if not 0 <= warp < s.warps_per_block:
        raise ValueError("the warp lies outside the block size of the header")
    return block * s.warps_per_block + warp


@inline
def _structure(text: Array[int], s: Scanner, word: int) -> None:
    """A line that opens or closes a block or a warp."""
    if not s.grouped:
        raise ValueError("a raw file cannot have lines that group it by block")
    if s.remaining or (s.awaits_count and word != _INSTS):
        raise ValueError("the warp before this line has fewer instructions than its 'insts' line says")
    if word == _BEGIN:
        if s.block != _OUTSIDE:
            raise ValueError("the block before this line has no #END_TB")
        s.block = _UNNAMED
        return
    if s.block == _OUTSIDE or (s.block == _UNNAMED) != (word == _THREAD):
        raise ValueError("a block must open with #BEGIN_TB and one 'thread block' line")
    if word == _END:
        s.block = _OUTSIDE
        return
    while text[s.at] != _EQUALS:
        _expect_more(text, s)
        s.at += text[s.at] != _EQUALS
    s.at += 1
    if word == _THREAD:
        s.block = _block(text, s)
        if s.block <= s.last_block:
            raise ValueError("the block is repeated or out of order")
        s.last_block = s.block
    elif word == _WARP:
        warp = _warp(text, s, s.block)
        if warp <= s.warp:
            raise ValueError("the warp is repeated or out of order")
        s.warp, s.awaits_count = warp, True
    elif word == _INSTS:
        s.remaining = _decimal(text, s)
        if s.remaining < 0 or not s.awaits_count:
            raise ValueError("expected a 'warp' line and then a count of instructions")
        s.awaits_count = False


@inline
def _addresses(text: Array[int], s: Scanner, mask: int, lanes: Any) -> int:
    """Fill in the next row of `lanes`, and give the first address."""
    encoding = _decimal(text, s)
    if not 0 <= encoding <= 2:
        raise ValueError("the address encoding is not 0, 1 or 2")
    address = _hexadecimal(text, s) if encoding or mask else 0
    stride = _decimal(text, s) if encoding == 1 else 0
    first = address
    for lane in range(WARP_SIZE):
        if mask >> lane & 1 and mask & ((1 << lane) - 1):
            if encoding == 0:
                address = _hexadecimal(text, s)
            else:
                address += stride if encoding == 1 else _decimal(text, s)
        lanes[s.accesses, lane] = address
    s.accesses += 1
    return first


@inline
def _window(s: Scanner, address: int) -> int:
    if s.shared_base and 0 <= address - s.shared_base < WINDOW_BYTES:
        return SHARED
    return LOCAL if s.local_base and 0 <= address - s.local_base < WINDOW_BYTES else GLOBAL


@inline
def _mix(digest: int, value: int) -> int:
    digest = (digest ^ value) * 0x2545F4914F6CDD1D
    return digest ^ (digest >> 29 & 2**35 - 1)


@inline
def _tail(text: Array[int], s: Scanner, found: Discovery) -> None:
    found.has_immediate = s.immediates == ALWAYS or (s.immediates == SOMETIMES and _peek(text, s) != _NEWLINE)
    found.immediate = _decimal(text, s) if found.has_immediate else 0
    following = _peek(text, s)
    if following > _NINE:
        s.extended_lines += 1
    elif following != _NEWLINE:
        if s.immediates != NEVER or not found.width:
            raise ValueError("the line has more fields than its counts and mask call for")
        s.overlong_payloads += 1


@inline
def _number(text: Array[int], s: Scanner, found: Discovery, table: Any) -> int:
    """The index of the static instruction, which is known by a 64-bit digest of all that describes it."""
    digest = _mix(_mix(_mix(1, found.pc), found.source_line), found.immediate)
    digest = _mix(digest, found.width * 4 + found.window)
    for at in range(found.start, found.end):
        digest = (digest ^ text[at]) * 0x100000001B3
    digest = _mix(_mix(digest, 0), 0)
    slot = digest & (len(table) - 1)
    while table[slot, 1] and table[slot, 0] != digest:
        slot = (slot + 1) & (len(table) - 1)
    if not table[slot, 1]:
        if s.instructions == MAX_PROGRAM:
            raise ValueError(_TOO_MANY)
        s.instructions += 1
        s.discoveries += 1
        table[slot, 0], table[slot, 1] = digest, s.instructions
    return int(table[slot, 1] - 1)


@inline
def _instruction(text: Array[int], s: Scanner, table: Any, found: Discovery, row: Any, lanes: Any) -> None:
    if s.grouped:
        if not s.remaining:
            raise ValueError("no 'insts' line accounts for this instruction")
        s.remaining -= 1
    else:
        s.warp = _warp(text, s, _block(text, s))
    for _ in range(s.leading - (0 if s.grouped else 4)):
        _decimal(text, s)
    found.line, found.source_line = s.line, _decimal(text, s) if s.line_info else 0
    found.pc = _hexadecimal(text, s)
    _peek(text, s)
    mask_start = s.at
    mask = _hexadecimal(text, s)
    if s.at - mask_start != 8:
        raise ValueError("expected a mask of 8 hexadecimal digits")
    found.start = s.at
    _skip_registers(text, s)
    _expect_more(text, s)
    name = _name(text, s)
    _skip_word(text, s)
    _skip_registers(text, s)
    found.end = s.at
    found.width, found.window = _decimal(text, s), FIXED
    if not 0 <= found.width <= MAX_WIDTH:
        raise ValueError("the width of the access is out of range")
    if found.width:
        first = _addresses(text, s, mask, lanes)
        if name in (_LD, _ST, _ATOM):
            found.window = _window(s, first)
    _tail(text, s, found)
    row.warp, row.instruction = s.warp, _number(text, s, found, table)
    row.mask, row.active, row.addresses, row.inferred = mask, mask, found.width > 0, 0
    s.rows += 1


def _scan(text: Any, scanner: Any, table: Any, discoveries: Any, rows: Any, lanes: Any) -> None:
    """Read lines until the text ends or an output is full. A bad line raises ValueError."""
    s = scanner[0]
    s.rows = s.accesses = s.discoveries = 0
    while s.at < len(text) and s.rows < len(rows) and s.accesses < len(lanes):
        if s.discoveries == len(discoveries):
            return
        line_start, first = s.at, _peek(text, s)
        word_start = s.at
        word = _name(text, s) if first > _NINE or first == _HASH else 0
        s.idle_lines += 1
        if word in (_BEGIN, _END, _THREAD, _WARP, _INSTS):
            _structure(text, s, word)
        elif first != _NEWLINE and first != _HASH and word != _CLUSTER:
            s.at, s.idle_lines = word_start, 0
            _instruction(text, s, table, discoveries[s.discoveries], rows[s.rows], lanes)
        if word == _END:
            s.idle_lines = 0
        while text[s.at] != _NEWLINE:
            s.at += 1
        if s.at - line_start > MAX_LINE_BYTES:
            raise ValueError(LONG_LINE)
        if s.idle_lines > _MAX_IDLE_LINES:
            raise ValueError(_TOO_IDLE)
        s.at += 1
        s.line += 1


scan = cached(_scan, (), _nrt=False, no_cfunc_wrapper=True)
