"""A standing query as a live feed: rows wait for late ones, go to the query in time order, and raise alerts."""

from collections import abc
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from rdflib import Graph

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.feeds import (
    Front,
    Lock,
    Record,
    Records,
    SetAside,
    Sink,
    Traits,
    as_text,
    checkpoints,
    deliveries,
    locked,
    refuse_if_closed,
    sift,
)
from cerlab.core.feeds.records import KEPT_RECORDS
from cerlab.core.files import FilePath
from cerlab.core.time import Duration, Time, to_micros
from cerlab.ontology.alerts import saving
from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.gate import Gate
from cerlab.ontology.alerts.log import AlertLog
from cerlab.ontology.alerts.outbox import Outbox
from cerlab.ontology.alerts.raised import Raised
from cerlab.ontology.alerts.routing import NUMBER, Pushed
from cerlab.ontology.alerts.standing import Question
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.readings.checks import LONGEST_DOUBT
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.mapping import Mappings

_REJECTED_KEPT = 100_000


class Watch:
    """A standing query over rows that are pushed to it. Make one with `Ontology.watch` or `Watch.load`.

    Args:
        knowledge, mappings, question: What `Ontology.watch` was given.
        on_alert, on_clear: Its sinks.
        positions: How far their files had got, in a checkpoint.

    Attributes:
        lock: Every method holds it. `with watch.lock:` keeps other threads out between several calls.
        extra: Frames of your own, such as a position in the source. `save` stores them and `load` restores them.
        accepted: How many of its records the last `take` accepted.
    """

    SAVED = ("_intake", "_gate", "_log", "_outbox", "_closed")

    def __init__(
        self,
        knowledge: Knowledge,
        mappings: Mappings,
        question: Question,
        on_alert: Sink[Alert] | None = None,
        on_clear: Sink[Alert] | None = None,
        positions: abc.Sequence[Any] = (None, None),
    ) -> None:
        self._knowledge, self._question = knowledge, question
        self._intake = knowledge.intake(mappings, most_rejected=_REJECTED_KEPT)
        most = None if on_alert is None else KEPT_RECORDS
        self._log = AlertLog(knowledge, self._intake, question, is_live=True, most=most)
        self._gate = Gate(self._intake, question.lateness, has_rules=self._log.query.recognizer is not None)
        self._outbox = Outbox(on_alert, on_clear, positions)
        self._closed = self._interrupted = False
        self._strange_fields: set[str] = set()
        self._told_fields: set[str] = set()
        self.lock = Lock()
        self.extra: dict[str, pl.DataFrame] = {}
        self.accepted = 0

    @property
    @locked
    def alerts(self) -> pl.DataFrame:
        """The alerts so far, as `Ontology.alerts` gives them. With `on_alert`, only the last 10,000 that are over."""
        return self._log.table()

    @property
    @locked
    def result(self) -> Raised:
        """The `alerts` as a result that views can draw, in which each class is a fluent."""
        bounds = self._intake.start, self._intake.now
        return Raised(self._log.table(), self._intake.scale, *bounds)

    @property
    def traits(self) -> Traits:
        """What `cerlab.follow` must know of it."""
        times = [validator.mapping.time for validator in self._intake.validators]
        return Traits(time_fields=times, result=lambda: self.result, messages=self._messages)

    def _messages(self, raised: list[Alert]) -> list[str]:
        """A call answers only with the alerts that it raises, but a destination also hears of those that end."""
        changes = [("raised", alert) for alert in raised]
        changes += [("withdrawn" if alert.withdrawn else "cleared", alert) for alert in self.cleared]
        return [as_text({"change": change} | asdict(alert)) for change, alert in changes]

    @property
    def cleared(self) -> list[Alert]:
        """The alerts that the last `push`, `take`, `advance` or `close` cleared or withdrew."""
        return self._outbox.cleared

    @property
    @locked
    def rejected(self) -> pl.DataFrame:
        """The last 100,000 readings that were invalid or late: `row`, `time`, `signal`, `value` and `reason`."""
        return self._intake.rejected

    @property
    def late(self) -> pl.DataFrame:
        """The last 10,000 rows whose time had passed when they came, with the columns that the mappings read."""
        return self._gate.late

    @property
    def late_count(self) -> int:
        """How many rows came after their time had passed."""
        return self._gate.late_count

    @property
    @locked
    def set_aside(self) -> pl.DataFrame:
        """The records that could not be used, and those `held` until their time comes: `record`, `reason`, `held`."""
        own, recognizer = self._gate.aside.table(self._gate.front.records), self._log.query.recognizer
        return pl.concat([recognizer.reasoner.set_aside, own]) if recognizer else own

    @locked
    def push(self, rows: Pushed) -> list[Alert]:
        """Takes in more rows. Those with no valid time, or whose time has passed, go to `rejected` with a warning.

        Args:
            rows: A frame, one row as a dict, a list of such dicts, or a dict of columns. They go to the mappings whose
                columns they have, and must have their kind of time. A list of frames has one or None for each.

        Returns:
            The new alerts.
        """
        refuse_if_closed(self._closed, "watch")
        front = self._gate.front
        self._gate.admit(rows)
        return self._catch_up(front)

    @locked
    def take(self, records: Records) -> list[Alert]:
        """Takes in a live source's records as `push` does, but sets the bad ones aside and goes on with the others.

        Args:
            records: A list of dicts or a frame, in order of arrival. Fields that no mapping's table has are ignored.

        Returns:
            The new alerts.
        """
        refuse_if_closed(self._closed, "watch")
        gate = self._gate
        front, set_aside = gate.front, gate.aside.count
        admitted, refused = sift(records, lambda batch: gate.admit(self._known_fields(batch), is_raw=True))
        timeless = gate.aside.count - set_aside  # The gate sets those aside by itself.
        self.accepted = max(len(admitted) - timeless, 0)
        aside, gate.aside = gate.aside, gate.aside.plus(refused)
        gate.aside.warn_since(aside)
        self._warn_of_strange_fields()
        return self._catch_up(front)

    def _known_fields(self, records: list[Record]) -> list[dict[str, Any]]:
        """A device may add fields such as its battery's charge. A record with no reading keeps them, and is refused."""
        validators = self._intake.validators
        known = {NUMBER} if len(validators) > 1 else set()
        known = known.union(*(own.table.columns for own in validators))
        trimmed = []
        for record in records:
            strange = record.keys() - known
            if not (strange and any(own.could_read(record) for own in validators)):
                strange = set()
            self._strange_fields |= strange
            trimmed.append({name: value for name, value in record.items() if name not in strange})
        return trimmed

    def _warn_of_strange_fields(self) -> None:
        """Once for each, as it may be a sensor whose name is misspelt."""
        new, self._told_fields = sorted(self._strange_fields - self._told_fields), set(self._strange_fields)
        if new:
            columns = [name for own in self._intake.validators for name in own.columns]
            warn(f"The watch ignores fields that no mapping has: {', '.join(new)}.{did_you_mean(new[0], columns)}")

    def _catch_up(self, earlier: Front) -> list[Alert]:
        self._run_until(self._gate.complete_until())
        self._gate.warn_of_refusals()
        self._gate.front.warn_since(earlier)
        return self._outbox.send()

    @locked
    def advance(self, time: Time) -> list[Alert]:
        """Declares that all rows up to a time have come, so that timers run on while a feed is silent.

        Args:
            time: A time of the same kind as those of the readings. One that has already passed changes nothing.

        Returns:
            The new alerts.
        """
        refuse_if_closed(self._closed, "watch")
        self._run_until(self._gate.checked(self._intake.scale.instant(time, "The time to advance to")))
        return self._outbox.send()

    @locked
    def close(self) -> list[Alert]:
        """Ends the feed, after taking in all rows that were held back. It takes nothing more then.

        Returns:
            The new alerts.
        """
        self._run_until(self._gate.last_waiting())
        self._closed = True
        return self._outbox.send(is_last=True)

    def replay(self, step: Duration) -> Iterator[Alert]:
        """Pushes the mappings' own tables in time order. The watch stays open, so live rows can follow.

        Args:
            step: How much time each push covers, such as "1d". It has a unit even where the times are numbers.

        Yields:
            Each alert as it is raised.
        """
        refuse_if_closed(self._closed, "watch")
        length = to_micros(step, "step")
        if length <= 0:
            raise DataError("step must be longer than zero.")
        validators = self._intake.validators
        times = [self._intake.scale.encode(own.table[own.mapping.time]) for own in validators]
        first = pl.concat(times).min() or 0
        arrivals = [own.fill_null(first).to_numpy() for own in times]  # Rows with no time come first.
        step_ends = (np.unique(np.concatenate(arrivals) // length) + 1) * length - 1
        for rows in zip(*(deliveries(own, step_ends) for own in arrivals), strict=True):
            yield from self.push([validator.table[own] for validator, own in zip(validators, rows, strict=True)])
        with self.lock:
            self._run_until(self._gate.last_waiting(within=max(LONGEST_DOUBT, length)))
            last = self._outbox.send()
        yield from last

    def _run_until(self, now: int | None) -> None:
        self._refuse_if_interrupted()
        if now is None or (self._intake.now is not None and now <= self._intake.now):
            return
        try:
            self._gate.release(now)
            self._outbox.post(self._log.update())
        except KeyboardInterrupt:
            self._interrupted = True
            raise
        self._intake.warn_of_unknown_names()

    def _refuse_if_interrupted(self) -> None:
        """Some parts have had the last rows and others not, so later alerts could be wrong."""
        if self._interrupted:
            raise DataError("The watch was interrupted while it took in rows. Load its checkpoint, or start another.")

    @locked
    def save(self, path: FilePath, extra: abc.Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically.

        Args:
            path: The file.
            extra: Frames of your own, such as a position in the feed. They come back in the loaded watch's `extra`.
        """
        self._refuse_if_interrupted()
        frames: dict[str, pl.DataFrame] = {}
        mappings = [own.without_rows(self._intake.scale) for own in self._intake.validators]
        about = {
            "ontology": self._triples,
            "prefixes": self._knowledge.schema.names.prefixes,
            "settings": self._knowledge.settings,
            "question": asdict(self._question),
            "mappings": saving.stored(mappings, frames),
            "sinks": self._outbox.positions,
            "front": self._gate.front.to_json(),
            "aside": self._gate.aside.to_json(),
            "state": saving.stored(self, frames),
        }
        checkpoints.write(path, "watch", about, frames, checkpoints.all_extra(self.extra, extra))

    @cached_property
    def _triples(self) -> str:
        return self._knowledge.original.schema.graph.serialize(format="nt")

    @classmethod
    def load(cls, path: FilePath, on_alert: Sink[Alert] | None = None, *, on_clear: Sink[Alert] | None = None) -> Self:
        """The watch as it was saved, with its ontology, query and mappings. The mappings' tables have no rows.

        Args:
            path: The checkpoint.
            on_alert, on_clear: A checkpoint holds no sinks, so give them again. A file goes on from where it was.

        Returns:
            A watch that goes on where the saved one was.
        """
        about, frames, extra = checkpoints.read(path, "watch")
        with checkpoints.reading(path):
            schema = Schema(Graph().parse(data=about["ontology"], format="nt"), about["prefixes"])
            knowledge = Knowledge(schema).with_params(about["settings"])
            mappings, question = saving.restored(about["mappings"], frames), Question(**about["question"])
            watch = cls(knowledge, mappings, question, on_alert, on_clear, about["sinks"])
            saving.restored(about["state"], frames, watch)
            watch._gate.front, watch._gate.aside = Front.from_json(about["front"]), SetAside.from_json(about["aside"])
        watch.extra = extra
        return watch
