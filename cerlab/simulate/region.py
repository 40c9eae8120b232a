"""The made-up region that the simulated fleet drives in: towns, winding roads and a snow front.

A position is a complex number: meters east plus 1j times meters north of the south-west corner.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from cerlab.core.compiled import kernel
from cerlab.geo.sphere import Array

DAWN = datetime(2025, 1, 15, 7, tzinfo=UTC)
SOUTH, WEST = 48.5, 15.0
METERS_PER_LAT, METERS_PER_LON = 111_195.0, 73_500.0
TOWN_SPACING = 12_000.0
ROAD_POINTS = 300
CELL_DEGREES, FIELD_SECONDS = 0.02, 900


@dataclass(frozen=True)
class Region:
    """One row per road in every array but `towns`."""

    towns: Array
    ends: Array  # the two towns that a road joins
    points: Array  # evenly spaced along the road
    bend: Array  # the share of the road's length at which it bends sharply; NaN if it does not
    station: Array  # the same for its fuel station


def lay_out(columns: int, rows: int, rng: np.random.Generator) -> Region:
    """Towns on a shaken grid, each joined to its neighbors."""
    number = np.arange(columns * rows).reshape(rows, columns)
    shake = rng.uniform(-0.24, 0.24, (2, number.size))
    towns = TOWN_SPACING * (
        number.ravel() % columns + 0.6 + shake[0] + 1j * (number.ravel() // columns + 0.6 + shake[1])
    )
    shortcut = rng.random((rows - 1, columns - 1)) < 0.4
    pairs = [
        (number[:, :-1], number[:, 1:]),
        (number[:-1], number[1:]),
        (number[:-1, :-1][shortcut], number[1:, 1:][shortcut]),
    ]
    ends = np.concatenate([np.column_stack([first.ravel(), second.ravel()]) for first, second in pairs])
    count = len(ends)
    origin, span = towns[ends[:, :1]], towns[ends[:, 1:]] - towns[ends[:, :1]]

    share = np.linspace(0, 1, ROAD_POINTS - 1)
    course = sum(0.14 * np.sin(2 * np.pi * (waves * share + rng.random((count, 1)))) for waves in (1, 2.3, 4.1))
    bend = np.where(rng.random(count) < 0.4, rng.uniform(0.55, 0.65, count), np.nan)
    past_bend = np.nan_to_num((share - bend[:, None]) * np.abs(span), nan=1e9)
    # A turn of 75 degrees in 200 m, undone gently on both sides.
    turn = np.clip(past_bend / 100, -1, 1) - np.tanh(past_bend / 1000)
    steps = np.exp(1j * (course + 0.72 * rng.choice([-1, 1], (count, 1)) * turn))
    shape = np.column_stack([np.zeros(count), steps.cumsum(axis=1)])
    station = np.where(rng.random(count) < 0.6, rng.uniform(0.3, 0.4, count), np.nan)
    station[0] = 0.35
    return Region(towns, ends, origin + shape / shape[:, -1:] * span, bend, station)


def to_degrees(positions: Array) -> dict[str, Array]:
    """The columns `lat` and `lon`, to about a meter."""
    lat, lon = SOUTH + positions.imag / METERS_PER_LAT, WEST + positions.real / METERS_PER_LON
    return {"lat": lat.round(5), "lon": lon.round(5)}


@kernel
def depth_in_snow(position: complex, seconds: float) -> float:
    """From 0 at the edge of a band of snow that drifts in from the north-west to 1 in its middle; negative outside.

    The weather is the same throughout a cell of the grid and the time around a field.
    """
    east = round(position.real / METERS_PER_LON / CELL_DEGREES) * CELL_DEGREES * METERS_PER_LON
    north = round(position.imag / METERS_PER_LAT / CELL_DEGREES) * CELL_DEGREES * METERS_PER_LAT
    drift = 2.2 * round(seconds / FIELD_SECONDS) * FIELD_SECONDS
    across = 0.8 * east - 0.6 * north + 1500 * np.sin((east + north) / 7000) - drift
    return float(1 - abs((across + 64_000) % 90_000 - 45_000) / 11_000)


@kernel
def _depths(positions: Array, seconds: float) -> Array:
    return np.array([depth_in_snow(position, seconds) for position in positions])


def write_weather(path: Path, region: Region, seconds: float) -> None:
    """The 2 m temperature and the snow flag over the region, as a GRIB2 file that covers `seconds` from dawn."""
    import eccodes

    lats = np.arange(int(region.points.imag.max() / METERS_PER_LAT / CELL_DEGREES) + 3)[::-1] * CELL_DEGREES
    lons = np.arange(int(region.points.real.max() / METERS_PER_LON / CELL_DEGREES) + 3) * CELL_DEGREES
    cells = (lons * METERS_PER_LON + 1j * lats[:, None] * METERS_PER_LAT).ravel()
    grid = {
        "centre": 255,  # "missing": no weather service made this
        "Ni": len(lons),
        "Nj": len(lats),
        "latitudeOfFirstGridPointInDegrees": SOUTH + lats[0],
        "latitudeOfLastGridPointInDegrees": SOUTH,
        "longitudeOfFirstGridPointInDegrees": WEST,
        "longitudeOfLastGridPointInDegrees": WEST + lons[-1],
        "iDirectionIncrementInDegrees": CELL_DEGREES,
        "jDirectionIncrementInDegrees": CELL_DEGREES,
    }
    with path.open("wb") as file:
        for offset in range(0, int(seconds) + FIELD_SECONDS, FIELD_SECONDS):
            depth, moment = _depths(cells, float(offset)), DAWN + timedelta(seconds=offset)
            for name, values in {"2t": 273.15 - 3 * np.tanh(depth), "csnow": (depth > 0) * 1.0}.items():
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
                when = {"dataDate": int(f"{moment:%Y%m%d}"), "dataTime": int(f"{moment:%H%M}")}
                for key, value in (grid | when | {"shortName": name, "bitsPerValue": 10}).items():
                    eccodes.codes_set(message, key, value)
                eccodes.codes_set_values(message, values)
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)
