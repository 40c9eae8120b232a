"""A standing query as a live feed: rows wait for late ones, go to the query in time order, and raise alerts."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, warn
from cerlab.core.feeds import deliveries, refuse_if_closed
from cerlab.core.time import Duration, Time, to_micros
from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.log import AlertLog
from cerlab.ontology.alerts.outbox import Outbox
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.validation import ROW, TIME, Rows

_LATE_ROWS_KEPT = 10_000


class Watch:
    """A standing query over rows that are pushed to it. Make one with `Ontology.watch`.

    Args:
        intake: Validates the rows of the one mapping.
        log: Keeps the alerts.
        outbox: Sends them.
        lateness: How long rows wait for earlier ones.
    """

    def __init__(self, intake: Intake, log: AlertLog, outbox: Outbox, lateness: Duration) -> None:
        self._intake, self._log, self._outbox = intake, log, outbox
        (self._validator,) = intake.validators
        self._wait = to_micros(lateness, "lateness")
        if self._wait < 0:
            raise DataError("lateness cannot be negative.")
        # One wide row is all there is for its time; otherwise more may follow until a later time is seen.
        if self._wait or not self._validator.has_one_row_per_time:
            self._wait += 1
        no_rows = self._validator.stamp(self._validator.table.clear(), intake.scale)
        self._waiting = self._late = no_rows
        self._late_count = 0
        self._closed = False

    @property
    def alerts(self) -> pl.DataFrame:
        """Every alert so far, in order of detection, with the columns of `Ontology.alerts`."""
        return self._log.table()

    @property
    def rejected(self) -> pl.DataFrame:
        """The readings that were invalid or came too late: `row`, `time`, `signal`, `value` and `reason`."""
        return self._intake.rejected

    @property
    def late(self) -> pl.DataFrame:
        """The last 10,000 rows whose time had passed when they came, with the columns that the mapping reads."""
        time = self._intake.scale.decode(pl.col(TIME)).alias(self._validator.mapping.time)
        return self._late.select(time, pl.exclude(TIME, ROW))

    @property
    def late_count(self) -> int:
        """How many rows came after their time had passed."""
        return self._late_count

    def push(self, rows: Rows) -> list[Alert]:
        """Takes in more rows. Those with no valid time, or whose time has passed, go to `rejected` with a warning.

        Args:
            rows: A frame, one row as a dict, a list of such dicts, or a dict of columns. They have the columns of the
                mapping's table, and its kind of time.

        Returns:
            The new alerts.
        """
        refuse_if_closed(self._closed, "watch")
        timely = self._without_untimely(self._validator.stamp(rows, self._intake.scale))
        if timely.height:
            self._waiting = _stacked(self._waiting, timely)
            self._run_until(self._latest_waiting() - self._wait)
        return self._outbox.send()

    def advance(self, time: Time) -> list[Alert]:
        """Declares that all rows up to a time have come, so that timers run on while a feed is silent.

        Args:
            time: A time of the same kind as those of the readings. One that has already passed changes nothing.

        Returns:
            The new alerts.
        """
        refuse_if_closed(self._closed, "watch")
        self._run_until(self._intake.scale.instant(time, "The time to advance to"))
        return self._outbox.send()

    def close(self) -> list[Alert]:
        """Ends the feed, after taking in the rows that were held back for late ones. It takes nothing more then.

        Returns:
            The new alerts.
        """
        self._closed = True
        return self._flush()

    def replay(self, step: Duration) -> Iterator[Alert]:
        """Pushes the mapping's own table in time order. The watch stays open, so live rows can follow.

        Args:
            step: How much time each push covers, such as "1d". It has a unit even where the times are numbers.

        Yields:
            Each alert as it is raised.
        """
        refuse_if_closed(self._closed, "watch")
        length = to_micros(step, "step")
        if length <= 0:
            raise DataError("step must be longer than zero.")
        table = self._validator.table
        times = self._intake.scale.encode(table[self._validator.mapping.time])
        arrivals = times.fill_null(strategy="min").fill_null(0).to_numpy()  # Rows with no time come first.
        step_ends = (np.unique(arrivals // length) + 1) * length - 1
        for rows in deliveries(arrivals, step_ends):
            yield from self.push(table[rows])
        yield from self._flush()

    def _without_untimely(self, stamped: pl.DataFrame) -> pl.DataFrame:
        """Rejects the rows that have no time or come late, and gives the others."""
        times, now = stamped[TIME], self._intake.now
        is_timely = times.is_not_null() if now is None else (times > now).fill_null(False)
        if is_timely.all():
            return stamped
        untimely = stamped.filter(~is_timely)
        self._intake.reject(self._validator.split(untimely, refusal="late, or a duplicate").rejected)
        late = untimely.drop_nulls(TIME)
        if late.height:
            self._late_count += late.height
            self._late = _stacked(self._late, late).tail(_LATE_ROWS_KEPT).rechunk()
        warn("Rows with no valid time, or whose time had passed, are in Watch.rejected. lateness= waits longer.")
        return stamped.filter(is_timely)

    def _latest_waiting(self) -> int:
        return int(self._waiting[TIME].to_numpy().max())

    def _flush(self) -> list[Alert]:
        if self._waiting.height:
            self._run_until(self._latest_waiting())
        return self._outbox.send()

    def _run_until(self, now: int) -> None:
        if self._intake.now is not None and now <= self._intake.now:
            return
        is_ready = self._waiting[TIME] <= now
        self._intake.extend([self._waiting.filter(is_ready)], now)
        self._waiting = self._waiting.filter(~is_ready)
        self._outbox.post(self._log.update())
        self._intake.warn_of_unknown_names()


def _stacked(earlier: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """The types may differ, since rows that are pushed as dicts are text."""
    return pl.concat([earlier, later], how="vertical_relaxed") if earlier.height else later
