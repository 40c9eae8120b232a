"""From what size a local Dask cluster pays: Parquet fixes to episodes, against one process on the same cores.

CERLAB_CLUSTER_FIXES sets the sizes in millions, as in "1,4,16,40".
"""

import multiprocessing
import os
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl
import psutil

from benchmarks.harness import agree, best_of, report
from cerlab import cluster, fleet
from cerlab.simulate.fleet import simulate

SIZES = [int(size) for size in os.environ.get("CERLAB_CLUSTER_FIXES", "1,4,16").split(",")]
WORKER_MEMORY = "1GB"
ROWS_PER_PART = 1_000_000


def write_files(folder):
    """A million simulated fixes again and again under new names: in files by vehicle, and the same in files by time."""
    simulated = simulate(500, 2000)
    fixes = simulated.fixes.rename({"fuel": "fuel_l"})
    for copy in range(max(SIZES)):
        renamed = fixes.with_columns(pl.format("{}-{}", pl.lit(f"{copy:03}"), "vehicle").alias("vehicle"))
        renamed.write_parquet(folder / f"{copy:03}.parquet")
    everything = pl.scan_parquet(folder / "*.parquet")
    for number, times in enumerate(fixes.select("time").unique().sort("time").iter_slices(1000)):
        period = everything.filter(pl.col("time").is_between(times["time"][0], times["time"][-1]))
        period.collect().sort("time").write_parquet(folder / "by_time" / f"{number:03}.parquet", mkdir=True)
    return simulated.stations


def watched(work, processes):
    """The time of the work, its answer, and the most memory in GB that any one of the processes held meanwhile."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, *(process.memory_info().rss for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, answer = best_of(work, runs=1)
    finally:
        done.set()
        watcher.join()
    return seconds, answer, peak / 1e9


def alone(paths, stations):
    def work(fixes):
        result = fleet.recognize(fixes, stations=stations)
        return result.intervals, [result[fluent] for fluent in result.fluents]

    work(pl.read_parquet(paths[0], n_rows=10_000))
    return watched(lambda: work(pl.read_parquet(paths)), [psutil.Process()])


def together(client, paths, stations):
    def work():
        result = cluster.recognize_fleet(client, paths, stations=stations, rows_per_part=ROWS_PER_PART)
        return result.intervals, [result[fluent] for fluent in result.fluents]

    return watched(work, [psutil.Process(pid) for pid in client.run(os.getpid).values()])


def compare(what, one, many):
    same_frames = all(left.equals(right) for left, right in zip(one[1][1], many[1][1], strict=True))
    agree(one[1][0].equals(many[1][0]) and same_frames, what)
    detail = f"({many[0]:.1f} s and {many[2]:.2f} GB a worker, against {one[0]:.1f} s and {one[2]:.2f} GB)"
    report(what, many[0] / one[0], "times one process's time", detail=detail)


def main():
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as name, fresh:
        stations, paths = write_files(folder := Path(name)), sorted(folder.glob("*.parquet"))
        singles = {size: fresh.submit(alone, paths[:size], stations).result() for size in SIZES}
        with cluster.local(memory=WORKER_MEMORY) as client:
            together(client, paths[:1], stations)
            for size in SIZES:
                compare(f"{size} million fixes by vehicle", singles[size], together(client, paths[:size], stations))
            by_time = together(client, folder / "by_time", stations)
            compare(f"{max(SIZES)} million fixes by time", singles[max(SIZES)], by_time)
