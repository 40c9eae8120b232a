"""Cases on disk, and short ways to write streams and answers."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import cerlab

HERE = Path(__file__).parent
ON = """
initiatedAt(on(X)=true, T) :- happensAt(up(X), T).
terminatedAt(on(X)=true, T) :- happensAt(down(X), T).
"""


@dataclass
class Case:
    folder: Path

    def __post_init__(self):
        self.spec = json.loads((self.folder / "case.json").read_text())
        self.bounds = {"start": self.spec["start"], "end": self.spec["end"], "tick": self.spec["clock_tick"]}

    def load(self):
        rules = cerlab.Rules.read(self.folder)
        return rules, cerlab.read_rtec(self.folder / "stream.csv", rules)

    def expected(self, name):
        path = self.folder / name
        return sorted(map(tuple, list(csv.reader(path.read_text().splitlines()))[1:])) if path.exists() else []


CASES = [Case(folder) for folder in sorted((HERE / "cases").iterdir())]


def as_text(frame):
    """Rows as the cases' files have them."""
    return sorted(frame.with_columns(pl.col("args").list.join("|")).cast(pl.String).fill_null("").rows())


def stream(text):
    """Frames from records such as "3 up a, 5 reading a 9"."""
    rows = {}
    for record in filter(str.strip, text.split(",")):
        time, name, *args = record.split()
        rows.setdefault(name, []).append((int(time), *map(_value, args)))
    return {
        name: pl.DataFrame(found, ["time", *(f"x{at}" for at in range(len(found[0]) - 1))], orient="row")
        for name, found in rows.items()
    }


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def brief(result, *names):
    """Intervals and events as "on(a) 4-9, mode(a)=hi 10-, ping(a) 3"."""
    found = [
        f"{fluent}({','.join(args)}){'' if value == 'true' else '=' + value} {start}-{'' if end is None else end}"
        for fluent, args, value, start, end in result.intervals.rows()
        if fluent in names or not names
    ]
    found += [
        f"{event}({','.join(args)}) {time}" for event, args, time in result.events.rows() if event in names or not names
    ]
    return ", ".join(found)


def run(rules, records, *names, **options):
    return brief(cerlab.recognize(cerlab.Rules(rules), stream(records), **options), *names)


def monitored(rules, events, window, step, start, end, tick):
    """The final history of a monitor that knows each record by its time."""
    monitor = cerlab.Monitor(rules, window=window, start=start, tick=tick)
    monitor.push(events)
    for time in [*range(start + step, end, step), end]:
        monitor.advance(time)
    return monitor.result
