"""Keeps a sick sensor's readings from being evidence, in the same way however a feed is cut into pushes."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import DEAD, FLAGGED, MAINTENANCE, SPIKING, STUCK
from cerlab.ontology.readings import checks
from cerlab.ontology.readings.series import Habits, Readings
from cerlab.ontology.readings.service import is_during
from cerlab.ontology.readings.site import NEVER, Tolerances
from cerlab.ontology.readings.spells import BadReadings, Silences, Spell


class Heard(NamedTuple):
    """What a sensor has newly said: its `valid` readings, and for each class of fault the times of `bad` ones."""

    valid: pl.DataFrame
    bad: dict[str, Ints]


class Screen:
    """Follows one sensor, which has been awaited since `start`. `maintenance` has its starts and ends, in order.

    Attributes:
        trusted: The readings that passed. The last few are provisional.
        spikes: How many were left out as spikes.
    """

    def __init__(self, habits: Habits, tolerances: Tolerances, start: int, maintenance: list[tuple[int, int]]) -> None:
        self._tolerances, self._maintenance, self._start = tolerances, maintenance, start
        self.trusted = Readings.none(habits._replace(is_evidence=True))
        self.spikes = 0
        self._undecided = self._recent = self.trusted.frame
        self._stops: Ints = np.array([start for start, _ in maintenance], np.int64)
        self._plateau = np.zeros(1, checks.PLATEAU)
        self._stuck: list[Spell] = []
        self._silences = Silences(start, tolerances.silent_after, habits.max_gap)
        self._bad: dict[str, BadReadings] = {}

    def take(self, heard: Heard) -> None:
        """Makes the new readings that pass, and those that were provisional, the fresh ones of `trusted`."""
        valid, bad = heard
        times = valid["time"].to_numpy(writable=True)
        all_times = np.sort(np.concatenate([times, *bad.values()]), kind="stable") if bad else times
        steps = self._silences.hear(all_times)
        for kind, own in bad.items():
            if kind != MAINTENANCE:
                self._note(kind, own, steps[np.searchsorted(all_times, own)])
        spikes, is_last_in_doubt = self._find_spikes(valid)
        faulty = spikes.filter(~pl.col("is_dip")) if self._tolerances.may_dip else spikes
        self._note(SPIKING, faulty["time"].to_numpy(), steps[np.searchsorted(all_times, faulty["next"].to_numpy())])
        self.spikes += spikes.height
        stuck = self._find_stuck(valid)
        self._stops = np.sort(np.concatenate([self._stops, stuck, bad.get(FLAGGED, stuck[:0])]))
        candidates = self._without_stuck(pl.concat([self._undecided, valid]))
        self._release(_without(candidates, spikes["time"].to_numpy()), is_last_in_doubt=is_last_in_doubt)

    def spells(self, now: int) -> list[Spell]:
        """Every spell of ill health or maintenance that is known by now."""
        serviced = [
            Spell(MAINTENANCE, max(start, self._start), max(start, self._start), end, end)
            for start, end in self._maintenance
            if start <= now and end > self._start
        ]
        silences = [
            spell
            for spell in self._silences.spells(now)
            if not any(start <= spell.start and (spell.end or now) <= end for start, end in self._maintenance)
        ]
        return [*serviced, *silences, *self._stuck, *(spell for own in self._bad.values() for spell in own.spells())]

    def was_stuck(self, times: Ints) -> NDArray[np.bool_]:
        """For each time, whether the sensor was stuck or dead then."""
        return is_during(times, [(spell.start, NEVER if spell.end is None else spell.end) for spell in self._stuck])

    def _note(self, kind: str, times: Ints, steps: Ints) -> None:
        if len(times):
            self._bad.setdefault(kind, BadReadings(kind)).add(times, steps)

    def _find_spikes(self, valid: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
        """The `time`, `next` time and `is_dip` of new spikes, and whether the last reading may be one more."""
        readings = pl.concat([self._recent, valid])
        first = self._recent.height - 1
        self._recent = readings.tail(checks.NOISE_READINGS + 1).rechunk()
        times, values = (readings[name].to_numpy(writable=True) for name in ("time", "value"))
        rows = checks.jumps(values, first, self._tolerances.least_spike, self._tolerances.spike_factor)
        if self.trusted.habits.max_gap:  # One reading may be all that such a sensor sends of a long change.
            rows = checks.on_the_beat(times, rows)
        sure = rows[rows + 1 < len(times)]
        spikes = pl.DataFrame({"time": times[sure], "next": times[sure + 1], "is_dip": values[sure] < values[sure + 1]})
        return spikes, len(sure) < len(rows)

    def _find_stuck(self, valid: pl.DataFrame) -> Ints:
        """Brings the stuck spells up to date, and gives the starts of the new ones."""
        times, values = (valid[name].to_numpy(writable=True) for name in ("time", "value"))
        tolerances, starts = self._tolerances, []
        for row, since in checks.stuck_changes(times, values, self._plateau, tolerances.stuck_after, tolerances.rest):
            if self._stuck and self._stuck[-1].start == since:
                self._stuck[-1].end = int(times[row])
            else:
                kind = DEAD if values[row] == 0 else STUCK
                self._stuck.append(Spell(kind, since, int(times[row]), value=float(values[row])))
                starts.append(since)
        return np.array(starts, np.int64)

    def _without_stuck(self, readings: pl.DataFrame) -> pl.DataFrame:
        return readings.filter(~self.was_stuck(readings["time"].to_numpy())) if self._stuck else readings

    def _release(self, candidates: pl.DataFrame, *, is_last_in_doubt: bool) -> None:
        """A jump waits for the next reading. What may yet be found bad is provisional, as is the reading before."""
        times = candidates["time"].to_numpy()
        final = max(0, int(np.searchsorted(times, self._first_in_doubt())) - 1)
        passed = candidates.head(-1) if is_last_in_doubt else candidates
        self._undecided = candidates[final:].rechunk()
        self.trusted = self.trusted.followed_by(passed)
        self.trusted.provisional, self.trusted.stops = passed.height - final, self._stops
        if self.trusted.frame.height:
            self._stops = self._stops[self._stops >= self.trusted.times[0]]

    def _first_in_doubt(self) -> int:
        plateau, tolerances = self._plateau[0], self._tolerances
        is_suspect = plateau["value"] == 0 or plateau["turns"] >= checks.LIVELY_TURNS
        if is_suspect and plateau["value"] != tolerances.rest and tolerances.stuck_after < NEVER:
            return int(plateau["since"])
        return int(self._recent["time"][-1]) if self._recent.height else NEVER


def _without(readings: pl.DataFrame, times: Ints) -> pl.DataFrame:
    return readings.filter(~np.isin(readings["time"].to_numpy(), times)) if len(times) else readings
