"""Time per query of a monitor on the fleet rules, with delayed events; and its memory over a long stream."""

import gc
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import cerlab
from benchmarks.bench_rules import episodes, same_as_baseline
from benchmarks.harness import agree, baseline_module, best_of, report

HOUR, VEHICLES, EVENTS_PER_FIX = 3600, 1000, 2.225


def delayed(frames, share, window):
    """The frames with an arrival time, which for a share of the events is up to window - step later."""
    rng = np.random.default_rng(2)
    return {
        name: frame.with_columns(
            arrival=frame["time"] + rng.integers(0, window - HOUR + 1, len(frame)) * (rng.random(len(frame)) < share)
        )
        for name, frame in frames.items()
    }


def arrived(frames, query):
    due = pl.col("arrival").is_between(query - HOUR, query, closed="right")
    return {name: frame.filter(due).drop("arrival") for name, frame in frames.items()}


def query_times(rules, frames, facts, window, hours):
    """Median seconds once the window is full: an incremental query, one from scratch, and the push before either."""
    monitors = [cerlab.Monitor(rules, window=window, facts=facts, start=0, incremental=each) for each in (True, False)]
    seconds = [[], [], []]
    for hour in range(1, hours + 1):
        batch, changes = arrived(frames, hour * HOUR), []
        for which in (0, 1) if hour % 2 else (1, 0):
            began = time.perf_counter()
            monitors[which].push(batch)
            pushed = time.perf_counter()
            changes.append(monitors[which].advance(hour * HOUR))
            seconds[which].append(time.perf_counter() - pushed)
        seconds[2].append(pushed - began)
        agree(changes[0].equals(changes[1]), "incremental and from scratch")
    known = {name: frame.filter(pl.col("arrival") <= hours * HOUR).drop("arrival") for name, frame in frames.items()}
    whole = cerlab.recognize(rules, known, facts=facts, start=0, end=hours * HOUR)
    agree(monitors[0].result.intervals.equals(whole.intervals), "online and batch")
    return [statistics.median(each[window // HOUR :]) for each in seconds]


def baseline_time(baseline, rules, frames, facts, window, query):
    inside = (pl.col("time") > query - window) & (pl.col("arrival") <= query)
    held = {name: frame.filter(inside).drop("arrival") for name, frame in frames.items()}
    encoded = baseline.encode(held), baseline.encode(facts)
    seconds, expected = best_of(lambda: baseline.baseline(*encoded))
    agree(same_as_baseline(episodes(cerlab.recognize(rules, held, facts=facts)), expected), "one window")
    return seconds


def rtec_time(baseline, rules, frames, facts, window, hours):
    """RTEC's mean reasoning time per query once the window is full: a longer run less a shorter one."""
    rtec, totals = baseline_module("run_rtec"), []
    with tempfile.TemporaryDirectory() as folder:
        baseline.write_case(Path(folder), {name: f.drop("arrival") for name, f in frames.items()}, facts, 0)
        lines = pl.concat(
            frame.select("arrival", line=pl.concat_str(pl.lit(name), "arrival", pl.exclude("arrival"), separator="|"))
            for name, frame in frames.items()
        )
        lines.sort("arrival").select("line").write_csv(Path(folder, "stream.csv"), include_header=False)
        for end in (window, hours * HOUR):
            Path(folder, "case.json").write_text(json.dumps({"start": 0, "end": end}))
            rows, _, times, _ = rtec.run(folder, window, HOUR)
            totals.append(times["recognition_wall_s"])
    *_, (last, result) = cerlab.replay(rules, frames, window=window, step=HOUR, facts=facts, start=0, end=hours * HOUR)
    ours = {(last, name, args[0], value, start, end or "") for name, args, value, start, end in result.intervals.rows()}
    agree(ours == {row for row in rows if row[0] == last}, "RTEC's last window")
    return (totals[1] - totals[0]) / (hours - window // HOUR)


def beside(theirs, ours, push):
    """Both peers are timed on events that are loaded and encoded already, which is the work of a push."""
    return f"({theirs * 1000:.0f} ms; {theirs / (ours + push):.1f} x counting our push of {push * 1000:.1f} ms)"


def memory(baseline, rules):
    hours = 240
    frames, facts = baseline.workload(VEHICLES, round(12_000 * hours / VEHICLES / EVENTS_PER_FIX), hours * HOUR)
    frames = delayed(frames, 0.1, 8 * HOUR)
    monitor = cerlab.Monitor(rules, window=8 * HOUR, facts=facts, start=0, sink=len)
    held = []
    for hour in range(1, hours + 1):
        monitor.push(arrived(frames, hour * HOUR))
        monitor.advance(hour * HOUR)
        if hour in (hours // 10, hours):
            held.append(sum(table.nbytes for table in arrays(monitor)))
    detail = f"({held[0] / 1e6:.1f} MB after {hours // 10} h, {held[1] / 1e6:.1f} MB after {hours} h)"
    report("memory held after 10 x the stream", held[1] / held[0], "x", at_most=1.2, detail=detail)


def arrays(root):
    """Every array that can be reached from an object of cerlab's."""
    seen, pending = set(), [root]
    while pending:
        item = pending.pop()
        if id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, np.ndarray):
                yield item
            elif isinstance(item, dict | list | tuple | set) or type(item).__module__.startswith("cerlab"):
                pending += gc.get_referents(item)


def main():
    baseline, hours = baseline_module("fleet"), 24
    rules = cerlab.Rules.read(baseline.RULES)
    for rate in (12_000, 120_000):
        plain, facts = baseline.workload(VEHICLES, round(rate * hours / VEHICLES / EVENTS_PER_FIX), hours * HOUR)
        for window in (2 * HOUR, 4 * HOUR, 8 * HOUR):
            for share in (0.05, 0.1, 0.2):
                frames = delayed(plain, share, window)
                ours, scratch, push = query_times(rules, frames, facts, window, hours)
                label, is_large = (
                    f"{rate:,}/h, {window // HOUR} h, {share:.0%} late",
                    (rate, window) == (120_000, 8 * HOUR),
                )
                detail = f"({ours * 1000:.1f} ms against {scratch * 1000:.1f} ms)"
                report(label, ours / scratch, "x the time from scratch", at_most=1 if is_large else 1.2, detail=detail)
                if is_large:
                    theirs = baseline_time(baseline, rules, frames, facts, window, hours * HOUR)
                    report(label, theirs / ours, "x faster than Polars", at_least=2, detail=beside(theirs, ours, push))
                elif window == 8 * HOUR and "RTEC_HOME" in os.environ:
                    theirs = rtec_time(baseline, rules, frames, facts, window, hours)
                    report(label, theirs / ours, "x faster than RTEC", at_least=30, detail=beside(theirs, ours, push))
    if "RTEC_HOME" not in os.environ:
        print("  not run: the comparison with RTEC needs RTEC_HOME")
    memory(baseline, rules)
