"""Where compiled kernels are kept between runs, and when they are out of date."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching
from numba.core.dispatcher import Dispatcher

from cerlab.core.notices import tell

NOWHERE_TO_KEEP = "No folder can be written to keep compiled code for later runs. Name one in NUMBA_CACHE_DIR."


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """Where no folder can be written, kernels are still read from beside their source, or else compiled each time."""

    @classmethod
    def from_function(cls, py_func: FunctionType, py_file: str) -> "_ReadOnlyLocator":
        return cls(py_func, py_file)


class _Locators(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CacheImpl._locator_classes, _ReadOnlyLocator)  # type: ignore[assignment]


class KernelCache(caching.FunctionCache):
    """Numba's own cache knows only a kernel's file, and would run old code after an upgrade that changes another."""

    _impl_class = _Locators

    @property
    def can_keep(self) -> bool:
        """Whether there is a folder to which compiled code can be written."""
        return not isinstance(self._impl.locator, _ReadOnlyLocator)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        if compiled is None:
            _announce(self.can_keep)
        return compiled

    def _guard_against_spurious_io_errors(self) -> Any:
        return suppress(OSError)  # The disk may be read-only or full.

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _digest(self._py_func)  # type: ignore[no-untyped-call]


@cache  # Once in a process.
def _announce(can_keep: bool) -> None:
    if can_keep:
        tell("cerlab is compiling code that it needs for the first time. That can take half a minute.")
    else:
        tell(f"cerlab is compiling code that it needs. That can take half a minute. {NOWHERE_TO_KEEP}")


@cache
def _digest(function: FunctionType) -> str:
    """Changes with the file of any kernel that the `function` reaches, and with any constant that they read."""
    reached, digest = [function], hashlib.sha256()
    for each in reached:
        digest.update(_source_digest(each.__code__.co_filename))
        for value in _named_by(each):
            if isinstance(value, Dispatcher) and value.py_func not in reached:
                reached.append(value.py_func)
            elif isinstance(value, np.ndarray):
                digest.update(value.tobytes())
            elif isinstance(value, int | float | str | tuple | np.generic):
                digest.update(repr(value).encode())
            elif isinstance(value, type):
                digest.update(repr(getattr(value, "_fields", ())).encode())
    return digest.hexdigest()


@cache
def _source_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _named_by(function: FunctionType) -> Iterator[object]:
    """The globals that a `function` names, and what it may name within our modules among those."""
    names = sorted(set(_names(function.__code__)))
    package = function.__module__.partition(".")[0]
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        yield value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            yield from (vars(value)[name] for name in names if name in vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
