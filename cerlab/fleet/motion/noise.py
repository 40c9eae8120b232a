"""How noisy a path is near each fix, judged from the path itself.

Noise makes a step differ from both its neighbors in the same way: a spike. Braking and turning do not, since they
last. Real driving has spikes too, so one counts as noise only as far as a known fault can explain it. A clean path
shows no noise, and nothing is then taken off its speeds.
"""

import math

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.path import CLOCK_ERROR, PULLING_AWAY, SWERVE, has_jump, rounding
from cerlab.fleet.motion.track import (
    DENSE_STEP,
    NOISE,
    QUICK_STEP,
    STEERING_SPEED,
    meters,
    same_place,
    seconds,
    unevenness,
    velocity,
    within,
)
from cerlab.geo.sphere import DEGREE_M, Array
from cerlab.geo.vectors import dot, minus, plus, scaled, size

NOISE_SPAN = 60  # the noise at a fix is the most that is seen within this many seconds
TELLING_STEP = 30  # in longer steps, traffic and bends hide the noise
RENEWAL_ERROR = 1.5  # seconds by which a tracker that holds positions may be late with a new one
PEAK_TO_MEAN = 5  # of the spikes that scatter makes across the track; in slow steps, larger ones are bends


@row_kernel
def grid(lat: float, lon: float) -> float:
    """The meters to which `lat` and `lon` seem rounded, if they have at most four decimals, and otherwise 0."""
    found = 0.0
    for scale in (1e4, 1e3):
        if abs(lat * scale - round(lat * scale)) > 1e-6 or abs(lon * scale - round(lon * scale)) > 1e-6:
            break
        found = DEGREE_M / scale
    return found


@kernel
def mark_noise(path: Array) -> None:
    """Fills in the noise that each step of the `path` shows."""
    earlier = 0.0
    for k in range(2, len(path) - 1):
        step = seconds(path, k - 1, k)
        if step > TELLING_STEP or seconds(path, k - 2, k + 1) > 4 * TELLING_STEP or has_jump(path, k - 2, k + 1):
            earlier = 0.0
            continue
        along, across, speed = _spikes(path, k)
        # A fix that is ahead of its place, or behind it, makes one step long and the next one short.
        paired = min(abs(along), abs(earlier)) if along * earlier < 0 else 0.0
        spike, earlier = abs(along), along
        # Positions that scatter show it across the track, where braking does not.
        scatter = 3 * NOISE if step <= DENSE_STEP else NOISE / 2
        path[k].across_m = _explained(across, max(scatter, rounding(path, k)))
        path[k].along_m = spike if spike > SWERVE * step**2 else _explained(spike, rounding(path, k))
        if step <= DENSE_STEP:
            path[k].along_m = max(path[k].along_m, _explained(paired, max(NOISE, speed)))
        if speed > STEERING_SPEED and spike > 0:
            age, uneven = max(path[k - 1].age, path[k].age), min(unevenness(path, k, 2), CLOCK_ERROR)
            if age > 0:
                path[k].clock_s = _explained(spike / speed, age + RENEWAL_ERROR)
            elif uneven > 0 and _is_usual_length(path, k, spike):  # A leg's other end can be as far off again.
                path[k].clock_s = min(2 * _explained(spike / speed, uneven), uneven)
            elif paired > spike / 3:
                path[k].clock_s = _explained(spike / speed, uneven)
        if speed > STEERING_SPEED and k + 2 < len(path) and _is_mistimed_pair(path, k):
            other = seconds(path, k - 2, k - 1)  # The longer steps also understate the speed that the error is worth.
            path[k].clock_s = _explained(abs(step - other), CLOCK_ERROR) * max(step / other, other / step)
    for k in range(1, len(path)):
        if path[k].grid and _crosses_a_cell(path, k):
            path[k].along_m = max(path[k].along_m, meters(path, k - 1, k))


@row_kernel
def _crosses_a_cell(path: Array, k: int) -> bool:
    """Whether step k leaves or reaches a standstill too fast for a vehicle, by one unit of rounded coordinates."""
    length, step = meters(path, k - 1, k), seconds(path, k - 1, k)
    if not PULLING_AWAY * step**2 / 2 < length <= rounding(path, k):
        return False
    if max(path[k - 1].age, path[k].age) > 0:  # The repeats were taken for held positions.
        return True
    return (k > 1 and same_place(path, k - 2, k - 1)) or (k + 1 < len(path) and same_place(path, k, k + 1))


@row_kernel
def _is_mistimed_pair(path: Array, k: int) -> bool:
    """Whether steps k and k + 1 make a spike together: they differ from their neighbors in time alone."""
    inner, outer = seconds(path, k - 1, k), seconds(path, k - 2, k - 1)
    if inner == outer or seconds(path, k, k + 1) != inner or seconds(path, k + 1, k + 2) != outer:
        return False
    return are_equally_long(path, k - 2, k + 2, abs(inner - outer) / max(inner, outer) / 3)


@row_kernel
def are_equally_long(path: Array, first: int, last: int, share: float) -> bool:
    """Whether the steps of the `path` from fix `first` to fix `last` cover the same way, but for this `share`."""
    shortest, longest = math.inf, 0.0
    for k in range(first + 1, last + 1):
        shortest, longest = min(shortest, meters(path, k - 1, k)), max(longest, meters(path, k - 1, k))
    return longest - shortest < share * longest


@row_kernel
def _is_usual_length(path: Array, k: int, spike: float) -> bool:
    """Whether step k covers the same way as a neighbor, so that only its time sets it apart."""
    length = meters(path, k - 1, k)
    return min(abs(length - meters(path, k - 2, k - 1)), abs(length - meters(path, k, k + 1))) < spike / 3


@row_kernel
def _spikes(path: Array, k: int) -> tuple[float, float, float]:
    """The meters by which step k is longer than both its neighbors suggest, those by which it veers, and its speed."""
    before, now, after = velocity(path, k - 2, k - 1), velocity(path, k - 1, k), velocity(path, k, k + 1)
    step, speed, course = seconds(path, k - 1, k), size(now), plus(before, after)
    gain, loss = speed - size(before), speed - size(after)
    along = math.copysign(min(abs(gain), abs(loss)), gain) if gain * loss > 0 else 0.0
    into, out_of = minus(now, before), minus(now, after)
    if dot(course, course) > 0:
        onto_course = scaled(course, 1 / dot(course, course))
        into = minus(into, scaled(onto_course, dot(into, course)))
        out_of = minus(out_of, scaled(onto_course, dot(out_of, course)))
    across = math.sqrt(min(dot(into, into), dot(out_of, out_of))) if dot(into, out_of) > 0 else 0.0
    return along * step, across * step, max(speed, speed - along)


@row_kernel
def _explained(spike: float, most: float) -> float:
    """How much of a spike a fault can explain. One far beyond that has another cause, and says nothing of noise."""
    return min(spike, most) if spike <= 2 * most else 0.0


@row_kernel
def uncertainty(path: Array, k: int, speed: float) -> tuple[float, float]:
    """The meters by which a leg of the `path` near fix `k` may be off along the track at a `speed`, and across it."""
    first, last = within(path, k, NOISE_SPAN)
    along = across = all_across = clock = 0.0
    for j in range(first, last + 1):
        along, clock = max(along, path[j].along_m), max(clock, path[j].clock_s)
        across, all_across = max(across, path[j].across_m), all_across + path[j].across_m
    if seconds(path, first, last) > QUICK_STEP * (last - first) and path[k].grid < NOISE:
        across = min(across, PEAK_TO_MEAN * all_across / (last - first + 1))
    return max(along, across, clock * speed), across


@kernel
def beyond(value: float, noise: float) -> float:
    """What is left of a `value` without the `noise`. Independent errors add in squares, so a clear value stays."""
    return math.copysign(math.sqrt(value**2 - noise**2), value) if abs(value) > noise else 0.0 * value
