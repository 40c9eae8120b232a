"""Seeded ships that report as AIS does, each at its own instants. Some loiter on their way, and some meet."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from cerlab.core.errors import DataError
from cerlab.geo.sphere import Array
from cerlab.simulate.region import METERS_PER_LAT

START = datetime(2025, 6, 30, 8, tzinfo=UTC)
SOUTH, WEST = 40.2, -73.6  # open water, off New York
SEA_PER_SHIP_M = 2500.0  # The sea is a square that gives each ship a square of this side.
SECONDS = 2 * 3600
NOISE_M = 3.0
ALONGSIDE_M = 40.0
# Of every ten ships, the first loiters, the next two meet, and the fourth never leaves its mooring.
LOITERER, HOST, GUEST, MOORED = range(4)


@dataclass(frozen=True)
class SimulatedHarbor:
    """Simulated ships.

    Attributes:
        fixes: `vehicle`, `time`, `lat`, `lon` and `speed_kmh`.
        planted: `fluent` ("loitering", "rendezvous" or "moored"), `vehicle`, any `other` ship, `start` and `end`.
    """

    fixes: pl.DataFrame
    planted: pl.DataFrame


def simulate(ships: int = 30, *, seed: int = 7) -> SimulatedHarbor:
    """Two hours of ships that cross a sea, and report every 30 to 90 seconds.

    Args:
        ships: How many there are. The sea grows with them, so that it is always as crowded.
        seed: The same seed gives the same ships.

    Returns:
        The `fixes`, and in `planted` when a ship lay still: on its way, alongside another, or throughout.
    """
    if ships < 1:
        raise DataError(f"A harbor needs at least one ship; got {ships}.")
    rng = np.random.default_rng(seed)
    side, tracks = SEA_PER_SHIP_M * ships**0.5, []
    planted: list[tuple[str, str, str | None, int, int]] = []
    names = [f"ship-{ship + 1:0{len(str(ships))}}" for ship in range(ships)]
    place, arrival, departure = 0j, 0, 0
    for ship, name in enumerate(names):
        if ship % 10 == GUEST:
            place += ALONGSIDE_M
            planted[-1] = ("rendezvous", names[ship - 1], name, arrival, departure)
        elif ship % 10 == MOORED:
            place, arrival, departure = side * complex(*rng.random(2)), 0, SECONDS
            planted.append(("moored", name, None, arrival, departure))
        else:
            place, arrival = side * complex(*rng.random(2)), int(rng.uniform(0.2, 0.5) * SECONDS)
            departure = arrival + (int(rng.uniform(1200, 2400)) if ship % 10 in (LOITERER, HOST) else 0)
            if departure > arrival:
                planted.append(("loitering", name, None, arrival, departure))
        tracks.append(_reports(place, arrival, departure, rng).select(pl.lit(name).alias("vehicle"), pl.all()))
    schema = {"fluent": pl.String, "vehicle": pl.String, "other": pl.String, "start": pl.Int64, "end": pl.Int64}
    return SimulatedHarbor(
        fixes=pl.concat(tracks, rechunk=True).with_columns(_stamped("time")),
        planted=pl.DataFrame(planted, schema, orient="row").with_columns(_stamped("start"), _stamped("end")),
    )


def _reports(place: complex, arrival: int, departure: int, rng: np.random.Generator) -> pl.DataFrame:
    """A ship that comes to a `place` along an arc, lies there from `arrival` to `departure`, and goes on."""
    step = int(rng.integers(30, 91))
    times = np.arange(rng.integers(step), SECONDS, step)
    speed, course, radius = rng.uniform(2, 4), rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]) * rng.uniform(1e4, 4e4)
    sailed = speed * (times - np.clip(times, arrival, departure))
    positions: Array = place + np.exp(1j * course) * radius * (np.exp(1j * sailed / radius) - 1)
    positions += NOISE_M * (rng.standard_normal(len(times)) + 1j * rng.standard_normal(len(times)))
    lat = SOUTH + positions.imag / METERS_PER_LAT
    lon = WEST + positions.real / METERS_PER_LAT / np.cos(np.radians(SOUTH))
    is_still = (times >= arrival) & (times < departure)
    kmh = np.abs(np.where(is_still, 0, speed * 3.6) + 0.2 * rng.standard_normal(len(times)))
    return pl.DataFrame({"time": times, "lat": lat.round(5), "lon": lon.round(5), "speed_kmh": kmh.round(1)})


def _stamped(seconds: str) -> pl.Expr:
    return (pl.lit(START) + pl.duration(seconds=seconds)).alias(seconds)
