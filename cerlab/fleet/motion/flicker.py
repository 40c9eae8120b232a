"""How noisy a tracker's own speeds and headings are near each fix, and the speed that noisy readings support.

Noise makes readings zigzag: up, down and up again. Driving does not within a few seconds, so clean readings are
left as they are. In slower steps driving zigzags too, so that counts as noise only where the positions scatter,
or show a steady speed all the while.
"""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.noise import NOISE_SPAN
from cerlab.fleet.motion.track import DENSE_STEP, QUICK_STEP, STEERING_SPEED, meters, seconds, turn
from cerlab.geo.gps import AVERAGING_S, KMH, READING_ERROR_KMH
from cerlab.geo.sphere import Array

CONFIDENCE = 2.5  # standard deviations that are put down to noise
HIDDEN = 1.0  # and those that no average removes, since it cannot show how the speed varies within its window
PEAK_DEVIATIONS = 1.5  # and those by which a brief peak can be feigned on top of that, at a reading each second
FEWEST = 16  # readings from which noise can be judged
ZIGZAG_SHARE = 0.1  # Pure noise zigzags at 5 of 12 readings.
ZIGZAG_SIZE = 0.9  # standard deviations in the smallest of a zigzag's three changes, on average
LARGEST_ZIGZAG = 12.0  # km/h or degrees; beyond this it is driving, or a wrong reading
HARMLESS = 0.55  # km/h or degrees of noise that a sound receiver has
POOR_RECEPTION = 1.5  # mean meters by which positions veer to and fro; bends double this in slower steps
FEW_READINGS = 1.3  # by how much the few readings of a slower tracker may understate its noise
NOISIEST = 2.0  # km/h or degrees of noise; in slower steps, larger zigzags are mostly traffic
UNSHARED, FEWEST_UNSHARED = 1 / 3, 2  # the share and number of slow zigzags during which the positions must be steady
SLOWEST = 5.0  # km/h; no speed limit is lower, and a speed is never lowered beyond it, so that no stop is made up
STEADY_KMH = 0.5  # Two steps that differ by less were driven at one speed.
_UNITS = 1000  # Sums are kept in whole thousandths, so that they do not depend on where a track begins.
# The readings that were judged, those that zigzag, and alone; the zigzags' sizes; and the positions' scatter.
_TOTALS = np.dtype([(name, np.int64) for name in ("judged", "zigzags", "unshared", "sizes", "scatter")])


@kernel
def flicker(fixes: Array, path: Array, nodes: Array, readings: Array, speed: Array, circular: bool) -> Array:
    """The standard deviation of the `readings` at each of the `fixes`, judged where the `speed` is not low.

    Readings are `circular` if they are headings. The fixes' `path` is at their `nodes`.
    """
    totals = _running_totals(fixes, path, nodes, readings, speed, circular)
    deviation, first, end = np.zeros(len(fixes)), 0, 0
    for i in range(len(fixes)):
        while fixes[i].time - fixes[first].time > NOISE_SPAN * 1e6:
            first += 1
        while end < len(fixes) and fixes[end].time - fixes[i].time <= NOISE_SPAN * 1e6:
            end += 1
        judged, zigzags = totals[end].judged - totals[first].judged, totals[end].zigzags - totals[first].zigzags
        if zigzags == 0:
            continue
        is_quick = seconds(fixes, first, end - 1) <= QUICK_STEP * (end - 1 - first)
        is_frequent = is_quick and judged >= FEWEST and zigzags >= ZIGZAG_SHARE * judged
        scatter = (totals[end].scatter - totals[first].scatter) / _UNITS / (end - first)
        size = (totals[end].sizes - totals[first].sizes) / _UNITS / zigzags / ZIGZAG_SIZE
        unshared = totals[end].unshared - totals[first].unshared
        is_alone = not is_quick and unshared >= max(FEWEST_UNSHARED, UNSHARED * zigzags) and size <= NOISIEST
        is_scattered = scatter > (POOR_RECEPTION if is_quick else 2 * POOR_RECEPTION)
        if is_scattered or is_alone or (is_frequent and size > HARMLESS):
            deviation[i] = size if is_quick else min(size * FEW_READINGS, NOISIEST)
    return deviation


@kernel
def _running_totals(fixes: Array, path: Array, nodes: Array, readings: Array, speed: Array, circular: bool) -> Array:
    totals = np.zeros(len(fixes) + 1, _TOTALS)
    slowest = STEERING_SPEED * KMH if circular else SLOWEST
    for i in range(3, len(fixes)):
        totals[i + 1] = totals[i]
        total = totals[i + 1]
        if not (fixes[i].held or fixes[i].grid):
            total.scatter += int(path[nodes[i]].across_m * _UNITS)
        if speed[i - 1] > slowest and fixes[i].time - fixes[i - 3].time <= 3e6 * DENSE_STEP:
            size = _zigzag(readings[i - 3], readings[i - 2], readings[i - 1], readings[i], circular)
            total.judged += not math.isnan(size)
            if 0 < size <= LARGEST_ZIGZAG:
                total.zigzags += 1
                total.sizes += int(size * _UNITS)
                if not circular and seconds(fixes, i - 1, i) > QUICK_STEP:
                    total.unshared += _is_steady(fixes, i, size / 2)
    return totals


@row_kernel
def _is_steady(fixes: Array, i: int, kmh: float) -> bool:
    """Whether the positions show a moving vehicle whose speed varies by less than this in the three steps to fix i."""
    slowest, fastest = np.inf, 0.0
    for j in range(i - 2, i + 1):
        speed = meters(fixes, j - 1, j) / seconds(fixes, j - 1, j) * KMH
        slowest, fastest = min(slowest, speed), max(fastest, speed)
    return slowest > SLOWEST and fastest - slowest < kmh


@row_kernel
def _zigzag(a: float, b: float, c: float, d: float, circular: bool) -> float:
    """The smallest change among four readings if they go up and down in turn, else 0. NaN if one is missing."""
    first, second, third = (turn(a, b), turn(b, c), turn(c, d)) if circular else (b - a, c - b, d - c)
    if first * second < 0 and second * third < 0:
        return min(abs(first), abs(second), abs(third))
    return 0.0 * (first + third)


@row_kernel
def peak_margin(fixes: Array, i: int, deviation: float) -> float:
    """By how much readings of this standard `deviation` can feign a peak at fix `i` of the `fixes`.

    Fewer readings give noise fewer chances to make one.
    """
    step = seconds(fixes, i - 1, i) if i > 0 else 1.0
    return PEAK_DEVIATIONS * deviation / min(max(step, 1.0), DENSE_STEP)


@row_kernel
def supported_speed(fixes: Array, speed: Array, i: int, deviation: float) -> tuple[float, float]:
    """The least and the most speed at fix `i` of the `fixes`, by `speed` readings of this standard `deviation`.

    The window widens for as long as one speed fits all windows so far, so that a real change is not averaged away.
    """
    total, margin = speed[i], CONFIDENCE * deviation
    least, most = total - margin, total + margin
    highest_before = highest_after = total
    for width in range(1, min(i, len(fixes) - 1 - i) + 1):
        if seconds(fixes, i - width, i + width) > 2 * AVERAGING_S:
            break
        total += speed[i - width] + speed[i + width]
        mean, error = total / (2 * width + 1), margin / math.sqrt(2 * width + 1)
        if not (mean - error <= most and mean + error >= least):
            break
        least, most = max(least, mean - max(error, HIDDEN * deviation)), min(most, mean + error)
        highest_before, highest_after = max(highest_before, speed[i - width]), max(highest_after, speed[i + width])
    # Faster driving on one side only must lift neither the least speed nor the middle of the two.
    ceiling = min(highest_before, highest_after)
    least = min(least, ceiling)
    most = min(most, 2 * ceiling - least)
    if least > STEERING_SPEED * KMH:
        return least, most
    # `peaks` leaves slow speeds alone, so a small margin for their peaks is taken here.
    slow = min(max(least - HARMLESS, SLOWEST), speed[i])
    return slow, slow


@row_kernel
def held_to_steady_way(fixes: Array, speed: Array, i: int) -> float:
    """Reading `i` of the `fixes`' `speed`, or the speed of the steps around it if that is steady and slightly lower.

    Readings that are far apart are too few to show their noise, but each can be checked against the positions.
    """
    reading = float(speed[i])
    if not 0 < i < len(fixes) - 1 or seconds(fixes, i - 1, i) <= QUICK_STEP:
        return reading
    if reading in (speed[i - 1], speed[i + 1]):  # Noise does not repeat itself.
        return reading
    before = meters(fixes, i - 1, i) / seconds(fixes, i - 1, i) * KMH
    if not HARMLESS < reading - before <= READING_ERROR_KMH or before < SLOWEST:
        return reading
    after = meters(fixes, i, i + 1) / seconds(fixes, i, i + 1) * KMH
    return max(before, after) if abs(after - before) < STEADY_KMH else reading
