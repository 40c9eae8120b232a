"""A sensor that stands still from its first reading on. Times are microseconds.

It has no record to be measured against. So it counts as stuck, unless it soon shows that resting is its nature.
"""

import numpy as np

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import STUCK
from cerlab.ontology.readings.checks import FLICKER, LEAST_REPEATS, LIVELY_TURNS, LONGEST_DOUBT
from cerlab.ontology.readings.micros import HOUR, Floats
from cerlab.ontology.readings.site import Tolerances
from cerlab.ontology.readings.spells import Spell

_A_REST = HOUR  # Before a sensor has shown that it is lively, so long a plateau shows that it is coarse.


class Opening:
    """Follows a sensor's readings for as long as they bear on its first plateau.

    Attributes:
        in_doubt_since: The time of the first reading, while it is open whether the sensor was stuck then.
    """

    def __init__(self, tolerances: Tolerances) -> None:
        self._tolerances = tolerances
        self._spell: Spell | None = None
        self.in_doubt_since: int | None = None
        self._turns = self._direction = 0
        self._since, self._value, self._repeats = 0, 0.0, 0  # Of the latest plateau.

    @property
    def spells(self) -> list[Spell]:
        """The first plateau, if it counts as stuck by now."""
        return [self._spell] if self._spell and self._spell.detected is not None else []

    def add(self, times: Ints, values: Floats) -> None:
        """Takes in later readings."""
        if not len(times):
            return
        if self._spell is None:
            self._begin(int(times[0]), float(values[0]))
        assert self._spell is not None
        still = self._follow_first_plateau(self._spell, times, values) if self._spell.end is None else 0
        horizon = self._spell.start + LONGEST_DOUBT
        for time, value in zip(times[still:], values[still:], strict=True):
            if self.in_doubt_since is None or time > horizon:
                break
            self._judge(self._spell, int(time), float(value))
        if times[-1] > horizon:
            self.in_doubt_since = None

    def _begin(self, time: int, value: float) -> None:
        is_excused = value in (0, self._tolerances.rest)  # At 0 it is found to be dead like any other sensor.
        self._spell = Spell(STUCK, time, None, end=time if is_excused else None, value=value)
        self.in_doubt_since = None if is_excused else time
        self._since, self._value = time, value

    def _follow_first_plateau(self, spell: Spell, times: Ints, values: Floats) -> int:
        """Gives the number of these readings that belong to it."""
        has_moved = np.abs(values - self._value) > FLICKER * abs(self._value)
        still = int(has_moved.argmax()) if has_moved.any() else len(times)
        lasted = times[:still] - spell.start
        has_repeated = spell.readings + np.arange(1, still + 1) >= LEAST_REPEATS
        is_long = has_repeated & (lasted >= self._tolerances.stuck_after) & (lasted <= LONGEST_DOUBT)
        if spell.detected is None and is_long.any():
            spell.detected = int(times[is_long.argmax()])
        spell.readings += still
        if still < len(times):
            spell.end = int(times[still])
            if spell.detected is None:
                self.in_doubt_since = None
        return still

    def _judge(self, spell: Spell, time: int, value: float) -> None:
        """Takes in a reading after the first plateau."""
        if abs(value - self._value) > FLICKER * abs(self._value):
            direction = 1 if value > self._value else -1
            self._turns += direction != self._direction
            self._direction = direction
            self._since, self._value, self._repeats = time, value, 0
            if self._turns >= LIVELY_TURNS:
                self.in_doubt_since = None
        self._repeats += 1
        if self._repeats >= LEAST_REPEATS and time - self._since >= _A_REST:
            spell.detected = self.in_doubt_since = None
