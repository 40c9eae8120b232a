"""From files to episodes: the time against a bare read, the peak memory, and the time at ten times as many fixes."""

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

ROUNDS = 3
SLIDERS = {"speedLimit": 80, "tankSize": 70, "stationRadius": 600, "maxSilence": 120, "hardBraking": 2}


def write(folder, vehicles):
    simulate(vehicles, 2000).write(folder)


def bare_read(folder):
    return pl.read_csv(folder / "gps.csv", try_parse_dates=True)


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


def first_time(work, sample, folder):
    """The seconds of the first `work` on the `folder`, and its answer. Imports and kernels are loaded before."""
    work(sample)
    began = time.perf_counter()
    answer = work(folder)
    return time.perf_counter() - began, answer


def warm_up(sample):
    file_to_episodes(sample)


def measure_read(sample, folder):
    seconds, fixes = first_time(bare_read, sample, folder)
    agree(fixes["time"].dtype == pl.Datetime, "the bare read has left the times as text")
    return seconds


def measure(sample, folder, sliders):
    seconds, (result, counts) = first_time(file_to_episodes, sample, folder)
    peak = peak_gigabytes()
    planted = dict(pl.read_csv(folder / "planted.csv")["fluent"].value_counts().rows())
    agree(all(abs(counts[name] / planted[name] - 1) < 0.01 for name in FLUENTS), f"found {counts}, planted {planted}")
    reruns = {name: best_of(lambda moved={name: value}: result.rerun(moved), 1)[0] for name, value in sliders.items()}
    return seconds, peak, reruns


def apart(work, *args):
    """In a process of its own, so that its peak memory is its own, and no earlier run has left it memory to reuse."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def at_four_million(sample, folder):
    """Reports the best time and the highest peak of some rounds, in which the two sides take turns."""
    apart(write, folder, 2000)
    rounds = [(apart(measure_read, sample, folder), *apart(measure, sample, folder, SLIDERS)) for _ in range(ROUNDS)]
    reads, times, peaks, reruns = zip(*rounds, strict=True)
    detail = f"({min(times):.2f} s against {min(reads):.2f} s; the slowest round took {max(times):.2f} s)"
    report(
        "4 million fixes, file to episodes", min(times) / min(reads), "times a bare read", at_most=1.5, detail=detail
    )
    report("4 million fixes, peak memory", max(peaks), "GB", at_most=1.5)
    for name in SLIDERS:
        report(f"4 million fixes, another {name}", min(taken[name] for taken in reruns), "s")
    return min(times)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        sample, large, huge = (Path(scratch, name) for name in ("sample", "large", "huge"))
        apart(write, sample, 8)
        apart(warm_up, sample)  # compiling would count toward the peak
        seconds = at_four_million(sample, large)
        apart(write, huge, 20_000)
        longer, peak, _ = apart(measure, sample, huge, {})
    detail = f"({longer:.1f} s, peak memory {peak:.1f} GB)"
    report("40 million fixes, file to episodes", longer / seconds, "times as long", at_most=12, detail=detail)
