"""Small drives in round numbers."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

NOON = datetime(2025, 1, 15, 12, tzinfo=UTC)
METERS_PER_DEGREE = 6_371_008.8 * np.pi / 180
IDLING = """
initiatedAt(idle(V)=true, T) :- happensAt(stopped(V), T).
terminatedAt(idle(V)=true, T) :- happensAt(moving(V, _), T).
terminatedAt(idle(V)=true, T) :- happensAt(signalLost(V), T).
"""


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def drive(speeds, step=5, *, headings=0, off=0, vehicle="a", start=(50, 8), **columns):
    """Fixes `step` seconds apart, each reached at its speed and heading, then moved `off` (east + 1j * north) m."""
    speeds = np.array(speeds, float)
    headings = np.broadcast_to(np.array(headings, float), speeds.shape)
    ways = speeds / 3.6 * step * np.exp(1j * np.radians(90 - headings))
    meters = ways.cumsum() - ways[0] + off
    lat = start[0] + meters.imag / METERS_PER_DEGREE
    lon = (start[1] + meters.real / METERS_PER_DEGREE / np.cos(np.radians(start[0])) + 180) % 360 - 180
    times = [at(n * step) for n in range(len(speeds))]
    fixes = pl.DataFrame({"time": times, "lat": lat, "lon": lon, "speed_kmh": speeds, "heading_deg": headings.copy()})
    others = {
        name: pl.Series(values) if isinstance(values, list) else pl.lit(values) for name, values in columns.items()
    }
    return fixes.select(pl.lit(vehicle).alias("vehicle"), pl.all(), **others)


def positions(fixes):
    return fixes.drop("speed_kmh", "heading_deg")


def seconds(times):
    return [None if time is None else (time - NOON).total_seconds() for time in times]


def spans(result, fluent):
    return list(zip(seconds(result[fluent]["start"]), seconds(result[fluent]["end"]), strict=True))


def reported(times, speeds=100, **options):
    """A straight drive with fixes at these seconds."""
    times = np.array(times, float)
    speeds, steps = np.broadcast_to(np.array(speeds, float), times.shape), np.diff(times, prepend=times[0])
    fixes = drive(speeds * steps, 1, **options)
    return fixes.with_columns(time=pl.Series([at(time) for time in times]), speed_kmh=speeds.copy())
