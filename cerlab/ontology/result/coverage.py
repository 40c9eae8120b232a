"""When each event class could be judged, and what was lacking when it could not. Times are microseconds."""

from collections.abc import Mapping
from itertools import groupby, pairwise

import numpy as np
import polars as pl

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import FLAGGED, MAINTENANCE, SILENT
from cerlab.ontology.readings.episodes import Recognizer
from cerlab.ontology.readings.micros import DAY, NEVER, Spans
from cerlab.ontology.readings.series import Readings
from cerlab.ontology.readings.sources import Source

_COLUMNS = {
    **dict.fromkeys(("kind", "barrier", "judged"), pl.String()),
    **dict.fromkeys(("start", "end"), pl.Int64()),
    "lacking": pl.List(pl.String),
}
NO_SENSOR, _WARM_UP, _NO_READING = "no sensor", "warm-up", "no trusted reading"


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

    def unjudged_upstream(self, event: str, barrier: str | None) -> Spans:
        """When it is unknown whether something upstream explains an event."""
        recognizer = self._recognizer
        return recognizer.judging.gaps_upstream(event, barrier, recognizer.runs, recognizer.intake.start or 0)

    def _barriers(self, event: str) -> list[str | None]:
        """Where an event is looked for. If that is nowhere, None stands for the whole plant."""
        barriers = self._recognizer.judging.places(event)
        if barriers is None:
            fed = {source.barrier for source in self._recognizer.health.screens}
            needed = self._patterns.signs[event].needed
            barriers = {barrier for barrier in fed if any(self.sources(name, barrier) for name in needed)}
        return [*sorted(barriers)] or [None]

    def _stretches(self, event: str, barrier: str | None, start: int, end: int) -> list[tuple[object, ...]]:
        signs = self._patterns.signs[event]
        causes = {name: self._causes(name, barrier) for name in (*signs.needed, *signs.checks)}
        denied = sorted(self._patterns.denied[event])
        unjudged = {name: Spans.of(self._recognizer.unjudged(name, barrier)) for name in denied}
        upstream = self.unjudged_upstream(event, barrier)
        every = [*(spans for own in causes.values() for _, spans in own), *unjudged.values(), upstream]
        edges = [edge for spans in every for edge in spans]
        times = np.unique(np.concatenate([[start], *edges]).astype(np.int64))
        times = times[(times == start) | ((times > start) & (times < end))]
        lacks = {name: self._lacks(own, times) for name, own in causes.items()}
        doubts = {name: spans.cover(times) for name, spans in unjudged.items()}
        verdicts = []
        for row, is_unjudged_upstream in enumerate(upstream.cover(times)):
            lacking = {name: own[row] for name, own in lacks.items() if own[row]}
            judged, words = self._verdict(event, lacking, [name for name, own in doubts.items() if own[row]])
            if is_unjudged_upstream and judged != "no":
                judged, words = "partly", [*words, "events upstream: not judged"]
            verdicts.append((judged, words))
        changes = [next(rows) for _, rows in groupby(range(len(times)), verdicts.__getitem__)]
        bounds = pairwise([*times[changes].tolist(), end])
        return [(verdicts[row][0], *span, verdicts[row][1]) for row, span in zip(changes, bounds, strict=True)]

    def _verdict(self, event: str, lacking: Mapping[str, str | None], unjudged: list[str]) -> tuple[str, list[str]]:
        """How far a class is judged, and why not fully, while some inputs lack and some names are unknown."""
        patterns = self._patterns
        words = list(dict.fromkeys(f"{patterns.subject_of(name)}: {lack}" for name, lack in lacking.items()))
        if not patterns.essential[event].isdisjoint(lacking):
            return "no", words
        if unjudged:
            return "no", [f"{name}: not judged" for name in unjudged]
        if not lacking:
            return "fully", words
        return "no" if lacking.keys() >= set(patterns.signs[event].needed) else "partly", words

    def _causes(self, name: str, barrier: str | None) -> list[tuple[str | None, Spans]]:
        """When an input is known, and then each reason for which it may not be, the most telling first."""
        recognizer, sources = self._recognizer, self.sources(name, barrier)
        if not sources:
            return [(NO_SENSOR, Spans(np.array([-NEVER]), np.array([NEVER])))]
        trusted = [_unbroken(recognizer.health.screens[source].trusted) for source in sources]
        if name in self._patterns.signals:
            warm_up = DAY if name in self._patterns.daily else 0
            known = [_from(spans, int(spans.starts[0]) + warm_up) for spans in trusted if len(spans.starts)]
        else:
            known = [Spans.of(recognizer.runs.filter(name=name, barrier=barrier))]
        labels = [source.label for source in sources]
        spells = self._episodes.filter(pl.col("sensor").is_in(labels), barrier=barrier)
        kinds = sorted(
            set(spells["kind"]), key=lambda kind: (kind != MAINTENANCE, kind != FLAGGED, kind == SILENT, kind)
        )
        return [
            *((None, spans) for spans in known),
            *((_WARM_UP, spans) for spans in trusted),
            *((self._short(kind), Spans.of(spells.filter(kind=kind))) for kind in kinds),
        ]

    @staticmethod
    def _lacks(causes: list[tuple[str | None, Spans]], times: Ints) -> list[str | None]:
        lacks = np.full(len(times), _NO_READING, object)
        for cause, spans in reversed(causes):
            lacks[spans.cover(times)] = cause
        return list(lacks)


def _unbroken(readings: Readings) -> Spans:
    """The stretches in which one reading or another holds."""
    times, until = readings.times, readings.until
    if not len(times):
        return Spans(times, until)
    is_apart = times[1:] > until[:-1]
    return Spans(times[np.r_[True, is_apart]], until[np.r_[is_apart, True]])


def _from(spans: Spans, time: int) -> Spans:
    return Spans(np.maximum(spans.starts, time), np.maximum(spans.ends, time))
