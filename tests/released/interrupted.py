"""Feeds that are saved halfway. Each release stores their checkpoints, and every later one must resume them.

To store those of a new format version: python -m tests.released.interrupted tests/released/checkpoints/version-N
The stored files rest on the rules and records below, so add new ones and leave these as they are.
"""

import sys
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import polars as pl

import cerlab
from cerlab import fleet
from tests.calculus.support import stream
from tests.fleet.drives import NOON, at, drive


@dataclass
class Records:
    """Rules over a stream. All records up to each query time are pushed before it, and the next five wait."""

    rules: str
    records: str
    options: dict = field(default_factory=dict)
    stamped: bool = False
    kind = cerlab.Monitor
    before, after = range(5, 35, 5), range(35, 75, 5)

    def time(self, seconds):
        return at(seconds) if self.stamped else seconds

    def events(self, low, high):
        frames = {
            name: f.filter(pl.col("time").is_between(low, high, "right")) for name, f in stream(self.records).items()
        }
        stamp = pl.lit(NOON) + pl.duration(seconds="time")
        return {name: frame.with_columns(time=stamp) if self.stamped else frame for name, frame in frames.items()}

    @property
    def window(self):
        return "10s" if self.stamped else 10

    def halfway(self):
        monitor = cerlab.Monitor(cerlab.Rules(self.rules), window=self.window, start=self.time(0), **self.options)
        for now in self.before:
            monitor.push(self.events(now - 5, now + 2) if now == 5 else self.events(now - 3, now + 2))
            monitor.advance(self.time(now))
        monitor.push(self.events(32, 35))
        return monitor

    def finish(self, monitor):
        monitor.push(self.events(35, 100))
        return [monitor.advance(self.time(now)) for now in self.after]

    def batch(self):
        bounds = {"start": self.time(0), "end": self.time(self.after[-1])}
        return cerlab.recognize(cerlab.Rules(self.rules), self.events(0, 100), **bounds, **self.options)


@dataclass
class Offsets(Records):
    """The same at decimal seconds or, as `durations`, at offsets. Each time is a quarter of a second later."""

    durations: bool = False

    def time(self, seconds):
        return timedelta(seconds=seconds + 0.25) if self.durations else seconds + 0.25

    @property
    def window(self):
        return "10s" if self.durations else 10

    def events(self, low, high):
        seconds = pl.col("time") + 0.25
        time = pl.duration(milliseconds=(1000 * seconds).cast(pl.Int64)) if self.durations else seconds
        return {name: frame.with_columns(time=time) for name, frame in super().events(low, high).items()}


@dataclass
class Drives:
    """Two vehicles that speed now and then for over two hours, a fix each minute."""

    ids: tuple
    whole_seconds: bool = False
    kind = fleet.Monitor

    def time(self, minutes):
        return 60 * minutes if self.whole_seconds else at(60 * minutes)

    def fixes(self, low, high):
        speeds = ([70] * 6 + [120] * 9) * 10
        fuel = [50.0 - minute / 4 for minute in range(150)]
        ice = [minute % 20 == 9 for minute in range(150)]
        fixes = pl.concat(drive(speeds, 60, vehicle=each, fuel_l=fuel, frozen_precipitation=ice) for each in self.ids)
        if self.whole_seconds:
            fixes = fixes.with_columns((pl.col("time") - NOON).dt.total_seconds())
        return fixes.filter(pl.col("time").is_between(self.time(low), self.time(high), "right"))

    @property
    def options(self):
        stations = pl.DataFrame({"lat": [50 + step / 20 for step in range(50)], "lon": 8.0})
        vehicles = pl.DataFrame({"vehicle": [self.ids[0]], "speedLimit": [60]})
        return {"stations": stations, "vehicles": vehicles, "params": {"stationRadius": 2000}}

    def halfway(self):
        monitor = fleet.Monitor(window=600 if self.whole_seconds else "10m", **self.options)
        for now in range(0, 120, 10):
            monitor.push(self.fixes(now - 10, now))
            monitor.advance(self.time(now))
        monitor.push(self.fixes(110, 115))
        return monitor

    def finish(self, monitor):
        monitor.push(self.fixes(115, 150))
        return [monitor.advance(self.time(now)) for now in range(120, 170, 10)]

    def batch(self):
        return fleet.recognize(self.fixes(-1, 150), **self.options)


@dataclass
class WatchedDrives(Drives):
    """Numbered vehicles under rules that have them in many places. Those `watched` are flagged `below` a fuel level."""

    watched: tuple = (7,)
    below: int = 60

    @property
    def options(self):
        facts = {"watched": pl.DataFrame({"vehicle": self.watched}), "depot": pl.DataFrame({"name": ["7"]})}
        return super().options | {"rules": WATCHED, "facts": facts, "params": {"below": self.below}}


class QuotedDrives(Drives):
    """Rules that name a vehicle by its number in quotes, as version 1 asked for."""

    @property
    def options(self):
        return super().options | {"rules": f"{WATCHED} watched('7'). depot(north).", "params": {}}


@dataclass
class DecimalDrives(Drives):
    """The same half a second after whole seconds."""

    def time(self, minutes):
        return 60 * minutes + 0.5

    def fixes(self, low, high):
        return Drives(self.ids, whole_seconds=True).fixes(low, high).with_columns(pl.col("time") + 0.5)


WATCHED = """
threshold(below, 60).
initiatedAt(fast(V)=true, T) :- happensAt(moving(V, S), T), speedLimit(V, Limit), S > Limit.
terminatedAt(fast(V)=true, T) :- happensAt(moving(V, S), T), speedLimit(V, Limit), S =< Limit.
terminatedAt(fast(V)=true, T) :- happensAt(signalLost(V), T).
initiatedAt(flagged(V)=true, T) :- happensAt(fuelLevel(V, L), T), watched(V), threshold(below, Most), L < Most.
initially(state(_)=fresh).
initiatedAt(state(V)=iced, T) :- happensAt(iceOnRoad(V), T).
fi(state(V)=iced, state(V)=thawed, 900).
initiatedAt(report(D, V)=about(V), T) :- happensAt(iceOnRoad(V), T), depot(D).
terminatedAt(report(D, V)=about(V), T) :- happensAt(signalLost(V), T), depot(D).
holdsFor(long(V)=true, I) :- holdsFor(fast(V)=true, Fast), intDurGreater(Fast, 8000, I).
happensAt(sped(D, V), T) :- happensAt(start(fast(V)=true), T), depot(D).
"""
TWO_HEADS = """
initiatedAt(f(a,X)=true, T) :- happensAt(up(X), T).
terminatedAt(f(a,X)=true, T) :- happensAt(down(X), T).
initiatedAt(f(b,X)=true, T) :- happensAt(down(X), T).
terminatedAt(f(b,X)=true, T) :- happensAt(reset(X), T).
holdsFor(f(c,X)=true, I) :- holdsFor(f(a,X)=true, A), holdsFor(f(b,X)=true, B), union_all([A, B], I).
holdsFor(g(X)=either, I) :- holdsFor(f(c,X)=true, I).
holdsFor(g(X)=long, I) :- holdsFor(f(a,X)=true, A), intDurGreater(A, 20, I).
happensAt(e(a,X), T) :- happensAt(start(f(a,X)=true), T).
happensAt(e(b,X), T) :- happensAt(end(f(b,X)=true), T).
"""
CYCLE = """
initially(light(_)=red).
initiatedAt(light(X)=green, T) :- happensAt(press(X), T), holdsAt(light(X)=red, T), \\+ holdsAt(locked(X)=true, T).
initiatedAt(light(X)=red, T) :- happensAt(press(X), T), holdsAt(light(X)=green, T).
initiatedAt(locked(X)=true, T) :- happensAt(key(X), T), holdsAt(light(X)=green, T).
terminatedAt(locked(X)=true, T) :- happensAt(key(X), T), holdsAt(locked(X)=true, T).
"""
DEADLINES = """
threshold(patience, 30).
initiatedAt(job(a,X)=open(N), T) :- happensAt(take(X, N), T).
fi(job(a,X)=open(N), job(a,X)=late(N), Delay) :- threshold(patience, Delay).
fi(job(a,X)=late(_), job(a,X)=lost, 12).
initiatedAt(job(b,X)=seen, T) :- happensAt(ping(X), T).
fi(job(b,X)=seen, job(b,X)=silent, 25).
p(job(b,_)=seen).
"""
INFERRED_DOMAINS = """
initiatedAt(on(P)=true, T) :- happensAt(up(P), T).
terminatedAt(on(P)=true, T) :- happensAt(down(P), T).
holdsFor(off(P)=true, I) :- holdsFor(on(P)=true, On), complement_all([On], I).
initially(door(_)=shut).
initiatedAt(door(D)=open, T) :- happensAt(push(D), T).
initiatedAt(door(D)=shut, T) :- happensAt(pull(D), T).
"""
DECLARED_DOMAIN = """
dynamicDomain(pump(_)).
grounding(up(P)) :- pump(P).
grounding(on(P)=true) :- pump(P).
grounding(idle(P)=true) :- pump(P), listed(P).
initiatedAt(on(P)=true, T) :- happensAt(up(P), T), holdsAt(power(P)=true, T).
terminatedAt(on(P)=true, T) :- happensAt(end(power(P)=true), T).
holdsFor(idle(P)=true, I) :- holdsFor(on(P)=true, On), complement_all([On], I).
"""
POWER = ", ".join(f"{time} power {pump}" for pump in (1, 2) for time in range(2, 38 + pump * 5))
SWITCHES = "2 up x, 3 down y, 4 up z, 8 down z, 12 reset z, 28 up w, 31 reset y, 34 up y, 44 down x, 52 reset x"
JOBS = "3 take x 1.5, 4 ping x, 9 ping y, 14 ping x, 16 take y 2.5, 33 ping y, 41 take z 0.5"

FEEDS = {
    "two-heads": Records(TWO_HEADS, SWITCHES),
    "cycle": Records(CYCLE, "2 press x, 4 key x, 6 press x, 9 press y, 29 press x, 38 key x, 42 press x, 47 press y"),
    "deadlines": Records(DEADLINES, JOBS, {"params": {"patience": 35}}),
    "deadlines-timestamps": Records(DEADLINES, JOBS, stamped=True),
    "inferred-domains": Records(
        INFERRED_DOMAINS, "2 up p, 3 push d, 4 up q, 6 down p, 8 pull d, 9 push e, 40 up r, 45 push f, 50 down q"
    ),
    "declared-domain": Records(
        DECLARED_DOMAIN, f"5 up 1, 36 up 2, 50 up 3, {POWER}", {"facts": {"listed": pl.DataFrame({"pump": [1, 3]})}}
    ),
    "fleet": Drives(("van", "007")),
    "fleet-numbered": Drives((7, 12), whole_seconds=True),
    # Version 1 never matched the number 7 in a fact, so this flags it only after the checkpoint.
    "fleet-watched": WatchedDrives((7, 12), whole_seconds=True, below=19),
    # The file of version 1 was written with watched=("7",), which is how users got around that.
    "fleet-watched-throughout": WatchedDrives((7, 12), whole_seconds=True),
    # These begin with version 2.
    "deadlines-decimals": Offsets(DEADLINES, JOBS),
    "deadlines-durations": Offsets(DEADLINES, JOBS, durations=True),
    "fleet-decimals": DecimalDrives((7, 12), whole_seconds=True),
}

if __name__ == "__main__":
    for name, feed in FEEDS.items():
        feed.halfway().save(Path(sys.argv[1], f"{name}.zip"))
