"""Keeps a sick sensor's readings from being evidence, in the same way however a feed is cut into pushes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import DEAD, FLAGGED, MAINTENANCE, SPIKING, STUCK
from cerlab.ontology.readings import checks
from cerlab.ontology.readings.drift import Drift
from cerlab.ontology.readings.micros import NEVER, Spans
from cerlab.ontology.readings.opening import Opening
from cerlab.ontology.readings.series import SETTLED, Habits, Readings
from cerlab.ontology.readings.site import Tolerances
from cerlab.ontology.readings.spells import BadReadings, Silences, Spell, lasting_until


class Heard(NamedTuple):
    """What a sensor has newly said: its `valid` readings, and for each class of fault the times of `bad` ones."""

    valid: pl.DataFrame
    bad: dict[str, Ints]


class Screen:
    """Follows one sensor, which has been awaited since `start`. `maintenance` has its starts and ends, in order.

    Attributes:
        trusted: The readings that passed. The last few are provisional.
        opening: Tells whether it was stuck from its first reading on.
        spikes: How many were left out as spikes.
    """

    # A sensor may go without these checks, and does so in a checkpoint that was saved without them.
    opening: Opening | None = None
    _drift: Drift | None = None

    def __init__(
        self,
        habits: Habits,
        tolerances: Tolerances,
        start: int,
        maintenance: list[tuple[int, int]],
        drift: Drift | None,
    ) -> None:
        self.opening = Opening(tolerances) if tolerances.stuck_after < NEVER else None
        self._drift = drift
        self._tolerances, self._maintenance, self._start = tolerances, maintenance, start
        self.trusted = Readings.none(habits._replace(is_evidence=True))
        self.spikes = 0
        self._undecided = self._recent = self.trusted.frame
        self._stops: Ints = np.array([start for start, _ in maintenance], np.int64)
        self._plateau = np.zeros(1, checks.PLATEAU)
        self._stuck: list[Spell] = []
        self._silences = Silences(start, tolerances.silent_after, habits.max_gap)
        self._bad: dict[str, BadReadings] = {}
        self._awaits_next = False  # The last reading jumps, and is held back until the next shows that it is no spike.
        self._forgotten = -NEVER

    def take(self, heard: Heard, now: int, real_since: int) -> None:
        """Makes the new readings that pass, and those that were provisional, the fresh ones of `trusted`.

        `real_since` is for the `opening`, which must have counted the turns in these readings.
        """
        valid, bad = heard
        times = valid["time"].to_numpy(writable=True)
        all_times = np.sort(np.concatenate([times, *bad.values()]), kind="stable") if bad else times
        steps = self._silences.hear(all_times)
        for kind, own in bad.items():
            if kind != MAINTENANCE:
                self._note(kind, own, steps[np.searchsorted(all_times, own)])
        spikes, self._awaits_next = self._find_spikes(valid, now)
        faulty = spikes.filter(~pl.col("is_dip")) if self._tolerances.may_dip else spikes
        self._note(SPIKING, faulty["time"].to_numpy(), steps[np.searchsorted(all_times, faulty["next"].to_numpy())])
        self.spikes += spikes.height
        if self.opening:
            self.opening.add(times, valid["value"].to_numpy(), real_since)
        stuck = self._find_stuck(valid)
        drifted = self._drift.doubts(times, valid["value"].to_numpy()) if self._drift else times[:0]
        self._stops = np.sort(np.concatenate([self._stops, stuck, drifted, bad.get(FLAGGED, stuck[:0])]))
        candidates = self._without_stuck(pl.concat([self._undecided, _without(valid, drifted)]))
        self._release(_without(candidates, spikes["time"].to_numpy()))

    def spells(self, now: int) -> list[Spell]:
        """Every spell of ill health or maintenance that is known by now."""
        serviced = [
            Spell(MAINTENANCE, max(start, self._start), max(start, self._start), end, end)
            for start, end in self._maintenance
            if start <= now and end > self._start and end >= self._forgotten
        ]
        silences = [spell for spell in self._silences.spells(now) if self._excused_until(spell, now) is None]
        bad = [spell for own in self._bad.values() for spell in own.spells()]
        opening = [spell for spell in self._opening_spells if spell.end is None or spell.end >= self._forgotten]
        return [*serviced, *silences, *opening, *self._stuck, *bad, *(self._drift.spells if self._drift else [])]

    @property
    def _opening_spells(self) -> list[Spell]:
        return self.opening.spells if self.opening else []

    @property
    def _opening_in_doubt(self) -> int | None:
        """The time of the first reading, while it is open whether the sensor was stuck from then on."""
        return self.opening.in_doubt_since if self.opening else None

    def _excused_until(self, silence: Spell, now: int) -> int | None:
        """The end of the maintenance that a silence lies within, if there is one."""
        ends = (end for start, end in self._maintenance if start <= silence.start and (silence.end or now) <= end)
        return next(ends, None)

    def has_waited_out(self, now: int) -> bool:
        """Whether a reading that was held back is to be trusted now, as no other has come."""
        return self._awaits_next and now - int(self._recent["time"][-1]) > checks.LONGEST_DOUBT

    def settled(self, now: int) -> int:
        """The time before which no later reading can change the trusted readings, how long they hold, or the spells."""
        times = [self._silences.settled(now), *(own.settled(now) for own in self._bad.values())]
        for silence in self._silences.spells(now):
            if silence.end is None and (self._excused_until(silence, now) or NEVER) < NEVER:
                times.append(silence.start)  # It will be a spell if it outlasts the maintenance.
        if (first := self._opening_in_doubt) is not None and now - first <= checks.LONGEST_DOUBT:
            times.append(first)
        return min(*times, self._first_unsettled_reading(now))

    def _first_unsettled_reading(self, now: int) -> int:
        trusted = self.trusted
        if self._undecided.is_empty() or self._plateau[0]["is_stuck"]:
            return now
        held_until = int(trusted.until[-1]) if len(trusted.until) else -NEVER
        if now > max(int(self._recent["time"][-1]) + checks.LONGEST_DOUBT, held_until):
            return now
        is_new = trusted.frame.height - trusted.provisional < SETTLED
        first = int((trusted.frame if is_new and trusted.frame.height else self._undecided)["time"][0])
        if self._drift and self._drift.is_under_way:  # Weeks may have passed since a reading was trusted.
            return max(first, self._first_in_doubt() - checks.LONGEST_DOUBT)
        return first

    def forget(self, time: int) -> None:
        """Lets go of the spells that ended before a time, which must be settled."""
        self._forgotten, self._stuck = time, lasting_until(time, self._stuck)
        self._silences.forget(time)
        if self._drift:
            self._drift.forget(time)
        for spells in self._bad.values():
            spells.forget(time)

    def was_unwell(self, time: int) -> bool:
        """Whether the sensor was stuck, dead or drifting at a time."""
        spells = [*self._opening_spells, *self._stuck, *(self._drift.spells if self._drift else [])]
        return any(spell.start <= time for spell in lasting_until(time + 1, spells))

    def _note(self, kind: str, times: Ints, steps: Ints) -> None:
        if len(times):
            self._bad.setdefault(kind, BadReadings(kind)).add(times, steps)

    def _find_spikes(self, valid: pl.DataFrame, now: int) -> tuple[pl.DataFrame, bool]:
        """The `time`, `next` time and `is_dip` of new spikes, and whether the last reading may be one more."""
        readings = pl.concat([self._recent, valid])
        first = self._recent.height - 1
        self._recent = readings.tail(checks.NOISE_READINGS + 1).rechunk()
        times, values = (readings[name].to_numpy(writable=True) for name in ("time", "value"))
        rows = checks.jumps(values, first, self._tolerances.least_spike, self._tolerances.spike_factor)
        if self.trusted.habits.max_gap:  # One reading may be all that such a sensor sends of a long change.
            rows = checks.on_the_beat(times, rows)
        rows = rows[np.r_[times, now][rows + 1] - times[rows] <= checks.LONGEST_DOUBT]
        sure = rows[rows + 1 < len(times)]
        spikes = pl.DataFrame({"time": times[sure], "next": times[sure + 1], "is_dip": values[sure] < values[sure + 1]})
        return spikes, len(sure) < len(rows)

    def _find_stuck(self, valid: pl.DataFrame) -> Ints:
        """Brings the stuck spells up to date, and gives the starts of the new ones."""
        times, values = (valid[name].to_numpy(writable=True) for name in ("time", "value"))
        tolerances, starts = self._tolerances, []
        limits = tolerances.stuck_after, tolerances.rest, tolerances.top, tolerances.may_top_out
        for row, since in checks.stuck_changes(times, values, self._plateau, *limits):
            if self._stuck and self._stuck[-1].start == since:
                self._stuck[-1].end = int(times[row])
            else:
                kind = DEAD if values[row] == 0 else STUCK
                self._stuck.append(Spell(kind, since, int(times[row]), value=float(values[row])))
                starts.append(since)
        return np.array(starts, np.int64)

    def _without_stuck(self, readings: pl.DataFrame) -> pl.DataFrame:
        """Those of a first plateau stay for as long as they may yet be trusted."""
        is_settled = self._opening_in_doubt is None
        return _outside(readings, [*(self._opening_spells if is_settled else []), *self._stuck])

    def _release(self, candidates: pl.DataFrame) -> None:
        """A jump waits for the next reading. What may yet be found bad is provisional, as is the reading before."""
        times = candidates["time"].to_numpy()
        final = max(0, int(np.searchsorted(times, self._first_in_doubt())) - 1)
        self._undecided = candidates[final:].rechunk()
        passed = _without(candidates, self._recent["time"][-1:].to_numpy()) if self._awaits_next else candidates
        passed = _outside(passed, self._opening_spells)
        self.trusted = self.trusted.followed_by(passed)
        self.trusted.provisional, self.trusted.stops = passed.height - final, self._stops
        if self.trusted.frame.height:
            self._stops = self._stops[self._stops >= self.trusted.times[0]]

    def _first_in_doubt(self) -> int:
        if self._opening_in_doubt is not None:
            return self._opening_in_doubt
        plateau, tolerances = self._plateau[0], self._tolerances
        is_suspect = plateau["value"] == 0 or plateau["turns"] >= checks.LIVELY_TURNS
        is_excused = plateau["value"] == tolerances.rest or plateau["is_pinned"]
        if is_suspect and not is_excused and tolerances.stuck_after < NEVER:
            return int(plateau["since"])
        return int(self._recent["time"][-1]) if self._recent.height else NEVER


def _outside(readings: pl.DataFrame, spells: list[Spell]) -> pl.DataFrame:
    """The readings in none of the spells."""
    if not spells:
        return readings
    spans = [(spell.start, NEVER if spell.end is None else spell.end) for spell in spells]
    return readings.filter(~Spans.of_pairs(spans).cover(readings["time"].to_numpy()))


def _without(readings: pl.DataFrame, times: Ints) -> pl.DataFrame:
    return readings.filter(~np.isin(readings["time"].to_numpy(), times)) if len(times) else readings
