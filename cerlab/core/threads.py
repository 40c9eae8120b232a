"""Work that releases the GIL, spread over as many threads as Polars uses."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import polars as pl

from cerlab.core.stopping import awaited, check_stop, new_stop, started

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_parallel(work: Callable[[Item], Answer], items: Sequence[Item], *, worthwhile: bool = True) -> list[Answer]:
    """`work` applied to each item, in order. After an error or Ctrl-C, the other threads stop too."""
    helpers = min(pl.thread_pool_size(), len(items)) - 1
    if not worthwhile or helpers < 1:
        return [work(item) for item in items]
    answers: dict[int, Answer] = {}
    numbers = iter(range(len(items)))

    def drain() -> None:
        for number in numbers:
            check_stop()
            answers[number] = work(items[number])

    stop = new_stop()
    try:
        others = [started(drain, stop) for _ in range(helpers)]
        drain()  # The caller takes its share, which spares waking a thread for each answer.
        for other in others:
            awaited(other)
    finally:
        stop[0] = True
    return [answers[number] for number in range(len(items))]


@contextmanager
def single_threaded_children() -> Iterator[None]:
    """Processes started meanwhile use one thread. They must inherit that: they may import Polars before anything."""
    pl.thread_pool_size()  # This process settles its own number first.
    before = os.environ.get("POLARS_MAX_THREADS")
    os.environ["POLARS_MAX_THREADS"] = "1"
    try:
        yield
    finally:
        os.environ.pop("POLARS_MAX_THREADS", None)
        os.environ.update({"POLARS_MAX_THREADS": before} if before else {})
