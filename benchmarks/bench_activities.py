"""Activity episodes in three real homes, scored by time. The first half of the days train, and the rest test."""

from datetime import datetime, time, timedelta
from functools import partial

import numpy as np
import polars as pl

import cerlab
from benchmarks.bench_homes import read_table
from benchmarks.harness import reference, report
from cerlab import topk
from cerlab.core.errors import unheard
from cerlab.core.intervals import covering

WINDOW, STEP = timedelta(seconds=60), timedelta(seconds=10)
NOTHING = "(nothing)"
HOURS_PER_STEP = STEP / timedelta(hours=1)


def read_ordonez(folder):
    """The sensors' reads and the labeled activities, less the three labels that end before they start."""
    with unheard():
        sensors, labels = (cerlab.read_table(folder / f"OrdonezA_{kind}.txt") for kind in ("Sensors", "ADLs"))
    activities = labels.select("start", "end", event="Activity").filter(pl.col("end") >= pl.col("start"))
    return sensors.select("start", "end", entity=0, primitive="Location"), activities


def read_house(folder, home):
    """The same for one of van Kasteren's houses."""
    names = dict(line.split("\t") for line in (folder / f"house{home}.activity_names").read_text().splitlines())
    reads = read_table(folder, home, "sensors").select("start", "end", entity=0, primitive=pl.col("id").cast(pl.String))
    labels = read_table(folder, home, "activities")
    return reads, labels.select("start", "end", event=pl.col("id").cast(pl.String).replace(names))


def middle_midnight(activities):
    first, last = activities["start"].min().date(), activities["end"].max().date()
    return datetime.combine(first + timedelta(days=((last - first).days + 1) // 2), time())


def before(intervals, moment):
    """What was known of the intervals at a moment."""
    return intervals.filter(pl.col("start") < moment).with_columns(pl.col("end").clip(upper_bound=moment))


def steps(start, end):
    return pl.datetime_range(start, end, STEP, eager=True).dt.truncate(STEP).to_frame("time")


def under_way(times, intervals, column):
    """The activity at each time. Of several, the last to start counts."""
    return intervals[column].gather(covering(times, intervals)).fill_null(NOTHING)


def recognized(reads, activities, split, times, **options):
    """cerlab's activity at each of the times."""
    catalog = topk.Catalog.build(topk.stages_from_logs(before(reads, split), before(activities, split)))
    with unheard():  # A sensor that never fired in training is unknown.
        later = reads.filter(pl.col("end") > split - WINDOW)
        result = topk.recognize(catalog, later, window=WINDOW, step=STEP, end=times["time"].max(), **options)
    return under_way(times, result.intervals, "fluent")


def in_window(reads, sensors, times):
    """For each time and sensor, whether a read of it is in the window: what the ranking sees."""
    at = times["time"].to_numpy()
    columns = []
    for sensor in sensors:
        own = reads.filter(primitive=sensor)
        begun = np.searchsorted(own["start"].sort().to_numpy(), at, "right")
        expired = np.searchsorted((own["end"] + WINDOW).sort().to_numpy(), at, "right")
        columns.append(begun > expired)
    return np.column_stack(columns)


def changed_last(reads, sensors, times):
    """For each time and sensor, whether none has gone on or off since it did: the ranking's other evidence."""
    at = times["time"].dt.epoch().to_numpy()
    columns = []
    for sensor in sensors:
        own = reads.filter(primitive=sensor)
        changes = pl.concat([own["start"], own["end"]]).sort().dt.epoch().to_numpy()
        columns.append(np.append(0, changes)[np.searchsorted(changes, at, "right")])
    latest = np.column_stack(columns)
    return (latest == latest.max(axis=1, keepdims=True)) & (latest > 0)


def naive_bayes(reads, activities, split, times, inputs=(in_window, changed_last)):
    """The activity by Bernoulli naive Bayes with add-one smoothing. Unlabeled time is a class, and silence evidence."""
    sensors = before(reads, split)["primitive"].unique().sort()
    training = steps(activities["start"].min(), split - STEP)
    seen, tested = (np.hstack([read(reads, sensors, part) for read in inputs]) for part in (training, times))
    labels = under_way(training, activities, "event")
    classes = labels.unique().sort()
    members = [(labels == name).to_numpy() for name in classes]
    on = np.array([(seen[rows].sum(axis=0) + 1) / (rows.sum() + 2) for rows in members])
    priors = np.log([rows.mean() for rows in members])
    return classes.gather((priors + tested @ np.log(on).T + ~tested @ np.log(1 - on).T).argmax(axis=1))


METHODS = {
    "cerlab": recognized,
    "naive Bayes": naive_bayes,
    "naive Bayes, window only": partial(naive_bayes, inputs=[in_window]),
}
AWAY = {"cerlab, max_silence 7d": partial(recognized, max_silence="7d")}  # House A twice stands empty for two days.


def evaluate(reads, activities, methods=METHODS):
    """For each method, the `hours` of the test days for which an activity was `labeled` and one was `found`."""
    split = middle_midnight(activities)
    times = steps(split, activities["end"].max())
    labeled = under_way(times, activities, "event")
    return {
        name: pl.DataFrame({"labeled": labeled, "found": method(reads, activities, split, times)})
        .group_by("labeled", "found")
        .agg(hours=pl.len() * HOURS_PER_STEP)
        for name, method in methods.items()
    }


def per_activity(confusion):
    """Each labeled activity's `hours`, the `right` ones among them, and its `recall`, `precision` and `f1` by time."""
    rows = []
    for name in confusion.filter(pl.col("labeled") != NOTHING)["labeled"].unique().sort():
        labeled, found = confusion.filter(labeled=name)["hours"].sum(), confusion.filter(found=name)["hours"].sum()
        right = confusion.filter(labeled=name, found=name)["hours"].sum()
        rows.append(
            (name, labeled, right, right / labeled, right / found if found else 0, 2 * right / (labeled + found))
        )
    columns = dict.fromkeys(["hours", "right", "recall", "precision", "f1"], pl.Float64)
    return pl.DataFrame(rows, {"activity": pl.String, **columns}, orient="row")


def matrix(confusion):
    """The confusion matrix in hours as a Markdown table, with a row for each label."""
    names = sorted({*confusion["labeled"], *confusion["found"]}, key=lambda name: (name == NOTHING, name))
    hours = {(labeled, found): f"{total:.1f}" for labeled, found, total in confusion.rows()}
    rows = [["Labeled, found as", *names], ["---"] * (len(names) + 1)]
    rows += [[labeled, *(hours.get((labeled, found), "") for found in names)] for labeled in names]
    return "\n".join(f"    | {' | '.join(row)} |" for row in rows)


def main():
    homes = {
        "Ordóñez A": (read_ordonez(reference("data/rfid/ordonez")), "Sleeping"),
        "house A": (read_house(reference("data/rfid/houses"), "A"), "go-to-bed"),
        "house C": (read_house(reference("data/rfid/houses"), "C"), "go-to-bed"),
    }
    for home, (logs, sleeping) in homes.items():
        for method, confusion in evaluate(*logs, METHODS | AWAY if home == "house A" else METHODS).items():
            scores, name = per_activity(confusion), f"{home}, {method}"
            sleep, labeled = scores.row(by_predicate=pl.col("activity") == sleeping, named=True), scores["hours"].sum()
            target = 90 if name == "Ordóñez A, cerlab" else None
            report(
                f"{name}, sleep found",
                100 * sleep["recall"],
                "%",
                at_least=target,
                detail=f"(of {sleep['hours']:.1f} h)",
            )
            report(f"{name}, sleep's precision", 100 * sleep["precision"], "%")
            report(
                f"{name}, labeled time right",
                100 * scores["right"].sum() / labeled,
                "%",
                detail=f"(of {labeled:.1f} h)",
            )
            report(f"{name}, mean F1 of the activities", 100 * scores["f1"].mean(), "%")
            print(matrix(confusion))
