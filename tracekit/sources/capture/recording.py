"""Runs a program with the injected library, and reads what that wrote.

A recording is a folder. For launch N it holds the library's N.launch, N.events and N.patterns, a listing
named in N.launch, and N.counts once the counting run is done. Nothing after that needs a GPU.
"""

import hashlib
import os
import signal
import socketserver
import struct
import subprocess
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tracekit.errors import InputError
from tracekit.sources.capture.build import Injection
from tracekit.sources.capture.cubin import Cubin
from tracekit.trace.chunk import WARP_SIZE

# Keep in step with arena.h and events.h.
ENTER, PASS, CALL, GLOBAL, SHARED, LOCAL, COPY_TARGET, BARRIER, EXIT = range(9)
EVENT = np.dtype(
    [
        ("pc", "u8"),
        ("base", "i8"),
        ("warp", "u4"),
        ("mask", "u4"),
        ("pattern", "u4"),
        ("kind_and_ticks", "u4"),
    ]
)


class RecordedLaunch:
    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        self.facts: dict[str, list[str]] = defaultdict(list)
        for line in self.path("launch").read_text().splitlines():
            key, _, value = line.partition(" ")
            self.facts[key].append(value)
        self.name = self.facts["name"][0]

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.number}.{suffix}"

    def add(self, key: str, value: object) -> None:
        line = " ".join(str(value).split())
        self.facts[key].append(line)
        with self.path("launch").open("a") as file:
            file.write(f"{key} {line}\n")

    def integer(self, key: str) -> int:
        return int(self.facts[key][0])

    def dimensions(self, key: str) -> tuple[int, int, int]:
        x, y, z = (max(int(size), 1) for size in self.facts[key][0].split())
        return x, y, z

    def events(self) -> NDArray[np.void]:
        return np.fromfile(self.path("events"), EVENT)

    def patterns(self) -> NDArray[np.int64]:
        return np.fromfile(self.path("patterns"), np.int64).reshape(-1, WARP_SIZE)

    def functions(self) -> dict[str, range]:
        """Where the kernel, which comes first, and its module's device functions were loaded."""
        rows = (line.split(" ", 2) for line in self.facts["function"])
        return {name: range(int(start), int(start) + int(size)) for start, size, name in rows}


def launches_in(folder: Path) -> list[RecordedLaunch]:
    return [RecordedLaunch(folder, number) for number in sorted(int(p.stem) for p in folder.glob("*.launch"))]


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:  # Ctrl-C ends the program, not the capture
            process.terminate()
            return -signal.SIGINT


def record(
    command: Sequence[str],
    folder: Path,
    injection: Injection,
    wanted: Callable[[str, int], bool],
    buffer_mib: int,
) -> tuple[int, list[str], int]:
    """The program's exit status, the names of all its launches, and how many processes made them."""
    names: list[str] = []
    processes = set()
    lock = threading.Lock()

    class Numbering(socketserver.StreamRequestHandler):
        """Numbers launches here, so that the program's child processes share one sequence."""

        def handle(self) -> None:
            for line in self.rfile:
                name = line.decode(errors="replace").strip()
                with lock:
                    names.append(name)
                    processes.add(self)
                    number = len(names)
                self.wfile.write(struct.pack("q", number if wanted(name, number) else 0))

    environment = os.environ | {
        "CUDA_INJECTION64_PATH": str(injection.library),
        "TRACEKIT_PATCHES": str(injection.patches),
        "TRACEKIT_FOLDER": str(folder),
        "TRACEKIT_BUFFER_BYTES": str(buffer_mib << 20),
    }
    try:
        with socketserver.ThreadingUnixStreamServer(str(folder / "socket"), Numbering) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                return _run(command, environment), names, len(processes)
            finally:
                server.shutdown()
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror or error}") from error


def disassemble(launches: Sequence[RecordedLaunch]) -> None:
    """Give each launch the listings of the functions that it ran, or an error."""
    cubin = cache(Cubin)

    @cache
    def listing(path: Path, function: str) -> str:
        text = cubin(path).listing(function)
        name = f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.sass"
        path.with_name(name).write_text(text)
        return name

    def complete(same_kernel: list[RecordedLaunch]) -> None:
        for launch in same_kernel:
            try:
                path, functions = launch.folder / launch.facts["cubin"][0], launch.functions()
                pcs = np.unique(launch.events()["pc"]).tolist()
                if launch.name not in functions or not pcs:
                    raise InputError("the Compute Sanitizer could not instrument it")
                launch.add("registers", cubin(path).registers(launch.name))
                launch.add("static_shared", cubin(path).shared_bytes(launch.name))
                for name, span in functions.items():
                    if name == launch.name or any(pc in span for pc in pcs):
                        launch.add("listing", listing(path, name))
            except InputError as error:
                launch.add("error", error)

    kernels = defaultdict(list)
    for launch in launches:
        kernels[launch.name].append(launch)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(complete, kernels.values()))
