"""Numba, with the signatures of the functions kept for type checking."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, once per installation. Kernels release the GIL, so threads can share the cores."""
    return cast(Function, numba.njit(cache=True, nogil=True)(function))


def row_kernel(function: Function) -> Function:
    """A kernel that is called for each row, and makes no array. A division by zero gives inf or NaN, as in NumPy.

    It keeps no reference counts for the arrays that it is passed, which would cost more than its own work.
    """
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
    return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
