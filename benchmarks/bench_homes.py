"""Accuracy in two real homes with switches on objects (not RFID): the first half of the days train, the rest test."""

import math
from collections import Counter

import polars as pl

from benchmarks.harness import reference, report
from cerlab import topk

WINDOW = "60s"


def read_table(folder, home, kind):
    """A house's "sensors" or "activities": `id`, `start` and `end`."""
    names = ["seconds", "length", "id"]
    rows = pl.read_csv(folder / f"house{home}.{kind}", separator="\t", has_header=False, new_columns=names)
    return rows.select("id", start=pl.from_epoch("seconds"), end=pl.from_epoch(pl.col("seconds") + pl.col("length")))


def read_home(folder, home):
    """The sensor firings as reads, and the labeled activities."""
    reads = read_table(folder, home, "sensors").select(time="start", entity=0, primitive=pl.col("id").cast(pl.String))
    return reads, read_table(folder, home, "activities").rename({"id": "event"})


def split(reads, activities):
    """The training and the test samples: the firings that fall in an activity."""
    samples = topk.label(reads, activities).drop_nulls("event")
    days = samples["time"].dt.date().unique().sort()
    is_test = pl.col("time").dt.date() >= days[len(days) // 2]
    return samples.filter(~is_test), samples.filter(is_test)


def hits(scores_at, train, test):
    """How many test samples have their label first, and in the first three. Ties go to the commoner activity."""
    frequency = Counter(train["event"])
    top1 = top3 = 0
    for time, event in test.select("time", "event").rows():
        scores = scores_at.get(time, {})
        order = sorted(frequency, key=lambda known: (-round(scores.get(known, 0), 9), -frequency[known], known))
        top1, top3 = top1 + (event == order[0]), top3 + (event in order[:3])
    return top1, top3


def ranked(stages, reads, test):
    """The engine's scores at the time of each test sample."""
    known = reads.filter(pl.col("primitive").is_in(stages["primitive"].implode()))
    known = known.filter(pl.col("time") > pl.lit(test["time"].min()).dt.offset_by(f"-{WINDOW}"))
    ranks = topk.rank(topk.Catalog.build(stages), known, k=stages["event"].n_unique(), window=WINDOW, step="1s")
    ranks = ranks.join(test, on="time", how="semi")
    return {time: dict(part.select("event", "score").rows()) for (time,), part in ranks.group_by("time")}


def baselines(reads, train, test):
    """Scores by summed weights and by naive Bayes, computed without the engine."""
    together, of_event, of_sensor = Counter(train.select("event", "primitive").rows()), Counter(), Counter()
    for (event, sensor), count in together.items():
        of_event[event] += count
        of_sensor[sensor] += count
    summed, bayes = {}, {}
    windows = reads.sort("time").rolling("time", period=WINDOW).agg("primitive").join(test, on="time", how="semi")
    for time, sensors in windows.rows():
        seen = of_sensor.keys() & sensors
        summed[time] = {event: sum(together[event, o] / of_sensor[o] for o in seen) for event in of_event}
        bayes[time] = {
            event: math.log(count / len(train))
            + sum(math.log((together[event, o] + 1) / (count + len(of_sensor))) for o in seen)
            for event, count in of_event.items()
        }
    return summed, bayes


def evaluate(folder, home):
    """The number of test samples, and each method's (top-1, top-3) hits."""
    reads, activities = read_home(folder, home)
    train, test = split(reads, activities)
    timed_reads, timed_train = topk.with_time_of_day(reads), topk.with_time_of_day(train)
    activities = activities.join(train, on="event", how="semi")  # Some have no firing in the training days.
    summed, bayes = baselines(reads, train, test)
    scores = {
        "summed weights": summed,
        "naive Bayes": bayes,
        "naive Bayes, time of day": baselines(timed_reads, timed_train, test)[1],
        "cerlab": ranked(topk.stages_from_logs(train, activities), reads, test),
        "cerlab, softened": ranked(topk.stages_from_logs(train, activities, soften=True), reads, test),
        "cerlab, softened, time of day": ranked(
            topk.stages_from_logs(timed_train, activities, soften=True), timed_reads, test
        ),
    }
    return len(test), {method: hits(scores_at, train, test) for method, scores_at in scores.items()}


def main():
    for home in "DA":
        samples, methods = evaluate(reference("data/rfid/houses"), home)
        for method, counts in methods.items():
            for k, count, baseline in zip((1, 3), counts, methods["summed weights"], strict=True):
                report(
                    f"home {home}, {method}, top-{k}",
                    100 * count / samples,
                    "%",
                    at_least=100 * baseline / samples if method == "cerlab" else None,
                    detail=f"({count} of {samples})",
                )
