"""Thresholds fitted to real labels, and scored on data that the fit did not see."""

import polars as pl

import cerlab
from benchmarks.harness import agree, reference, report
from cerlab import views

TRIPS = ["trip17", "trip20"]
AGGRESSIVE = """
threshold(hard, 3.0).  threshold(calm, 2.0).  threshold(span, 1.0).
thresholdRange(span, 0.1, 3.0).
aggressive when mean(push, span) > hard until mean(push, span) < calm.
"""
QUALITY = ["Cl", "pH", "Redox", "Leit", "Trueb", "Cl_2"]


def main():
    manoeuvres()
    gecco()


def manoeuvres():
    result, labels = trips()
    for trip in TRIPS:
        _report(f"manoeuvres, fitted on {trip}", views.fit(result, labels, entities=trip))


def trips():
    """The result on both trips, and their labels."""
    readings, labels = (pl.concat(frames) for frames in zip(*map(_trip, TRIPS), strict=True))
    return cerlab.recognize(cerlab.Rules(AGGRESSIVE), cerlab.signals(readings, by="trip")), labels


def _trip(name):
    """The phone's horizontal acceleration, and the labels of the aggressive manoeuvres, in seconds from the start."""
    folder = reference("data/gps/no-licence-seen/manoeuvres")
    seconds = (pl.col("uptimeNanos") - pl.col("uptimeNanos").min()) / 1e9
    readings = pl.read_csv(folder / f"{name}_acceleration.csv").select(
        time=seconds, trip=pl.lit(name), push=(pl.col("x") ** 2 + pl.col("y") ** 2).sqrt()
    )
    labels = cerlab.read_table(folder / f"{name}_labels.csv", time=False)
    aggressive = labels.filter(pl.col("evento") != "evento_nao_agressivo")
    return readings, aggressive.select(trip=pl.lit(name), start="inicio", end="fim")


def gecco():
    """A limit on each quality signal's distance from its median. Each starts where 1% of the first half is past it."""
    rows = cerlab.read_table(reference("data/wastewater/gecco2018/1_gecco2018_water_quality.csv"), zone="Europe/Berlin")
    half = rows.height // 2
    usual = pl.col(QUALITY).rolling_median_by("time", "12h")
    distances = rows.select("time", (pl.col(QUALITY) - usual).abs().round(6))
    limits = {name: round(distances[name][:half].quantile(0.99), 4) for name in QUALITY}
    text = "".join(f"threshold(far{name}, {limit}).\n" for name, limit in limits.items())
    text += "change when " + " or ".join(f"'{name}' > far{name}" for name in QUALITY) + "."
    result = cerlab.recognize(cerlab.Rules(text), cerlab.signals(distances))
    labels = cerlab.recognize(cerlab.Rules("change when 'EVENT'."), cerlab.signals(rows.select("time", "EVENT")))
    agree(labels["change"].height == 51, "the labelled events and their published number")
    ranges = {f"far{name}": (0, 4 * limit, limit / 20) for name, limit in limits.items()}
    first_half = rows["time"][0], rows["time"][half]
    _report("GECCO 2018", views.fit(result, labels, vary=ranges, between=first_half, measure="time_f1"))


def _report(what, fit):
    print(f"  {what}: {fit.params}, the best of {fit.tried}")
    for (part,), scores in fit.scores.group_by("part", maintain_order=True):
        for measure in "f1", "time_f1":
            before, after = scores[measure]
            report(f"  {part}, {measure}", after, "", detail=f"({before:.2f} before)")
