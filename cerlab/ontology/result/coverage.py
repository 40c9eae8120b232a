"""When each event class could be judged, and what was lacking when it could not. Times are microseconds."""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import FLAGGED, MAINTENANCE, SILENT, Atom
from cerlab.ontology.readings.episodes import Recognizer
from cerlab.ontology.readings.series import Readings
from cerlab.ontology.readings.site import NEVER
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.usual import HOUR

_COLUMNS = {
    **dict.fromkeys(("kind", "barrier", "judged"), pl.String()),
    **dict.fromkeys(("start", "end"), pl.Int64()),
    "lacking": pl.List(pl.String),
}
_NO_SENSOR, _WARM_UP, _NO_READING = "no sensor", "warm-up", "no trusted reading"


class _Spans(NamedTuple):
    starts: Ints
    ends: Ints

    def cover(self, times: Ints) -> np.ndarray:
        begun = np.searchsorted(np.sort(self.starts), times, "right")
        return np.asarray(begun > np.searchsorted(np.sort(self.ends), times, "right"))

    @staticmethod
    def of(frame: pl.DataFrame) -> "_Spans":
        return _Spans(frame["start"].to_numpy(), frame["end"].fill_null(NEVER).to_numpy())


class Coverage:
    """Of a recognizer that took in all its readings at once, and found these `episodes`."""

    def __init__(self, recognizer: Recognizer, episodes: pl.DataFrame) -> None:
        self._recognizer, self._episodes = recognizer, episodes
        self._patterns, self._short = recognizer.patterns, recognizer.site.names.short

    def table(self) -> pl.DataFrame:
        """For each class and barrier, stretches that join up from the first row to the last."""
        intake, rows = self._recognizer.intake, []
        if intake.start is not None and intake.now is not None:
            for name, iri in self._patterns.classes.items():
                for barrier in self._barriers(name):
                    stretches = self._stretches(name, barrier, intake.start, intake.now)
                    rows += [(self._short(iri), barrier and self._short(barrier), *own) for own in stretches]
        return pl.DataFrame(rows, _COLUMNS, orient="row")

    def sources(self, name: str, barrier: str | None) -> list[Source]:
        """The sensors at a barrier that could tell an input of the rules."""
        here = [source for source in self._recognizer.health.screens if source.barrier == barrier]
        return [source for source in here if self._patterns.can_tell(source, name)]

    def lack(self, name: str, barrier: str, time: int) -> str | None:
        """Why an input of the rules is unknown at a time, or None if it is known."""
        return self._lacks(self._causes(name, barrier), np.array([time]))[0]

    def places(self, event: str) -> set[str] | None:
        """The barriers at which the ontology says that an event class is looked for, if it says so."""
        store = self._recognizer.intake.store
        kinds = self._recognizer.site.all_links(self._patterns.classes[event], "judgedAt")
        branches = [own for kind in kinds for own in fold(Branch(("?b",), (Atom(kind, ("?b",)),)), store.tbox)]
        return set(store.answers(branches, ["?b"]).collect(["?b"]).to_series()) if kinds else None

    def _barriers(self, event: str) -> list[str | None]:
        """Where an event is looked for. If that is nowhere, None stands for the whole plant."""
        barriers = self.places(event)
        if barriers is None:
            fed = {source.barrier for source in self._recognizer.health.screens}
            needed = self._patterns.signs[event].needed
            barriers = {barrier for barrier in fed if any(self.sources(name, barrier) for name in needed)}
        return [*sorted(barriers)] or [None]

    def _stretches(self, event: str, barrier: str | None, start: int, end: int) -> list[tuple[object, ...]]:
        signs, essential = self._patterns.signs[event], self._patterns.essential[event]
        causes = {name: self._causes(name, barrier) for name in (*signs.needed, *signs.checks)}
        edges = [edge for own in causes.values() for _, spans in own for edge in spans]
        times = np.unique(np.concatenate([[start], *edges]).astype(np.int64))
        times = times[(times == start) | ((times > start) & (times < end))]
        lacks = {name: self._lacks(own, times) for name, own in causes.items()}
        states = [{name: own[row] for name, own in lacks.items() if own[row]} for row in range(len(times))]
        changes = [next(rows) for _, rows in groupby(range(len(times)), states.__getitem__)]
        stretches: list[tuple[object, ...]] = []
        for row, (since, until) in zip(changes, pairwise([*times[changes].tolist(), end]), strict=True):
            lacking = states[row]
            is_blind = lacking.keys() >= set(signs.needed) or not essential.isdisjoint(lacking)
            judged = "fully" if not lacking else "no" if is_blind else "partly"
            words = [f"{self._recognizer.subject_of(name)}: {lack}" for name, lack in lacking.items()]
            stretches.append((judged, since, until, list(dict.fromkeys(words))))
        return stretches

    def _causes(self, name: str, barrier: str | None) -> list[tuple[str | None, _Spans]]:
        """When an input is known, and then each reason for which it may not be, the most telling first."""
        recognizer, sources = self._recognizer, self.sources(name, barrier)
        if not sources:
            return [(_NO_SENSOR, _Spans(np.array([-NEVER]), np.array([NEVER])))]
        trusted = [_unbroken(recognizer.health.screens[source].trusted) for source in sources]
        if name in self._patterns.signals:
            warm_up = 24 * HOUR if name in self._patterns.daily else 0
            known = [_from(spans, int(spans.starts[0]) + warm_up) for spans in trusted if len(spans.starts)]
        else:
            known = [_Spans.of(recognizer.runs.filter(name=name, barrier=barrier))]
        labels = [source.label for source in sources]
        spells = self._episodes.filter(pl.col("sensor").is_in(labels), barrier=barrier)
        kinds = sorted(
            set(spells["kind"]), key=lambda kind: (kind != MAINTENANCE, kind != FLAGGED, kind == SILENT, kind)
        )
        return [
            *((None, spans) for spans in known),
            *((_WARM_UP, spans) for spans in trusted),
            *((self._short(kind), _Spans.of(spells.filter(kind=kind))) for kind in kinds),
        ]

    @staticmethod
    def _lacks(causes: list[tuple[str | None, _Spans]], times: Ints) -> list[str | None]:
        lacks = np.full(len(times), _NO_READING, object)
        for cause, spans in reversed(causes):
            lacks[spans.cover(times)] = cause
        return list(lacks)


def _unbroken(readings: Readings) -> _Spans:
    """The stretches in which one reading or another holds."""
    times, until = readings.times, readings.until
    if not len(times):
        return _Spans(times, until)
    is_apart = times[1:] > until[:-1]
    return _Spans(times[np.r_[True, is_apart]], until[np.r_[is_apart, True]])


def _from(spans: _Spans, time: int) -> _Spans:
    return _Spans(np.maximum(spans.starts, time), np.maximum(spans.ends, time))
