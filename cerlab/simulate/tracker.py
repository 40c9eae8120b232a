"""A model of a GPS tracker and its faults, which degrades any frame of fixes, simulated or real."""

from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from cerlab.core.columns import ANYTHING, Frame, check
from cerlab.core.errors import DataError
from cerlab.geo.sphere import Array
from cerlab.simulate.region import METERS_PER_LAT

READINGS = ("speed_kmh", "heading_deg")
JUMP_METERS = (50, 2000)  # each order of size in this range is as likely as the next
WRONG_KMH = (40, 120)  # by how much a wrong speed is too high


@dataclass(frozen=True, kw_only=True)
class Tracker:
    """A tracker that reports what it is given, but for the faults that are set.

    Attributes:
        every: Seconds between reports, which are interpolated between the given fixes. By default it reports each.
        clock_error: A report's time is off by up to this many seconds either way.
        round_times: Whether times are rounded to the second.
        hold_position: The position is renewed only about this many seconds apart, from half to one and a half times.
        hold_readings: The same for speed and heading.
        noise_m, noise_kmh, noise_deg: The standard deviation of each coordinate, of the speed and of the heading.
        decimals: How many the coordinates are rounded to.
        strays: The share of reports whose position alone is 50 m to 2 km off.
        shifts: The share of reports at which the position jumps as far and stays off, or jumps back.
        wrong_speeds: The share of speeds that are 40 to 120 km/h too high.
        wrong_headings: The share of headings that point anywhere.
        readings: Whether it reports speed and heading at all.
    """

    every: float | None = None
    clock_error: float = 0
    round_times: bool = False
    hold_position: float = 0
    hold_readings: float = 0
    noise_m: float = 0
    noise_kmh: float = 0
    noise_deg: float = 0
    decimals: int | None = None
    strays: float = 0
    shifts: float = 0
    wrong_speeds: float = 0
    wrong_headings: float = 0
    readings: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not value >= 0:
                raise DataError(f"A tracker's {field.name} cannot be {value}.")
        if self.every == 0:
            raise DataError("A tracker's every must be more than 0 seconds.")

    def report(self, fixes: Frame, *, seed: int = 0) -> pl.DataFrame:
        """What this tracker would have reported of the drives in some fixes.

        Args:
            fixes: `vehicle`, `time`, `lat` and `lon`, and perhaps `speed_kmh` and `heading_deg`. Times are timestamps,
                durations or seconds. Other columns are passed on.
            seed: The same seed gives the same faults.

        Returns:
            The reports, with each vehicle's in order of time. Integer times stay whole seconds.
        """
        fixes = check(fixes, "fixes", vehicle=ANYTHING, time=ANYTHING, lat=ANYTHING, lon=ANYTHING)
        fixes, rng = fixes.drop_nulls(["time", "lat", "lon"]), np.random.default_rng(seed)
        tracks = fixes.partition_by("vehicle", maintain_order=True)
        reports = pl.concat([self._report(track.sort("time"), rng) for track in tracks]) if tracks else fixes
        return reports if self.readings else reports.drop(READINGS, strict=False)

    def _report(self, track: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        seconds = _seconds(track["time"])
        measures = [name for name in ("lat", "lon", *READINGS) if name in track.columns]
        values = {name: track[name].cast(pl.Float64).to_numpy() for name in measures}
        if self.every is not None:
            rows, seconds, values = _resampled(seconds, values, self.every, rng)
            track = track[rows]
        values |= self._positions(seconds, values["lat"], values["lon"], rng)
        values |= self._readings(seconds, values, rng)
        stamps = seconds + rng.uniform(-self.clock_error, self.clock_error, len(seconds))
        time = _times(stamps.round() if self.round_times else stamps, track["time"].dtype)
        columns = [pl.Series(name, column, nan_to_null=True) for name, column in values.items()]
        return track.with_columns(time, *columns).sort("time", maintain_order=True)

    def _positions(self, seconds: Array, lat: Array, lon: Array, rng: np.random.Generator) -> dict[str, Array]:
        count = len(seconds)
        off = self.noise_m * (rng.standard_normal(count) + 1j * rng.standard_normal(count))
        off += _jumps(count, rng) * (rng.random(count) < self.strays)
        shifts = (rng.random(count) < self.shifts).cumsum()
        off += _jumps(count + 1, rng)[shifts] * (shifts % 2)
        lon = lon + off.real / METERS_PER_LAT / np.cos(np.radians(lat))
        lon = np.where((abs(lon) > 180) & (off != 0), (lon + 180) % 360 - 180, lon)
        lat = np.clip(lat + off.imag / METERS_PER_LAT, -90, 90)
        if self.decimals is not None:
            lat, lon = lat.round(self.decimals), lon.round(self.decimals)
        renewed = _last_renewed(seconds, self.hold_position, rng)
        return {"lat": lat[renewed], "lon": lon[renewed]}

    def _readings(self, seconds: Array, values: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        count, readings = len(seconds), {}
        if "speed_kmh" in values:
            wrong = rng.uniform(*WRONG_KMH, count).round(1) * (rng.random(count) < self.wrong_speeds)
            readings["speed_kmh"] = abs(values["speed_kmh"] + rng.normal(0, self.noise_kmh, count) + wrong)
        if "heading_deg" in values:
            wild = rng.integers(0, 360, count) * (rng.random(count) < self.wrong_headings)
            readings["heading_deg"] = (values["heading_deg"] + rng.normal(0, self.noise_deg, count) + wild) % 360
        renewed = _last_renewed(seconds, self.hold_readings, rng)
        return {name: column[renewed] for name, column in readings.items()}


def _resampled(
    seconds: Array, values: dict[str, Array], every: float, rng: np.random.Generator
) -> tuple[Array, Array, dict[str, Array]]:
    """The row before each report, its time and its values. Nothing is reported in a gap among the given fixes."""
    steps = np.diff(seconds, append=seconds[-1])
    first = seconds[rng.integers(np.searchsorted(seconds, seconds[0] + every))]
    instants = first + every * np.arange((seconds[-1] - first) // every + 1)
    rows = np.searchsorted(seconds, instants, side="right") - 1
    is_known = (instants == seconds[rows]) | (steps[rows] <= 2 * np.median(steps))
    rows, instants = rows[is_known], instants[is_known]
    share = (instants - seconds[rows]) / np.where(steps[rows] > 0, steps[rows], 1)
    sampled = {}
    for name, column in values.items():
        change = np.nan_to_num(np.diff(column, append=column[-1])[rows])
        if name in ("lon", "heading_deg"):
            change = (change + 180) % 360 - 180
        sampled[name] = column[rows] + share * change
    return rows, instants, sampled


def _last_renewed(seconds: Array, hold: float, rng: np.random.Generator) -> Array:
    """For each report, the one whose value it shows."""
    rows = np.arange(len(seconds))
    if hold:
        due = -np.inf
        for row, wait in enumerate(hold * rng.uniform(0.5, 1.5, len(seconds))):
            if seconds[row] >= due:
                due = seconds[row] + wait
            else:
                rows[row] = rows[row - 1]
    return rows


def _jumps(count: int, rng: np.random.Generator) -> Array:
    """Meters east plus 1j times meters north."""
    shortest, longest = np.log(JUMP_METERS)
    return np.asarray(np.exp(rng.uniform(shortest, longest, count) + 2j * np.pi * rng.random(count)))


def _seconds(time: pl.Series) -> Array:
    if isinstance(time.dtype, pl.Datetime | pl.Duration):
        return np.asarray(time.dt.cast_time_unit("us").to_physical().to_numpy() / 1e6)
    if not time.dtype.is_numeric():
        raise DataError(f"The time of fixes must be timestamps, durations or seconds, not {time.dtype}.")
    return time.cast(pl.Float64).to_numpy()


def _times(seconds: Array, dtype: pl.DataType) -> pl.Series:
    if dtype.is_numeric():
        return pl.Series("time", seconds.round() if dtype.is_integer() else seconds).cast(dtype)
    micros = pl.Series("time", (seconds * 1e6).round()).cast(pl.Int64)
    in_micros = pl.Datetime("us", dtype.time_zone) if isinstance(dtype, pl.Datetime) else pl.Duration("us")
    return micros.cast(in_micros).cast(dtype)
