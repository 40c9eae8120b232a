"""Rows wait here for late ones, and for the feed to bear out their time. Times are microseconds."""

from typing import Any

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, warn
from cerlab.core.feeds import Front, SetAside, Unreadable
from cerlab.core.feeds.records import KEPT_RECORDS, as_text
from cerlab.core.time import Clock
from cerlab.ontology.alerts.routing import Pushed, shared_out
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.micros import DAY, HOUR, NEVER
from cerlab.ontology.readings.validation import ROW, TIME

_LEAST_LEAP = HOUR // 6  # A row is in doubt only if it lies further ahead than this, and than the feed's usual steps.
_RULES_REACH = 270 * 365 * DAY  # The rules count nanoseconds, from the year 1700 to 2240.


class Gate:
    """Holds the rows of an intake's mappings until all rows of their time must have come.

    Attributes:
        front: The latest time that the rows bear out.
        aside: The records that could not be used at all.
        late_count: How many rows came after their time had passed.
    """

    SAVED = ("late_count", "_waiting", "_late")

    def __init__(self, intake: Intake, lateness: int, *, has_rules: bool) -> None:
        self._intake = intake
        self._reach = _RULES_REACH if has_rules else NEVER
        validators, scale = intake.validators, intake.scale
        self._leap = max(_LEAST_LEAP, lateness, *(own.max_gap or 0 for own in validators))
        # One wide row is all there is for its time; otherwise more may follow until a later time is seen.
        self._is_one_sender = len(validators) == 1 and not validators[0].key_columns
        self._wait = lateness + 1 if lateness or not self._is_one_sender else 0
        self._clock = scale.clock if scale.is_calendar else Clock(pl.Duration("us"))
        self._waiting = [own.stamp(own.table.clear(), scale) for own in validators]
        self._late = _stacked([self._shown(number, rows) for number, rows in enumerate(self._waiting)])
        self.front, self.aside, self.late_count = Front(), SetAside(), 0
        self._has_refused = False

    @property
    def late(self) -> pl.DataFrame:
        """The last rows that came late, with the columns that their mappings read."""
        return self._late

    def admit(self, rows: Pushed, *, is_raw: bool = False) -> None:
        """Takes the rows whole, or raises and takes none. A live source's batch `is_raw`."""
        intake = self._intake
        shares = shared_out(rows, intake.validators)
        checked = {number: intake.validators[number].timed(own, intake.scale) for number, own in shares.items()}
        timely = {
            number: self._timely(number, intake.validators[number].numbered(own)) for number, own in checked.items()
        }
        timely = {number: own for number, own in timely.items() if own.height}
        for number, own in timely.items():
            self._waiting[number] = _stacked([self._waiting[number], own])
        if timely:
            self._hear(timely, is_raw)

    def warn_of_refusals(self) -> None:
        """Warns if rows were late or had no time, since it was last called."""
        if self._has_refused:
            self._has_refused = False
            warn("Rows with no valid time, or whose time had passed, are in Watch.rejected. lateness= waits longer.")

    def checked(self, time: int) -> int:
        """A time that the user gave, if the clock can go there."""
        if abs(time) >= self._reach:
            raise DataError("That time is out of range: the rules count up to 270 years from 1970, or from zero.")
        return time

    def complete_until(self) -> int | None:
        """The time up to which all rows must have come."""
        return None if self.front.time is None else self.front.time - self._wait

    def last_waiting(self, within: int = NEVER) -> int | None:
        """The time of the latest row that waits, of those that lie `within` so long after the front."""
        times = np.concatenate([rows[TIME].to_numpy() for rows in self._waiting])
        if self.front.time is not None:
            times = times[times - self.front.time <= within]
        return int(times.max()) if len(times) else None

    def release(self, now: int) -> None:
        """Gives the intake the rows up to a time."""
        is_ready = [rows[TIME] <= now for rows in self._waiting]
        self._intake.extend([rows.filter(own) for rows, own in zip(self._waiting, is_ready, strict=True)], now)
        self._waiting = [rows.filter(~own) for rows, own in zip(self._waiting, is_ready, strict=True)]
        self.front = self.front.reaching(now, self._clock)

    def _timely(self, number: int, stamped: pl.DataFrame) -> pl.DataFrame:
        """Rejects the rows that have no time or come late, and gives the others."""
        times, now = stamped[TIME], self._intake.now
        is_timed = (times.abs() < self._reach).fill_null(False)
        is_timely = is_timed if now is None else is_timed & (times > now)
        if is_timely.all():
            return stamped
        timeless, late = stamped.filter(~is_timed), stamped.filter(is_timed & ~is_timely)
        untimely = pl.concat([timeless.with_columns(pl.lit(None, pl.Int64).alias(TIME)), late])
        self._intake.reject(self._intake.validators[number].split(untimely, refusal="late, or a duplicate").rejected)
        records = timeless.drop(TIME, ROW).to_dicts()
        self.aside = self.aside.plus([Unreadable(as_text(record), "It has no valid time.") for record in records])
        if late.height:
            self.late_count += late.height
            self._late = _stacked([self._late, self._shown(number, late)]).tail(KEPT_RECORDS).rechunk()
        self._has_refused = True
        return stamped.filter(is_timely)

    def _hear(self, shares: dict[int, pl.DataFrame], is_raw: bool) -> None:
        """Moves the front. Each mapping, and each tag or barrier in it, has a clock of its own that may be wrong."""
        parts = [self._arrivals(number, rows) for number, rows in shares.items()]
        arrivals = parts[0] if len(parts) == 1 else pl.concat(parts).sort(TIME, maintain_order=True)

        def record(row: int) -> dict[str, Any]:
            number, place = arrivals["mapping"][row], arrivals["place"][row]
            if number not in shown:
                shown[number] = self._shown(number, shares[number])
            return shown[number].row(place, named=True)

        shown: dict[int, pl.DataFrame] = {}
        senders = None if self._is_one_sender else arrivals["sender"]
        times = arrivals[TIME].to_numpy()
        self.front = self.front.heard(times, self._clock, self._leap, record, senders, calls_roll=is_raw)

    def _arrivals(self, number: int, rows: pl.DataFrame) -> pl.DataFrame:
        keys = self._intake.validators[number].key_columns
        sender = pl.concat_str(pl.lit(str(number)), *keys, separator=" ", ignore_nulls=True)
        return rows.select(TIME, mapping=number, place=pl.int_range(pl.len()), sender=sender)

    def _shown(self, number: int, stamped: pl.DataFrame) -> pl.DataFrame:
        time = self._intake.scale.decode(pl.col(TIME)).alias(self._intake.validators[number].mapping.time)
        return stamped.select(time, pl.exclude(TIME, ROW))


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The types may differ, since rows that are pushed as dicts are text."""
    filled = [frame for frame in frames if frame.height] or frames
    return filled[0] if len(filled) == 1 else pl.concat(filled, how="diagonal_relaxed")
