"""Finds the tables in a text file, among titles, empty rows and a program's own output."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tracekit.errors import InputError

MAX_FILE_BYTES = 256 * 2**20
MAX_LINE_CHARACTERS = 4 * 2**20
SEPARATORS = ",;\t|"
# A row may also begin with a number sign because its first cell is a spreadsheet's error.
_COMMENT = re.compile(r"#(?!\d|N/A|DIV/0!|(NAME|NULL|NUM|REF|VALUE)[!?])")
_LOG_LINE = re.compile(r"""["'\s,;]*==(\w+)==""")


@lru_cache(maxsize=16_384)
def column_key(header: str) -> str:
    """A header without its letter case and spacing: `Kernel Name` is `kernel_name`."""
    return "_".join(unicodedata.normalize("NFKC", header).lower().lstrip("#").split())


def read_lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    if text.startswith(("ARROW1", "PAR1")):
        raise InputError(f"{path}: not a file of measurements; open a sweep with polars or `tracekit energy`")
    if "\0" in text:
        raise InputError(
            f"{path}: not UTF-8 text; save it as UTF-8 CSV (for a .ncu-rep file: ncu --import FILE --csv)"
        )
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}:{number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return lines


def split_line(line: str, separator: str) -> list[str]:
    """The cells of a line that may not be CSV at all."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def split_header(line: str) -> tuple[str, list[str]]:
    """The separator that gives a line the most cells, and those cells."""
    splits = ((separator, split_line(line, separator)) for separator in SEPARATORS)
    return max(splits, key=lambda split: len(split[1]))


def is_log(line: str) -> bool:
    """Whether a profiler wrote this line about itself."""
    return _LOG_LINE.match(line) is not None


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Sheet:
    """A header and the lines under it."""

    source: str
    line: int
    separator: str
    headers: list[str]
    body: list[str]

    def __post_init__(self) -> None:
        self.keys = [column_key(header) for header in self.headers]
        self._places = {key: place for place, key in reversed(list(enumerate(self.keys)))}

    def has(self, *keys: str) -> bool:
        return all(key in self._places for key in keys)

    def get(self, row: Row, *keys: str) -> str:
        """The row's cell under the first of `keys` that is a column; empty if none is."""
        for key in keys:
            if key in self._places:
                return row.cells[self._places[key]]
        return ""

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.source}:{line}: {cause}")

    def rows(self, needed: int | None = None) -> Iterator[Row]:
        """The rows, padded to the header's width. Each must have `needed` cells: all, by default."""
        width = len(self.headers)
        if needed is None:
            needed = max(place for place, header in enumerate(self.headers) if header) + 1
        lines = (
            "\n" if is_log(line) or _COMMENT.match(line) else f"{line.rstrip(' ')}\n" for line in self.body
        )
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        while True:
            line = self.line + reader.line_num + 1
            try:
                raw = next(reader, None)
            except csv.Error as error:
                raise self.error(line, f"not CSV ({error})") from error
            if raw is None:
                return
            if raw and raw[-1].endswith("\n"):
                raise self.error(line, "a quote is never closed; is the file cut short?")
            cells = [cell.strip() for cell in raw]
            is_remark = len(cells) == 1 < needed and not cells[0][:1].isdigit()
            if not any(cells) or is_remark or cells == self.headers:
                continue
            if len(cells) < needed or any(cells[width:]):
                hint = "is it cut short?" if len(cells) < needed else "quote cells that hold the separator"
                raise self.error(line, f"{len(cells)} cells under a header of {width}; {hint}")
            yield Row(line, cells[:width] + [""] * (width - len(cells)))
