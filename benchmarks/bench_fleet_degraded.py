"""The DrivePlotR drives as faulty trackers would report them, scored against the drives as they are."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import polars as pl

from benchmarks.harness import reference
from cerlab import fleet
from cerlab.simulate.tracker import Tracker

ABRUPT = ("abruptAcceleration", "abruptDeceleration", "abruptCornering")
LIMITS = (50, 90)
NEAR_MISS = 5  # km/h under the limit
SEEDS = (1, 2, 3)
TRACKERS = {
    "no fault": Tracker(),
    "position held 12 s": Tracker(hold_position=12),
    "everything held 3 s": Tracker(hold_position=3, hold_readings=3),
    "everything held 12 s": Tracker(hold_position=12, hold_readings=12),
    "every 1.1 s, times rounded": Tracker(every=1.1, round_times=True),
    "every 4.9 s, times rounded": Tracker(every=4.9, round_times=True),
    "every 5 s, times off by 1 s": Tracker(every=5, clock_error=1, round_times=True),
    "4 decimals": Tracker(decimals=4),
    "every 5 s, 3 decimals": Tracker(every=5, decimals=3),
    "noise of 3 m, 1 km/h, 2°": Tracker(noise_m=3, noise_kmh=1, noise_deg=2),
    "noise of 10 m, 2 km/h, 5°": Tracker(noise_m=10, noise_kmh=2, noise_deg=5),
    "every 5 s, noise of 10 m, 2 km/h, 5°": Tracker(every=5, noise_m=10, noise_kmh=2, noise_deg=5),
    "1% jumps": Tracker(strays=0.005, shifts=0.005),
    "every 5 s, 2% jumps": Tracker(every=5, strays=0.01, shifts=0.01),
    "every 15 s, 2% jumps": Tracker(every=15, strays=0.01, shifts=0.01),
    "1% wrong readings": Tracker(wrong_speeds=0.01, wrong_headings=0.01),
    "every 5 s, 2% wrong readings": Tracker(every=5, wrong_speeds=0.02, wrong_headings=0.02),
    "every 5 s": Tracker(every=5),
    "every 15 s": Tracker(every=15),
    "every 60 s": Tracker(every=60),
}
# The targets. Distance is held to its own up to 15 s between fixes, and recall up to 5 s with readings.
FALSE_EPISODES, FALSE_EVENTS, DISTANCE, RECALL = 2, 1, 5, 95


def run(fixes, limits=LIMITS):
    """The speeding episodes at each limit, the abrupt events and the kilometers driven."""
    result = fleet.recognize(fixes)
    speeding = {limit: result.rerun({"speedLimit": limit})["highSpeed"] for limit in limits}
    events = pl.concat(result.inputs[name].select("vehicle", "time", kind=pl.lit(name)) for name in ABRUPT)
    return speeding, events, result.fixes["step_m"].sum() / 1000


def overlaps(found, true):
    """For each pair of episodes that overlap, the row of the one that was found and the seconds they share."""
    pairs = found.with_row_index().join(true, on="vehicle", suffix="_true")
    shared = pl.min_horizontal("end", "end_true") - pl.max_horizontal("start", "start_true")
    return pairs.select("index", seconds=shared.dt.total_milliseconds() / 1000).filter(pl.col("seconds") > 0)


def unmatched(events, true, seconds):
    """The events with no true one of their kind on the same drive within so many seconds."""
    pairs = events.join(true, on=["vehicle", "kind"], suffix="_true")
    matched = pairs.filter((pl.col("time") - pl.col("time_true")).abs() <= timedelta(seconds=seconds))
    return events.join(matched, on=events.columns, how="anti")


def score(fixes, truth, tracker):
    """Counts that are summed over the seeds."""
    true_speeding, true_events, true_km = truth
    counts = Counter()
    for seed in SEEDS:
        speeding, events, km = run(tracker.report(fixes, seed=seed))
        step = max(tracker.every or 1, tracker.hold_position, tracker.hold_readings)
        for limit in LIMITS:
            # A speed from positions is that of the step before, so its episode comes a step late.
            nearly = true_speeding[limit - NEAR_MISS].with_columns(pl.col("end") + timedelta(seconds=step))
            counts["baseless"] += len(speeding[limit]) - overlaps(speeding[limit], nearly)["index"].n_unique()
            shared = overlaps(speeding[limit], true_speeding[limit])
            counts["episodes", limit] += len(speeding[limit])
            counts["false", limit] += len(speeding[limit]) - shared["index"].n_unique()
            counts["recalled", limit] += shared["seconds"].sum()
            counts["speeding", limit] += true_speeding[limit]["duration"].dt.total_milliseconds().sum() / 1000
        tolerance = 3 + step
        counts["false events"] += len(unmatched(events, true_events, tolerance))
        counts["missed events"] += len(unmatched(true_events, events, tolerance))
        counts.update({"true events": len(true_events), "km": km, "true km": true_km})
    return counts


def figures(counts, tracker):
    """Each figure as text, and whether it misses a target."""
    step = tracker.every or 1
    for limit in LIMITS:
        share = 100 * counts["false", limit] / max(counts["episodes", limit], 1)
        yield f"{share:.1f}", share > FALSE_EPISODES
    yield f"{100 * counts['baseless'] / sum(counts['episodes', limit] for limit in LIMITS):.1f}", False
    rate = 100 * counts["false events"] / counts["true km"]
    yield f"{rate:.1f}", rate > FALSE_EVENTS
    error = 100 * (counts["km"] / counts["true km"] - 1)
    yield f"{error:+.1f}", step <= 15 and abs(error) > DISTANCE
    for limit in LIMITS:
        recall = 100 * counts["recalled", limit] / counts["speeding", limit]
        yield f"{recall:.1f}", tracker.readings and step <= 5 and recall < RECALL
    yield f"{100 * (1 - counts['missed events'] / counts['true events']):.0f}", False


def main():
    fixes = fleet.read_gps(reference("data/gps/driveplotr/nds_data.csv"))
    fixes = fixes.select("vehicle", "time", "lat", "lon", "speed_kmh", "heading_deg")
    speeding, events, km = truth = run(fixes, [*LIMITS, *(limit - NEAR_MISS for limit in LIMITS)])
    print(f"  undegraded: {km:.0f} km, {len(events)} abrupt events, episodes", {n: len(speeding[n]) for n in LIMITS})
    columns = ["False at 50", "at 90", "Baseless", "False abrupt", "Distance", "Recall at 50", "at 90", "Abrupt"]
    missed = 0
    for readings in True, False:
        print(f"\n  | {'With speed and heading' if readings else 'Positions only'} | {' | '.join(columns)} |")
        for name, faulty in TRACKERS.items():
            if not readings and faulty.wrong_speeds:
                continue
            tracker = replace(faulty, readings=readings)
            row = list(figures(score(fixes, truth, tracker), tracker))
            missed += sum(misses for _, misses in row)
            cells = [f"**{text}**" if misses else text for text, misses in row]
            print(f"  | {name} | {' | '.join(cells)} |", flush=True)
    print(f"\n  targets MISSED, between asterisks: {missed}" if missed else "\n  every target is met")
