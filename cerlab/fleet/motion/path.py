"""The path of a track: the fixes whose position is news, and the steps between them that no vehicle made."""

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.time import PATIENCE
from cerlab.fleet.motion.track import (
    DENSE_STEP,
    JITTER,
    LEG_SPAN,
    LONGEST_STEP,
    NOISE,
    STEERING_SPEED,
    TOP_ACCELERATION,
    TOP_SPEED,
    meters,
    same_place,
    seconds,
    unevenness,
    velocity,
    way,
    within,
)
from cerlab.geo.sphere import Array, Vector
from cerlab.geo.vectors import angle, distance, plus, size

LONGEST_HOLD = 120  # a position that stays the same for longer is a parked vehicle's
CRAWL = 0.5  # m/s; at less it makes no difference whether a position was held
PULLING_AWAY = 3.0  # m/s², brisk for a start from rest
SWERVE = 1.2  # m/s²; a step that leaves its neighbors' course and speed by less is ordinary driving
SURGE = 28.0  # m/s; however long a step is, it is not this much faster than both its neighbors
BRISK_POWER = 10.0  # W/kg that go into speed; a driver seldom keeps this up for a whole step
CLOCK_ERROR = 2.5  # seconds by which uneven times may misstate a step
LONGEST_BACKLOG = 30  # seconds in which a tracker sends the fixes that it kept during a gap


@kernel
def find_path(fixes: Array) -> tuple[Array, Array]:
    """The `fixes` without held positions, with their jumps and legs, and for each fix the next one that is kept.

    For the held positions at the end of a track, that is the length of the path.
    """
    _mark_held(fixes)
    nodes, count = np.empty(len(fixes), np.int64), 0
    for i in range(len(fixes)):
        nodes[i] = count
        count += not fixes[i].held
    path = fixes
    if count < len(fixes):
        path = np.empty(count, fixes.dtype)
        for i in range(len(fixes)):
            if not fixes[i].held:
                path[nodes[i]] = fixes[i]
    _mark_jumps(path)
    _mark_backlogs(path)
    _mark_legs(path)
    return path, nodes


@kernel
def _mark_held(fixes: Array) -> None:
    """Marks the repeats of a position that the vehicle had already left."""
    first, last_hold = 0, 0.0
    for new in range(1, len(fixes) + 1):
        if new < len(fixes) and same_place(fixes, first, new):
            continue
        if new == len(fixes):  # No later position tells, so the tracker is taken to go on as it did.
            held = seconds(fixes, first, new - 1) < min(3 * last_hold, LONGEST_HOLD)
        else:
            held = new - first > 1 and _is_held(fixes, first, new)
            last_hold = seconds(fixes, first, new) if held else 0.0
        if held:
            fixes[first].age = seconds(fixes, max(first - 1, 0), first)
            for repeat in range(first + 1, new):
                fixes[repeat].held = True
        first = new


@row_kernel
def _is_held(fixes: Array, first: int, new: int) -> bool:
    """Whether the vehicle drove on while fixes `first` to `new` - 1 gave one position, or stood and then left."""
    step, hold, leap = seconds(fixes, new - 1, new), seconds(fixes, first, new), meters(fixes, first, new)
    if hold > (2 * LONGEST_HOLD if new - first == 2 else LONGEST_HOLD):
        # Only a tracker that froze in mid-drive comes back out of reach, just where the drive would have led.
        if first == 0 or hold > LONGEST_STEP or leap < TOP_SPEED * step:
            return False
        speed = size(velocity(fixes, first - 1, first))
        return abs(leap / hold - speed) < speed / 2
    if leap < CRAWL * hold:
        return False
    onward = new + 1
    while onward < len(fixes) and same_place(fixes, new, onward) and seconds(fixes, new, onward) <= LONGEST_HOLD:
        onward += 1
    if onward == new + 1 < len(fixes) and meters(fixes, first, onward) < leap / 2:
        return False  # The new position only strays.
    # A vehicle on its way has come from somewhere, or goes somewhere. A parked one's position only flickers.
    comes = _was_driven_to(fixes, first) and meters(fixes, first - 1, new) > leap
    goes = onward < len(fixes) and seconds(fixes, new, onward) <= LONGEST_HOLD and meters(fixes, first, onward) > leap
    if not (comes or goes):
        return False
    arriving = size(velocity(fixes, first - 1, first)) if comes else 0.0
    leaving = size(velocity(fixes, new, onward)) if goes else 0.0
    if max(arriving, leaving) < leap / hold / 4:
        return False  # The vehicle was never that fast, so its position jumped.
    came_by_leap = comes and first > 1 and same_place(fixes, first - 2, first - 1)
    if came_by_leap and (onward > new + 1 or onward == len(fixes)):
        return True
    if abs(leap / hold - arriving) < arriving / 4:
        return True  # The leap just makes up for the time that was lost.
    return leap > NOISE / 2 + PULLING_AWAY * step**2 / 2 and leap / step > 1.5 * (leaving if goes else arriving)


@row_kernel
def _was_driven_to(fixes: Array, i: int) -> bool:
    """Whether a vehicle can have come to fix i from the position before it, which is not one that only strays."""
    if i == 0 or seconds(fixes, i - 1, i) > LONGEST_HOLD:
        return False
    since, leap = i - 1, meters(fixes, i - 1, i)
    while since > 0 and same_place(fixes, since - 1, since) and seconds(fixes, since - 1, i) <= LONGEST_HOLD:
        since -= 1
    strays = since == i - 1 > 0 and meters(fixes, i - 2, i) < leap / 2
    return leap < TOP_SPEED * seconds(fixes, since, i) and not strays


@kernel
def _mark_jumps(path: Array) -> None:
    """Marks the steps that leave the course which the vehicle kept before and after them."""
    last = len(path) - 1
    for k in range(1, last + 1):
        step, now = seconds(path, k - 1, k), velocity(path, k - 1, k)
        before = velocity(path, k - 2, k - 1) if k > 1 else now
        after = velocity(path, k, k + 1) if k < last else now
        if size(now) < TOP_SPEED and max(distance(now, before), distance(now, after)) * step < NOISE:
            continue
        # A step beside a jump is not excused by it.
        if size(before) > TOP_SPEED and k > 2:
            before = velocity(path, k - 3, k - 2)
        if size(after) > TOP_SPEED and k + 1 < last:
            after = velocity(path, k + 1, k + 2)
        noise = _noise_nearby(path, k, min(size(before), size(after))) / step
        slack = max(noise, SWERVE * step)
        gain = size(now) - max(size(before), size(after))
        if size(now) > TOP_SPEED + noise:
            path[k].jump = True
        elif k == 1 or k == last:  # With one neighbor only, a sudden gain in speed is unconfirmed.
            other = after if k == 1 else before
            too_fast = size(now) - size(other) > min(2 * slack, noise + SURGE)
            path[k].jump |= too_fast or distance(now, other) > max(slack, TOP_ACCELERATION * step)
        else:
            off_course = min(distance(now, before), distance(now, after)) > max(slack, 2 * distance(before, after))
            lurches = gain > noise and not path[k].has_speed and _lurches(before, now, after, step)
            path[k].jump |= off_course or lurches or gain > min(2 * slack, noise + SURGE) or _outruns(path, k, noise)
        if k < last and distance(now, after) > 2 * max(noise, min(slack, SURGE / 2)) and _is_smooth_without(path, k):
            path[k].jump = path[k + 1].jump = True


@kernel
def _mark_backlogs(path: Array) -> None:
    """Marks as jumps the steps of fixes that were kept during a gap, and have the times at which they were sent.

    They come far quicker than the tracker's rhythm, and each covers a way that the vehicle needed longer for.
    """
    for gap in range(2, len(path) - 1):
        usual = seconds(path, gap - 2, gap - 1)
        if seconds(path, gap - 1, gap) < 2 * usual:
            continue
        lately = max(size(velocity(path, gap - 2, gap - 1)), size(velocity(path, gap - 1, gap)), STEERING_SPEED)
        for k in range(gap + 1, len(path)):
            if seconds(path, gap, k) > LONGEST_BACKLOG or PATIENCE * seconds(path, k - 1, k) > usual:
                break
            path[k].jump |= size(velocity(path, k - 1, k)) > max(2 * lately, SURGE)


@row_kernel
def _lurches(before: Vector, now: Vector, after: Vector, step: float) -> bool:
    """Whether a step is faster than those around it by more than drivers ask of an engine, and veers as well."""
    power = (size(now) ** 2 - max(size(before), size(after)) ** 2) / 2 / step
    if power <= BRISK_POWER:
        return False
    return min(angle(before, now), angle(now, after)) * size(now) * step > NOISE / 2


@kernel
def _noise_nearby(path: Array, k: int, speed: float) -> float:
    """The meters by which step k may be off without a jump, going by its clock and by the steps around it."""
    mistimed = 1.5 * speed * min(unevenness(path, k, 2), CLOCK_ERROR)  # The neighbors can be off the other way.
    least = max(NOISE, mistimed, rounding(path, k))
    if seconds(path, k - 1, k) > DENSE_STEP:
        return least
    first, last = within(path, k, 3 * DENSE_STEP)
    first, last = max(first + 1, k - 8), min(last - 1, k + 8)
    if last - first < 6:
        return least
    kinks = np.empty(last - first + 1)
    for j in range(first, last + 1):
        change = distance(velocity(path, j - 1, j), velocity(path, j, j + 1))
        kinks[j - first] = change * min(seconds(path, j - 1, j), seconds(path, j, j + 1))
    # Noise bends the path at every fix, but a jump or a corner only at a few.
    return max(least, 4 * _ranked(kinks, len(kinks) // 3))


@row_kernel
def rounding(path: Array, k: int) -> float:
    """The meters by which the coordinates' decimals can misstate step `k` of the `path`."""
    return float(1.5 * min(path[k - 1].grid, path[k].grid))


@row_kernel
def _ranked(values: Array, rank: int) -> float:
    """The one of a few values that has so many smaller ones. They are reordered."""
    for i in range(rank + 1):
        for j in range(i + 1, len(values)):
            if values[j] < values[i]:
                values[i], values[j] = values[j], values[i]
    return float(values[rank])


@row_kernel
def _outruns(path: Array, k: int, noise: float) -> bool:
    """Whether step k is out of reach of the speeds shortly before and after it, as in a jump that takes a few steps."""
    first, last = within(path, k, DENSE_STEP + min(3 * seconds(path, k - 1, k), 2 * DENSE_STEP))
    speed, from_before, from_after = size(velocity(path, k - 1, k)), False, False
    for other in range(first + 1, last + 1):
        between = abs(seconds(path, other, k) + seconds(path, other - 1, k - 1)) / 2
        if other != k and seconds(path, other - 1, other) > between / 8:  # a far shorter step is too noisy to tell
            gain = speed - size(velocity(path, other - 1, other))
            is_out_of_reach = gain > noise + min(PULLING_AWAY * between, 1.5 * SURGE)
            from_before |= is_out_of_reach and other < k
            from_after |= is_out_of_reach and other > k
    return from_before and from_after


@row_kernel
def _is_smooth_without(path: Array, k: int) -> bool:
    last = len(path) - 1
    bridge = velocity(path, k - 1, k + 1)
    before = velocity(path, k - 2, k - 1) if k > 1 else bridge
    beyond = velocity(path, k + 1, k + 2) if k + 1 < last else bridge
    smoother_in = 2 * distance(bridge, before) < distance(velocity(path, k - 1, k), before)
    smoother_out = 2 * distance(bridge, beyond) < distance(velocity(path, k, k + 1), beyond)
    return last > 2 and smoother_in and smoother_out


@kernel
def _mark_legs(path: Array) -> None:
    behind = ahead = jumps = 0
    for k in range(len(path)):
        while behind < k and path[k].time - path[behind + 1].time >= LEG_SPAN * 1e6:
            behind += 1
        while ahead + 1 < len(path) and path[ahead].time - path[k].time < LEG_SPAN * 1e6:
            ahead += 1
        jumps += path[k].jump
        path[k].behind, path[k].ahead, path[k].jumps = behind, ahead, jumps


@row_kernel
def is_stray(path: Array, k: int) -> bool:
    """Whether fix `k` of the `path` jumps away and back."""
    last = len(path) - 1
    if last == 0 or not (path[max(k, 1)].jump and path[min(k + 1, last)].jump):
        return False
    if k == 0 or k == last:
        return True
    return meters(path, k - 1, k) + meters(path, k, k + 1) - meters(path, k - 1, k + 1) > JITTER


@row_kernel
def has_jump(path: Array, first: int, last: int) -> bool:
    """Whether the `path` jumps between its fixes `first` and `last`."""
    return bool(path[last].jumps > path[first].jumps)


@row_kernel
def travel(path: Array, first: int, last: int) -> tuple[Vector, float]:
    """The way from fix `first` to fix `last` of the `path` and the seconds it took, leaving out the jumps."""
    if not has_jump(path, first, last):
        return way(path, first, last), seconds(path, first, last)
    total, span = (0.0, 0.0, 0.0), 0.0
    for k in range(first + 1, last + 1):
        if not path[k].jump:
            total, span = plus(total, way(path, k - 1, k)), span + seconds(path, k - 1, k)
    return total, span
