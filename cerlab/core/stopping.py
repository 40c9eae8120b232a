"""Ctrl-C and the Stop button during compiled work.

Python hears them only in the main thread, and only between its own instructions. So work that may take long runs on
another thread while the main one waits. When that wait is interrupted, the work is told to stop and left behind.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Answer = TypeVar("Answer")
Stop: TypeAlias = NDArray[np.bool_]  # One flag, in an array so that a running kernel can see it change.

_PATIENCE_S = 0.1  # A wait on Windows, or one interrupted by `interrupt_main`, notices only when it times out.
_stop: ContextVar[Stop | None] = ContextVar("stop", default=None)


def new_stop() -> Stop:
    return np.zeros(1, np.bool_)


def own_stop() -> Stop:
    """The flag that tells the work of this thread to stop."""
    stop = _stop.get()
    return new_stop() if stop is None else stop


def check_stop() -> None:
    """Ends work that was left behind."""
    stop = _stop.get()
    if stop is not None and stop[0]:
        raise KeyboardInterrupt


def hears_interrupts() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def started(work: Callable[[], Answer], stop: Stop) -> Future[Answer]:
    """Begins `work` on a thread of its own. Once `stop` is set, it ends at its next kernel."""
    future: Future[Answer] = Future()

    def run() -> None:
        _stop.set(stop)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    # No daemon: a process that ended under a running compiler could crash.
    threading.Thread(target=copy_context().run, args=(run,), name="cerlab").start()
    return future


def awaited(future: Future[Answer]) -> Answer:
    while not future.done():
        wait([future], _PATIENCE_S)
        check_stop()
    return future.result()


def stoppable(work: Callable[[], Answer]) -> Answer:
    """The answer of `work`, or at once a `KeyboardInterrupt` at Ctrl-C, even inside a long call to a library.

    That call then runs to its end unseen, so `work` must not change anything that outlives it.
    """
    if not hears_interrupts():
        return work()
    stop = new_stop()
    try:
        return awaited(started(work, stop))
    finally:
        stop[0] = True
