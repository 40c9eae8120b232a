"""A sensor that stands still from its first reading on. Times are microseconds.

It has no record of its own to be measured against, so it is measured against the feed. In a feed that has shown the
noise of real water it counts as stuck, unless it soon shows that resting is its nature.
"""

import numpy as np

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import STUCK
from cerlab.ontology.readings.checks import FLICKER, LEAST_REPEATS, LIVELY_TURNS, LONGEST_DOUBT
from cerlab.ontology.readings.micros import HOUR, NEVER, Flags, Floats
from cerlab.ontology.readings.site import Tolerances
from cerlab.ontology.readings.spells import Spell

_A_REST = HOUR  # Before a sensor has shown that it is lively, so long a plateau shows that it is coarse.


class Opening:
    """Follows a sensor's readings for as long as they bear on its first plateau.

    Attributes:
        lively_since: When it had turned up or down often enough to be lively, or `NEVER`.
        in_doubt_since: The time of the first reading, while it is open whether the sensor was stuck then.
    """

    def __init__(self, tolerances: Tolerances) -> None:
        self.lively_since = NEVER
        self.in_doubt_since: int | None = None
        self._tolerances = tolerances
        self._turns, self._direction = 0, 0.0
        self._last: Floats = np.empty(0)
        self._spell: Spell | None = None
        self._is_long = False  # Whether the first plateau lasted long enough to be a fault.
        self._since, self._value, self._repeats = 0, 0.0, 0  # Of the latest plateau.

    @property
    def spells(self) -> list[Spell]:
        """The first plateau, if it counts as stuck by now."""
        return [self._spell] if self._spell and self._spell.detected is not None else []

    @property
    def is_still_and_trusted(self) -> bool:
        """Whether it has long stood still and never moved, in a feed that gives no ground to call it stuck."""
        return self._is_long and self._spell is not None and self._spell.end is None and not self.spells

    def count_turns(self, times: Ints, values: Floats) -> None:
        """Takes in later readings for `lively_since`. That comes before `add`, for every sensor of the feed."""
        if self.lively_since < NEVER or not len(times):
            return
        steps = np.sign(np.diff(values, prepend=self._last if len(self._last) else values[0]))
        moves = np.flatnonzero(steps)
        turns = moves[np.diff(steps[moves], prepend=self._direction) != 0]
        if self._turns + len(turns) >= LIVELY_TURNS:
            self.lively_since = int(times[turns[LIVELY_TURNS - self._turns - 1]])
        self._turns, self._last = self._turns + len(turns), values[-1:].copy()
        if len(moves):
            self._direction = float(steps[moves[-1]])

    def add(self, times: Ints, values: Floats, real_since: int) -> None:
        """Takes in later readings. The feed is known to be of real water from the time `real_since` on."""
        if not len(times):
            return
        spell = self._spell = self._spell or self._begin(int(times[0]), float(values[0]))
        still = self._follow_first_plateau(spell, times, values, real_since) if spell.end is None else 0
        horizon = spell.start + LONGEST_DOUBT
        for time, value in zip(times[still:], values[still:], strict=True):
            if self.in_doubt_since is None or time > horizon:
                break
            self._judge(spell, int(time), float(value))
        if times[-1] > horizon:
            self.in_doubt_since = None

    def _begin(self, time: int, value: float) -> Spell:
        is_excused = value in (0, self._tolerances.rest)  # At 0 it is found to be dead like any other sensor.
        self.in_doubt_since = None if is_excused else time
        self._since, self._value = time, value
        return Spell(STUCK, time, None, end=time if is_excused else None, value=value)

    def _follow_first_plateau(self, spell: Spell, times: Ints, values: Floats, real_since: int) -> int:
        """Gives the number of these readings that belong to it."""
        has_moved = self._leaves_plateau(values)
        still = int(has_moved.argmax()) if has_moved.any() else len(times)
        lasted = times[:still] - spell.start
        has_repeated = spell.readings + np.arange(1, still + 1) >= LEAST_REPEATS
        is_long = has_repeated & (lasted >= self._tolerances.stuck_after)
        is_telling = is_long & (times[:still] >= real_since) & (lasted <= LONGEST_DOUBT)
        if spell.detected is None and is_telling.any():
            spell.detected = int(times[is_telling.argmax()])
        spell.readings += still
        self._is_long |= bool(is_long.any())
        if still < len(times):
            spell.end = int(times[still])
            if not self._is_long:
                self.in_doubt_since = None
        return still

    def _judge(self, spell: Spell, time: int, value: float) -> None:
        """Takes in a reading after a long first plateau."""
        if self._leaves_plateau(np.array(value)):
            self._since, self._value, self._repeats = time, value, 0
        self._repeats += 1
        if time >= self.lively_since:
            spell.detected = time if spell.detected is None else spell.detected
            self.in_doubt_since = None
        elif self._repeats >= LEAST_REPEATS and time - self._since >= _A_REST:
            spell.detected = self.in_doubt_since = None

    def _leaves_plateau(self, values: Floats) -> Flags:
        return np.asarray(np.abs(values - self._value) > FLICKER * abs(self._value))
