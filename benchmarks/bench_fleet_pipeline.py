"""From files to episodes: peak memory at 4 million fixes, and the time at ten times as many."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from benchmarks.harness import agree, best_of, report
from cerlab import fleet
from cerlab.simulate.fleet import FLUENTS, simulate


def write(folder, vehicles):
    simulate(vehicles, 2000).write(folder)


def file_to_episodes(folder):
    result = fleet.recognize(
        fleet.read_gps(folder / "gps.csv"),
        stations=fleet.read_places(folder / "stations.csv"),
        weather=fleet.read_weather(folder / "weather.grib2"),
        vehicles=pl.read_csv(folder / "vehicles.csv"),
    )
    return result, {fluent: len(result[fluent]) for fluent in FLUENTS}


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(sample, folder, sliders):
    file_to_episodes(sample)  # imports and compiled kernels are loaded before the clock starts
    began = time.perf_counter()
    result, counts = file_to_episodes(folder)
    seconds, peak = time.perf_counter() - began, peak_gigabytes()
    reruns = {name: best_of(lambda moved={name: value}: result.rerun(moved), 1)[0] for name, value in sliders.items()}
    return seconds, peak, counts, reruns


def apart(work, *args):
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def run(vehicles, sliders):
    with tempfile.TemporaryDirectory() as scratch:
        sample, folder = Path(scratch, "sample"), Path(scratch, "fleet")
        apart(write, sample, 8)
        apart(write, folder, vehicles)
        apart(measure, sample, sample, {})  # compiling would count toward the peak
        seconds, peak, counts, reruns = apart(measure, sample, folder, sliders)
        planted = dict(pl.read_csv(folder / "planted.csv")["fluent"].value_counts().rows())
    agree(all(abs(counts[name] / planted[name] - 1) < 0.01 for name in FLUENTS), f"found {counts}, planted {planted}")
    return seconds, peak, reruns


def main():
    sliders = {"speedLimit": 80, "tankSize": 70, "stationRadius": 600, "maxSilence": 120, "hardBraking": 2}
    seconds, peak, reruns = run(2000, sliders)
    report("4 million fixes, file to episodes", seconds, "s")
    report("4 million fixes, peak memory", peak, "GB", at_most=2)
    for name, taken in reruns.items():
        report(f"4 million fixes, another {name}", taken, "s")
    longer, peak, _ = run(20_000, {})
    detail = f"({longer:.1f} s, peak memory {peak:.1f} GB)"
    report("40 million fixes, file to episodes", longer / seconds, "times as long", at_most=12, detail=detail)
