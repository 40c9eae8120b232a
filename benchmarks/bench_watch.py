"""A watch over 500,000 crossings of a sensor that hovers at its limit: its time for a push, and its memory."""

import itertools
import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import agree, report
from cerlab.ontology import Barrier, Mapping, Ontology

CROSSINGS = 500_000
BATCH = 20_000  # Rows in a push on the way from one measurement to the next.
EARLY = 0.1  # The share of the feed after which it is first measured.
TIMED_PUSHES = 30
EVENTS = "SELECT ?e { ?e a :ComplexWaterEvent }"
READINGS = "SELECT ?o { ?o a :TurbidFiltrate }"


def main():
    cases = [
        ("events", EVENTS, "0"),
        ("readings with a hold-off", READINGS, "10m"),
        ("readings, each run an alert", READINGS, "0"),
    ]
    for case in cases:  # A process each, so that none inherits another's heap.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(measure, *case).result()


def hovering():
    """A reading every 10 s, which changes sides of 2 NTU after one to three. One stay in 5,000 is a fault."""
    rng = np.random.default_rng(0)
    stays = rng.integers(1, 4, CROSSINGS + 1)
    stays[1::5_000] = 120
    sides = np.repeat(np.resize([-1, 1], len(stays)), stays)
    times = pl.select(datetime(2024, 1, 1) + pl.duration(seconds=pl.int_range(len(sides)) * 10)).to_series()
    return pl.DataFrame({"time": times, "ntu": 2 + sides * rng.uniform(0.01, 0.1, len(sides))})


def measure(what, sparql, hold_off):
    warnings.filterwarnings("ignore", "No reading tells")
    plant = Ontology.read().with_plant("works", Barrier("sand", "Filter", {"ntu": "turbidity"}))
    plant = plant.with_event("Cloudy", "when ntu > 2 and mean(ntu, 1h) > 1.9 for 10m")
    rows, raised = hovering(), itertools.count()
    mapping = Mapping(rows)
    watch = plant.watch(sparql, mapping, lambda _: next(raised), hold_off=hold_off)
    cut = int(rows.height * EARLY)
    (early_ms, early_memory, early_state), (ms, memory, state) = feed(watch, rows[:cut]), feed(watch, rows[cut:])
    watch.close()
    batch = plant.alerts(sparql, mapping, hold_off=hold_off)
    kept = watch.alerts
    agree(kept.height > 0 and kept.equals(batch.tail(kept.height)) and next(raised) == batch.height, what)
    unit = f"times that after {EARLY * CROSSINGS:,.0f} crossings"
    report(f"{what}: a push", ms / early_ms, unit, at_most=1.25, detail=f"{early_ms:.0f} and {ms:.0f} ms")
    detail = f"{early_memory:.0f} and {memory:.0f} MB; checkpoints of {early_state:.0f} and {state:.0f} kB"
    report(f"{what}: the process's memory", memory / early_memory, unit, at_most=1.1, detail=detail)


def feed(watch, rows):
    """Pushes the rows, the last ones singly. Gives the median ms of those, the MB in use and the kB of a checkpoint."""
    for batch in rows[:-TIMED_PUSHES].iter_slices(BATCH):
        watch.push(batch)
    seconds = []
    for row in rows[-TIMED_PUSHES:].iter_slices(1):
        began = time.process_time()
        watch.push(row)
        seconds.append(time.process_time() - began)
    memory = psutil.Process().memory_info().rss / 1e6
    with tempfile.TemporaryDirectory() as folder:
        watch.save(path := Path(folder) / "watch")
        return np.median(seconds) * 1000, memory, path.stat().st_size / 1000
