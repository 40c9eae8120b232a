"""The search for the best of many settings, each of which costs a whole run of recognition."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Setting: TypeAlias = tuple[int, ...]  # For each parameter, the place of its value among those that it may take.

_EVOLVING = (0.25, 0.8)  # Between these shares of the tries. Those before and after are for climbing.
_GENERATIONS = 14  # Fewer leave the population scattered, and more leave it too small to cover the ranges.
_LEAST_POPULATION = 5  # SciPy needs so many.


class Search:
    """Finds the setting with the highest `merit`, where parameter i may take `counts[i]` values, in about `tries` runs.

    Of equally good settings it prefers the nearest to the `given` one, so that what does not matter stays as it was.
    """

    def __init__(self, merit: Callable[[Setting], float], counts: Sequence[int], given: Setting, tries: int) -> None:
        self._merit, self._counts, self._given, self._tries = merit, counts, given, tries
        self.merits = {given: merit(given)}

    def run(self, seed: int) -> Setting:
        """Tries every setting if there are few enough. Otherwise differential evolution looks for the best.

        A climb before it finds what a change of one or two parameters can do, and one after it ends the search.
        """
        if math.prod(self._counts) <= self._tries:
            for setting in itertools.product(*map(range, self._counts)):
                self._try(setting)
        else:
            first, last = (int(share * self._tries) for share in _EVOLVING)
            self._climb(first)
            self._evolve(last, seed)
            self._climb(self._tries)
        return self._centered(self._restored(self._best))

    @property
    def _best(self) -> Setting:
        return max(self.merits, key=lambda setting: (self.merits[setting], *self._nearness(setting)))

    def _nearness(self, setting: Setting) -> tuple[int, float]:
        moves = [abs(new - old) / count for new, old, count in zip(setting, self._given, self._counts, strict=True)]
        return moves.count(0), -sum(moves)

    def _try(self, setting: Setting) -> float:
        if setting not in self.merits:
            self.merits[setting] = self._merit(setting)
        return self.merits[setting]

    def _evolve(self, budget: int, seed: int) -> None:
        from scipy import optimize, stats

        def cost(places: NDArray[np.float64]) -> float:
            return -self._try(tuple(int(place) for place in places))

        size = max(budget // _GENERATIONS, _LEAST_POPULATION)
        # SciPy's own population grows with the number of parameters, though most of a fleet's do not bear on a fluent.
        population = stats.qmc.LatinHypercube(len(self._counts), rng=seed).random(size) * self._counts - 0.5
        optimize.differential_evolution(
            cost,
            [(0, count - 1) for count in self._counts],
            strategy="rand1bin",  # The default breeds from the best alone, and more often ends on a lesser peak.
            integrality=[True] * len(self._counts),
            init=population,
            x0=self._best,
            maxiter=4 * _GENERATIONS,  # A setting that comes up again is not run again.
            callback=lambda *_: len(self.merits) + size > budget,
            atol=-1,  # A population on a plateau has not converged.
            polish=False,
            rng=seed,
        )

    def _climb(self, budget: int) -> None:
        """Moves one parameter at a time by ever shorter strides, and starts again for as long as that helps."""
        reached = -math.inf
        while self.merits[self._best] > reached:
            reached = self.merits[self._best]
            for parameter, stride in self._strides():
                if len(self.merits) >= budget:
                    return
                self._try(self._moved(self._best, parameter, self._best[parameter] + stride))

    def _strides(self) -> list[tuple[int, int]]:
        return [
            (parameter, sign * 2**power)
            for power in reversed(range(max(self._counts).bit_length()))
            for parameter, count in enumerate(self._counts)
            for sign in (-1, 1)
            if 2**power <= max(count // 4, 1)
        ]

    def _moved(self, setting: Setting, parameter: int, place: int) -> Setting:
        inside = min(max(place, 0), self._counts[parameter] - 1)
        return (*setting[:parameter], inside, *setting[parameter + 1 :])

    def _restored(self, setting: Setting) -> Setting:
        """The setting with each parameter put back whose change gains nothing."""
        for parameter, place in enumerate(self._given):
            restored = self._moved(setting, parameter, place)
            if self._try(restored) >= self.merits[setting]:
                setting = restored
        return setting

    def _centered(self, setting: Setting) -> Setting:
        """The setting with each changed parameter in the middle of its equally good values, which suits new data."""
        for parameter, place in enumerate(self._given):
            if setting[parameter] != place:
                edges = (self._edge(setting, parameter, end) for end in (-1, self._counts[parameter]))
                middle = self._moved(setting, parameter, sum(edges) // 2)
                if self._try(middle) >= self.merits[setting]:
                    setting = middle
        return setting

    def _edge(self, setting: Setting, parameter: int, beyond: int) -> int:
        """The last place on the way to `beyond` that is as good as the setting's own, found by halving."""
        good = setting[parameter]
        probe = good + (1 if beyond > good else -1)  # Most often the very next is worse.
        while abs(beyond - good) > 1:
            if self._try(self._moved(setting, parameter, probe)) >= self.merits[setting]:
                good = probe
            else:
                beyond = probe
            probe = (good + beyond) // 2
        return good
