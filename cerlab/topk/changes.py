"""Which sensor changed last. A door that is left open says little, but that nothing has moved since says much."""

import heapq
from collections import defaultdict
from dataclasses import astuple
from typing import Any

import polars as pl

from cerlab.core.time import Clock, Span
from cerlab.topk.beats import Beat, Sensor
from cerlab.topk.reads import Entity, Grid, Read

LAST_CHANGE = " (last change)"  # After a primitive's name, it makes the name of a stage that its last change fills.
# A night or a day's work may pass with no change, but a longer quiet is as likely a logger that is off.
LONGEST_QUIET = "24h"
# Plain numbers have no day. They are taken for seconds, or a window for a minute if that makes the day longer.
_SECONDS_IN_A_DAY, _MINUTES_IN_A_DAY = 86_400, 1440


def longest_quiet(grid: Grid, max_silence: Span | None) -> int:
    """The ticks for which an entity's sensors may stay as they are before nothing is known of it."""
    if max_silence is not None:
        return grid.clock.positive_length(max_silence, "max_silence")
    window = grid.width * grid.step
    return max(a_day(grid.clock), _MINUTES_IN_A_DAY * window if grid.clock.is_numeric else window)


def a_day(clock: Clock) -> int:
    """`LONGEST_QUIET` in ticks."""
    return _SECONDS_IN_A_DAY * clock.per_unit if clock.is_numeric else clock.positive_length(LONGEST_QUIET, "A day")


def silences(reads: pl.DataFrame, longest: int, until: int | None = None) -> pl.DataFrame:
    """For reads in ticks, each stretch of over `longest` with no change. One that lasts `until` then is open."""
    by = ["entity"] if "entity" in reads.columns else []
    quiet = last_changes(reads).select(*by, "start", "end").unique()
    return quiet.filter(pl.col("end").fill_null(pl.lit(until, pl.Int64)) - pl.col("start") > longest).sort(*by, "start")


def is_last_change(primitive: str) -> bool:
    """Whether a stage is filled by a sensor's being the last to change, and not by a read in the window."""
    return primitive.endswith(LAST_CHANGE)


def last_changes(reads: pl.DataFrame) -> pl.DataFrame:
    """For reads in ticks, the stretches for which each primitive was its entity's last to change. The last is open."""
    by = ["entity"] if "entity" in reads.columns else []
    edges = pl.concat([reads.select(*by, "primitive", start=edge) for edge in ("time", "end")]).drop_nulls().unique()
    following = pl.col("start").shift(-1)
    moments = edges.select(*by, "start").unique().sort("start")
    moments = moments.with_columns(end=following.over(by) if by else following)
    return edges.join(moments, on=[*by, "start"]).with_columns(pl.col("primitive") + LAST_CHANGE)


class LastChanges:
    """The same as time goes by. A read makes a change when it begins and when it ends; simultaneous ones all count.

    A sensor that is found to report by the clock makes no change, but ends a silence. `day` is in ticks.
    """

    def __init__(self, day: int) -> None:
        self.beats: dict[Sensor, Beat] = {}
        self._day = day
        self._unheard: dict[Sensor, list[int]] = defaultdict(list)  # The times of reads that `beats` lacks so far.
        self._coming: list[tuple[int, Entity, str, int]] = []  # A heap of times, with each one's read.
        self._latest: dict[Entity, tuple[int, dict[str, int]]] = {}
        self._last_reports: dict[Entity, int] = {}

    def add(self, read: Read) -> None:
        """Note the changes of a read."""
        self._unheard[read.entity, read.primitive].append(read.time)
        for time in {read.time, read.end}:
            if time is not None:
                heapq.heappush(self._coming, (time, read.entity, read.primitive + LAST_CHANGE, read.confidence))

    def advance(self, now: int, longest: int | None) -> set[Entity]:
        """Take in the changes up to a time in ticks, and let go of those older than `longest`. Gives their entities."""
        self._follow_beats()
        entities = set()
        while self._coming and self._coming[0][0] <= now:
            time, entity, name, confidence = heapq.heappop(self._coming)
            beat = self.beats.get((entity, name.removesuffix(LAST_CHANGE)))
            if beat and beat.is_clock:
                self._last_reports[entity] = max(time, self._last_reports.get(entity, time))
                if self.of(entity)[1].pop(name, None):  # From before it was known for a clock.
                    entities.add(entity)
                continue
            entities.add(entity)
            if entity not in self._latest or time > self._latest[entity][0]:
                self._latest[entity] = time, {}
            latest, confidences = self._latest[entity]
            if time == latest:
                confidences[name] = max(confidence, confidences.get(name, 0))
        for entity, (time, confidences) in self._latest.items():
            quiet = now - max(time, self._last_reports.get(entity, time))
            if confidences and longest is not None and quiet > longest:
                confidences.clear()
                entities.add(entity)
        return entities

    def _follow_beats(self) -> None:
        while self._unheard:
            sensor, times = self._unheard.popitem()
            times.sort()
            self.beats.setdefault(sensor, Beat(times[0], times[0])).hear(times, self._day)

    def to_json(self) -> list[Any]:
        """For a checkpoint."""
        self._follow_beats()
        beats = [(sensor, astuple(beat)) for sensor, beat in self.beats.items()]
        return [self._coming, list(self._latest.items()), beats, list(self._last_reports.items())]

    def restore(self, stored: list[Any]) -> None:
        """Takes on what `to_json` gave. A checkpoint may have nothing on clocks."""
        coming, latest, *on_clocks = stored
        beats, last_reports = on_clocks or ([], [])
        self._coming = [tuple(change) for change in coming]
        self._latest = {entity: tuple(change) for entity, change in latest}
        self.beats = {tuple(sensor): Beat(*beat) for sensor, beat in beats}
        self._last_reports = dict(last_reports)

    def of(self, entity: Entity) -> tuple[int, dict[str, int]]:
        """The time of an entity's last change, and the confidence of each stage name that it fills."""
        return self._latest.get(entity, (0, {}))
