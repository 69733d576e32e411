"""Runs jobs on this machine's cores. Processes, because a small replay is mostly Python."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice

import loky

from tracekit.errors import ReplayError
from tracekit.study.job import Job, Outcome, run_job

# Each worker has one core to itself.
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_MOST_IN_BATCH = 8


def _run_batch(jobs: list[Job]) -> list[Outcome]:
    return [run_job(job) for job in jobs]


def _pool(workers: int) -> loky.Executor:
    return loky.get_reusable_executor(workers, timeout=60, env=_ONE_THREAD)


def _alone(job: Job, workers: int) -> Outcome:
    try:
        return _pool(workers).submit(run_job, job).result()
    except BrokenExecutor:
        return ReplayError("its process died: a plug-in crashed, or memory ran out")


def run_locally(jobs: dict[str, Job], workers: int | None) -> Iterator[tuple[str, Outcome]]:
    """Yield each job's outcome as it finishes."""
    workers = workers or loky.cpu_count()
    if workers == 1 or len(jobs) == 1:
        yield from ((key, run_job(job)) for key, job in jobs.items())
        return
    waiting, running = deque(jobs), dict[Future[list[Outcome]], list[str]]()
    try:
        while waiting or running:
            try:
                pool = _pool(workers)
                while waiting and len(running) < 3 * workers:
                    # While many jobs wait, a few share one message, and so one copy of their card.
                    keys = list(islice(waiting, 1 + min(_MOST_IN_BATCH - 1, len(waiting) // (32 * workers))))
                    future = pool.submit(_run_batch, [jobs[key] for key in keys])
                    running[future] = [waiting.popleft() for _ in keys]
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcomes = future.result()
                    yield from zip(running.pop(future), outcomes, strict=True)
            except BrokenExecutor:
                # A dead worker takes down every job in flight. One at a time, they show which was to blame.
                suspects, running = [key for keys in running.values() for key in keys], {}
                yield from ((key, _alone(jobs[key], workers)) for key in suspects)
    finally:
        if running:
            _pool(workers).shutdown(kill_workers=True)
