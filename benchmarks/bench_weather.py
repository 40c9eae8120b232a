"""Weather for 4 million fixes from 120 GRIB files, against xarray with cfgrib and a vectorised `sel`."""

import multiprocessing
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import eccodes
import numpy as np
import polars as pl
import psutil
import xarray as xr

from benchmarks.harness import agree, best_of, report
from cerlab.fleet.weather import add_weather
from cerlab.readers.weather.dataset import read_weather

FILES, FIXES, BEGIN, STEP = 120, 4_000_000, datetime(2024, 1, 1), timedelta(hours=6)
KINDS = ["csnow", "cicep", "cfrzr"]
LAT, LON = np.meshgrid(np.linspace(90, -90, 361), np.arange(720) / 2, indexing="ij")


def encode(name, values, **keys):
    """A handle of one field on the half-degree grid of GFS, packed as GFS packs it."""
    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    grid = {
        "Ni": 720,
        "Nj": 361,
        "latitudeOfFirstGridPointInDegrees": 90,
        "latitudeOfLastGridPointInDegrees": -90,
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 359.5,
        "iDirectionIncrementInDegrees": 0.5,
        "jDirectionIncrementInDegrees": 0.5,
    }
    packing = {"packingType": "grid_complex_spatial_differencing", "bitsPerValue": 12}
    for key, value in {"centre": "kwbc", **grid, "shortName": name, **keys, **packing}.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, values.ravel())
    return handle


def write_files(folder):
    """Simulated forecasts of 24 fields each, of which four are needed. Packing is slow, so seven weathers recur."""

    def waves(phase):
        return np.sin(LON / 3 + phase) * np.cos(LAT / 2 - phase)

    aloft = [
        encode(name, 250 + 9 * waves(level), typeOfLevel="isobaricInhPa", level=level)
        for name in ("t", "u", "v", "gh")
        for level in (250, 500, 700, 850, 1000)
    ]
    ground = [
        [encode("2t", 300 - np.abs(LAT) / 2 + 5 * waves(day))]
        + [encode(kind, (waves(day + shift) > 0.8) * 1.0) for shift, kind in enumerate(KINDS)]
        for day in range(7)
    ]
    paths = [folder / f"{number:03}.grib2" for number in range(FILES)]
    for number, path in enumerate(paths):
        with path.open("wb") as file:
            for handle in aloft + ground[number % 7]:
                eccodes.codes_set(handle, "dataDate", int(f"{BEGIN + number * STEP:%Y%m%d}"))
                eccodes.codes_set(handle, "dataTime", int(f"{BEGIN + number * STEP:%H%M}"))
                eccodes.codes_write(handle, file)
    return paths


def make_fixes(files):
    """Fixes all over Europe and the files' period, in no order."""
    rng = np.random.default_rng(1)
    micros = rng.integers(0, (files - 1) * STEP // timedelta(microseconds=1), FIXES)
    time = pl.Series(np.datetime64(BEGIN, "us") + micros.astype("m8[us]")).dt.replace_time_zone("UTC")
    return pl.DataFrame({"time": time, "lat": rng.uniform(36, 60, FIXES), "lon": rng.uniform(-9, 28, FIXES)})


def with_xarray(fixes, paths):
    """Each file is opened once, for the needed fields only, and serves the fixes nearest to its time."""
    elapsed = pl.col("time").dt.replace_time_zone(None) - BEGIN
    nearest = fixes.with_row_index().with_columns(file=(elapsed / STEP).round().cast(pl.Int32))
    temperature, frozen = np.empty(len(fixes)), np.empty(len(fixes), bool)
    for (number,), part in nearest.partition_by("file", as_dict=True).items():
        keys, rows = {"typeOfLevel": ["surface", "heightAboveGround"]}, part["index"].to_numpy()
        with xr.open_dataset(paths[number], engine="cfgrib", indexpath="", filter_by_keys=keys) as weather:
            lat, lon = xr.DataArray(part["lat"].to_numpy()), xr.DataArray((part["lon"].to_numpy() + 0.25) % 360 - 0.25)
            found = weather.load().sel(latitude=lat, longitude=lon, method="nearest")
        temperature[rows] = found["t2m"].values - 273.15
        frozen[rows] = np.any([found[kind].values > 0.5 for kind in KINDS], axis=0)
    return temperature, frozen


def peak_megabytes(paths):
    """The most that this process holds while it reads the files and looks the fixes up."""
    fixes, process, peak = make_fixes(len(paths)), psutil.Process(), 0
    work = threading.Thread(target=lambda: add_weather(fixes, read_weather(paths)))
    work.start()
    while work.is_alive():
        peak = max(peak, process.memory_info().rss)
        work.join(0.005)
    return peak / 1e6


def main():
    with tempfile.TemporaryDirectory() as folder:
        paths, fixes = write_files(Path(folder)), make_fixes(FILES)
        size = sum(path.stat().st_size for path in paths) / 1e6
        add_weather(fixes.head(), read_weather(paths[0]))
        ours, found = best_of(lambda: add_weather(fixes, read_weather(paths)), runs=2)
        theirs, (temperature, frozen) = best_of(lambda: with_xarray(fixes, paths), runs=2)
        agree(np.allclose(found["temperature_c"].to_numpy(), temperature, rtol=0, atol=1e-3), "temperature")
        agree(np.array_equal(found["frozen_precipitation"].to_numpy(), frozen) and frozen.any(), "frozen precipitation")
        detail = f"({ours:.1f} s against {theirs:.1f} s; {size:,.0f} MB of files)"
        report("4 million fixes, 120 files", theirs / ours, "times faster than cfgrib", at_least=2, detail=detail)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
            few, all_ = fresh.map(peak_megabytes, [paths[:15], paths])
        detail = f"({all_:,.0f} MB against {few:,.0f} MB)"
        report("peak memory with 120 files", all_ / few, "times that with 15", at_most=1.1, detail=detail)
