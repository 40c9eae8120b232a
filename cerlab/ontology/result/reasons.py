"""Why an episode was found or missed, in the readings' own terms. Times are microseconds."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from rdflib import RDFS

from cerlab.core.explanation import Explanation
from cerlab.ontology.readings.criteria import Criterion, criteria
from cerlab.ontology.readings.episodes import Recognizer
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.micros import NEVER, SECOND
from cerlab.ontology.readings.patterns import rule_name
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.result.coverage import Coverage

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least"}
_UNITS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}


class _Quote(NamedTuple):
    """One reading set against one limit."""

    text: str
    is_met: bool


class Reasons:
    """Of a recognizer that took in all its readings at once."""

    def __init__(self, knowledge: Knowledge, recognizer: Recognizer, coverage: Coverage) -> None:
        self._knowledge, self._recognizer, self._coverage = knowledge, recognizer, coverage
        self._patterns, self._short = recognizer.patterns, knowledge.site.names.short

    def why(self, episode: Mapping[str, Any]) -> Explanation:
        """The peak of each sign, the checks that were made or not, and the episode's times."""
        until = "and has not ended" if episode["end"] is None else f"until {self.time(episode['end'])}"
        text = f"{self._short(episode['kind'])} at {self._short(episode['barrier'])} holds"
        text += f" from {self.time(episode['start'])} {until}"
        detected = Explanation(f"it was detected at {self.time(episode['detected'])}")
        if episode["sensor"] is not None:
            return Explanation(text, [*map(Explanation, episode["evidence"]), detected])
        event = rule_name(episode["kind"])
        detected.reasons = self._holds(event)
        reasons = [*map(Explanation, self._peaks(event, episode)), detected]
        is_past = episode["end"] is not None and episode["end"] <= episode["detected"]
        held_at = episode["start"] if is_past else episode["detected"]
        return Explanation(text, reasons + self._by_the_rules(event, episode["barrier"], held_at))

    def why_not(self, kind: str, barrier: str, time: int, holding: pl.DataFrame) -> Explanation:
        """How each sign stood at a time and, if all were there, for how long. `holding` has the episodes there then."""
        text = f"{self._short(kind)} at {self._short(barrier)} does not hold at {self.time(time)}"
        if kind not in self._patterns.classes.values():
            return Explanation(text, [Explanation("no sensor there was found to be so then")])
        event = rule_name(kind)
        if (places := self._recognizer.judging.places(event)) is not None and barrier not in places:
            kinds = " or ".join(map(self._short, self._knowledge.site.all_links(kind, "judgedAt")))
            return Explanation(text, [Explanation(f"but {self._short(barrier)} is no {kinds}")])
        signs = self._patterns.signs[event]
        lines = [line for name in (*signs.needed, *signs.checks) for line in self._standing(event, name, barrier, time)]
        reasons = [*map(Explanation, [*lines, *self._spikes(event, barrier, time)])]
        if signs.is_declared and not any(line.startswith("but ") for line in lines):
            reasons.append(self._instead(kind, holding) or self._too_short_or_explained(event, barrier, time))
        return Explanation(text, reasons + self._by_the_rules(event, barrier, time))

    def time(self, micros: int) -> str:
        return str(pl.select(self._recognizer.intake.scale.in_words(pl.lit(micros, pl.Int64))).item())

    def _peaks(self, event: str, episode: Mapping[str, Any]) -> Iterator[str]:
        signs, barrier = self._patterns.signs[event], episode["barrier"]
        start = episode["start"] - self._patterns.reach.get(episode["kind"], 0)
        end = NEVER if episode["end"] is None else episode["end"]
        for name in (*signs.needed, *signs.checks):
            lack = self._coverage.lack(name, barrier, episode["detected"] - 1)
            if lack and name in signs.checks:
                yield self._unknown(name, lack)
            elif name in signs.excluding:
                yield f"no reading was {self._term(name)} as it began"
            else:
                yield from (own.text for own in self._quotes(name, barrier, start, end, "peaked at") if own.is_met)
        if self._coverage.unjudged_upstream(event, barrier).cover(np.array([episode["detected"]]))[0]:
            yield "an event upstream may explain it, as those could not be judged then"

    def _standing(self, event: str, name: str, barrier: str, time: int) -> Iterator[str]:
        signs = self._patterns.signs[event]
        if lack := self._coverage.lack(name, barrier, time):
            is_fatal = name in self._patterns.essential[event]
            yield (
                f"but it could not be judged, for lack of {self._subject(name, lack)}"
                if is_fatal
                else self._unknown(name, lack)
            )
            return
        quotes = self._quotes(name, barrier, time, time + 1, "read")
        met = [quote for quote in quotes if quote.is_met]
        is_against = signs.is_declared and bool(met) == (name in signs.excluding)
        yield from (f"but {quote.text}" if is_against else quote.text for quote in met or quotes)

    def _spikes(self, event: str, barrier: str, time: int) -> Iterator[str]:
        """The readings in force at a time that the user can see in the table, but the rules never got."""
        recognizer, signs = self._recognizer, self._patterns.signs[event]
        sources = (own for name in (*signs.needed, *signs.checks) for own in self._coverage.sources(name, barrier))
        for source in dict.fromkeys(sources):
            valid, screen = recognizer.intake.store.readings[source], recognizer.health.screens[source]
            row = int(np.searchsorted(valid.times, time, "right")) - 1
            if row < 0 or valid.until[row] <= time:
                continue
            read = int(valid.times[row])
            if read not in screen.trusted.times and not screen.was_unwell(read):
                value = self._measure(valid.frame["value"][row], source)
                yield f"{self._short(source.label)} read {value} at {self.time(read)}, which was left out as a spike"

    def _unknown(self, name: str, lack: str) -> str:
        return f"{self._term(name)} was not checked, for lack of {self._subject(name, lack)}"

    def _subject(self, name: str, lack: str) -> str:
        return f"{self._patterns.subject_of(name)} ({lack})"

    def _term(self, name: str) -> str:
        return self._short((self._patterns.inputs | self._patterns.signals)[name])

    def _quotes(self, name: str, barrier: str, start: int, end: int, verb: str) -> list[_Quote]:
        """For each sensor and limit, the furthest of the readings that hold between two times."""
        knowledge, quotes = self._knowledge, []
        is_class = name in self._patterns.inputs
        limits = criteria(self._patterns.inputs[name], knowledge.schema, knowledge.site) if is_class else []
        for source in self._coverage.sources(name, barrier):
            readings = self._recognizer.health.screens[source].trusted
            superseded = np.minimum(readings.until, np.r_[readings.times[1:], NEVER])
            rows = np.flatnonzero((readings.times < end) & (superseded > start))
            if len(rows) and not is_class:
                quotes.append(_Quote(self._range(source, readings.frame["value"].to_numpy()[rows]), True))
            elif len(rows):
                own = [limit for limit in limits if limit.observed in (None, source.property)]
                quotes += [quote for limit in own for quote in self._furthest(source, rows, limit, verb)]
        return quotes

    def _range(self, source: Source, values: np.ndarray) -> str:
        least = f"from {_number(values.min())} to " if values.min() < values.max() else ""
        return f"{self._short(source.label)} read {least}{self._measure(values.max(), source)}"

    def _furthest(self, source: Source, rows: np.ndarray, criterion: Criterion, verb: str) -> Iterator[_Quote]:
        readings, baseline = self._recognizer.health.screens[source].trusted, criterion.baseline
        values = readings.frame["value"].to_numpy()
        compared = readings.compared_with(baseline).to_numpy() if baseline else values
        rows = rows[~np.isnan(compared[rows])]
        if not len(rows):
            return
        meeting = rows[_OPERATORS[criterion.operator](compared[rows], criterion.limit)]
        rows = meeting if len(meeting) else rows
        is_low = criterion.operator.startswith("<")
        row = rows[values[rows].argmin() if is_low else values[rows].argmax()]
        verb = "fell to" if is_low and verb != "read" else verb
        text = f"{self._short(source.label)} {verb} {self._measure(values[row], source)}"
        text += f" at {self.time(int(readings.times[row]))}"
        limit = self._measure(criterion.limit, source)
        if baseline:
            level = self._measure(readings.levels(baseline)[row], source)
            relation = f"{compared[row]:.2f} times" if baseline.is_ratio else f"{compared[row]:+.3g} from"
            text += f", {relation} its baseline of {level}"
            limit = f"{criterion.limit:g}"
        verdict = "is" if len(meeting) else "is not"
        text += f", which {verdict} {_WORDS[criterion.operator]} the limit {limit} of {self._short(criterion.kind)}"
        yield _Quote(text, bool(len(meeting)))

    def _measure(self, value: float, source: Source) -> str:
        return f"{_number(value)} {self._knowledge.site.units.get(source.property, '')}".strip()

    def _holds(self, event: str) -> list[Explanation]:
        """The thresholds that say how long the signs must last."""
        parameters, params = self._knowledge.parameters, self._knowledge.params
        names = sorted(
            self._knowledge.site.all_links(self._patterns.classes[event], "holdsFor"), key=params.__getitem__
        )
        labels = {name: parameters[name].label for name in names}
        return [
            Explanation(f"{label[:1].lower()}{label[1:]} {in_words(params[name] * SECOND)} ({name})")
            for name, label in labels.items()
        ]

    def _instead(self, kind: str, holding: pl.DataFrame) -> Explanation | None:
        """The episode of another class that has the same signs, as a carry-over has those of a fault."""
        links = self._knowledge.site.all_links
        for other, start in holding.select("kind", "start").iter_rows():
            if other in links(kind, "takesOverFrom") or kind in links(other, "takesOverFrom"):
                meaning = self._knowledge.site.links(str(RDFS.comment)).get(other)
                text = f"but that counts as {self._short(other)}, which holds from {self.time(start)}"
                return Explanation(text, [Explanation(meaning)] if meaning else [])
        return None

    def _too_short_or_explained(self, event: str, barrier: str, time: int) -> Explanation:
        signs, now = self._patterns.signs[event], self._recognizer.intake.now
        runs = self._recognizer.runs.filter(
            "holds",
            pl.col("name").is_in([*signs.needed, *signs.confirming]),
            pl.col("start") <= time,
            pl.col("end").fill_null(NEVER) > time,
            barrier=barrier,
        )
        start, end, readings = runs.select(pl.max("start"), pl.col("end").fill_null(now).min(), pl.min("readings")).row(
            0
        )
        if start is None:
            return Explanation("but the signs were not all there at this barrier")
        if readings == 1:
            return Explanation("but that was a single reading, and it takes two")
        text = f"the signs lasted {in_words(end - start)}, from {self.time(start)} until {self.time(end)}"
        return Explanation(f"but that did not satisfy the rules: {text}", self._holds(event))

    def _by_the_rules(self, event: str, barrier: str, time: int) -> list[Explanation]:
        """The rule engine's own account, for a class whose annotations do not tell what its rules want."""
        result = self._recognizer.result
        if result is None or self._patterns.signs[event].is_declared:
            return []
        return [result.why(event, self._short(barrier), at=self._recognizer.intake.scale.rules_time(time))]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def in_words(micros: float) -> str:
    """A length of time, as in "1 h 30 min"."""
    seconds = micros / SECOND
    parts, left = [], round(seconds)
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts[:2]) or f"{seconds:g} s"
