"""Finished replays, a file each, named by a hash of all that went into them."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs
import pyarrow as pa

from tracekit import results
from tracekit.errors import InputError
from tracekit.files import ArrowReader, PathLike, stamped, write_arrow

SCHEMA = stamped(results.SCHEMA.append(pa.field("warnings", pa.list_(pa.string()))), "cached replay", 1)
# These only read results. All the rest of the package can change them.
_DOWNSTREAM = {"analysis", "cli", "measurements", "report", "study"}


@cache
def engine_digest() -> str:
    """A hash of the code that makes and replays traces."""
    package = Path(__file__).parent.parent
    files = (file for file in package.rglob("*.py") if file.relative_to(package).parts[0] not in _DOWNSTREAM)
    texts = (file.read_text(encoding="utf-8") for file in sorted(files, key=Path.as_posix))
    return hashlib.sha256("".join(texts).encode()).hexdigest()


class Cache:
    """Files appear whole or not at all, so runs may share the folder and may be killed."""

    def __init__(self, folder: PathLike | None) -> None:
        default = os.environ.get("TRACEKIT_CACHE") or platformdirs.user_cache_path("tracekit") / "results"
        self.folder = Path(folder or default).absolute() / engine_digest()[:16]

    def path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.arrow"

    def get(self, key: str) -> pa.Table | None:
        """None also for a damaged entry, which the next `put` replaces."""
        try:
            return ArrowReader(self.path(key), SCHEMA).table()
        except InputError:
            return None

    def put(self, key: str, table: pa.Table) -> None:
        with write_arrow(self.path(key), SCHEMA) as writer:
            for batch in table.to_batches():
                writer.write(batch)
