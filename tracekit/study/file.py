"""Reads a study file."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from tracekit.errors import InputError, unknown
from tracekit.files import PathLike
from tracekit.study.schema import Entry, Replays, Several, option

MOST_BYTES = 10 << 20
E = TypeVar("E", bound=Entry)


class Outline(Entry):
    """A study file. Any key of a `[[replays]]` table may also stand at the top, as a default for them all."""

    title: str = option("", "the report's title; default: the file's name")
    description: str = option("", "a paragraph on what the study asks")
    replays: Several[dict[str, Any]] = option([], "grids of replays")
    sections: Several[dict[str, Any]] | None = option(
        None, "the report's sections; default: those that apply"
    )


@dataclass(frozen=True)
class Study:
    title: str
    folder: Path
    replays: list[Replays]
    sections: list[dict[str, Any]] | None = None
    description: str = ""
    file: Path | None = None
    text: str = field(default="", repr=False)

    def checked(self, model: type[E], table: Mapping[str, Any], header: str = "", index: int = 0) -> E:
        """Validate the `index`th `[[header]]` table, and say where in the file it is wrong."""
        try:
            return model.model_validate(table)
        except ValidationError as invalid:
            error = invalid.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        if error["loc"]:
            key = str(error["loc"][0])
            got = "" if error["type"] == "value_error" else f" (got {error['input']!r:.60})"
            message = f"{key} is missing" if error["type"] == "missing" else f"{key}: {message}{got}"
        else:
            key = next(iter(re.findall(r"key '(.*?)'", message)), "")
        raise InputError(f"{self.place(header, index, key)}{message}")

    def place(self, header: str, index: int, key: str = "") -> str:
        """The opening of a message about a key of the `index`th `[[header]]` table."""
        if not self.file:
            return ""
        flags = re.IGNORECASE | re.MULTILINE
        starts = [found.start() for found in re.finditer(rf"^ *\[\[? *{header}? *\]", self.text, flags)]
        start = starts[index] if header and index < len(starts) else 0
        spelling = re.escape(key.removesuffix("s")).replace("_", "[-_]")
        assignment = re.compile(rf"^[ \t]*(\[\w+\.)?\"?{spelling}s?\"?[ \t]*[=.\]]", flags)
        end = starts[index + 1] if header and index + 1 < len(starts) else len(self.text)
        found = key and (assignment.search(self.text, start, end) or assignment.search(self.text))
        line = self.text.count("\n", 0, found.start() if found else start) + 1
        return f"{self.file}, line {line}: "


def _parse(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: a study file may hold {MOST_BYTES >> 20} MB at most")
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: a study file must be saved as UTF-8 text ({error.reason})") from error
    except RecursionError as error:
        raise InputError(f"{path}: its lists or tables are nested too deeply") from error
    except ValueError as error:
        hint = "text goes in straight quotes, paths use /, and numbers a decimal point"
        raise InputError(f"{path}: not valid TOML: {error}; {hint}") from error


def read_study(path: PathLike) -> Study:
    """Read and check a study file. This runs none of the plug-ins that it names."""
    file = Path(path)
    text, table = _parse(file)
    bare = Study(file.stem, file.parent, [], file=file, text=text)
    for key in table:
        if not (Outline.field_for(key) or Replays.field_for(key)):
            error = unknown("key", key, [*Outline.model_fields, *Replays.model_fields])
            raise InputError(f"{bare.place('', 0, key)}{error}")
    defaults = {key: table.pop(key) for key in list(table) if not Outline.field_for(key)}
    outline = bare.checked(Outline, table)
    replays: list[Replays] = []
    for index, own in enumerate(outline.replays or ([{}] if defaults else [])):
        given = set(map(Replays.field_for, own))
        inherited = {key: value for key, value in defaults.items() if Replays.field_for(key) not in given}
        group = bare.checked(Replays, inherited | own, "replays", index)
        if group.name and group.name in [earlier.name for earlier in replays]:
            raise InputError(f"{bare.place('replays', index, 'name')}two tables are named {group.name!r}")
        unnamed = f"replays {index + 1}" if len(outline.replays) > 1 else ", ".join(group.gpus)
        replays.append(group.model_copy(update={"name": group.name or unnamed}))
    if not (replays or outline.sections):
        raise InputError(f"{file}: a study needs `sources` and `gpus`, or [[sections]]")
    return Study(
        outline.title or file.stem, file.parent, replays, outline.sections, outline.description, file, text
    )
