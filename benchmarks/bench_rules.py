"""Batch recognition: the fleet rules against a purpose-written Polars program and against RTEC, and growth."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import cerlab
from benchmarks.harness import agree, baseline_module, best_of, report

TOGGLE = """
initiatedAt(on(X)=true, T) :- happensAt(press(X), T), \\+ holdsAt(on(X)=true, T).
terminatedAt(on(X)=true, T) :- happensAt(press(X), T), holdsAt(on(X)=true, T).
"""


def episodes(result):
    return {name: result[name] for name in result.fluents}


def same_as_baseline(ours, theirs):
    """The baseline numbers its vehicles, and reports times a tick earlier."""
    number = pl.col("vehicle").str.slice(1).cast(pl.UInt32)
    return all(
        ours[name].select(number, pl.col("start", "end") - 1).sort("vehicle", "start").equals(frame)
        for name, frame in theirs.items()
    )


def against_polars(baseline, rules):
    frames, facts = baseline.workload()
    encoded = baseline.encode(frames), baseline.encode(facts)
    theirs, expected = best_of(lambda: baseline.baseline(*encoded), 7)
    prepared = cerlab.Events(frames)
    for label, events, target in (("prepared Events", prepared, 0.3), ("plain frames with text ids", frames, 1)):
        ours, found = best_of(lambda events=events: episodes(cerlab.recognize(rules, events, facts=facts)), 7)
        agree(same_as_baseline(found, expected), label)
        detail = f"({ours:.3f} s against {theirs:.3f} s, {sum(map(len, frames.values())):,} events)"
        report(f"fleet rules from {label}", ours / theirs, "x the baseline's time", at_most=target, detail=detail)


def write_for_rtec(folder, frames, step):
    """RTEC's stream, in which the events that arrive in each step are grouped by name.

    SWI-Prolog indexes events by vehicle only if the first of some name is directly followed by another of that name.
    In order of time that is luck, and without the index RTEC scans all events for each vehicle.
    """
    parts = []
    for name, frame in frames.items():
        arrival = pl.col("arrival" if "arrival" in frame.columns else "time")
        line = pl.concat_str(pl.lit(name), arrival, pl.exclude("arrival"), separator="|")
        parts.append(frame.select(query=(arrival - 1) // step, line=line))
    lines = pl.concat(parts).sort("query", maintain_order=True)
    lines.select("line").write_csv(Path(folder, "stream.csv"), include_header=False)


def against_rtec(baseline, rules):
    if "RTEC_HOME" not in os.environ:
        print("  not run: the comparison with RTEC needs RTEC_HOME")
        return
    week, rtec = 604_800, baseline_module("run_rtec")
    frames, facts = baseline.workload(1000, 500, week)
    prepared = cerlab.Events(frames)
    ours, _ = best_of(lambda: episodes(cerlab.recognize(rules, prepared, facts=facts, start=0, end=week)))
    with tempfile.TemporaryDirectory() as folder:
        baseline.write_case(Path(folder), frames, facts, week)
        runs = {}
        for hours in (6, 12, 24):
            write_for_rtec(folder, frames, hours * 3600)
            runs[hours] = rtec.run(folder, hours * 3600)
    hours = min(runs, key=lambda hours: runs[hours][2]["recognition_wall_s"])
    rows, _, times, _ = runs[hours]
    windows = cerlab.replay(rules, prepared, window=hours * 3600, step=hours * 3600, facts=facts, start=0, end=week)
    found = [
        (time, fluent, "|".join(args), value, start, end or "")
        for time, result in windows
        for fluent, args, value, start, end in result.intervals.rows()
    ]
    agree(set(found) == set(rows), "RTEC's windows")
    theirs = times["recognition_wall_s"]
    detail = (
        f"({ours:.3f} s against {theirs:.1f} s at a window of {hours} h, {sum(map(len, frames.values())):,} events)"
    )
    report("fleet rules against RTEC", theirs / ours, "x faster", at_least=100, detail=detail)


def growth():
    rules, seconds = cerlab.Rules(TOGGLE), []
    for count in (100_000, 1_000_000):
        events = cerlab.Events({"press": pl.DataFrame({"time": np.arange(count), "lamp": "a"})})
        elapsed, found = best_of(lambda events=events: cerlab.recognize(rules, events)["on"])
        agree(found["start"].to_list() == list(range(1, count, 2)), "a toggle")
        seconds.append(elapsed)
    detail = f"({seconds[0]:.3f} s and {seconds[1]:.3f} s)"
    report(
        "a fluent that tests itself, 10 x the events", seconds[1] / seconds[0], "x the time", at_most=12, detail=detail
    )

    rungs = [f"initiatedAt(f{n}(X)=true, T) :- happensAt(e(X), T)." for n in (0, 1)] + [
        f"initiatedAt(f{n}(X)=true, T) :- happensAt(start(f{n - 1}(X)=true), T), \\+ holdsAt(f{n - 2}(X)=true, T)."
        for n in range(2, 100)
    ]
    report("compiling a ladder of 100 fluents", best_of(lambda: cerlab.Rules("\n".join(rungs)))[0], "s", at_most=1)


def start_up():
    for statement in ("import cerlab", "from cerlab import Rules"):
        script = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))
        report(statement, seconds, "s", at_most=0.5 if statement == "import cerlab" else None)


def main():
    start_up()
    growth()
    baseline = baseline_module("fleet")
    rules = cerlab.Rules.read(baseline.RULES)
    against_polars(baseline, rules)
    against_rtec(baseline, rules)
