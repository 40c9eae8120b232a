"""How far time has come, by the records of a feed, some of which may be dated far ahead by mistake."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median_low
from typing import Any

import numpy as np
import polars as pl

from cerlab.core.errors import warn
from cerlab.core.feeds.batches import MANY_LEAPS, NOTHING_HELD, Batch, Held, Sender
from cerlab.core.feeds.records import Mask, as_text
from cerlab.core.intervals import Ints
from cerlab.core.time import LATEST, Clock

WITNESSES = 3  # A jump is followed once records of so many different times lie beyond it.
WRONG_ZONE = 1800  # From so many seconds ahead, a sender's clock may be set to another zone.
_MANY_WITNESSES = 20  # It takes so many for a jump of over a year or, where times are numbers, of MANY_LEAPS.
_ROLL_CALL = 600  # Within so many seconds, or a leap if that is shorter, a second sender should have been heard.
_LONE_TIMES, _LONE_SECONDS = 10, 30  # Or once the first has sent so often and for so long: senders keep a like pace.
_USUAL_STEPS = 3  # A gap of so many of the feed's usual steps is no jump: two readings in a row may be missing.
_STEPS_KEPT = 9
_SKEW = 60  # Seconds by which a sound clock may be ahead of this machine's.
_ZONES = 14 * 3600  # A timestamp without a zone may be that of the zone furthest ahead.
_YEAR = 366 * 86_400  # No feed that has been in the past goes on so far in the future.


@dataclass(frozen=True)
class Front:
    """The latest time that a feed's records bear out. A feed moves its clock by this, and never by the latest record.

    It steps from record to record over gaps of at most a *leap*. Records beyond a longer gap are held, until they bear
    out a *jump* or the others reach their time. The records themselves wait in the feed, as all do whose time has not
    come. Each call gives a new front, so a feed whose call fails still has the old one.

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
    held: Held = NOTHING_HELD
    steps: Sequence[int] = ()
    present: Mapping[Sender, int] = field(default_factory=dict)
    ahead_since: Mapping[Sender, int] = field(default_factory=dict)
    far: int = 0

    @property
    def records(self) -> Sequence[str]:
        """The held records, as `SetAside.table` takes them."""
        return self.held.texts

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
            record: Gives the record of a row, as a dict for the report. It is asked only for those that stay held.
            senders: The entity of each record, such as its vehicle, if records have one.
            trusts_first: Whether the feed's first record counts alone, unless it is dated in the future.
            calls_roll: Whether the first sender waits for a second, as it does among a source's raw records.
        """
        if not len(times):
            return self
        senders = None if senders is None else senders.alias("sender")  # The user's name for them may be a pattern.
        front, batch = self._on(clock), Batch(times, senders)
        leap = max(tolerance, front._usual_gap(batch))
        is_doubted_first = len(batch) == 1 and not (front.held or trusts_first)
        if front.time is None and (is_doubted_first or (calls_roll and front._is_unconfirmed(batch, clock, tolerance))):
            front = front._holding(batch, clock, leap)
        else:
            front = front._followed(batch, clock, leap)
        far = _USUAL_STEPS * leap if clock.is_numeric else min(_USUAL_STEPS * leap, WRONG_ZONE * clock.per_unit)
        return replace(front._written(batch, record), far=far)

    def reaching(self, time: int, clock: Clock) -> "Front":
        """The front once the user has moved the clock to a time, in its ticks."""
        front = self._on(clock)
        if front.time is not None and time <= front.time:
            return front
        return replace(front, time=time, held=front.held.after(time))

    def has_doubts(self, clock: Clock) -> bool:
        """Whether some held record is probably misdated, and not just the first after a pause."""
        future = _future(clock)
        return bool(self._misdated() or (future > (self.time or 0) and (self.held.times > future).any()))

    def warn_since(self, earlier: "Front") -> None:
        """Warns when the feed begins to doubt a record. The first records after a pause are no cause for alarm."""
        if (misdated := self._misdated()) and not earlier._misdated():
            warn(
                f"A record is dated far ahead of the others, and is held back until its time comes: {misdated}. "
                "The feed's .set_aside lists all such records."
            )

    def to_json(self) -> dict[str, Any]:
        """For a checkpoint."""
        return vars(self) | {"held": self.held.to_json()}

    @staticmethod
    def from_json(stored: Mapping[str, Any] | None) -> "Front":
        """From a checkpoint. An older one has none."""
        return replace(Front(**stored), held=Held.from_json(stored["held"])) if stored else Front()

    def _misdated(self) -> str:
        """The first doubted record that is far ahead, if there is one."""
        rows = np.flatnonzero(self.held.doubted & (self.held.times > (self.time or 0) + self.far))
        return self.held.texts[rows[0]] if len(rows) else ""

    def _on(self, clock: Clock) -> "Front":
        """A later batch may bring finer ticks."""
        if clock.per_unit == self.per_unit:
            return self

        def scaled(ticks: int) -> int:
            return min(ticks * clock.per_unit // self.per_unit, LATEST)

        return Front(
            None if self.time is None else scaled(self.time),
            clock.per_unit,
            replace(self.held, times=np.array([scaled(ticks) for ticks in self.held.times.tolist()], np.int64)),
            [scaled(step) for step in self.steps],
            {sender: scaled(latest) for sender, latest in self.present.items()},
            {sender: scaled(since) for sender, since in self.ahead_since.items()},
            scaled(self.far),
        )

    # The start of a feed, when neither its pace nor its senders are known.

    def _usual_gap(self, batch: Batch) -> int:
        """The longest gap that is no jump at the feed's pace. At first, only a lone sender's records show that pace."""
        steps = self.steps
        if len(steps) < WITNESSES and self._has_one_sender(batch):
            known = np.union1d(self.held.times, batch.distinct[-_STEPS_KEPT:])
            steps = [*steps, *np.diff(known if self.time is None else np.union1d(known, self.time)).tolist()]
        return _USUAL_STEPS * median_low(steps) if len(steps) > 1 else 0

    def _has_one_sender(self, batch: Batch, until: float = math.inf) -> bool:
        """Whether the records so far, of those up to a time, have no second sender."""
        return len({*self.present, *batch.distinct_senders(until), *self.held.distinct_senders(until)}) <= 1

    def _is_unconfirmed(self, batch: Batch, clock: Clock, tolerance: int) -> bool:
        """Whether nothing has shown yet that the first records' clock is right. If it is ahead, others will be late.

        A second sender shows it, and so does this machine's clock. Otherwise the others get some time to be heard.
        """
        times = np.union1d(batch.distinct, self.held.times)
        first = int(times[0])
        if batch.senders is None or _is_present(first, clock):
            return False
        if not self._has_one_sender(batch, until=first + _longest_pause(clock, tolerance)):
            return False
        roll_call = tolerance if clock.is_numeric else min(tolerance, _ROLL_CALL * clock.per_unit)
        span = int(times[-2]) - first if len(times) >= WITNESSES else -1  # The last record may be a wrong one.
        is_regular = len(times) >= _LONE_TIMES and (clock.is_numeric or span >= _LONE_SECONDS * clock.per_unit)
        return span < roll_call and not is_regular

    # Stepping from record to record.

    def _followed(self, batch: Batch, clock: Clock, leap: int) -> "Front":
        reached = self._reached(batch, leap, _future(clock))
        front = self if reached is None else self._stepped(batch, reached, leap)
        if reached == batch.distinct[-1] and front.held.doubted.all():  # Ordinary records leave no witness of a jump.
            return front
        front = front._holding(batch, clock, leap)
        jump = front._jump(clock, leap, goes_on=bool(batch.at(reached, leap).any()))
        return front._noting_who_is_ahead(batch) if jump is None else front._jumped(jump, leap)

    def _reached(self, batch: Batch, leap: int, future: float) -> int | None:
        """How far the batch leads from the front, in steps of at most a `leap`."""
        start = self.time
        times = batch.distinct if batch.senders is None else _until(batch.distinct, batch.consensus(leap))
        if start is None:
            start, times = int(self.held.times.min(initial=batch.distinct[0])), np.union1d(times, self.held.times)
            if start > future:
                return None
        if not self._usual_gap(batch) and self._has_one_sender(batch):
            # It is too early to know this sender's pace, and there is no other to compare it with.
            start = int(times.max(initial=start, where=times <= future))
        return _end_of_chain(start, times, leap)

    def _stepped(self, batch: Batch, reached: int, leap: int) -> "Front":
        heard = batch.latest_of_senders(batch.at(reached, leap))
        earlier = self.held.latest_of_senders(self.held.at(reached, leap)) if self.time is None else self.present
        held = self.held.after(reached)
        return replace(
            self,
            time=reached,
            held=held.all_doubted() if heard else held,
            steps=self._steps_with(_until(batch.distinct, reached)),
            present={sender: latest for sender, latest in {**earlier, **heard}.items() if latest >= reached - leap},
            ahead_since={sender: since for sender, since in self.ahead_since.items() if sender not in heard},
        )

    def _steps_with(self, followed: Ints) -> list[int]:
        """The last steps, after those to these further times, which are in order."""
        times = followed[-_STEPS_KEPT - 1 :].tolist()
        if self.time is not None:
            times = [self.time, *(each for each in times if each > self.time)]
        return [*self.steps, *(later - earlier for earlier, later in pairwise(times))][-_STEPS_KEPT:]

    # Holding what lies beyond a gap, and jumping to it.

    def _holding(self, batch: Batch, clock: Clock, leap: int) -> "Front":
        """With the batch's records that lie after the front."""
        is_beyond = self._beyond(batch)
        if not is_beyond.any():
            return self
        last_at_old_time = np.flatnonzero(batch.at(self.time, leap)).max(initial=-1)
        is_doubted = np.arange(len(batch)) < last_at_old_time
        earliest = self.held.times.min() if self.time is None and self.held else self.time
        if earliest is not None and earliest <= (future := _future_date(clock)):
            is_doubted |= batch.times > future + _YEAR * self.per_unit
        return replace(self, held=self.held.plus(batch.part(is_beyond), is_doubted[is_beyond]))

    def _beyond(self, batch: Batch) -> Mask:
        return np.ones(len(batch), np.bool_) if self.time is None else batch.times > self.time

    def _noting_who_is_ahead(self, batch: Batch) -> "Front":
        if self.time is None:
            return self
        began = dict.fromkeys(batch.part(self._beyond(batch)).distinct_senders(), self.time)
        return replace(self, ahead_since={**began, **self.ahead_since})

    def _written(self, batch: Batch, record: Callable[[int], object]) -> "Front":
        """With a text for each of the batch's records that stay held. They are the last of those that are."""
        unwritten = len(self.held) - len(self.held.texts)
        if not unwritten:
            return self
        texts = [as_text(record(row)) for row in np.flatnonzero(self._beyond(batch))[-unwritten:].tolist()]
        return replace(self, held=replace(self.held, texts=[*self.held.texts, *texts]))

    def _witnesses(self, clock: Clock, leap: int) -> Held:
        """The held records that speak for a jump."""
        witnesses = self.held.only(~self.held.doubted).without(self._running_fast(leap))
        plausible = math.inf if self.time is None else self.time + _longest_pause(clock, leap)
        if np.count_nonzero(witnesses.distinct > plausible) < _MANY_WITNESSES:
            return witnesses.only(witnesses.times <= plausible)
        return witnesses

    def _running_fast(self, leap: int) -> dict[Sender, int]:
        """The senders that have stayed ahead while the others went on. They cannot move the clock when those pause."""
        now = self.time
        return {sender: since for sender, since in self.ahead_since.items() if now is not None and now - since > leap}

    def _jump(self, clock: Clock, leap: int, *, goes_on: bool) -> int | None:
        """The time that the records since the last one at the old time bear out, if they do.

        They must come from most of the senders or, if no other `goes_on`, have lasted for a whole `leap`.
        """
        witnesses, future = self._witnesses(clock, leap), _future_date(clock)
        times = witnesses.distinct
        if len(times) < WITNESSES:
            return None
        senders, first, borne_out = witnesses.sender_count(), int(times[0]), int(times[-WITNESSES])
        have_lasted = int(times[-2]) - first >= leap
        is_future = borne_out > future and (self.time is None or self.time <= future)
        is_majority = senders > len(self.present) or senders > len(self.present.keys() - witnesses.distinct_senders())
        if senders == 1 and not have_lasted:
            was_doubted = (self.held.doubted & self.held.at(first + leap, 2 * leap)).any()
            is_majority &= not (was_doubted or is_future)
        if not (is_majority or (have_lasted and not goes_on and not is_future)):
            return None
        if senders == 1:  # Its pace may have changed with the jump.
            leap = max(leap, _USUAL_STEPS * median_low(np.diff(times[-_STEPS_KEPT:]).tolist()))
        consensus = witnesses.consensus(leap)
        return _end_of_chain(min(borne_out, consensus), _until(times, consensus), leap)

    def _jumped(self, jump: int, leap: int) -> "Front":
        believed = self.held.only(~self.held.doubted)
        return replace(
            self,
            time=jump,
            held=self.held.after(jump),
            steps=self._steps_with(_until(believed.distinct, jump)),
            present=believed.latest_of_senders(believed.at(jump, leap)),
            ahead_since=self._running_fast(leap),
        )


def _until(times: Ints, last: int) -> Ints:
    """Those of some sorted times that are no later."""
    return times[: np.searchsorted(times, last, "right")]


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


def _future_date(clock: Clock) -> float:
    """The same where times are surely dates. Numbers in a fine unit pass any date in a pause."""
    return math.inf if clock.is_numeric else _future(clock)


def _longest_pause(clock: Clock, leap: int) -> int:
    """A gap beyond this many ticks is more likely a wrong date."""
    return MANY_LEAPS * max(leap, 1) if clock.is_numeric else _YEAR * clock.per_unit


def _is_present(ticks: int, clock: Clock) -> bool:
    """Whether a timestamp agrees with this machine's clock. One without a zone is read as its local time."""
    now = time.time() + (0 if clock.zone else time.localtime().tm_gmtoff)
    return clock.kind == "timestamp" and -_ROLL_CALL <= ticks / clock.per_unit - now <= _SKEW
