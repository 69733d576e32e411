"""Which launches `--kernel` and `--launches` choose."""

import re
import sys

from tracekit.errors import InputError
from tracekit.names import demangle

_RANGE = re.compile(r"\s*([0-9]{1,18})?\s*(?:(-)\s*([0-9]{1,18})?)?\s*")


class Selection:
    """`kernel` is a regular expression to find in a name. `launches` is `5`, `5-8`, `5-` or `-8`, from 1."""

    def __init__(self, kernel: str | None = None, launches: str | int | None = None) -> None:
        try:
            self.pattern = re.compile(kernel or "")
        except re.error as error:
            raise InputError(f"the kernel pattern {kernel!r} is not a regular expression: {error}") from error
        found = _RANGE.fullmatch("-" if launches is None else str(launches))
        first, dash, last = found.groups() if found else (None,) * 3
        self.numbers = range(int(first or 1), int((last or sys.maxsize - 1) if dash else first or 0) + 1)
        if not self.numbers or self.numbers.start < 1:
            raise InputError(f"cannot read the launches {launches!r}; write 5, 5-8, 5- or -8, counting from 1")

    def has_name(self, name: str) -> bool:
        return bool(self.pattern.search(name) or self.pattern.search(demangle(name)))

    def __call__(self, name: str, number: int) -> bool:
        return number in self.numbers and self.has_name(name)
