"""The Numba decorator of the trace and import code.

Numba's cache misses edits to callees in other files, so compiled functions call only within their own file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    try:
        return cast(Function, njit(cache=True, boundscheck=True)(function))
    except RuntimeError:  # there is no writable place for the cache
        return cast(Function, njit(boundscheck=True)(function))
