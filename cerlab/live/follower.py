"""A feed that is driven from a source in the background."""

import atexit
import io
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl

from cerlab.core.errors import CerlabError, CerlabWarning, DataError, counted, warn
from cerlab.core.feeds import Feed
from cerlab.core.files import FilePath, to_path
from cerlab.core.results import BaseResult
from cerlab.core.time import Duration, Time, to_timedelta
from cerlab.live import places
from cerlab.live.addresses import Secret, Topic, concealed
from cerlab.live.driver import Driver, Plan
from cerlab.live.outbox import SENDING
from cerlab.live.senders import Destination, sender_to
from cerlab.live.shaping import Prepare, as_signals

_GLANCE_S = 0.05  # A wait hears Ctrl-C only between steps on Windows and in a notebook, so it is made of short ones.
_SHORTEST_PAUSE_S = 0.01
_FAREWELL_S = 5  # How long the end waits for messages that are on their way, in or out.

_running: list["Follower"] = []


def follow(
    feed: Feed,
    source: FilePath | Topic,
    *,
    checkpoint: FilePath | None = None,
    to: Destination | Sequence[Destination] | None = None,
    every: Duration = "1s",
    clock: Callable[[], Time] | None = None,
    by: str | Literal[False] | None = None,
    topic_field: str | None = None,
    keep_repeats: bool = False,
    prepare: Prepare | None = None,
    **hints: Any,
) -> "Follower":
    r"""Drives a feed from a growing file or an MQTT topic, in the background. A script then calls `.wait()`.

    Args:
        feed: A `Monitor`, a `fleet.Monitor`, a pipeline's stream, a watch or a `Ranker`. One that has followed this
            source before goes on where it was, also after `save` and `load`.
        source: The path of a CSV or JSON Lines file, "mqtt://host/topic", "mqtts://host/topic", or a `live.Topic`.
        checkpoint: A file to which the feed is saved after every reading, before anything is acknowledged or sent.
        to: Where changes and alerts go, as JSON objects: the address of a topic or a webhook, a `live.Topic` or
            `live.Webhook`, a JSON Lines file, a function that takes a dict, or a list of these. Failures are retried.
        every: The pause between readings. It is cut short when a broker waits for acknowledgments.
        clock: A function that gives the present, such as `lambda: datetime.now(UTC)`, so that time also passes while
            the source is silent. By default only the records move the clock.
        by: For a `Monitor`, makes a signal of each field, as `cerlab.signals` does. It is the field that names the
            entity, or False if there is one entity.
        topic_field: A field to add to each message, with what the topic's wildcards stand for, such as "vehicle".
        keep_repeats: Whether a message counts even if it equals an earlier one on its topic in every byte, and so in
            its time. By default it is taken for one that a device has sent again.
        prepare: A function that turns each record, a dict, into the one that the feed takes, a list of them, or None.
        hints: Those of `read_table`, such as `zone=`. A fleet takes those of `read_gps`, a raw log of `read_rfid`.

    Returns:
        The running `Follower`, once it has made its first reading.

    Examples:
        >>> from pathlib import Path
        >>> import cerlab
        >>> _ = Path("brake.jsonl").write_text('{"time": 4, "vehicle": "van", "force": 5}\n')
        >>> rules = cerlab.Rules("happensAt(hard(V), T) :- happensAt(brake(V, Force), T), Force > 3.")
        >>> monitor = cerlab.Monitor(rules, window=10)
        >>> follower = cerlab.follow(monitor, "brake.jsonl")
        >>> follower.close()  # Until this call, it would also read the lines that are added.
        >>> monitor.result["hard"].rows()
        [('van', 4)]
    """
    source, to = concealed(source), concealed(to)
    if not isinstance(feed, Feed):
        raise DataError(f"follow takes a monitor, a stream, a watch or a ranker first, not {type(feed).__name__}.")
    for name, function in {"clock": clock, "prepare": prepare}.items():
        if not (function is None or callable(function)):
            raise DataError(f"{name}= takes a function, not {type(function).__name__}.")
    destinations = [] if to is None else to if isinstance(to, list) else [to]
    plan = Plan(
        source=source_of(source),
        checkpoint=None if checkpoint is None else to_path(checkpoint, "checkpoint").absolute(),
        senders=[sender_to(destination) for destination in destinations],
        clock=clock,
        preparations=[step for step in (prepare, None if by is None else as_signals(by)) if step],
        topic_field=topic_field,
        keep_repeats=keep_repeats,
        hints=hints,
    )
    _check_free(feed, plan)
    return Follower(feed, plan, pause_of(every))


def source_of(source: object) -> Path | Topic:
    """The topic or absolute path that a `source` names, once it has been `concealed`."""
    if isinstance(source, Secret):
        return Topic(source)
    return source if isinstance(source, Topic) else to_path(source, "The source").absolute()


def pause_of(every: Duration) -> float:
    """The seconds between readings."""
    return max(to_timedelta(every, "every").total_seconds(), _SHORTEST_PAUSE_S)


def followers() -> list["Follower"]:
    """The followers that are running, such as one whose variable a notebook's cell has overwritten.

    Returns:
        A list, in the order in which they began.
    """
    return list(_running)


def _check_free(feed: Feed, plan: Plan) -> None:
    advice = "Stop it first; cerlab.live.followers() lists those that are running."
    for other in followers():
        if other.feed is feed and other.source == str(plan.source):
            raise DataError(f"This feed follows {plan.source} already. {advice}")
        if other.feed is not feed and plan.checkpoint and other.checkpoint == plan.checkpoint:
            raise DataError(f"Another follower saves to {plan.checkpoint}. {advice}")
    if plan.checkpoint and plan.checkpoint.exists() and not places.has_places(feed):
        raise DataError(
            f"{plan.checkpoint} exists, and this feed has followed nothing yet. To go on, make the feed with "
            f"{type(feed).__name__}.load. To begin anew, delete the file or name another."
        )
    if str(plan.source) in [sender.name for sender in plan.senders]:
        raise DataError(f"{plan.source} is both the source and a destination.")


class Follower:
    """What `follow` returns. As a context manager, it stops at the end.

    Args:
        feed, plan: What is driven, and how.
        pause: The seconds between readings.

    Attributes:
        feed: The feed, which may be read and used meanwhile.
        source: The source's path or address, without its login.
        checkpoint: The path of the checkpoint, if any.
        error: What has ended the following, if anything has.
    """

    def __init__(self, feed: Feed, plan: Plan, pause: float) -> None:
        self.feed, self.source, self.checkpoint = feed, str(plan.source), plan.checkpoint
        self.error: Exception | None = None
        self._plan, self._pause = plan, pause
        self._rounds = self._last_quiet = 0  # The rounds so far, and the last of them that found nothing new.
        self._stopping, self._closing = threading.Event(), False
        self._driver = Driver(feed, plan)
        self._begin()

    def _begin(self) -> None:
        self._driver.open()
        self._thread = threading.Thread(target=self._run, name="cerlab follower", daemon=True)
        _running.append(self)
        rounds = self._rounds
        self._thread.start()
        self._await(lambda: self._rounds > rounds, stops=True)

    @property
    def is_running(self) -> bool:
        """Whether it still follows its source."""
        return self in _running

    @property
    def count(self) -> int:
        """How many records the feed has been given from this source."""
        return self._driver.count

    @property
    def unsent(self) -> int:
        """How many messages have yet to reach some destination."""
        return self._driver.outbox.unsent

    @property
    def recent(self) -> pl.DataFrame:
        """The last 10,000 changes or alerts, as they are sent, and so with their times as text."""
        with self.feed.lock:
            lines = "\n".join(self._driver.recent)
        return pl.read_ndjson(io.StringIO(lines), infer_schema_length=None) if lines else pl.DataFrame()

    @property
    def result(self) -> BaseResult:
        """The feed's result so far. For a stream or a ranker, it has the episodes in their last 10,000 rows."""
        with self.feed.lock:
            return self._driver.result()

    @property
    def revision(self) -> int:
        """A number that changes whenever the `result` may have."""
        return self._driver.revision

    @property
    def notes(self) -> list[str]:
        """What has ended the following, what is wrong just now, and what has been lost or is in doubt."""
        ended = [] if self.error is None else [f"It ended with {type(self.error).__name__}: {self.error}"]
        return ended + (self._driver.troubles if self.is_running else []) + self._driver.notes

    def wait(self, timeout: Duration | None = None) -> None:
        """Blocks while it runs, and raises what ends it. Ctrl-C stops it properly.

        Args:
            timeout: How long to wait at most, such as "10s". It then goes on in the background.
        """
        self._await(lambda: False, _seconds(timeout), stops=True)

    def catch_up(self, timeout: Duration | None = "1m") -> None:
        """Blocks until a reading finds nothing new and all messages are delivered.

        Args:
            timeout: How long that may take, after which it raises and the follower goes on. None waits for ever.
        """
        is_quiet = self._quiet_after_now()
        if not self._await(lambda: is_quiet() and self._driver.outbox.flush(0), _seconds(timeout)):
            why = " ".join(self.notes) if self.is_running else "It has been stopped."
            raise DataError(f"The follower of {self.source} has not caught up. {why}".rstrip())

    def stop(self) -> None:
        """Stops after a last reading. The feed stays open, and `follow` goes on from here."""
        self._stopping.set()
        self._driver.source.wake()
        caller = threading.current_thread()
        if caller is not self._thread and caller.name != SENDING:  # Those would wait for themselves.
            self._await(lambda: False)

    def close(self) -> None:
        """Ends the feed: reads what is left, closes it, sends its last changes, and leaves the broker for good."""
        if self._closing:
            return self.stop()
        if not self.is_running:
            self.error = None
            self._stopping.clear()
            earlier, self._driver = self._driver, Driver(self.feed, self._plan)
            self._driver.recent, self._driver.answers = earlier.recent, earlier.answers
            self._begin()
        self._await(self._quiet_after_now(), _FAREWELL_S + 2 * self._pause)
        self._closing = True
        return self.stop()

    def _quiet_after_now(self) -> Callable[[], bool]:
        """The round that is under way may have read before now, so it does not count."""
        under_way = self._rounds + 1
        return lambda: self._last_quiet > under_way

    def _await(self, is_done: Callable[[], bool], seconds: float | None = None, *, stops: bool = False) -> bool:
        """Waits until something `is_done`, or the follower has ended. Ctrl-C ends it too if the wait `stops` it."""
        began = time.monotonic()
        try:
            while not is_done() and self.is_running and (seconds is None or time.monotonic() - began < seconds):
                time.sleep(_GLANCE_S)
        except KeyboardInterrupt:
            if stops:
                self.stop()
            raise
        if self.error is not None and not self.is_running:
            raise self.error
        return is_done()

    def _run(self) -> None:
        try:
            self._follow()
        except Exception as error:
            self.error = error
            if self._rounds:
                with suppress(CerlabWarning):
                    warn(f"The follower of {self.source} has ended with {type(error).__name__}: {error}")
        finally:
            self._driver.close(for_good=self._closing and self.error is None)
            _running.remove(self)

    def _follow(self) -> None:
        driver = self._driver
        while not self._stopping.is_set():
            poll = driver.round().poll
            self._rounds += 1
            if poll.is_current and not poll.lines:
                self._last_quiet = self._rounds
            if not poll.has_more and not self._stopping.is_set():
                driver.source.wait(self._pause)
        while driver.round().poll.has_more and self._closing:
            pass
        if self._closing:
            driver.round(is_last=True)
        driver.outbox.flush(_FAREWELL_S)
        driver.outbox.close()
        driver.keep()
        if self.unsent:
            kept = "the checkpoint" if self.checkpoint else "the feed's extra"
            warn(
                f"Stopped with {counted(self.unsent, 'message')} unsent, in {kept}. Follow again to send what is left."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self.is_running or failure[0] is None:
            self.stop()

    def __str__(self) -> str:
        state = "Following" if self.is_running else "No longer following"
        counts = {"late": self.feed.late_count, "set aside or held": len(self.feed.set_aside), "unsent": self.unsent}
        told = [counted(self.count, "record"), *(f"{count:,} {what}" for what, count in counts.items() if count)]
        return f"{state} {self.source}: {', '.join(told)}."

    def __repr__(self) -> str:
        return "\n".join([str(self), *self.notes])


def _seconds(timeout: Duration | None) -> float | None:
    return None if timeout is None else to_timedelta(timeout, "timeout").total_seconds()


@atexit.register
def _stop_all() -> None:
    """A process must not end in the middle of a round."""
    for follower in followers():
        with suppress(CerlabError):
            follower.stop()
