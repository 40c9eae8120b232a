"""How the time to find encounters grows with ships and sea, and New York Harbor against a check of all pairs."""

from benchmarks.harness import best_of, reference, report
from cerlab import fleet
from cerlab.core.errors import unheard
from cerlab.simulate.harbor import simulate
from tests.fleet.test_encounters import assert_equals_brute_force

WITHIN_M = 200


def timed(ships):
    fixes = simulate(ships).fixes
    seconds, found = best_of(lambda: fleet.encounters(fixes, within_m=WITHIN_M), 3)
    return seconds, f"{seconds:.2f} s for {len(fixes):,} fixes and {len(found):,} encounters"


def main():
    (small, few), (large, many) = timed(1000), timed(10_000)
    what = "10,000 simulated ships against 1,000, over ten times the area"
    report(what, large / small, "times as long", at_most=12, detail=f"({many}; {few})")
    with unheard():
        fixes = fleet.read_gps(reference("data/gps/ais/NYHarbor_2020_06_30_first_hour.csv"))
    assert_equals_brute_force(fixes, WITHIN_M)
    seconds, found = best_of(lambda: fleet.encounters(fixes, within_m=WITHIN_M))
    detail = f"({len(found):,} encounters of {found.select('vehicle', 'other').n_unique():,} pairs, as by brute force)"
    report("New York Harbor", 1000 * seconds, "ms", detail=detail)
