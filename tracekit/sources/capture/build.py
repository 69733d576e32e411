"""Compiles the injected library with the user's toolkit, once."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tracekit.errors import InputError
from tracekit.files import atomic_output
from tracekit.toolkit import run_tool, toolkit_roots

_SOURCES = Path(__file__).parent
_OLDEST_ARCHITECTURE = 70


class Injection(NamedTuple):
    library: Path
    patches: Path


def _sanitizer() -> tuple[Path, Path]:
    """The folders of the Compute Sanitizer API's headers and library."""
    for root in toolkit_roots():
        for home, library in ((root / "compute-sanitizer",) * 2, (root, root / "lib")):
            if (home / "include/sanitizer.h").exists() and (library / "libsanitizer-public.so").exists():
                return home / "include", library
    raise InputError(
        "the Compute Sanitizer API (sanitizer.h, libsanitizer-public.so) was not found. It comes with the "
        "CUDA toolkit: set CUDA_HOME, or pip install nvidia-cuda-sanitizer-api"
    )


def _compile(target: Path, options: list[str]) -> None:
    if not target.exists():
        with atomic_output(target) as scratch:
            run_tool("nvcc", *options, "-o", scratch)


def build(architectures: Iterable[int]) -> Injection:
    wanted = sorted(number for number in set(architectures) if number >= _OLDEST_ARCHITECTURE)
    if not wanted:
        raise InputError("capture needs a GPU of compute capability 7.0 (Volta) or later")
    version = run_tool("nvcc", "--version")
    headers, libraries = _sanitizer()
    common = ["-std=c++17", "-O2", f"-I{headers}"]
    host = [*common, str(_SOURCES / "inject.cpp"), "-shared", "-cudart=none", "-Xcompiler=-fPIC"]
    host += [f"-L{libraries}", "-lsanitizer-public", f"-Xlinker=-rpath={libraries}"]
    # The program may bring an older C++ library than the compiler's, as conda environments do.
    host += ["-Xcompiler=-static-libstdc++", "-Xlinker=--exclude-libs=ALL"]
    device = [*common, str(_SOURCES / "patches.cu"), "--fatbin", "--compile-as-tools-patch"]
    device += [f"-gencode=arch=compute_{number},code=sm_{number}" for number in wanted]

    sources = [
        path.read_text() for path in sorted(_SOURCES.iterdir()) if path.suffix in (".h", ".cu", ".cpp")
    ]
    key = hashlib.sha256(repr((version, host, device, sources)).encode()).hexdigest()[:16]
    cache = platformdirs.user_cache_path("tracekit") / f"capture-{key}"
    injection = Injection(cache / "libtracekit-inject.so", cache / "patches.fatbin")
    with ThreadPoolExecutor() as pool:
        list(pool.map(_compile, injection, (host, device)))
    return injection
