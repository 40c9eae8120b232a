"""The readings that are fit to be evidence, and the episodes in which sensors were not."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from math import inf
from urllib.parse import quote

import polars as pl

from cerlab.core.errors import counted
from cerlab.ontology.owl.terms import DEAD, DRIFTING, FLAGGED, MAINTENANCE, OUT_OF_RANGE, SILENT, SPIKING, STUCK
from cerlab.ontology.readings.drift import Drift
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.screen import Heard, Screen
from cerlab.ontology.readings.series import Readings
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.spells import Spell
from cerlab.ontology.sparql.relations import EPISODE_IRI

EPISODE_TIMES = ("start", "detected", "end")
EPISODES = pl.Schema(
    {
        **dict.fromkeys(("episode", "kind", "barrier", "sensor"), pl.String()),
        **dict.fromkeys(EPISODE_TIMES, pl.Int64()),
        "evidence": pl.List(pl.String),
    }
)
# An alert keeps the evidence that it was raised with, so these say nothing that later readings could change.
_WORDS = {
    SILENT: "sends no readings",
    DEAD: "reads 0",
    SPIKING: "jumps away and straight back, again and again",
    FLAGGED: "has a bad status",
    MAINTENANCE: "is under maintenance",
}


class Health:
    """Follows an intake, with a screen for each of its sensors. `limits` has the fixed ones of each property.

    Attributes:
        store: The intake's store, with only the trusted readings.
    """

    SAVED = ("screens",)

    def __init__(self, intake: Intake, site: Site, limits: Mapping[str | None, list[float]]) -> None:
        self._intake, self._site, self._limits = intake, site, limits
        self.screens: dict[Source, Screen] = {}
        self.store = replace(intake.store, readings={})

    def update(self) -> None:
        """Takes in what the intake has newly heard."""
        intake = self._intake
        if intake.start is None or intake.now is None:
            return
        overdue = [source for source, screen in self.screens.items() if screen.has_waited_out(intake.now)]
        news = {source: Heard(Readings.none().frame, {}) for source in overdue} | intake.heard
        for source, heard in news.items():
            if source not in self.screens:
                self.screens[source] = self._new_screen(source, intake.start)
            if opening := self.screens[source].opening:
                opening.count_turns(heard.valid["time"].to_numpy(), heard.valid["value"].to_numpy())
        real_since = self._real_since()
        for source, heard in news.items():
            self.screens[source].take(heard, intake.now, real_since)
        self.store = replace(intake.store, readings={source: self.screens[source].trusted for source in news})

    def _real_since(self) -> int:
        """When some sensor had become lively. One that is alone has no others to go by, and is taken to be real."""
        if self._has_one_sensor:
            return -NEVER
        return min((own.opening.lively_since for own in self.screens.values() if own.opening), default=NEVER)

    @cached_property
    def _has_one_sensor(self) -> bool:
        return len(self._intake.possible_sources()) == 1

    def still_and_trusted(self) -> list[str]:
        """The sensors that have never moved, in a feed in which none is lively."""
        still = [source for source, own in self.screens.items() if own.opening and own.opening.is_still_and_trusted]
        return [self._site.names.short(source.label) for source in still]

    def _new_screen(self, source: Source, start: int) -> Screen:
        intake, site = self._intake, self._site
        tolerances = site.tolerances(source.property, source.sensor, source.barrier)
        least_drift = site.least_drift(source.property, source.sensor)
        drift = Drift(least_drift, self._limits.get(source.property, [])) if least_drift < inf else None
        return Screen(intake.store.readings[source].habits, tolerances, start, intake.maintenance[source], drift)

    def settled(self, now: int) -> int:
        """The time before which no later reading can change what is trusted, or when a sensor was unwell."""
        return min((screen.settled(now) for screen in self.screens.values()), default=now)

    def forget(self, time: int) -> None:
        """Lets go of the episodes that ended before a time, which must be settled."""
        for screen in self.screens.values():
            screen.forget(time)

    def episodes(self) -> pl.DataFrame:
        """The episodes of the classes of sensor faults that the ontology has."""
        now, short = self._intake.now or 0, self._site.names.short
        rows = [
            (
                EPISODE_IRI
                + ":".join(quote(short(iri), safe="") for iri in (spell.kind, source.barrier, source.label)),
                spell.kind,
                source.barrier,
                source.label,
                spell.start,
                spell.detected,
                spell.end if spell.over <= now else None,
                [f"{short(source.label)} {self._words(source, spell)}"],
            )
            for source, screen in self.screens.items()
            for spell in screen.spells(now)
            if spell.kind in self._site.fault_classes
        ]
        episodes = pl.DataFrame(rows, EPISODES, orient="row")
        return episodes.with_columns(episode=pl.format("{}:{}", "episode", self._intake.scale.in_iri(pl.col("start"))))

    def once_known(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """The part of each episode from its sensor's first row in a long table on, before which no feed knows of it."""
        rows = [(source.barrier, source.label, time) for source, time in self._intake.first_rows.items()]
        if not rows:
            return episodes
        firsts = pl.DataFrame(rows, {"barrier": pl.String, "sensor": pl.String, "first": pl.Int64}, orient="row")
        joined = episodes.join(firsts, on=["barrier", "sensor"], how="left")
        cut = joined.with_columns(start=pl.max_horizontal("start", "first")).drop("first")
        return cut.filter((pl.col("start") < pl.col("end")).fill_null(True))

    def spikes(self) -> list[str]:
        """For each sensor that had any, how many spikes were left out."""
        short = self._site.names.short
        spiking = [(source, screen.spikes) for source, screen in self.screens.items() if screen.spikes]
        return [f"{counted(count, 'spike')} of {short(source.label)}" for source, count in spiking]

    def _words(self, source: Source, spell: Spell) -> str:
        if spell.kind == STUCK:
            return f"stays at {spell.value:g}"
        if spell.kind == DRIFTING:
            return f"has crept away from {spell.value:.3g} for days, which may be the probe or the water"
        if spell.kind == OUT_OF_RANGE:
            low, high = self._site.range_of(source.property, source.sensor)
            return f"reads outside the physical range {low:g} to {high:g}"
        return _WORDS[spell.kind]
