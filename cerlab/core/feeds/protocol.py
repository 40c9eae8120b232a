"""The methods of a live feed, and the lock under which they run."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar, cast, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.feeds.records import Records
from cerlab.core.feeds.sinks import json_rows
from cerlab.core.files import FilePath
from cerlab.core.results import BaseResult

Method = TypeVar("Method", bound=Callable[..., Any])


class Lock:
    """Lets one thread at a time use a feed. The thread that holds it may take it again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *failure: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()  # A copy of a feed has a lock of its own.


def locked(method: Method) -> Method:
    """Runs a feed's method while it holds the feed's `lock`."""

    @wraps(method)
    def holding(feed: Any, /, *args: Any, **options: Any) -> Any:
        with feed.lock:
            return method(feed, *args, **options)

    return cast(Method, holding)


class Traits(NamedTuple):
    """What `cerlab.follow` must know of a feed.

    Attributes:
        rows: How its source is read: as `read_table`, `read_gps` or `read_rfid` would.
        time_fields: The names that a record's time keeps. Any other becomes `time`.
        needs_clock: Whether only `advance` moves its clock.
        result: Gives its episodes so far, if it keeps any.
        messages: Turns the answer that it has just given into JSON objects.
    """

    rows: Literal["records", "fixes", "reads"] = "records"
    time_fields: Collection[str] = ()
    needs_clock: bool = False
    result: Callable[[], BaseResult] | None = None
    messages: Callable[[Any], list[str]] = json_rows


@runtime_checkable
class Feed(Protocol):
    """Recognition on records as they come. What the methods return is each engine's own kind of answer.

    Attributes:
        lock: Every method holds it. `with feed.lock:` keeps other threads out between several calls.
        extra: Frames of the user's own, such as a position in the source. `save` stores them and `load` restores them.
        accepted: How many of its records the last `take` accepted.
    """

    lock: Lock
    extra: dict[str, pl.DataFrame]
    accepted: int

    @property
    def traits(self) -> Traits:
        """How it differs from the other feeds."""

    def push(self, records: Any, /) -> Any:
        """Takes in records. A bad batch is refused whole."""

    def take(self, records: Records, /) -> Any:
        """Takes in a source's records, sets the bad ones aside, and moves the clock as far as the rest bear out.

        If an open feed raises, as when its sink fails, it has the records. `take([])` tries the rest again.
        """

    def advance(self, time: Any, /) -> Any:
        """Moves the clock on, also while no records come, and gives what that settles.

        A time that has passed changes nothing. A feed ignores it, or raises a `PassedTimeError`.
        """

    def close(self) -> Any:
        """Ends the feed, and gives what was still waiting. It takes no more records then."""

    def save(self, path: FilePath, extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically."""

    @classmethod
    def load(cls, path: FilePath, /, *args: Any, **options: Any) -> Self:
        """The feed as it was saved. What a checkpoint cannot hold, such as a sink, is given again."""

    @property
    def late(self) -> Any:
        """The records that came too late, or the latest of them."""

    @property
    def late_count(self) -> int:
        """How many records came too late."""

    @property
    def set_aside(self) -> pl.DataFrame:
        """The records that could not be used, and those that are `held` until their time comes."""


def refuse_if_closed(closed: bool, feed: str) -> None:
    """`feed` is what the user calls it, such as "monitor"."""
    if closed:
        raise DataError(f"The {feed} is closed, so it takes nothing more. Start another.")


def deliveries(arrivals: NDArray[np.int64], queries: Iterable[int]) -> Iterator[NDArray[np.int64]]:
    """For a replay: at each query time, the rows that have arrived since the query before, in order of arrival."""
    order = np.argsort(arrivals, kind="stable")
    in_order, sent = arrivals[order], 0
    for query in queries:
        arrived = int(np.searchsorted(in_order, query, "right"))
        yield order[sent:arrived]
        sent = arrived
