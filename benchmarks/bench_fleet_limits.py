"""What posted limits cost a run that has none, and what a slider costs a run that has zones and roads."""

from benchmarks.harness import agree, best_of, report
from cerlab import Rules, fleet
from cerlab.simulate.fleet import simulate

WITH_ONE_LIMIT = {
    "    limitAt(V, Limit, T),\n    threshold(speedTolerance, Tolerance),": "    speedLimit(V, Limit),",
    "Limit + Tolerance": "Limit",
}


def main():
    world = simulate(250, 2000)
    fixes, inputs = world.fixes, {"stations": world.stations, "vehicles": world.vehicles}
    text = fleet.RULES.read_text(encoding="utf-8")
    for old, new in WITH_ONE_LIMIT.items():
        text = text.replace(old, new)
    simpler = Rules(text)
    theirs, expected = best_of(lambda: fleet.recognize(fixes, rules=simpler, **inputs))
    ours, found = best_of(lambda: fleet.recognize(fixes, **inputs))
    agree(found.intervals.equals(expected.intervals), "with one limit and with none posted")
    report("no zones or roads", ours / theirs, "x the time of rules with one limit", at_most=1.1)

    inputs |= {"zones": world.zones, "roads": world.road_lines}
    whole, result = best_of(lambda: fleet.recognize(fixes, **inputs), 2)
    report(f"{len(fixes):,} fixes with zones and roads", whole, "s")
    for name, value in {"speedLimit": 70, "speedTolerance": 5, "maxSilence": 120}.items():
        taken, _ = best_of(lambda moved={name: value}: result.rerun(moved), 3)
        report(f"another {name}", taken / whole, "x the time of that run", at_most=0.25)
