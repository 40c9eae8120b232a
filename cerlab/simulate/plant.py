"""A simulated treatment plant: six sensors read every 30 s, with planted events, look-alikes and bad readings."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.columns import ANYTHING, Column, Frame, Times, check
from cerlab.core.intervals import covering

RECORDS, STEP, START = 79_306, timedelta(seconds=30), datetime(2024, 3, 1, tzinfo=UTC)
# Each sensor's noise as a share of its reading, and the decimals that it reports.
SENSORS = {
    "inletFlow": (0.02, 0),
    "inletPh": (0.004, 2),
    "inletConductivity": (0.01, 0),
    "inletTemperature": (0.002, 1),
    "reactorOxygen": (0.03, 1),
    "filterTurbidity": (0.05, 2),
}
RAIN = {"inletFlow": 3.2, "inletConductivity": 0.4, "inletTemperature": 0.8, "reactorOxygen": 1.3}
ACID = {"inletPh": 0.58, "inletConductivity": 2.3, "inletTemperature": 1.15}
ALKALI = {"inletPh": 1.52, "inletConductivity": 2.1}
TURBID = {"filterTurbidity": 11.0}
# What happens, on which day, for about how many minutes, and the factor by which it moves each signal. Names in
# capitals are events. Some are hard on purpose: a mild discharge, one that rain dilutes, a fault during rain.
SCRIPT = [
    ("IndustryDischarge", 1.4, 40, ACID),
    ("pH probe in calibration", 2.4, 14, {"inletPh": 0.54}),
    ("HeavyRainfall", 3.1, 330, RAIN),
    ("carry-over after rain", 3.3, 70, TURBID),
    ("PlantFault", 4.6, 90, TURBID),
    ("road salt", 5.3, 180, {"inletConductivity": 1.9}),
    ("IndustryDischarge", 6.9, 25, ALKALI),
    ("filter backwash", 7.5, 8, TURBID),
    ("short shower", 8.6, 25, RAIN),
    ("IndustryDischarge", 9.8, 55, ACID),
    ("PlantFault", 9.78, 90, TURBID),
    ("HeavyRainfall", 11.5, 420, RAIN),
    ("IndustryDischarge", 11.65, 35, {"inletPh": 0.6, "inletConductivity": 5.5}),
    ("tank emptied", 13.4, 75, {"inletFlow": 2.0}),
    ("PlantFault", 14.2, 150, TURBID),
    ("IndustryDischarge", 15.7, 30, {"inletPh": 0.84, "inletConductivity": 1.8}),
    ("brief acid slug", 16.5, 3, ACID),
    ("HeavyRainfall", 17.7, 260, RAIN),
    ("PlantFault", 17.8, 80, TURBID),
    ("filter backwash", 19.5, 10, TURBID),
    ("IndustryDischarge", 20.1, 45, ALKALI),
    ("PlantFault", 21.8, 45, TURBID),
    ("HeavyRainfall", 23.3, 480, RAIN),
    ("IndustryDischarge", 23.5, 30, ACID),
    ("pH probe in calibration", 24.4, 12, {"inletPh": 1.4}),
    ("IndustryDischarge", 25.9, 20, ACID),
    ("PlantFault", 26.6, 110, TURBID),
]
OUTAGES = [("inletPh", 5.9, 180), ("inletFlow", 11.7, 20), ("filterTurbidity", 14.25, 15)]  # Sensor, day, minutes.


class Plant(NamedTuple):
    """`records` has `time` and a column for each sensor. `planted` has kind, barrier, start, end and is_event."""

    records: pl.DataFrame
    planted: pl.DataFrame


def simulate(records: int = RECORDS, seed: int = 0) -> Plant:
    """A simulated plant's readings, and what was planted in them.

    Args:
        records: How many rows to give, 30 s apart. The default covers the whole script of 27 days.
        seed: Varies noise, timing and strength.
    """
    random, per_day = np.random.default_rng(seed), timedelta(days=1) / STEP
    days = np.arange(records) / per_day
    daily = np.sin(2 * np.pi * (days - 0.33)) + 0.35 * np.sin(4 * np.pi * (days - 0.25))
    levels = (
        1200 + 210 * daily,
        7.4 + 0.12 * daily,
        1050 + 70 * daily,
        14 + 0.05 * days + 0.4 * daily,
        2.2 - 0.3 * daily,
        0.4 + 0.04 * daily,
    )
    signals = dict(zip(SENSORS, levels, strict=True))
    planted = []
    for kind, day, minutes, factors in SCRIPT:
        start, length = day + random.uniform(0, 0.004), minutes * random.uniform(0.9, 1.1) / 1440
        edges = np.minimum((days - start) / (0.12 * length), (start + length - days) / (0.2 * length))
        shape = (1 - np.cos(np.pi * np.clip(edges, 0, 1))) / 2
        for sensor, factor in factors.items():
            signals[sensor] = signals[sensor] * factor ** (shape * random.uniform(0.93, 1.07))
        if start < records / per_day:
            times = [START + STEP * round(at * per_day) for at in (start, start + length)]
            planted.append((kind, "filterA" if factors is TURBID else "inletA", *times, kind[0].isupper()))
    for sensor, (noise, decimals) in SENSORS.items():
        values = np.round(signals[sensor] * (1 + noise * _wander(random, records)), decimals)
        values[random.random(records) < 2e-5] = -9999  # What the logger writes when a probe does not answer.
        signals[sensor] = values
    for sensor, day, minutes in OUTAGES:
        signals[sensor][(day <= days) & (days < day + minutes / 1440)] = np.nan
    time = pl.datetime_range(START, START + STEP * (records - 1), STEP, eager=True)
    clock = pl.Datetime("us", "UTC")
    schema = {"kind": pl.String(), "barrier": pl.String(), "start": clock, "end": clock, "is_event": pl.Boolean()}
    return Plant(
        pl.DataFrame({"time": time, **signals}).fill_nan(None),
        pl.DataFrame(planted, schema, orient="row").sort("start"),
    )


def _wander(random: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Noise of unit size that drifts over some minutes, as a probe's does."""
    fading = 0.95 ** np.arange(120)
    slow = np.convolve(random.standard_normal(count + len(fading) - 1), fading / np.linalg.norm(fading), "valid")
    return np.asarray(0.9 * slow + 0.4 * random.standard_normal(count))


def score(episodes: Frame, planted: Frame) -> pl.DataFrame:
    """For each kind of planted event, how many were found and how soon, and how many episodes match none.

    An episode finds an event of its kind and barrier if it is detected between that event's start and end.

    Args:
        episodes: `kind`, `barrier` and `detected`, as `Ontology.episodes` gives them.
        planted: `kind`, `barrier`, `start`, `end` and `is_event`, as in the `planted` of `simulate`.

    Returns:
        A row for each `kind`: the counts `planted`, `episodes` and `found`, the shares `precision` and `recall`, and
        the `median_delay` from an event's start to its detection. The episodes that found nothing new are counted as
        `repeats` if they lie in an event, and as `false` if they do not. Only those lower the precision.
    """
    keys = {"kind": ANYTHING, "barrier": ANYTHING}
    events = check(planted, "planted", **keys, start=Times(), end=Times(), is_event=Column(nullable=True))
    events = events.filter("is_event")
    found = check(episodes, "episodes", **keys, detected=Times(nullable=True)).select(*keys, time="detected")
    found = found.drop_nulls("time")
    hits = found.with_columns(event=covering(found, events, list(keys), ends=True)).drop_nulls("event")
    hits = hits.with_columns(delay=pl.col("time") - events["start"].gather(hits["event"]))
    firsts = hits.group_by("kind", "event").agg(pl.col("delay").min())
    table = (
        events.group_by("kind").len("planted")
        .join(found.group_by("kind").len("episodes"), on="kind", how="left")
        .join(firsts.group_by("kind").agg(found=pl.len(), median_delay=pl.col("delay").median()), on="kind", how="left")
        .join(hits.group_by("kind").len("hits"), on="kind", how="left")
        .with_columns(pl.col("episodes", "found", "hits").fill_null(0))
    )  # fmt: skip
    ratios = {"precision": pl.col("hits") / pl.col("episodes"), "recall": pl.col("found") / pl.col("planted")}
    shown = {name: ratio.fill_nan(None).round(2) for name, ratio in ratios.items()}
    others = {"repeats": pl.col("hits") - pl.col("found"), "false": pl.col("episodes") - pl.col("hits")}
    return table.select("kind", "planted", "episodes", "found", **shown, median_delay="median_delay", **others).sort(
        "kind"
    )


def write_sample(folder: Path) -> None:
    """Writes the generated files of datasets/plant into `folder`. Packing them so small needs PyArrow."""
    plant = simulate()
    plant.records.write_parquet(
        folder / "records.parquet",
        compression_level=19,
        use_pyarrow=True,
        pyarrow_options={"use_dictionary": list(SENSORS), "column_encoding": {"time": "DELTA_BINARY_PACKED"}},
    )
    plant.planted.write_csv(folder / "planted.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
