"""A seeded delivery fleet. `python -m cerlab.simulate.fleet FOLDER` writes the sample files.

Drivers act out a plan for each road. The planted episodes record what they did, from the true state and
before the trackers add noise, so they owe nothing to the code that recognizes episodes.
"""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, to_path
from cerlab.geo.sphere import Array
from cerlab.simulate.region import DAWN, TOWN_SPACING, Region, depth_in_snow, lay_out, to_degrees, write_weather
from cerlab.simulate.tracker import Tracker
from cerlab.simulate.zones import Zone, road_frame, road_limit, write_geojson, zone_frame, zones_of

STEP = 5  # seconds between fixes
FLUENTS = ("highSpeed", "dangerousDriving", "reFuelOpportunity")
CAUSES = ("", "speeding", "braking", "bend", "snow", "station")
SPEEDING, BRAKING, BEND, SNOW, STATION = range(1, 6)
_BATCH = 500  # vehicles at a time, so that the temporary arrays stay small
SILENCE = 300  # seconds without a fix, after which episodes count as over since the last one
# Of every eight vehicles, these have a tracker with a fault.
FAULTY = {
    1: Tracker(decimals=4, wrong_headings=0.01),
    4: Tracker(strays=0.002, wrong_speeds=0.002),
    6: Tracker(noise_m=5),
}


@dataclass(frozen=True)
class SimulatedFleet:
    """A simulated fleet.

    Attributes:
        fixes: `vehicle`, `time`, `lat`, `lon`, `speed_kmh`, `heading_deg` and `fuel` in liters.
        stations: `name`, `lat` and `lon`.
        vehicles: Each truck's `vehicle`, `speedLimit` in km/h and `tankSize` in liters.
        roads: `road`, `lat` and `lon`, for the points along each road.
        planted: What `fleet.recognize` should find: `fluent`, `vehicle`, `start`, `end` and `cause`.
        zones: A depot and a school zone, as `fleet.read_zones` gives them.
        planted_with_limits: What it should find with `zones` and `road_lines`: `inZone` with the zone as its `cause`,
            and `highSpeed` against the lowest of the vehicle's, the road's and the zone's limit.
        region: The towns and roads, from which `write` makes the weather.
    """

    fixes: pl.DataFrame
    stations: pl.DataFrame
    vehicles: pl.DataFrame
    roads: pl.DataFrame
    planted: pl.DataFrame
    zones: pl.DataFrame
    planted_with_limits: pl.DataFrame
    region: Region

    @cached_property
    def road_lines(self) -> pl.DataFrame:
        """The roads with their limits, as `fleet.read_roads` gives them: `name`, `maxspeed` and `geometry`."""
        return road_frame(self.region)

    def write(self, folder: FilePath) -> None:
        """Writes the tables as CSV, the zones and roads as GeoJSON, and the weather as GRIB, into `folder`."""
        folder = to_path(folder, "folder")
        folder.mkdir(parents=True, exist_ok=True)
        tables = {"gps": self.fixes.rename({"fuel": "fuel_l"})}
        tables |= {
            name: getattr(self, name) for name in ("stations", "vehicles", "roads", "planted", "planted_with_limits")
        }
        for name, table in tables.items():
            table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
        write_geojson(folder / "zones.geojson", self.zones)
        write_geojson(folder / "roads.geojson", self.road_lines)
        last = self.fixes.select(pl.col("time").max()).item()
        write_weather(folder / "weather.grib2", self.region, (last - DAWN).total_seconds())


def simulate(vehicles: int = 8, fixes: int = 2000, *, seed: int = 7) -> SimulatedFleet:
    """A simulated fleet of vans and trucks, with the episodes that their drivers acted out.

    Args:
        vehicles: How many there are. Every fourth is a truck, and three of every eight have a faulty tracker.
        fixes: How often each reports, 5 s apart while its tracker is on.
        seed: The same seed gives the same fleet.

    Returns:
        The frames `fixes`, `stations`, `vehicles` and `roads` for `fleet.recognize`, and the truth in `planted`.
        With `zones` and `road_lines`, the truth is `planted_with_limits`.
    """
    if vehicles < 1 or fixes < 1:
        raise DataError(f"A fleet needs at least one vehicle and one fix; got {vehicles} and {fixes}.")
    rng = np.random.default_rng(seed)
    rows = min(max(3, round(vehicles**0.5 / 2)), 24)
    region = lay_out(rows + 1, rows, rng)
    truck = np.arange(vehicles) % 4 == 3
    digits = max(2, len(str(vehicles)))
    names = pl.Series("vehicle", [f"{'truck' if t else 'van'}-{n + 1:0{digits}}" for n, t in enumerate(truck)])
    limits, tanks = np.where(truck, 80.0, 90.0), np.where(truck, 120.0, 60.0)
    tracks, planted, with_limits, zones = [], [], [], zones_of(region)
    for first in range(0, vehicles, _BATCH):
        batch = range(first, min(first + _BATCH, vehicles))
        drives = [
            _drive(region.ends, region.points, region.bend, region.station, limits[n], tanks[n], fixes, rng)
            for n in batch
        ]
        seconds, position, speed, course, fuel, causes, allowed = (
            np.concatenate(part) for part in zip(*drives, strict=True)
        )
        noise = rng.standard_normal((3, len(speed)), dtype=np.float32)
        track = pl.DataFrame(
            {
                "vehicle": names.gather(np.repeat(batch, fixes)),
                "time": pl.Series(seconds * 10**6 + int(DAWN.timestamp()) * 10**6).cast(pl.Datetime("us", "UTC")),
                **to_degrees(position + 2 * (noise[0] + 1j * noise[1])),
                "speed_kmh": np.abs(speed * 3.6 + 0.3 * noise[2]).round(1),
                "heading_deg": (90 - np.degrees(course)).round() % 360,
                "fuel": fuel.round(1),
            }
        )
        tracks += [_reported(track.slice(row * fixes, fixes), n, seed) for row, n in enumerate(batch)]
        planted += [_runs(track, fluent, causes[:, column]) for column, fluent in enumerate(FLUENTS)]
        with_limits += _runs_with_limits(track, zones, position, speed * 3.6, allowed)
    served = np.flatnonzero(~np.isnan(region.station))
    pumps = region.points[served, (region.station[served] * (region.points.shape[1] - 1)).round().astype(int)]
    drawn = region.points[:, np.r_[0 : region.points.shape[1] : 2, -1]]
    return SimulatedFleet(
        fixes=pl.concat(tracks, rechunk=True),
        stations=pl.DataFrame({"name": [f"Station {n + 1}" for n in range(len(served))], **to_degrees(pumps + 15j)}),
        vehicles=pl.DataFrame({"vehicle": names, "speedLimit": limits, "tankSize": tanks}).filter(truck),
        roads=pl.DataFrame({"road": np.arange(drawn.size) // drawn.shape[1], **to_degrees(drawn.ravel())}),
        planted=pl.concat(planted).sort("fluent", "vehicle", "start"),
        zones=zone_frame(zones),
        planted_with_limits=pl.concat(with_limits).sort("fluent", "vehicle", "start"),
        region=region,
    )


def _reported(track: pl.DataFrame, number: int, seed: int) -> pl.DataFrame:
    """What the tracker of the vehicle with this number reports of its track."""
    if number % 8 not in FAULTY:
        return track
    reports = FAULTY[number % 8].report(track, seed=seed + number)
    return reports.with_columns(pl.col("lat", "lon").round(5), pl.col("speed_kmh").round(1))


def _runs_with_limits(
    track: pl.DataFrame, zones: list[Zone], position: Array, kmh: Array, allowed: Array
) -> list[pl.DataFrame]:
    """The stays in the zones, and the speeding against their limits and what is `allowed` on the roads."""
    within, is_fast = np.zeros(len(track), np.uint8), kmh > allowed
    for number, zone in enumerate(zones, 1):
        is_inside = zone.covers(position)
        within[is_inside] = number
        is_fast |= is_inside & (kmh > (zone.limit_kmh or np.inf))
    stays = _runs(track, "inZone", within, ("", *(zone.name for zone in zones)))
    return [stays, _runs(track, "highSpeed", is_fast * np.uint8(SPEEDING))]


def _runs(track: pl.DataFrame, fluent: str, causes: Array, names: tuple[str, ...] = CAUSES) -> pl.DataFrame:
    """One episode for each unbroken run of fixes that have a cause, which is the number of one of the `names`."""
    time, cause = pl.col("time"), pl.col("cause")
    following = time.shift(-1).over("vehicle")
    until = pl.when(following <= time + pl.duration(seconds=SILENCE)).then(following).otherwise(time)
    return (
        track.select("vehicle", "time", cause=causes)
        .with_columns(end=until, run=((cause != cause.shift()) | (time != until.shift())).fill_null(True).cum_sum())
        .filter(cause > 0)
        .group_by("run")
        .agg(pl.col("vehicle").first(), start=time.first(), end=pl.col("end").last(), cause=cause.first())
        .select(pl.lit(fluent).alias("fluent"), "vehicle", "start", "end", cause.cast(pl.UInt32))
        .with_columns(pl.lit(pl.Series(names)).gather(cause).alias("cause"))
    )


@kernel
def _drive(
    ends: Array,
    points: Array,
    bends: Array,
    stations: Array,
    limit_kmh: float,
    tank: float,
    fixes: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """One vehicle's true time, position, speed, course and fuel, the cause of each fluent, and the km/h allowed."""
    allowed = np.zeros(fixes, np.uint8)
    times, positions = np.zeros(fixes, np.int64), np.zeros(fixes, np.complex128)
    speeds, courses, levels = np.zeros(fixes), np.zeros(fixes), np.zeros(fixes)
    causes = np.zeros((fixes, len(FLUENTS)), np.uint8)
    clock = int(rng.random() * 900)
    fuel = tank * rng.uniform(0.35, 0.8)
    speed, limit = 0.0, limit_kmh / 3.6
    road = int(rng.random() * len(ends))
    town, temper = ends[road, 0], rng.uniform(0.2, 0.5)
    fix, was_fast = 0, False
    danger = chance = 0  # The causes of dangerous driving and of an opportunity to refuel, while those last.
    while fix < fixes:
        choices = np.flatnonzero(((ends[:, 0] == town) | (ends[:, 1] == town)) & (np.arange(len(ends)) != road))
        road = choices[int(rng.random() * len(choices))]
        forward = ends[road, 0] == town
        town, line = ends[road, int(forward)], points[road] if forward else points[road, ::-1]
        spacing = abs(line[1] - line[0])
        length = spacing * (len(line) - 1)
        bend, station = [length * (share if forward else 1 - share) for share in (bends[road], stations[road])]

        # The plan for this road: hurry or not, brake hard somewhere, fill up, and how to begin in town.
        hurried = rng.random() < temper
        cruise = limit + (rng.uniform(6.5, 10) if hurried else -rng.uniform(2.5, 6))
        scare = length * rng.uniform(0.45, 0.8) if hurried and np.isnan(bend) and rng.random() < 0.35 else np.inf
        pump = station if chance or (not hurried and fuel < 0.3 * tank) else np.nan
        wait, nap = (int(rng.uniform(60, 360) / STEP), rng.random() < 0.1) if rng.random() < 0.45 else (0, False)
        along, filling = 0.0, False
        while along < length and fix < fixes:
            index, part = int(along / spacing), along / spacing % 1
            position = line[index] + (line[index + 1] - line[index]) * part
            fast, braking = speed > limit, along > scare and speed > cruise - 2
            if fast and was_fast:
                if not danger:
                    danger = _danger(braking, along - bend, position, clock)
                if abs(along - station) < 300:
                    chance = STATION
            if not fast:
                danger = 0
            if fuel >= tank / 2:
                chance = 0
            was_fast = fast
            times[fix], positions[fix], speeds[fix], levels[fix] = clock, position, speed, fuel
            courses[fix] = np.angle(line[min(index + 2, len(line) - 1)] - line[max(index - 1, 0)])
            causes[fix, 0], causes[fix, 1], causes[fix, 2] = SPEEDING if fast else 0, danger, chance
            allowed[fix] = min(road_limit(along, length, bend), round(limit_kmh))
            fix, clock = fix + 1, clock + STEP

            wanted = cruise + 1.2 * np.sin(along / 700 + road)
            wanted = min(
                wanted, _approach(min(along, length - along) - TOWN_SPACING / 14, 13), _approach(length - along - 60, 3)
            )
            if not hurried and not np.isnan(bend):
                wanted = min(wanted, _approach(abs(along - bend) - 200, 13))
            if along > pump - 10:
                pump, filling = np.nan, True
            elif not np.isnan(pump):
                wanted = min(wanted, _approach(pump - along - 40, 2))
            if wait or filling:
                wanted = 0.0
            if speed == 0 and filling:
                fuel = min(fuel + tank / 30, tank)
                filling = fuel < tank
            elif speed == 0 and wait:
                wait -= 1
                if nap and not wait:  # the tracker is off during a long break
                    clock, chance = clock + STEP * int(rng.uniform(600, 1200) / STEP), 0
            change = min(max(wanted - speed, -1.5 * STEP), 0.9 * STEP)
            if braking:
                change, scare = -3.8 * STEP, np.inf
            if abs(speed + change - limit) < 0.5:  # sensor noise must not decide who is speeding
                change = limit - 0.5 - speed
            along, speed = along + (speed + change / 2) * STEP, speed + change
            fuel = max(fuel - tank * speed * STEP / 550_000, 0.0)
    return times, positions, speeds, courses, levels, causes, allowed


@kernel
def _danger(braking: bool, past_bend_m: float, position: complex, seconds: float) -> int:
    """The cause that makes speeding dangerous here, or 0."""
    if braking:
        return BRAKING
    if -200 < past_bend_m < 0:
        return BEND
    return SNOW if depth_in_snow(position, seconds) > 0 else 0


@kernel
def _approach(distance: float, final: float) -> float:
    """The speed from which gentle braking reaches `final` in `distance`."""
    return float(np.sqrt(final**2 + max(distance, 0.0)))


if __name__ == "__main__":
    simulate().write(sys.argv[1])
