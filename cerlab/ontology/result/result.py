"""What `Ontology.recognize` gives."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.explanation import Explanation
from cerlab.core.intervals import with_duration
from cerlab.core.notes import Count, Note
from cerlab.core.parameters import Params
from cerlab.core.results import BaseResult
from cerlab.core.time import DECIMAL_PLACES, Time
from cerlab.core.traces import Trace
from cerlab.ontology.readings import tables
from cerlab.ontology.readings.evidence import NOT_CHECKED
from cerlab.ontology.readings.health import EPISODE_TIMES
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.mapping import Mapping, Mappings
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.result.coverage import NO_SENSOR, Coverage
from cerlab.ontology.result.editing import own_text, with_own_text
from cerlab.ontology.result.idle import idle_parameters
from cerlab.ontology.result.reasons import Reasons, in_words
from cerlab.ontology.result.traces import Tracer


class _Edit(NamedTuple):
    """A `text` of rules, and the ontology as it was before any edit, whose classes keep their meaning."""

    text: str
    unedited: Knowledge


class PlantResult(BaseResult):
    """The episodes of an ontology's classes. `result["HeavyRainfall"]` is a frame with a row for each.

    The argument of an event class is the barrier. A class of sensor faults has the sensor as a second one.

    Args:
        knowledge, mappings: What `Ontology.recognize` runs.
        edit: What the user has written in place of the plant's own rules, if anything.
    """

    def __init__(self, knowledge: Knowledge, mappings: Mappings, edit: _Edit | None = None) -> None:
        self._knowledge, self._mappings, self._edit = knowledge, mappings, edit
        self._intake = intake = knowledge.read(mappings)
        self._recognizer = knowledge.recognizer(intake)
        self._found = self._recognizer.update()
        self._coverage = Coverage(self._recognizer, self._found)
        self._stretches = self._coverage.table()
        schema = knowledge.schema
        self._names = schema.names
        self._kinds = {
            self._names.short(iri): iri for iri in sorted(schema.event_classes) + sorted(schema.fault_classes)
        }
        self.fluents = list(self._kinds)
        self.params, self.parameters = knowledge.params, knowledge.parameters
        bounds = pl.DataFrame({"time": [intake.start, intake.now]}, {"time": pl.Int64})
        self.start, self.end = intake.scale.decoded(bounds, "time")["time"]
        self.notes = self._notes()

    @cached_property
    def _episodes(self) -> pl.DataFrame:
        return tables.shortened(self._intake.scale.decoded(self._found, *EPISODE_TIMES), self._names)

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""
        args = pl.concat_list("barrier", "sensor").list.drop_nulls()
        table = self._episodes.with_columns(fluent="kind", args=args, value=pl.lit("true"))
        return table.sort("kind", "barrier", "sensor", "start").select("fluent", "args", "value", "start", "end")

    @property
    def events(self) -> pl.DataFrame:
        """An ontology derives no instant events, so this has no rows."""
        return self.intervals.clear().select(event="fluent", args="args", time="start")

    @cached_property
    def readings(self) -> pl.DataFrame:
        """The valid readings in the ontology's units, as `Ontology.readings` gives them."""
        return tables.readings_of(self._knowledge, self._intake)

    @property
    def rejected(self) -> pl.DataFrame:
        """The invalid readings, as `Ontology.rejected` gives them."""
        return self._intake.rejected

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """When each event class could be judged.

        For each `kind` and `barrier`, stretches from `start` to `end` cover the run. `judged` is "fully", "partly"
        where a check could not be made, or "no". `lacking` lists what was missing and why, such as warm-up.
        """
        return self._intake.scale.decoded(self._stretches, "start", "end")

    def __getitem__(self, name: str) -> pl.DataFrame:
        kind = self._kind(name)
        keys = ["barrier", "sensor"] if kind in self._knowledge.schema.fault_classes else ["barrier"]
        own = with_duration(self._episodes.filter(kind=name).with_columns(value=pl.lit("true")))
        return own.sort(*keys, "start").select(*keys, "value", "start", "end", "duration", "detected", "evidence")

    def rerun(self, params: Params | None = None) -> "PlantResult":
        """The result with other values of some parameters.

        Args:
            params: New values, as for `Ontology.with_params`. The others stay as they are.

        Returns:
            A new result. This one is unchanged.
        """
        return PlantResult(self._knowledge.with_params(params or {}), self._mappings, self._edit)

    @property
    def idle_parameters(self) -> set[str]:
        """The limits and thresholds that are about sensors which the readings lack."""
        return idle_parameters(self._knowledge, self._intake.heard)

    def with_readings(self, table: pl.DataFrame, **layout: Any) -> "PlantResult":
        """The result for another table of readings, with this ontology and these parameters.

        Args:
            table: A frame with a column `time`.
            layout: Keywords of `Mapping`, such as `signals`. What the present mapping says of columns that the table
                has too needs no repeating.

        Returns:
            A new result.
        """
        like = self._mappings if isinstance(self._mappings, Mapping) else self._mappings[0]
        return PlantResult(self._knowledge, replace(like.for_table(table), **layout), self._edit)

    @property
    def signal_names(self) -> list[str]:
        """The sensors, and then the properties, that a column of readings can stand for."""
        site = self._knowledge.site
        ordered = sorted(site.signals, key=lambda iri: (iri not in site.observes, iri))
        return [self._names.short(iri) for iri in ordered]

    @cached_property
    def text(self) -> str:
        """The rules of the plant's own event classes, without those that cerlab ships."""
        return self._edit.text if self._edit else own_text(self._knowledge)

    def edited(self, text: str) -> "PlantResult":
        """The result with other rules in place of the plant's own.

        Args:
            text: Their whole text. A new rule such as "roadSalt when ..." makes the class `RoadSalt`.

        Returns:
            A new result, in which a parameter keeps its value unless the text gives it another default.
        """
        unedited = self._edit.unedited if self._edit else self._knowledge
        knowledge = with_own_text(unedited, text)
        tuned = knowledge.with_params(self._lasting_params(knowledge.parameters))
        return PlantResult(tuned, self._mappings, _Edit(text, unedited))

    @property
    def traced(self) -> list[str]:
        """The barriers that have readings."""
        return list(dict.fromkeys(self._names.short(source.barrier) for source in self._intake.store.readings))

    def traces(self, entity: str) -> list[Trace]:
        """The readings of each sensor at a barrier, with the limits and baselines that they are judged by.

        Args:
            entity: The barrier, as `traced` has it.

        Returns:
            A `Trace` for each sensor, and for each other quantity that a short rule compares, such as a change.
        """
        return Tracer(self._knowledge, self._recognizer).at(entity)

    def why(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """The readings behind an episode: the peak of each sign with its limit and baseline, and the checks not made.

        Args:
            fluent: The name of the class, such as "HeavyRainfall".
            args: The barrier, and for a sensor fault maybe the sensor. With one barrier, it may be left out.
            at: A time within the episode, of the same kind as the readings'.
            value: An episode's only value is true.

        Returns:
            A tree of sentences, which prints as text. If nothing holds then, it is that of `why_not`.
        """
        if value not in (None, True, "true"):
            raise DataError(f"The episodes of {fluent} have no value but true.")
        kind, time = self._kind(fluent), self._intake.scale.instant(at, "at")
        barrier, *sensors = args or [self._only_barrier(fluent)]
        place = self._names.resolve(barrier, "barrier")
        holding = self._found.filter(
            pl.col("start") <= self._latest_meant(time), pl.col("end").fill_null(NEVER) > time, barrier=place
        )
        reasons = Reasons(self._knowledge, self._recognizer, self._coverage)
        for episode in holding.filter(kind=kind).iter_rows(named=True):
            if not sensors or sensors == [self._names.short(episode["sensor"] or "")]:
                return reasons.why(episode)
        return reasons.why_not(kind, place, time, holding)

    def why_not(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """How each sign of an event stood against its limit and baseline, or why it could not be judged.

        Args:
            fluent, args, value: As for `why`.
            at: The time in question, of the same kind as the readings'.

        Returns:
            A tree of sentences, which prints as text. If an episode does hold then, it is that of `why`.
        """
        return self.why(fluent, *args, at=at, value=value)

    def _shown_counts(self) -> dict[str, str]:
        """A class that could never be judged has no count, as 0 would say that nothing happened."""
        judged = self._stretches.filter(pl.col("judged") != "no")["kind"]
        unjudged = set(self._stretches["kind"]) - set(judged) - set(self._episodes["kind"])
        return super()._shown_counts() | dict.fromkeys(unjudged, "not judged")

    def _latest_meant(self, time: int) -> int:
        """Decimal times are shown rounded, so an episode's `start` as it is shown may lie just before it."""
        scale = self._intake.scale
        return time + scale.unit // 10**DECIMAL_PLACES if scale.clock.kind == "decimal" else time

    def _kind(self, name: str) -> str:
        if name not in self._kinds:
            raise DataError(f"The ontology has no event class {name!r}.{did_you_mean(str(name), self.fluents)}")
        return self._kinds[name]

    def _only_barrier(self, fluent: str) -> str:
        judged = self.coverage.filter(kind=fluent)["barrier"].drop_nulls()
        barriers = set(judged) or {self._names.short(source.barrier) for source in self._intake.heard}
        if len(barriers) != 1:
            raise DataError(f"Name the barrier, as in why({fluent!r}, {min(barriers, default='inlet')!r}, at=...).")
        return str(barriers.pop())

    def _absent(self) -> list[Note]:
        """The declared columns that the data lacks, as when one is misspelled. A plant with no data is left alone."""
        site, heard = self._knowledge.site, self._intake.heard
        fed_plants = {site.plants.get(source.barrier) for source in heard}
        sensors = {source.sensor for source in heard}
        columns = [
            repr(column)
            for column, sensor in sorted(site.columns.items())
            if sensor not in sensors and site.plants.get(site.hosts.get(sensor, "")) in fed_plants
        ]
        return [Note("absent", f"Declared, but not in the data: {', '.join(columns)}.")] if columns else []

    def _unjudged(self) -> list[Note]:
        """For how long each class could not be judged, at each barrier where it ever could or lacks no sensor."""
        is_blind = pl.col("judged") == "no"
        has_sensors = ~pl.col("lacking").list.join(" ").str.contains(NO_SENSOR, literal=True)
        times = self._stretches.group_by("kind", "barrier", maintain_order=True).agg(
            blind=(pl.col("end") - pl.col("start")).filter(is_blind).sum(), is_told=(~is_blind | has_sensors).any()
        )
        return [
            Note("unjudged", f"{kind} at {barrier} could not be judged for {in_words(micros)}. See result.coverage.")
            for kind, barrier, micros, _ in times.filter("is_told", pl.col("blind") > 0).iter_rows()
        ]

    def _notes(self) -> list[Note]:
        blindness, spikes = self._recognizer.blindness(), self._recognizer.health.spikes()
        notes = [Note("blind", blindness)] if blindness else []
        notes += self._absent() + self._unjudged()
        lines = self._found.select("kind", "evidence").explode("evidence")
        unmade = lines.filter(pl.col("evidence").str.starts_with(NOT_CHECKED)).group_by("kind", "evidence").len()
        for kind, line, count in unmade.sort("kind", "evidence").iter_rows():
            name = self._names.short(kind)
            notes.append(Note("unchecked", f"{line}, in ", Count(count, "episode"), f" of {name}.", place=name))
        if rejected := self.rejected.height:
            notes.append(
                Note("rejected", "Rejected as invalid: ", Count(rejected, "reading"), ". See result.rejected.")
            )
        if still := ", ".join(self._recognizer.health.still_and_trusted()):
            notes.append(
                Note(
                    "still", f"Never changed: {still}. No other sensor shows noise, so whether one is stuck is unknown."
                )
            )
        if spikes:
            notes.append(Note("spikes", f"Not taken as evidence: {', '.join(spikes)}."))
        return notes
