"""Runs jobs on a Dask cluster. Traces and plug-ins travel with them, so no file system need be shared."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tracekit.errors import InputError, ReplayError
from tracekit.files import atomic_output
from tracekit.study.cache import engine_digest
from tracekit.study.job import Job, Outcome, run_job

CONNECT_SECONDS = 15


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask: pip install 'dask[distributed]'") from error
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tracekit-worker-")


def _run_remotely(job: Job, digest: str, contents: dict[str, bytes]) -> Outcome:
    if digest != engine_digest():
        return InputError("a worker has another version of tracekit; install the same one everywhere")
    named = dict(job.named)
    for role, content in contents.items():
        copy = Path(_scratch().name, named[role].digest, Path(named[role].file or "").name)
        if not copy.exists():
            with atomic_output(copy) as scratch:
                scratch.write_bytes(content)
        named[role] = named[role]._replace(file=copy)
    return run_job(job._replace(named=named))


def run_on_cluster(jobs: dict[str, Job], client: Any) -> Iterator[tuple[str, Outcome]]:
    """Yield each job's outcome as it finishes. Dask runs a dead worker's jobs again."""
    from distributed import as_completed

    # A task, where scattered data would be lost with the worker that held it.
    sent = cache(lambda file: client.submit(bytes, file.read_bytes(), pure=False))
    keys = {}
    finished = as_completed(loop=client.loop)
    for key, job in jobs.items():
        contents = {role: sent(named.file) for role, named in job.named.items() if named.file}
        future = client.submit(_run_remotely, job, engine_digest(), contents, pure=False)
        keys[future.key] = key
        finished.add(future)
    for future in finished:
        try:
            outcome = future.result()
        except Exception as error:
            outcome = ReplayError(f"the cluster could not run it: {type(error).__name__}: {error}")
        future.release()
        yield keys[future.key], outcome
