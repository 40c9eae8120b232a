"""The spells in which one sensor was silent or gave bad readings. Times are microseconds."""

from dataclasses import dataclass

import numpy as np

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import FLAGGED, SILENT
from cerlab.ontology.readings.micros import HOUR
from cerlab.ontology.readings.series import LONGEST_FIRST_HOLD, SPACINGS, patience, usual_steps

_SILENT_STEPS = 5.5  # Five readings in a row are hardly ever lost by chance.
_LEAST_BAD = 3  # Fewer bad readings are left out, but say nothing of the sensor.
_CALM_STEPS = 10  # A spell of bad readings is over after so many steps without one, and an hour.


@dataclass
class Spell:
    """An episode of a class of sensor faults. Its `end` is known from the time `over` on."""

    kind: str
    start: int
    detected: int | None
    end: int | None = None
    over: int = 0
    readings: int = 0
    value: float | None = None


class Silences:
    """Follows the times at which a sensor was heard, whatever it said. It has been awaited since `start`."""

    def __init__(self, start: int, least: int, max_gap: int | None) -> None:
        self._least, self._max_gap = least, max_gap
        self._heard: Ints = np.empty(0, np.int64)
        self._ended: list[Spell] = []
        self._due, self._deadline = start, start + max(least, max_gap or LONGEST_FIRST_HOLD)

    def hear(self, times: Ints) -> Ints:
        """Takes in later times, and gives the sensor's usual step at each."""
        heard = np.concatenate([self._heard, times])
        steps = usual_steps(heard)[len(self._heard) :]
        self._heard = heard[-SPACINGS:].copy()
        if len(times):
            self._note_gaps(times, steps)
        return steps

    def _note_gaps(self, times: Ints, steps: Ints) -> None:
        if times[0] > self._deadline:
            self._ended.append(Spell(SILENT, self._due, self._deadline, int(times[0])))
        for row in [*np.flatnonzero(np.diff(times) > self._least), len(times) - 1]:
            time, step = int(times[row]), int(steps[row])
            wait = self._max_gap or int(step * _SILENT_STEPS) or LONGEST_FIRST_HOLD
            self._due, self._deadline = time + (self._max_gap or step), time + max(wait, self._least)
            if row + 1 < len(times) and times[row + 1] > self._deadline:
                self._ended.append(Spell(SILENT, self._due, self._deadline, int(times[row + 1])))

    def spells(self, now: int) -> list[Spell]:
        return [*self._ended, Spell(SILENT, self._due, self._deadline)] if self._deadline <= now else self._ended

    def settled(self, now: int) -> int:
        """No spell will begin or end before this time. A silence is dated from when a reading was due."""
        return now if self._deadline <= now else min(self._due, now)

    def forget(self, time: int) -> None:
        self._ended = lasting_until(time, self._ended)


class BadReadings:
    """Gathers a sensor's bad readings of one kind into spells."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._least = 1 if kind == FLAGGED else _LEAST_BAD
        self._spells: list[Spell] = []

    def add(self, times: Ints, steps: Ints) -> None:
        """Takes in the times of later ones, with the sensor's usual step at each."""
        calm = np.maximum(steps * _CALM_STEPS, HOUR)
        over = times + (np.where(steps > 0, patience(steps), calm) if self._kind == FLAGGED else calm)
        for rows in np.split(np.arange(len(times)), np.flatnonzero(times[1:] >= over[:-1]) + 1):
            spell = self._spell_at(int(times[rows[0]]))
            telling = self._least - spell.readings - 1
            if 0 <= telling < len(rows):
                spell.detected = int(times[rows[telling]])
            last = rows[-1]
            spell.readings += len(rows)
            spell.end, spell.over = int(times[last] + max(steps[last], 1)), int(over[last])

    def _spell_at(self, time: int) -> Spell:
        if self._spells and time < self._spells[-1].over:
            return self._spells[-1]
        if self._spells and self._spells[-1].detected is None:
            self._spells.pop()
        self._spells.append(Spell(self._kind, time, None))
        return self._spells[-1]

    def spells(self) -> list[Spell]:
        return [spell for spell in self._spells if spell.detected is not None]

    def settled(self, now: int) -> int:
        """No spell will begin or end before this time."""
        if not self._spells or self._spells[-1].over <= now:
            return now
        last = self._spells[-1]
        return last.start if last.detected is None or last.end is None else min(last.end, now)

    def forget(self, time: int) -> None:
        self._spells = lasting_until(time, self._spells)


def lasting_until(time: int, spells: list[Spell]) -> list[Spell]:
    """The spells that did not end before a time."""
    return [spell for spell in spells if spell.end is None or spell.end >= time]
