"""Work that releases the GIL, spread over as many threads as Polars uses."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_parallel(work: Callable[[Item], Answer], items: Sequence[Item], *, worthwhile: bool = True) -> list[Answer]:
    """`work` applied to each item, in order."""
    helpers = min(pl.thread_pool_size(), len(items)) - 1
    if not worthwhile or helpers < 1:
        return [work(item) for item in items]
    answers: dict[int, Answer] = {}
    numbers = iter(range(len(items)))

    def drain() -> None:
        for number in numbers:
            answers[number] = work(items[number])

    # The caller takes its share, which spares waking a thread for each answer.
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(drain) for _ in range(helpers)]
        drain()
        for other in others:
            other.result()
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
