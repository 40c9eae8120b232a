"""How far time has come, by the records of a feed, some of which may be dated far ahead by mistake."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import median_low
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.errors import warn
from cerlab.core.feeds.records import KEPT_RECORDS, Mask, as_text
from cerlab.core.intervals import Ints
from cerlab.core.time import Clock

WITNESSES = 3  # A jump is followed once records of so many different times lie beyond it.
WRONG_ZONE = 1800  # From so many seconds ahead, a sender's clock may be set to another zone.
_MANY_WITNESSES = 20  # It takes so many for a jump of over a year or, where times are numbers, of _MANY_LEAPS.
_MANY_LEAPS = 10_000
_ROLL_CALL = 600  # Within so many seconds, or a leap if that is shorter, a second sender should have been heard.
_LONE_TIMES, _LONE_SECONDS = 10, 30  # Or once the first has sent so often and for so long: senders keep a like pace.
_USUAL_STEPS = 3  # A gap of so many of the feed's usual steps is no jump: two readings in a row may be missing.
_STEPS_KEPT = 9
_VOTERS = 16  # The senders of so many last records of a batch tell where it ends.
_ROWS_ASKED = 500  # Of a large batch, so many last records tell who is sending.
_ROWS_TRIED = 50  # Of the many records after a gap, so many last ones are asked first.
_SKEW = 60  # Seconds by which a sound clock may be ahead of this machine's.
_ZONES = 14 * 3600  # A timestamp without a zone may be that of the zone furthest ahead.
_YEAR = 366 * 86_400  # No feed that has been in the past goes on so far in the future.

Sender: TypeAlias = str


class Held(NamedTuple):
    """A record that is dated ahead. It is `doubted` if it is years ahead, or the feed goes on at the old time."""

    time: int
    sender: Sender
    record: str
    doubted: bool


@dataclass(frozen=True)
class Front:
    """The latest time that a feed's records bear out. A feed moves its clock by this, and never by the latest record.

    The records themselves wait in the feed, as all do whose time has not come. Each step gives a new front, so a feed
    whose call fails still has the old one.

    Attributes:
        time: In ticks, of which `per_unit` make a second or, where times are numbers, 1. None until one is borne out.
        held: The records after that time.
        steps: The last gaps between the times that were followed.
        present: For each sender that was heard lately at the feed's own time, its latest time.
        ahead_since: For each sender whose last record is held, where the front was when it began to send such records.
        far: From how many ticks ahead a doubted record is worth a warning. Nearer ones are just out of order.
    """

    time: int | None = None
    per_unit: int = 1
    held: Sequence[Held] = ()
    steps: Sequence[int] = ()
    present: Mapping[Sender, int] = field(default_factory=dict)
    ahead_since: Mapping[Sender, int] = field(default_factory=dict)
    far: int = 0

    @property
    def records(self) -> list[str]:
        """The held records, as `SetAside.table` takes them."""
        return [held.record for held in self.held]

    def heard(
        self,
        times: Ints,
        clock: Clock,
        tolerance: int,
        record: Callable[[int], object],
        senders: pl.Series | None = None,
        *,
        trusts_first: bool = True,
        calls_roll: bool = True,
    ) -> "Front":
        """The front after a batch.

        Args:
            times: Those of its records, in ticks of the `clock`, and in order of arrival as far as that is known.
            tolerance: How many ticks a record may lie ahead without doubt, such as the feed's window or lateness.
            record: Gives the record of a row, as a dict for the report.
            senders: The entity of each record, such as its vehicle, if records have one.
            trusts_first: Whether the feed's first record counts alone, unless it is dated in the future.
            calls_roll: Whether the first sender waits for a second, as it does among a source's raw records.
        """
        if not len(times):
            return self
        front, batch = self._on(clock), _Batch(times, senders)
        leap = max(tolerance, front._usual_gap(batch))
        future = math.inf if clock.is_numeric else _future(clock)  # Numbers in a fine unit pass any date in a pause.
        is_doubted_first = len(times) == 1 and not (front.held or trusts_first)
        if front.time is None and (is_doubted_first or (calls_roll and front._is_unconfirmed(batch, clock, tolerance))):
            return front._holding(batch, record, leap, future, KEPT_RECORDS)
        reached = front._reached(batch, leap, _future(clock))
        moved, goes_on = front._moved(batch, reached, leap), bool(batch.at(reached, leap).any())

        def after_last(rows: int) -> Front:
            after = moved._holding(batch, record, leap, future, rows)
            jump = after._jump(leap, future, goes_on, _longest_pause(clock, leap))
            return after if jump is None else after._jumped(jump, leap)

        # An irregular feed has gaps in every large batch. Its last records mostly bear out all those before them.
        after = after_last(_ROWS_TRIED) if batch.stays_beyond(reached, _ROWS_TRIED) else None
        if after is None or after.time is None or after.time < times[:-_ROWS_TRIED].max():
            after = after_last(KEPT_RECORDS)
        far = _USUAL_STEPS * leap if clock.is_numeric else min(_USUAL_STEPS * leap, WRONG_ZONE * clock.per_unit)
        return replace(after, far=far)

    def reaching(self, time: int, clock: Clock) -> "Front":
        """The front once the user has moved the clock to a time, in its ticks."""
        front = self._on(clock)
        if front.time is not None and time <= front.time:
            return front
        return replace(front, time=time, held=[held for held in front.held if held.time > time])

    def has_doubts(self, clock: Clock) -> bool:
        """Whether some held record is probably misdated, and not just the first after a pause."""
        future = _future(clock)
        return self._misdated() is not None or any(held.time > future > (self.time or 0) for held in self.held)

    def warn_since(self, earlier: "Front") -> None:
        """Warns when the feed begins to doubt a record. The first records after a pause are no cause for alarm."""
        doubted = self._misdated()
        if doubted and not earlier._misdated():
            warn(
                f"A record is dated far ahead of the others, and is held back until its time comes: {doubted.record}. "
                "The feed's .set_aside lists all such records."
            )

    def _misdated(self) -> Held | None:
        return next((held for held in self.held if held.doubted and held.time - (self.time or 0) > self.far), None)

    def _on(self, clock: Clock) -> "Front":
        """A later batch may bring finer ticks."""
        if clock.per_unit == self.per_unit:
            return self

        def scaled(ticks: int) -> int:
            return ticks * clock.per_unit // self.per_unit

        return Front(
            None if self.time is None else scaled(self.time),
            clock.per_unit,
            [held._replace(time=scaled(held.time)) for held in self.held],
            [scaled(step) for step in self.steps],
            {sender: scaled(latest) for sender, latest in self.present.items()},
            {sender: scaled(since) for sender, since in self.ahead_since.items()},
            scaled(self.far),
        )

    def _usual_gap(self, batch: "_Batch") -> int:
        """The longest gap that is no jump at the feed's pace. At first, only a lone sender's records show that pace."""
        steps = self.steps
        if len(steps) < WITNESSES and len(self._senders(batch, math.inf)) == 1:
            known = [*(held.time for held in self.held), *([] if self.time is None else [self.time])]
            steps = [*steps, *np.diff(np.unique([*known, *batch.distinct[-_STEPS_KEPT:]])).tolist()]
        return _USUAL_STEPS * median_low(steps) if len(steps) > 1 else 0

    def _senders(self, batch: "_Batch", until: float) -> set[Sender]:
        """Some of the senders of records up to a time: at least two, if there are so many."""
        return {*batch.two_senders(until), *self.present, *(held.sender for held in self.held if held.time <= until)}

    def _is_unconfirmed(self, batch: "_Batch", clock: Clock, tolerance: int) -> bool:
        """Whether nothing has shown yet that the first records' clock is right. If it is ahead, others will be late.

        A second sender shows it, and so does this machine's clock. Otherwise the others get some time to be heard.
        """
        times = np.union1d(batch.distinct, np.array([held.time for held in self.held], np.int64))
        if not batch.has_senders or _is_present(int(times[0]), clock):
            return False
        plausible = int(times[0]) + _longest_pause(clock, tolerance)
        if len(self._senders(batch, plausible)) > 1:
            return False
        roll_call = tolerance if clock.is_numeric else min(tolerance, _ROLL_CALL * clock.per_unit)
        span = int(times[-2] - times[0]) if len(times) >= WITNESSES else -1  # The last record may be a wrong one.
        is_regular = len(times) >= _LONE_TIMES and (clock.is_numeric or span >= _LONE_SECONDS * clock.per_unit)
        return span < roll_call and not is_regular

    def _reached(self, batch: "_Batch", leap: int, future: float) -> int | None:
        """How far the batch leads from the front, in steps of at most a `leap`."""
        start, times = self.time, batch.distinct[batch.distinct <= batch.consensus(leap)]
        if start is None:
            earlier = np.array([held.time for held in self.held], np.int64)
            start, times = int(earlier.min(initial=batch.distinct[0])), np.union1d(times, earlier)
            if start > future:
                return None
        if not self._usual_gap(batch) and len(self._senders(batch, math.inf)) == 1:
            # It is too early to know this sender's pace, and there is no other to compare it with.
            start = int(times.max(initial=start, where=times <= future))
        return _end_of_chain(start, times, leap)

    def _moved(self, batch: "_Batch", reached: int | None, leap: int) -> "Front":
        if reached is None:
            return self
        followed = batch.distinct[batch.distinct <= reached][-_STEPS_KEPT - 1 :].tolist()
        if self.time is not None:
            followed = [self.time, *(each for each in followed if each > self.time)]
        steps = [*self.steps, *np.diff(followed).tolist()][-_STEPS_KEPT:]
        heard = batch.latest_of_senders(batch.at(reached, leap))
        first = {held.sender: held.time for held in self.held if self.time is None and held.time <= reached}
        everyone = {**first, **self.present, **heard}
        present = {sender: latest for sender, latest in everyone.items() if latest >= reached - leap}
        held = [
            each._replace(doubted=True) if heard and not each.doubted else each
            for each in self.held
            if each.time > reached
        ]
        ahead_since = {sender: since for sender, since in self.ahead_since.items() if sender not in heard}
        return Front(reached, self.per_unit, held, steps, present, ahead_since)

    def _holding(
        self, batch: "_Batch", record: Callable[[int], object], leap: int, future: float, most: int
    ) -> "Front":
        """With the batch's records that lie after the front, or the last `most` of them."""
        rows = np.arange(len(batch.times)) if self.time is None else np.flatnonzero(batch.times > self.time)
        if not len(rows):
            return self
        last_present = np.flatnonzero(batch.at(self.time, leap)).max(initial=-1)
        is_doubted = np.arange(len(batch.times)) < last_present
        earliest = min(each.time for each in self.held) if self.time is None and self.held else self.time
        if earliest is not None and earliest <= future:
            is_doubted |= batch.times > future + _YEAR * self.per_unit
        rows = rows[-most:]
        new = [
            Held(int(batch.times[row]), sender, as_text(record(row)), bool(is_doubted[row]))
            for row, sender in zip(rows.tolist(), batch.names(rows), strict=True)
        ]
        began = {} if self.time is None else dict.fromkeys((held.sender for held in new), self.time)
        return replace(self, held=[*self.held, *new][-KEPT_RECORDS:], ahead_since={**began, **self.ahead_since})

    def _jump(self, leap: int, future: float, goes_on: bool, longest_pause: int) -> int | None:
        """The time that the records since the last one at the old time bear out, if they do.

        They must come from most of the senders or, if no other `goes_on`, have lasted for a whole `leap`.
        """
        witnesses = [held for held in self.held if not held.doubted and not self._runs_fast(held.sender, leap)]
        times = sorted({held.time for held in witnesses})
        plausible = math.inf if self.time is None else self.time + longest_pause
        if sum(each > plausible for each in times) < _MANY_WITNESSES:
            witnesses = [held for held in witnesses if held.time <= plausible]
            times = [each for each in times if each <= plausible]
        if len(times) < WITNESSES:
            return None
        senders = {held.sender for held in witnesses}
        have_lasted = times[-2] - times[0] >= leap
        is_future = times[-WITNESSES] > future and (self.time is None or self.time <= future)
        is_majority = len(senders) > len(self.present.keys() - senders)
        if len(senders) == 1 and not have_lasted:
            was_doubted = any(held.doubted and abs(held.time - times[0]) <= leap for held in self.held)
            is_majority &= not (was_doubted or is_future)
        if not (is_majority or (have_lasted and not goes_on and not is_future)):
            return None
        if len(senders) == 1:  # Its pace may have changed with the jump.
            leap = max(leap, _USUAL_STEPS * median_low(np.diff(times[-_STEPS_KEPT:]).tolist()))
        arrivals = np.array([held.time for held in witnesses])
        consensus = _Batch(arrivals, pl.Series([held.sender for held in witnesses])).consensus(leap)
        start = min(times[-WITNESSES], consensus)
        return _end_of_chain(start, np.array([each for each in times if each <= consensus]), leap)

    def _runs_fast(self, sender: Sender, leap: int) -> bool:
        """Whether a sender has stayed ahead while the others went on. It cannot move the clock when they pause."""
        return self.time is not None and self.time - self.ahead_since.get(sender, self.time) > leap

    def _jumped(self, jump: int, leap: int) -> "Front":
        passed = sorted(held for held in self.held if held.time <= jump and not held.doubted)
        followed = {held.time for held in passed} | ({jump} if self.time is None else {self.time})
        steps = np.diff(sorted(followed)).tolist()
        present = {held.sender: held.time for held in passed if held.time >= jump - leap}
        return Front(
            jump,
            self.per_unit,
            [held for held in self.held if held.time > jump],
            [*self.steps, *steps][-_STEPS_KEPT:],
            present,
            {sender: since for sender, since in self.ahead_since.items() if self._runs_fast(sender, leap)},
        )

    def to_json(self) -> dict[str, Any]:
        """For a checkpoint."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @staticmethod
    def from_json(stored: Mapping[str, Any] | None) -> "Front":
        """From a checkpoint. An older one has none."""
        return replace(Front(**stored), held=[Held(*held) for held in stored["held"]]) if stored else Front()


class _Batch:
    """The times and senders of some records. Without senders, all records have the same one."""

    def __init__(self, times: Ints, senders: pl.Series | None) -> None:
        self.times = times
        self._senders = None if senders is None else senders.alias("sender")  # The user's name may be a pattern.
        in_order = np.sort(times, kind="stable")  # Which is quick on times that are nearly in order.
        self.distinct = in_order[np.append(True, in_order[1:] != in_order[:-1])]
        self.last_rows = np.arange(max(len(times) - _VOTERS, 0), len(times))

    @property
    def has_senders(self) -> bool:
        return self._senders is not None

    def two_senders(self, until: float) -> list[Sender]:
        """Those of records up to a time, if there are so many."""
        if self._senders is None:
            return [""]
        return list(map(_name, self._senders.filter(self.times <= until).unique().head(2).to_list()))

    def at(self, front: int | None, leap: int) -> Mask:
        """Which records are of the feed's own time: neither ahead of the front, nor far behind it."""
        if front is None:
            return np.zeros(len(self.times), np.bool_)
        return (self.times <= front) & (self.times >= front - leap)

    def stays_beyond(self, front: int | None, rows: int) -> bool:
        """Whether it ends in more than so many `rows` that lie after the front, and has no such row before those."""
        if front is None:
            return False
        beyond = np.flatnonzero(self.times > front)
        return len(beyond) > rows and bool(beyond[0] + len(beyond) == len(self.times))

    def names(self, rows: Ints) -> list[Sender]:
        return [""] * len(rows) if self._senders is None else list(map(_name, self._senders.gather(rows).to_list()))

    def latest_of_senders(self, among: Mask) -> dict[Sender, int]:
        rows = np.flatnonzero(among)[-_ROWS_ASKED:]
        rows = rows[np.argsort(self.times[rows], kind="stable")]
        if self._senders is None:
            rows = rows[-1:]
        return dict(zip(self.names(rows), self.times[rows].tolist(), strict=True))

    def consensus(self, leap: int) -> int:
        """The latest time of those last senders that agree with most. In a long batch no gap shows one to be ahead."""
        last = self.times[self.last_rows]
        newest_so_far = np.maximum(np.maximum.accumulate(last), self.times[: -len(last)].max(initial=last[0]))
        if self._senders is None or (newest_so_far - last <= leap).all():  # They have come in order of time.
            return int(self.distinct[-1])
        voters = self._senders.gather(self.last_rows)
        is_voter = self._senders.is_in(voters.implode(), nulls_equal=True).to_numpy()
        is_plausible = self.times <= median_low(last.tolist()) + _MANY_LEAPS * leap
        reached = self.latest_of_senders(is_voter & is_plausible).values()
        median = median_low(reached)
        return max(latest for latest in reached if latest <= median + leap)


def _name(sender: object) -> Sender:
    return str(int(sender) if isinstance(sender, float) and sender.is_integer() else sender)


def _end_of_chain(start: int, times: Ints, leap: int) -> int:
    """The last of the sorted times that can be reached from the start with no gap longer than a leap."""
    chain = np.append(start, times[times > start])
    gaps = np.flatnonzero(np.diff(chain) > leap)
    return int(chain[gaps[0] if len(gaps) else -1])


def _future(clock: Clock) -> float:
    """The tick after which a time is in the future by this machine's clock. Numbers may be seconds since 1970."""
    if clock.kind == "duration":
        return math.inf
    return int(time.time() + (_SKEW if clock.zone else _ZONES)) * clock.per_unit


def _longest_pause(clock: Clock, leap: int) -> int:
    """A gap beyond this many ticks is more likely a wrong date."""
    return _MANY_LEAPS * max(leap, 1) if clock.is_numeric else _YEAR * clock.per_unit


def _is_present(ticks: int, clock: Clock) -> bool:
    """Whether a timestamp agrees with this machine's clock. One without a zone is read as its local time."""
    now = time.time() + (0 if clock.zone else time.localtime().tm_gmtoff)
    return clock.kind == "timestamp" and -_ROLL_CALL <= ticks / clock.per_unit - now <= _SKEW
