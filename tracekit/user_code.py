"""Runs a Python file that the user named: a plug-in or a generator."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from tracekit.errors import InputError


def place_of(error: Exception, path: str | None) -> str | None:
    """The file and its last line that `error` passed through, if it did."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    return f"{path}, line {lines[-1]}" if lines else None


def load_file(path: str) -> ModuleType:
    """The file as a module. It runs again only when its content changes."""
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    name = f"tracekit_user_{hashlib.sha256(path.encode() + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = path
        try:
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{place_of(error, path) or path}: {type(error).__name__}: {error}") from error
    return sys.modules[name]
