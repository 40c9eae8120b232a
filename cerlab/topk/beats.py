"""Sensors that report by the clock, such as a thermometer. A report shows that the logger is on, but is no change."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from cerlab.topk.reads import Entity

Sensor = tuple[Entity, str]  # An entity and a primitive.

_LEAST_REPORTS = 12
_JITTER = 0.1  # By this share of its period, a report may be early or late.
_MOST_LOST = 2  # Reports in a row.
# As shares of a day. Someone who keeps moving triggers a sensor evenly too, but not for two hours on end.
_LEAST_SPAN = 1 / 12
_LONGEST_PERIOD = 1 / 8  # A habit, such as leaving for work, comes round more slowly.


@dataclass
class Beat:
    """The even run of reads that a sensor is in. Times are ticks. Once it `is_clock`, it stays one."""

    since: int
    last: int
    period: int = 0
    reports: int = 1
    is_clock: bool = False

    def hear(self, times: Iterable[int], day: int) -> None:
        """Takes in the times at which reads began, in order."""
        for time in times:
            if self.is_clock:
                return
            if time > self.last:
                self._follow(time)
                is_long = self.reports >= _LEAST_REPORTS and time - self.since >= _LEAST_SPAN * day
                self.is_clock = is_long and self.period <= _LONGEST_PERIOD * day

    def _follow(self, time: int) -> None:
        gap = time - self.last
        periods = round(gap / self.period) if self.period else 0
        if 1 <= periods <= 1 + _MOST_LOST and abs(gap - periods * self.period) <= _JITTER * self.period:
            self.reports += 1
            self.period += round((gap / periods - self.period) / (self.reports - 1))  # The mean so far.
        else:
            self.since, self.period, self.reports = self.last, gap, 2
        self.last = time


def clocks(reads: pl.DataFrame, day: int) -> dict[Sensor, Beat]:
    """For reads in ticks, the sensors that report by the clock. Without the column, their entity is None."""
    entity = pl.col("entity") if "entity" in reads.columns else pl.lit(None)
    series = reads.group_by(entity.alias("entity"), "primitive").agg(pl.col("time").sort())
    found = {}
    for who, primitive, times in series.iter_rows():
        beat = Beat(times[0], times[0])
        beat.hear(times, day)
        if beat.is_clock:
            found[who, primitive] = beat
    return found


def without(reads: pl.DataFrame, sensors: Iterable[Sensor]) -> pl.DataFrame:
    """The reads of all other sensors."""
    for who, primitive in sensors:
        is_its = pl.col("primitive") == primitive
        reads = reads.filter(~is_its if who is None else ~(is_its & (pl.col("entity") == who)))
    return reads
