"""What every live feed offers, and the pieces that they share. Their algorithms differ, so there is no base class."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, to_path

Item = TypeVar("Item")
Sink: TypeAlias = Callable[[Item], object] | FilePath  # A function, or the path of a JSON Lines file.


@runtime_checkable
class Feed(Protocol):
    """Recognition on records as they come. What the methods return is each engine's own kind of answer."""

    def push(self, records: Any, /) -> Any:
        """Takes in records. A bad batch is refused whole."""

    def advance(self, time: Any, /) -> Any:
        """Moves the clock on, also while no records come, and gives what that settles."""

    def close(self) -> Any:
        """Ends the feed, and gives what was still waiting. It takes no more records then."""

    @property
    def late(self) -> Any:
        """The records that came too late, or the latest of them."""

    @property
    def late_count(self) -> int:
        """How many records came too late."""


def refuse_if_closed(closed: bool, feed: str) -> None:
    """`feed` is what the user calls it, such as "monitor"."""
    if closed:
        raise DataError(f"The {feed} is closed, so it takes nothing more. Start another.")


class FileSink(Generic[Item]):
    """A JSON Lines file, to which `as_lines` turns each item into whole lines.

    With no `length` it is appended to. With one, whatever lies past that many bytes is replaced at the next write, so
    that a feed that resumes from a checkpoint writes each row once.
    """

    def __init__(self, path: FilePath, as_lines: Callable[[Item], str], length: int | None = None) -> None:
        self.path, self.length, self._as_lines = (
            to_path(path, "A sink that is no function").absolute(),
            length,
            as_lines,
        )

    @property
    def size(self) -> int:
        """The bytes that the file holds now."""
        return self.path.stat().st_size if self.path.exists() else 0

    def __call__(self, item: Item) -> None:
        self.write(self._as_lines(item))

    def write(self, lines: str) -> None:
        """The lines are on the disk when this returns."""
        try:
            with self.path.open("ab") as file:
                if self.length is not None:
                    file.truncate(self.length)
                written = file.write(lines.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise DataError(f"Cannot write to the sink {self.path}: {error.strerror}.") from None
        if self.length is not None:
            self.length += written


def deliveries(arrivals: NDArray[np.int64], queries: Iterable[int]) -> Iterator[NDArray[np.int64]]:
    """For a replay: at each query time, the rows that have arrived since the query before, in order of arrival."""
    order = np.argsort(arrivals, kind="stable")
    in_order, sent = arrivals[order], 0
    for query in queries:
        arrived = int(np.searchsorted(in_order, query, "right"))
        yield order[sent:arrived]
        sent = arrived
