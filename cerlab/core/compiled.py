"""Numba, with the signatures of the functions kept for type checking."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, once per installation. Kernels release the GIL, so threads can share the cores."""
    return cast(Function, numba.njit(cache=True, nogil=True)(function))
