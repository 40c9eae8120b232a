"""How enrichment and recognition scale with the distance, the window and the cores, on a simulated fleet.

For n cores the vehicles are dealt out to n processes of one thread each. They start each measurement together, and the
slowest one's time counts. Starting the processes and handing them their data is not timed.
"""

import io
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from datetime import timedelta
from functools import partial
from multiprocessing.synchronize import Barrier
from pathlib import Path
from threading import BrokenBarrierError
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from tqdm.auto import tqdm

from cerlab.calculus import replay
from cerlab.core.errors import DataError, unheard
from cerlab.core.threads import single_threaded_children
from cerlab.core.time import Duration, to_timedelta
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.result import recognize
from cerlab.geo.places import PlaceIndex
from cerlab.readers.weather.dataset import read_weather
from cerlab.simulate.fleet import SimulatedFleet, simulate
from cerlab.simulate.region import DAWN, write_weather

# Given its share of the fixes, a process prepares the work: a function from a setting to two counts.
Work: TypeAlias = Callable[[Any], tuple[int, int]]

FIXES_PER_VEHICLE = 5000
FIXES_PER_STATION = 4_000_000 / 140_000
STATIONS_PER_KM2 = 0.3
RUNS = 2

_barrier: Barrier


def enrichment(
    fixes: int = 200_000, *, distances_m: Iterable[float] = (300, 600, 900, 1200), cores: Iterable[int] | None = None
) -> pl.DataFrame:
    """The time to give about that many fixes their motion, weather and nearest station within each distance.

    Args:
        fixes: About how many to simulate, 5,000 or more. There is a station for every 29 of them.
        distances_m: The distances to try, in meters.
        cores: The numbers of cores to try. By default 1, 2, 4 and 8, as far as the machine has them.

    Returns:
        `cores`, `distance_m`, `fixes`, `near_station`, `seconds` and `fixes_per_second`.
    """
    simulated = _fleet(fixes)
    with tempfile.TemporaryDirectory() as folder:
        prepare = partial(_enrichment, _stations(simulated.fixes), _weather(simulated, Path(folder)))
        table = _measure(prepare, simulated.fixes, list(distances_m), cores)
    table.columns = ["cores", "distance_m", "fixes", "near_station", "seconds"]
    return table.with_columns(fixes_per_second=_per_second("fixes"))


def recognition(
    fixes: int = 200_000, *, windows: Iterable[Duration] = ("30m", "1h", "2h", "4h"), cores: Iterable[int] | None = None
) -> pl.DataFrame:
    """The time to run the fleet rules over the events of about that many fixes, in windows that do not overlap.

    Args:
        fixes: About how many to simulate, 5,000 or more.
        windows: The lengths of window to try, as durations such as "30m".
        cores: The numbers of cores to try. By default 1, 2, 4 and 8, as far as the machine has them.

    Returns:
        `cores`, `window_hours`, `events`, `windows`, `seconds`, `ms_per_window` and `events_per_second`.
    """
    simulated, hours = _fleet(fixes), [to_timedelta(window, "window") / timedelta(hours=1) for window in windows]
    first, last = simulated.fixes.select(first=pl.min("time"), last=pl.max("time")).row(0)
    bounds = {"start": first - timedelta(seconds=1), "end": last + timedelta(minutes=10)}
    with tempfile.TemporaryDirectory() as folder:
        prepare = partial(
            _recognition, simulated.stations, simulated.vehicles, _weather(simulated, Path(folder)), bounds
        )
        table = _measure(prepare, simulated.fixes, hours, cores)
    table.columns = ["cores", "window_hours", "events", "windows", "seconds"]
    return table.with_columns(pl.col("windows") // pl.col("cores")).with_columns(
        ms_per_window=(1000 * pl.col("seconds") / pl.col("windows")).round(2),
        events_per_second=_per_second("events"),
    )


def _per_second(count: str) -> pl.Expr:
    return (pl.col(count) / pl.col("seconds")).cast(pl.Int64)


def _enrichment(stations: pl.DataFrame, weather: Path, fixes: pl.DataFrame) -> Work:
    context = Enrichment.of(stations, read_weather(weather))

    def work(distance: float) -> tuple[int, int]:
        enriched = context.enrich(Tracks.of(check_fixes(fixes)), PlaceIndex(stations, distance)).fixes
        return len(enriched), enriched["place"].count()

    return work


def _recognition(
    stations: pl.DataFrame, vehicles: pl.DataFrame, weather: Path, bounds: dict[str, Any], fixes: pl.DataFrame
) -> Work:
    with unheard():  # A share may hold none of the vehicles that have limits of their own.
        batch = recognize(fixes, stations=stations, weather=read_weather(weather), vehicles=vehicles)
    events = sum(len(frame) for frame in batch.inputs.values())

    def work(hours: float) -> tuple[int, int]:
        window = timedelta(hours=hours)
        answers = replay(batch.rules, batch.inputs, window=window, step=window, facts=batch.facts, **bounds)
        return events, len([len(result.intervals) for _, result in answers])

    return work


def _fleet(fixes: int) -> SimulatedFleet:
    if not (isinstance(fixes, int) and fixes >= FIXES_PER_VEHICLE):
        raise DataError(f"fixes must be a whole number, {FIXES_PER_VEHICLE:,} or more; got {fixes!r}.")
    return simulate(round(fixes / FIXES_PER_VEHICLE), FIXES_PER_VEHICLE)


def _weather(simulated: SimulatedFleet, folder: Path) -> Path:
    last = simulated.fixes.select(pl.max("time")).item()
    write_weather(folder / "weather.grib2", simulated.region, (last - DAWN).total_seconds())
    return folder / "weather.grib2"


def _stations(fixes: pl.DataFrame) -> pl.DataFrame:
    """Stations strewn over a square around the fleet, as densely whatever their number."""
    count, (lat, lon) = round(len(fixes) / FIXES_PER_STATION), fixes.select(pl.mean("lat", "lon")).row(0)
    north, east = np.random.default_rng(1).uniform(-0.5, 0.5, (2, count)) * (count / STATIONS_PER_KM2) ** 0.5 / 111.2
    return pl.DataFrame({"lat": lat + north, "lon": lon + east / np.cos(np.radians(lat))})


def _measure(
    prepare: Callable[[pl.DataFrame], Work], fixes: pl.DataFrame, settings: Sequence[float], cores: Iterable[int] | None
) -> pl.DataFrame:
    """A row for each number of cores and setting: those two, the sums of the work's counts, and the seconds."""
    vehicles, context = fixes["vehicle"].n_unique(), multiprocessing.get_context("spawn")
    counts = [n for n in (1, 2, 4, 8) if n <= min(pl.thread_pool_size(), vehicles)] if cores is None else list(cores)
    most = min(os.cpu_count() or 1, vehicles)
    if not counts or not all(isinstance(count, int) and 1 <= count <= most for count in counts):
        raise DataError(f"cores must list numbers from 1 to {most}, as there are only so many cores and vehicles.")
    if not settings:
        raise DataError("Give at least one distance or window.")
    rows = []
    for count in tqdm(counts, "Measuring", unit="run", delay=20, leave=False):
        shares = [fixes.filter(pl.col("vehicle").rle_id() % count == share) for share in range(count)]
        with single_threaded_children(), ProcessPoolExecutor(count, context, _join, (context.Barrier(count),)) as pool:
            timings = np.array(list(pool.map(partial(_time, prepare, settings), shares)))
        # The axes are process, setting and run.
        counted, elapsed = timings[..., :2], timings[..., 2]
        totals = counted[:, :, 0].sum(axis=0).astype(int)
        seconds = elapsed.max(axis=0).min(axis=1)
        rows += [
            (count, setting, *total.tolist(), best)
            for setting, total, best in zip(settings, totals, seconds, strict=True)
        ]
    return pl.DataFrame(rows, orient="row", strict=False)


def _join(barrier: Barrier) -> None:
    global _barrier
    _barrier = barrier


def _time(prepare: Callable[[pl.DataFrame], Work], settings: Sequence[float], fixes: pl.DataFrame) -> list[Any]:
    """For each setting and run, the work's counts and its seconds."""

    def timed(setting: float) -> tuple[float, ...]:
        _barrier.wait()
        began = time.perf_counter()
        return *work(setting), time.perf_counter() - began

    try:
        with redirect_stderr(io.StringIO()):  # A notebook would show each process's progress bars as errors.
            work = prepare(fixes)
            work(settings[-1])  # The first call loads the kernels.
            return [[timed(setting) for _ in range(RUNS)] for setting in settings]
    except BrokenBarrierError:
        return []  # Another process has failed, and its error is the one to show.
    except BaseException:
        _barrier.abort()  # The others must not wait for this one.
        raise
