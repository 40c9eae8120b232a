"""What the short form means, worked out a point at a time from the manual. It knows nothing of the expansion.

A condition or a quantity is a tuple that begins with its operator. None is "unknown". Times are whole numbers: the
data's own, or nanoseconds since 1970.
"""

import math
import operator
import statistics
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

SECOND = 10**9
HOUR = 3600 * SECOND
RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: a / b if b else None}
TOTALS = {"sum": sum, "mean": statistics.fmean, "median": statistics.median, "min": min, "max": max}


@dataclass(frozen=True)
class Rule:
    name: str
    when: tuple
    when_for: int = 0
    until: tuple | None = None
    until_for: int = 0


@dataclass(eq=False)
class Meaning:
    """The rules for one entity. The state at a point is that after its records, and lasts until the next point."""

    rules: dict  # By name.
    records: dict  # By name: the (time, value) of a signal or an event, or the (start, end) of the fluent "busy".
    points: list
    zone: str | None = None  # None where the times are integers.
    thresholds: dict = field(default_factory=dict)
    limits: dict = field(default_factory=dict)  # From maxSilence.
    has_contact: bool = False  # Whether observedFrom(ping) and observedUntil(lost) are declared.

    @cache  # noqa: B019
    def times(self, name):
        return sorted({record[0] for record in self.records.get(name, [])})

    def local(self, time):
        return datetime.fromtimestamp(time // SECOND, ZoneInfo(self.zone))

    def inputs(self, part):
        if part[0] == "rule":
            rule = self.rules[part[1]]
            return self.inputs(rule.when) | (self.inputs(rule.until) if rule.until else set())
        if part[0] == "window" and part[2] in self.rules:
            return self.inputs(("rule", part[2]))
        own = {item for item in part[1:] if item in ("a", "b", "on", "mode", "tick", "busy")}
        return own.union(*(self.inputs(item) for item in part[1:] if isinstance(item, tuple)))

    def observed_since(self, rule, time):
        names = ["ping"] if self.has_contact else self.inputs(("rule", rule.name))
        lost = max((at for at in self.times("lost") if at <= time), default=-math.inf)
        return min((at for name in names for at in self.times(name) if lost < at <= time), default=None)

    def usual_step(self, name, last):
        times = [at for at in self.times(name) if at <= last][-33:]
        return min(sorted((later - earlier for earlier, later in pairwise(times)), reverse=True)[:3], default=None)

    def patience(self, name, last):
        step = self.usual_step(name, last)
        return 7 * step // 2 if step else 25 * HOUR if self.zone else math.inf

    def is_late(self, part, time):
        """Whether a reading that a condition rests on is due and has not come."""
        match part:
            case ("signal" | "state" | "text" | "usual", name, *_):
                last, _ = self.last_reading(name, time)
                return (
                    last is not None and name not in self.limits and time >= last + (self.usual_step(name, last) or 1)
                )
            case "rule", name:
                return any(self.is_late(own, time) for own in (self.rules[name].when, self.rules[name].until) if own)
        return any(self.is_late(item, time) for item in part if isinstance(item, tuple))

    def is_upheld(self, rule, time):
        goes_on = rule.until and self.judged(rule, rule.until, time, waits=False, on_time=True) is not None
        return goes_on or self.judged(rule, rule.when, time, on_time=True)

    def last_reading(self, name, time):
        return max(((at, value) for at, value in self.records.get(name, []) if at <= time), default=(None, None))

    def reading(self, name, time):
        last, value = self.last_reading(name, time)
        if last is None or any(last <= at <= time for at in self.times("lost")):
            return None
        if name in self.limits:
            return value if time < last + self.limits[name] else None
        overdue = last + self.patience(name, last)
        is_silent = any(overdue < at <= time for at in self.times("ping")) if self.has_contact else overdue <= time
        return None if is_silent else value

    def usual(self, name, length, time):
        if self.reading(name, time) is None:
            return None
        now, values = self.local(self.last_reading(name, time)[0]), []
        for days in range(1, length // (24 * HOUR) + 1):
            then = first_showing(now.replace(tzinfo=None) - timedelta(days=days), self.zone)
            last, value = self.last_reading(name, then)
            if last is not None and then < last + self.limits.get(name, self.patience(name, last)):
                values.append(value)
        return statistics.median(values) if values else None

    def window(self, rule, function, name, length, time):
        if name in self.rules:
            records = [(start, None) for start, _ in stretches(self.points, self.holding(name))]
        else:
            records = self.records.get(name, [])
        inside = sorted({record for record in records if time - length < record[0] <= time})
        values = [value for _, value in inside]
        if function == "count":
            return None if self.observed_since(rule, time) is None else len(inside)
        if not inside or (self.has_contact and self.observed_since(rule, time) is None):
            return None
        if function == "std":
            return statistics.stdev(values) if len(values) > 1 else None
        if function == "change":
            first, last = inside[0][0], inside[-1][0]
            return self.last_reading(name, last)[1] - self.last_reading(name, first)[1] if first < last else None
        return TOTALS[function](values)

    def quantity(self, rule, part, time):
        match part:
            case "number", value:
                return value
            case "threshold", name:
                return self.thresholds[name]
            case "signal", name:
                return self.reading(name, time)
            case ("hour" | "weekday",):
                now = self.local(time)
                is_observed = self.observed_since(rule, time) is not None
                return (now.hour if part == ("hour",) else now.isoweekday()) if is_observed else None
            case "usual", name, length:
                return self.usual(name, length, time)
            case "window", function, name, length:
                return self.window(rule, function, name, length, time)
            case "abs", operand:
                value = self.quantity(rule, operand, time)
                return None if value is None else abs(value)
        left, right = (self.quantity(rule, operand, time) for operand in part[1:])
        return None if None in (left, right) else ARITHMETIC[part[0]](left, right)

    def comparison(self, rule, part, time, waits):
        relation, *sides = part
        left, right = (self.quantity(rule, side, time) for side in sides)
        if None in (left, right):
            return None
        truth = RELATIONS[relation](left, right)
        if sides[0][:2] == ("window", "count"):
            *_, name, length = sides[0]
            few = {"<": True, "<=": True, ">": False, ">=": False}
            few |= {"=": True, "!=": False} if sides[1] == ("number", 0) else {}
            if few.get(relation) is not truth:
                return truth
            if waits and time - self.observed_since(rule, time) < length:
                return None
            covered = [at for at in self.points if time - length <= at <= time] if waits else [time]
            if name in self.rules and not all(self.is_decided(rule, name, at, waits) for at in covered):
                return None
        return truth

    @cache  # noqa: B019
    def is_decided(self, reader, name, time, waits):
        """Whether a rule has the readings to say if it begins."""
        rule = self.rules[name]
        return self.judged(rule, rule.when, time) or self.truth(reader, rule.when, time, waits) is False

    def truth(self, rule, part, time, waits=True, on_time=False):
        if on_time and part[0] not in ("not", "and", "or") and self.is_late(part, time):
            is_sure = part[0] == "rule" and time in self.holding(part[1]) and self.is_upheld(self.rules[part[1]], time)
            if not is_sure:
                return None
        match part:
            case "not", operand:
                truth = self.truth(rule, operand, time, waits, on_time)
                return None if truth is None else not truth
            case "and" | "or", *operands:
                truths = [self.truth(rule, operand, time, waits, on_time) for operand in operands]
                decisive = part[0] == "or"
                return decisive if decisive in truths else None if None in truths else not decisive
            case "state", name:
                value = self.reading(name, time)
                return None if value is None else bool(value)
            case "text", name, text:
                value = self.reading(name, time)
                return None if value is None else value == text
            case "event", name:
                holds = time in self.times(name)
            case "fluent", name:
                holds = any(start <= time < end for start, end in self.records.get(name, []))
            case "rule", name:
                holds = time in self.holding(name)
                if not (holds or self.is_decided(rule, name, time, waits)):
                    return None
            case "daily", hour:
                moment = self.local(time).replace(hour=hour, minute=0, second=0, tzinfo=None)
                holds = time == first_showing(moment, self.zone) and self.observed_since(rule, time) is not None
            case _:
                return self.comparison(rule, part, time, waits)
        return holds or (None if self.observed_since(rule, time) is None else False)

    def judged(self, rule, part, time, waits=True, on_time=False):
        is_blind = self.has_contact and self.observed_since(rule, time) is None
        return None if is_blind else self.truth(rule, part, time, waits, on_time)

    def kept(self, rule, part, least):
        """The points in those stretches of a condition that last long enough."""
        found = set()
        for start, end in stretches(self.points, {time for time in self.points if self.judged(rule, part, time)}):
            sure_until = self.points[-1] if end is None else end
            for time in reversed([time for time in self.points if least and start <= time <= sure_until]):
                if not self.is_late(part, time) or self.truth(rule, part, time, on_time=True):
                    break
                sure_until = time
            if sure_until - start >= least:
                found |= {time for time in self.points if start <= time and (end is None or time < end)}
        return found

    @cache  # noqa: B019
    def holding(self, name):
        """The points at which a rule holds."""
        rule = self.rules[name]
        begun = self.kept(rule, rule.when, rule.when_for)
        if rule.until is None:
            return begun
        ended, found, holds = self.kept(rule, rule.until, rule.until_for), set(), False
        for time in self.points:
            goes_on = holds and self.judged(rule, rule.until, time, waits=False) is not None
            holds = time not in ended and (time in begun or goes_on)
            if holds:
                found.add(time)
        return found


@cache
def first_showing(wall, zone):
    """The first time at which a clock in the zone shows that or later, found by watching it."""
    time = wall.replace(tzinfo=UTC) - timedelta(hours=15)
    while time.astimezone(ZoneInfo(zone)).replace(tzinfo=None) < wall:
        time += timedelta(minutes=15)
    return int(time.timestamp()) * SECOND


def stretches(points, chosen):
    """The (start, end) of each run of chosen points. The last may have no end."""
    found, start = [], None
    for time in points:
        if start is None and time in chosen:
            start = time
        elif start is not None and time not in chosen:
            found.append((start, time))
            start = None
    return found if start is None else [*found, (start, None)]
