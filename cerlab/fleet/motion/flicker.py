"""How noisy a tracker's own speeds and headings are near each fix, and the speed that noisy readings support.

Noise makes readings zigzag: up, down and up again. Driving does not within a few seconds, so clean readings are
left as they are. In slower steps the two cannot be told apart, and readings are taken as they come.
"""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.noise import NOISE_SPAN
from cerlab.fleet.motion.track import KMH, QUICK_STEP, STEERING_SPEED, seconds, turn
from cerlab.geo.sphere import Array

CONFIDENCE = 2.5  # standard deviations that are put down to noise
HIDDEN = 1.0  # and those that no average removes, since it cannot show how the speed varies within its window
FEWEST = 16  # readings from which noise can be judged
ZIGZAG_SHARE = 0.1  # Pure noise zigzags at 5 of 12 readings.
ZIGZAG_SIZE = 0.9  # standard deviations in the smallest of a zigzag's three changes, on average
LARGEST_ZIGZAG = 12.0  # km/h or degrees; beyond this it is driving, or a wrong reading
HARMLESS = 0.65  # km/h or degrees of noise that rounding to whole numbers explains
WIDEST_WINDOW = 8  # seconds either way over which noisy speeds are averaged, at most
_UNITS = 1000  # Sums are kept in whole thousandths, so that they do not depend on where a track begins.


@kernel
def flicker(fixes: Array, readings: Array, speed: Array, circular: bool) -> Array:
    """The standard deviation of the `readings` at each of the `fixes`, judged where the `speed` is not low.

    Readings are `circular` if they are headings.
    """
    # Running totals of the readings that were judged, those that zigzag, and the zigzags' sizes.
    totals = np.zeros((len(fixes) + 1, 3), np.int64)
    judged = zigzags = sizes = 0
    for i in range(3, len(fixes)):
        if speed[i - 1] > STEERING_SPEED * KMH and fixes[i].time - fixes[i - 3].time <= 3e6 * QUICK_STEP:
            size = _zigzag(readings[i - 3], readings[i - 2], readings[i - 1], readings[i], circular)
            judged += not math.isnan(size)
            if 0 < size <= LARGEST_ZIGZAG:
                zigzags, sizes = zigzags + 1, sizes + int(size * _UNITS)
        totals[i + 1, 0], totals[i + 1, 1], totals[i + 1, 2] = judged, zigzags, sizes
    deviation, first, end = np.zeros(len(fixes)), 0, 0
    for i in range(len(fixes)):
        while fixes[i].time - fixes[first].time > NOISE_SPAN * 1e6:
            first += 1
        while end < len(fixes) and fixes[end].time - fixes[i].time <= NOISE_SPAN * 1e6:
            end += 1
        judged, zigzags = totals[end, 0] - totals[first, 0], totals[end, 1] - totals[first, 1]
        if judged >= FEWEST and zigzags >= ZIGZAG_SHARE * judged:
            size = (totals[end, 2] - totals[first, 2]) / _UNITS / zigzags
            if size / ZIGZAG_SIZE > HARMLESS:
                deviation[i] = size / ZIGZAG_SIZE
    return deviation


@row_kernel
def _zigzag(a: float, b: float, c: float, d: float, circular: bool) -> float:
    """The smallest change among four readings if they go up and down in turn, else 0. NaN if one is missing."""
    first, second, third = (turn(a, b), turn(b, c), turn(c, d)) if circular else (b - a, c - b, d - c)
    if first * second < 0 and second * third < 0:
        return min(abs(first), abs(second), abs(third))
    return 0.0 * (first + third)


@row_kernel
def supported_speed(fixes: Array, speed: Array, i: int, deviation: float) -> float:
    """The least speed at fix `i` of the `fixes` that agrees with `speed` readings of this standard `deviation`.

    The window widens for as long as one speed fits all windows so far, so that a real change is not averaged away.
    """
    total, margin = speed[i], CONFIDENCE * deviation
    least, most = total - margin, total + margin
    for width in range(1, min(i, len(fixes) - 1 - i) + 1):
        if seconds(fixes, i - width, i + width) > 2 * WIDEST_WINDOW:
            break
        total += speed[i - width] + speed[i + width]
        mean, error = total / (2 * width + 1), margin / math.sqrt(2 * width + 1)
        if not (mean - error <= most and mean + error >= least):
            break
        least, most = max(least, mean - max(error, HIDDEN * deviation)), min(most, mean + error)
    return float(least if least > STEERING_SPEED * KMH else speed[i])
