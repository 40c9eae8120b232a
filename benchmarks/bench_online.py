"""Time per query of a monitor on the fleet rules, with delayed events; for one more record; and its memory."""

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
from benchmarks.bench_rules import episodes, same_as_baseline, write_for_rtec
from benchmarks.harness import agree, baseline_module, best_of, report

HOUR, VEHICLES, EVENTS_PER_FIX = 3600, 1000, 2.225
LOOKING_BACK = """
happensAt(thrice(V), T) :-
    happensAt(moving(V, _), T),
    aggregate_all(count, (happensAt(moving(V, _), T0), T0 =< T, T - T0 < 300), N),
    N >= 3.
"""
SHORT_RULES = {
    "short rule": "fast when moving > 80 for 120 until moving < 60.",
    "short rule with a mean": "fast when mean(moving, 600) > 80 for 120.",
}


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
    """The seconds once the window is full of each incremental query, each from scratch, and each push."""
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
    return [each[window // HOUR :] for each in seconds]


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
        write_for_rtec(folder, frames, HOUR)
        for end in (window, hours * HOUR):
            Path(folder, "case.json").write_text(json.dumps({"start": 0, "end": end}))
            rows, _, times, _ = rtec.run(folder, window, HOUR)
            totals.append(times["recognition_wall_s"])
    *_, (last, result) = cerlab.replay(rules, frames, window=window, step=HOUR, facts=facts, start=0, end=hours * HOUR)
    ours = {(last, name, args[0], value, start, end or "") for name, args, value, start, end in result.intervals.rows()}
    agree(ours == {row for row in rows if row[0] == last}, "RTEC's last window")
    return (totals[1] - totals[0]) / (hours - window // HOUR)


def beside(label, peer, theirs, ours, push, at_least):
    """Both peers are timed on events that are loaded and encoded already, which is the work of a push."""
    detail = f"({theirs * 1000:.0f} ms; {theirs / ours:.1f} x without our push of {push * 1000:.1f} ms)"
    report(label, theirs / (ours + push), f"x faster than {peer}", at_least=at_least, detail=detail)


def one_more(baseline, rules, size, lateness):
    """Median seconds to push one record and advance, in a full window of `size`. It is late by a share of that."""
    window = size * HOUR // 120_000
    frames, facts = baseline.workload(VEHICLES, round(size / VEHICLES / EVENTS_PER_FIX), window)
    facts = facts if "stopped" in rules.input_events else None
    monitor = cerlab.Monitor(rules, window=window, facts=facts, start=0)
    monitor.push(frames)
    monitor.advance(window)
    seconds, pushed = [], [frames["moving"]]
    for second in range(1, 101):
        row = window + second - round(lateness * window), f"v{second}", 120
        pushed.append(pl.DataFrame([row], pushed[0].schema, orient="row"))
        began = time.perf_counter()
        monitor.push({"moving": pushed[-1]})
        monitor.advance(window + second)
        seconds.append(time.perf_counter() - began)
    whole = cerlab.recognize(rules, frames | {"moving": pl.concat(pushed)}, facts=facts, start=0, end=monitor.now)
    agree(monitor.result.intervals.equals(whole.intervals), "episodes after single records")
    agree(monitor.result.events.equals(whole.events), "events after single records")
    return statistics.median(seconds)


def single_records(baseline, rules):
    others = {name: cerlab.Rules(text) for name, text in ({"look back": LOOKING_BACK} | SHORT_RULES).items()}
    for name, each in ({"fleet rules": rules} | others).items():
        for timing, lateness in (("on time", 0), ("half a window late", 0.5)):
            small, large = (one_more(baseline, each, size, lateness) for size in (10_000, 1_000_000))
            detail = f"({large * 1000:.1f} ms against {small * 1000:.1f} ms)"
            report(f"one record, {name}, {timing}", large / small, "x in 100 x the window", at_most=2, detail=detail)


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
                seconds = query_times(rules, frames, facts, window, hours)
                ours, scratch, push = map(statistics.median, seconds)
                label, is_large = (
                    f"{rate:,}/h, {window // HOUR} h, {share:.0%} late",
                    (rate, window) == (120_000, 8 * HOUR),
                )
                in_sum = sum(seconds[0]) / sum(seconds[1])
                detail = f"({ours * 1000:.1f} ms against {scratch * 1000:.1f} ms; {in_sum:.2f} x in sum)"
                is_target = is_large and share == 0.05
                report(
                    label, ours / scratch, "x the time from scratch", at_most=0.5 if is_target else 1.1, detail=detail
                )
                if is_large:
                    theirs = baseline_time(baseline, rules, frames, facts, window, hours * HOUR)
                    beside(label, "Polars", theirs, ours, push, at_least=2.5 if is_target else 2)
                elif window == 8 * HOUR and "RTEC_HOME" in os.environ:
                    theirs = rtec_time(baseline, rules, frames, facts, window, hours)
                    beside(label, "RTEC", theirs, ours, push, at_least=30)
    if "RTEC_HOME" not in os.environ:
        print("  not run: the comparison with RTEC needs RTEC_HOME")
    single_records(baseline, rules)
    memory(baseline, rules)
