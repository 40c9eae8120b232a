"""Recorded data sent again as a live feed, paced by the clock."""

import threading
import uuid
from collections.abc import Mapping

import polars as pl

from cerlab.core.columns import Frame, Times, check, to_frame
from cerlab.core.errors import CerlabError, DataError
from cerlab.core.feeds.sinks import json_rows
from cerlab.core.pacing import Pace
from cerlab.core.time import Clock
from cerlab.live.addresses import concealed
from cerlab.live.senders import Destination, Letter, sender_to

_GLANCE_S = 0.05  # The shortest pause. What falls due meanwhile is sent together.
_RETRY_S = 1


def publish(
    records: Frame | Mapping[str, Frame], to: Destination, *, speed: float = 1, field: str = "event"
) -> "Publisher":
    """Replays recorded data in the background, as a JSON object for each row, to try a live setup with no hardware.

    Args:
        records: A frame with `time` or `start`, such as fixes or readings, or a frame for each name of event or track.
            A row is sent at its `arrival` if it has that column, which is left out, and otherwise at its time.
        to: The address of a topic or a webhook, a `live.Topic` or `live.Webhook`, a JSON Lines file, or a function.
        speed: How many recorded seconds, or units of time where times are numbers, pass in a second. `math.inf` never
            waits.
        field: The field that gets the name of a row's frame: "event" for a monitor, "track" for a stream.

    Returns:
        The running `Publisher`, once its first record has been sent.
    """
    to = concealed(to)
    return Publisher(_schedule(records, field), to, Pace(speed))


class Publisher:
    """What `publish` returns. A destination that fails is tried again until it takes the records.

    Args:
        schedule: The `text` of each record and when it is `due`, in that order.
        to, pace: Where they go, and how fast.

    Attributes:
        sent, total: How many records have been delivered, and how many there are.
        trouble: Why the last attempt failed, or empty.
    """

    def __init__(self, schedule: pl.DataFrame, to: object, pace: Pace) -> None:
        self.sent, self.total, self.trouble = 0, len(schedule), ""
        self._due, self._texts = schedule["due"].to_list(), schedule["text"]
        self._sender, self._pace, self._run = sender_to(to), pace, uuid.uuid4().hex[:16]
        self._stopped = threading.Event()
        if self.total:
            self._send(1)  # A wrong address should fail now.
            pace.until(self._due[0])
        self._thread = threading.Thread(target=self._send_all, name="cerlab publisher", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Blocks until all records have been delivered, or it has been stopped."""
        while self._thread.is_alive():
            self._thread.join(_GLANCE_S)

    def stop(self) -> None:
        """Sends no more."""
        self._stopped.set()
        self.wait()

    def _send_all(self) -> None:
        while self.sent < self.total and not self._stopped.is_set():
            if early := self._pace.until(self._due[self.sent]):
                self._stopped.wait(min(max(early, _GLANCE_S), threading.TIMEOUT_MAX))
                continue
            upcoming = self._due[self.sent : self.sent + self._sender.most]
            try:
                self._send(sum(not self._pace.until(due) for due in upcoming))
                self.trouble = ""
            except CerlabError as error:
                self.trouble = str(error)
                self._stopped.wait(_RETRY_S)
        self._sender.close()

    def _send(self, count: int) -> None:
        texts = enumerate(self._texts.slice(self.sent, count), self.sent)
        self._sender.send([Letter(f"{self._run}-{number}", text) for number, text in texts])
        self.sent += count

    def __repr__(self) -> str:
        return f"Sent {self.sent:,} of {self.total:,} records to {self._sender.name}. {self.trouble}".rstrip()


def _schedule(records: Frame | Mapping[str, Frame], field: str) -> pl.DataFrame:
    """Each record's `text`, in the order of when it is `due`."""
    if not isinstance(records, Mapping):
        return _timed(to_frame(records, "records"), "records").sort("due", maintain_order=True)
    parts = [_timed(pl.DataFrame({"time": []}), "records")]
    for name, given in records.items():
        frame = to_frame(given, repr(name))
        if field in frame.columns:
            raise DataError(f"{name!r} has a column {field!r}, which is where its name would go. Rename the column.")
        parts.append(_timed(frame.select(pl.repeat(name, pl.len()).alias(field), pl.all()), repr(name)))
    return pl.concat(parts).sort("due", maintain_order=True)


def _timed(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    if frame.is_empty():
        return pl.DataFrame(schema={"due": pl.Float64, "text": pl.String})
    label = next((label for label in ("arrival", "time", "start") if label in frame.columns), "time")
    times = check(frame, name, **{label: Times()})[label]
    clock = Clock.of(times, name)
    # JSON has no durations, so offsets go as seconds.
    plain = frame.drop("arrival", strict=False).with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
    return pl.DataFrame({"due": clock.encode(times, name) / clock.per_unit, "text": json_rows(plain)})
