"""Streams a trace's text, plain or xz, in blocks of whole lines."""

import lzma
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from tracekit.errors import InputError
from tracekit.trace.limits import MAX_LINE_BYTES, MAX_TEXT_BYTES

_BLOCK_BYTES = 2**20
LONG_LINE = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"


class LineError(Exception):
    """Something is wrong `ahead` lines past the one that its reader has reached."""

    def __init__(self, cause: str, ahead: int = 0) -> None:
        super().__init__(cause)
        self.ahead = ahead


def text_blocks(path: Path, progress: Callable[[float], None] = lambda done: None) -> Iterator[bytes]:
    """Blocks of about a megabyte that end with a line end; only the last may lack one."""
    pending, total = bytearray(), 0
    try:
        with (
            open(path, "rb") as stored,
            lzma.open(stored) if path.suffix.lower() == ".xz" else stored as file,
        ):
            size = os.fstat(stored.fileno()).st_size
            while piece := file.read1(_BLOCK_BYTES):
                pending += piece
                total += len(piece)
                if total > MAX_TEXT_BYTES:
                    raise LineError(f"the text is longer than the limit of {MAX_TEXT_BYTES >> 30:,} GiB")
                if len(pending) >= _BLOCK_BYTES:
                    end = pending.rfind(b"\n") + 1
                    if end:
                        yield bytes(pending[:end])
                    del pending[:end]
                    if len(pending) > MAX_LINE_BYTES:
                        raise LineError(LONG_LINE)
                    progress(stored.tell() / size if size else 0)
    except (EOFError, lzma.LZMAError) as error:
        cause = "cut short" if isinstance(error, EOFError) else f"damaged ({error})"
        raise LineError(f"the xz file is {cause}", pending.count(b"\n")) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if pending:
        yield bytes(pending)
