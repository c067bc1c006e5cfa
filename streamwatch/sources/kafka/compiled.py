"""Compiles the loops that take a step for each byte or record. Only the process that fetches imports Numba."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba import types

Bytes: TypeAlias = npt.NDArray[np.uint8]
Words: TypeAlias = npt.NDArray[np.uint32]
Function = TypeVar("Function", bound=Callable[..., Any])

BYTES, BUFFER = types.Array(types.uint8, 1, "C", readonly=True), types.uint8[::1]
INTEGER, INTEGERS, TABLE, FLOATS = types.int64, types.int64[::1], types.int64[:, ::1], types.float64[:, ::1]
WORDS = types.uint32[::1]

# Each index is checked, so that a fault in a loop raises an error where it would read past an array.
# Without Numba's runtime the loops cannot allocate, but are spared its counting of references, which costs most.
_OPTIONS = {
    "boundscheck": True,
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def compiled(*arguments: object) -> Callable[[Function], Function]:
    """Compile a function for these types now, or load it from Numba's cache."""

    def compile(function: Function) -> Function:
        try:
            return cast("Function", numba.njit(arguments, cache=True, **_OPTIONS)(function))
        except (RuntimeError, OSError):  # The cache has no folder that can be written to.
            return cast("Function", numba.njit(arguments, **_OPTIONS)(function))

    return compile


def inlined(function: Function) -> Function:
    """Let compiled functions call this one. They have to be in its file, since that alone dates their cache."""
    return cast("Function", numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
