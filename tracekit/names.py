"""Kernel names: demangled, taken apart and shortened."""

import re
from functools import lru_cache
from typing import NamedTuple

import pycxxfilt

# Nsight Compute cuts the first character off "<unnamed>::".
_ANONYMOUS = re.compile(r"(?:\(anonymous namespace\)|<?unnamed>|_GLOBAL__N_\w*)::")
_OPENERS, _CLOSERS = "<([{", ">)]}"


class Signature(NamedTuple):
    """The parts of `scope::function<template>(arguments)`; a part that the name lacks is empty."""

    scope: str
    function: str
    template: str
    arguments: str


@lru_cache(maxsize=4096)
def demangle(name: str) -> str:
    """The C++ name behind a mangled one. Any other name comes back as it is."""
    if not name.startswith("_Z"):
        return name
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def _split_last_group(text: str, closer: str) -> tuple[str, str]:
    """`f<a<b>>` as `f` and `a<b>`."""
    if text.endswith(closer):
        depth = 0
        for at in range(len(text) - 1, 0, -1):
            depth += (text[at] in _CLOSERS) - (text[at] in _OPENERS)
            if depth == 0:
                return text[:at].rstrip(), text[at + 1 : -1].strip()
    return text, ""


@lru_cache(maxsize=4096)
def signature(name: str) -> Signature:
    text = _ANONYMOUS.sub("", demangle(name.strip())).removeprefix("void ")
    text, arguments = _split_last_group(text, ")")
    text, template = _split_last_group(text, ">")
    scope, _, function = text.rpartition("::")
    return Signature(scope, function, template, arguments)


def unqualified(text: str) -> str:
    """`text` without its namespaces."""
    return re.sub(r"\b\w+::", "", text)


def short_name(name: str, width: int = 48) -> str:
    """A name for a table or an axis: the function and its template arguments, in `width` characters."""
    _, function, template, _ = signature(name)
    text = f"{function}<{unqualified(template)}>" if template else function or name
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) <= width:
        return text
    # Library kernels differ at their ends, so the middle goes.
    head = width // 2
    return f"{text[:head]}…{text[len(text) - (width - head - 1) :]}"
