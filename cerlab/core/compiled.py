"""Numba's kernels, made to give way to Ctrl-C, with the signatures of the functions kept for type checking."""

import time
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from cerlab.core.kernel_cache import KernelCache
from cerlab.core.stopping import Stop, check_stop, hears_interrupts, own_stop, stoppable

Function = TypeVar("Function", bound=Callable[..., object])
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

_IS_PLAIN_PYTHON = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
_QUICK_S = 0.05  # A call this short may keep Ctrl-C waiting. Handing it to a thread would cost some 0.1 ms.

# Numba calls this Python function to hand back each array, and crashes if Ctrl-C strikes inside it. Behind a cache,
# which is written in C, it runs only in a kernel's first call, and that is never made on the main thread.
serialize._numba_unpickle = cache(serialize._numba_unpickle)


class _Kernel(CPUDispatcher):
    """A compiled function that runs as `stoppable` work, unless it has been quick on arrays of about that size."""

    _quick_size = -1

    def __call__(self, *args: Any, **named: Any) -> Any:
        if not hears_interrupts():
            check_stop()
        elif (size := _size(args)) > self._quick_size:
            return stoppable(partial(self._timed, size, *args, **named))
        return super().__call__(*args, **named)

    def _timed(self, size: int, /, *args: Any, **named: Any) -> Any:
        began = time.thread_time()
        answer = self(*args, **named)
        if time.thread_time() - began < _QUICK_S:
            self._quick_size = 2 * size
        return answer

    def _compile_for_args(self, *args: Any, **named: Any) -> Any:
        """Numba calls this for arguments of new types, and then calls what it returns with those arguments."""
        if hears_interrupts():
            return lambda *_: stoppable(partial(self, *args, **named))
        return super()._compile_for_args(*args, **named)  # type: ignore[misc]


def _size(values: tuple[Any, ...]) -> int:
    total = 0
    for value in values:
        if isinstance(value, np.ndarray):
            total += value.size
        elif isinstance(value, tuple):
            total += _size(value)
    return total


def _compiled(function: Function, **options: Any) -> Function:
    if _IS_PLAIN_PYTHON:
        return function
    compiled = _Kernel(function, targetoptions={"nopython": True, "nogil": True, **options})
    compiled._cache = KernelCache(function)  # type: ignore[attr-defined, no-untyped-call]
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, once per installation. Kernels release the GIL, so threads can share the cores.

    A kernel's time must follow the size of its arrays. If it does not, as in a search, use `long_kernel`.
    """
    return _compiled(function)


def row_kernel(function: Function) -> Function:
    """A kernel that is called for each row, and makes no array. A division by zero gives inf or NaN, as in NumPy.

    It keeps no reference counts for the arrays that it is passed, which would cost more than its own work.
    """
    return _compiled(function, error_model="numpy", _nrt=False)


def long_kernel(function: Callable[Concatenate[Stop, Arguments], Answer]) -> Callable[Arguments, Answer]:
    """A kernel that may run long on small arrays. Python calls it without its first argument, which is a `Stop`.

    Its outer loop should end when `is_set(stop)`. What it returns then is thrown away.
    """
    compiled = _compiled(function)

    def run(*args: Arguments.args, **named: Arguments.kwargs) -> Answer:
        answer = compiled(own_stop(), *args, **named)
        check_stop()
        return answer

    @wraps(function)
    def call(*args: Arguments.args, **named: Arguments.kwargs) -> Answer:
        return stoppable(partial(run, *args, **named))

    return call


@intrinsic
def _fresh_byte(_: Any, array: Any) -> Any:
    """The array's first byte as it is now. The compiler would read a plain `array[0]` once, before the loop."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load_atomic(data, "monotonic", 1)

    return numba.uint8(array), generate


@row_kernel
def is_set(stop: Stop) -> bool:
    """Whether a `long_kernel` is to end. Asking costs as much as reading a number."""
    return bool(stop[0] if _IS_PLAIN_PYTHON else _fresh_byte(stop))  # type: ignore[call-arg]
