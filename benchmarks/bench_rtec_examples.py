"""RTEC's own examples, unchanged, in both engines. RTEC_HOME names a checkout; nothing is copied from it.

Every row that only one engine gives must be traced to a fault of RTEC's that docs/rtec.md lists.
"""

import json
import os
import random
import shutil
import tempfile
import tomllib
import warnings
from collections import Counter
from pathlib import Path

import polars as pl

import cerlab
from benchmarks.harness import UnavailableError, agree, baseline_module
from cerlab.calculus.language.terms import arguments, signature


class Example:
    """The files and bounds that RTEC's defaults name for an example."""

    def __init__(self, home, name):
        scripts = home / "execution scripts"
        given = tomllib.loads((scripts / "defaults.toml").read_text())[name]
        self.name, self.rules_file = name, scripts / given["event_description"]
        self.background = [scripts / path for path in given["background_knowledge"]]
        self.inputs = [scripts / path for path in given["input_providers"]]
        self.bounds = {"start": given["start_time"], "end": given["end_time"], "tick": given["clock_tick"]}

    def rules(self):
        # The maritime background consults the files beside it, so their whole folder is given.
        background = [self.background[0].parent] if self.name == "maritime" else self.background
        return cerlab.Rules.read(self.rules_file, *background)

    def ours(self):
        """The intervals, and the events as intervals with no value and no end."""
        rules = self.rules()
        events = cerlab.read_rtec(self.inputs, rules)
        if self.name == "caviar":
            events = events.replace({"distance": distances(events["coord"], rules)})
        result = cerlab.recognize(rules, events, **self.bounds)
        rows = {
            (name, "|".join(args), value, start, end or "") for name, args, value, start, end in result.intervals.rows()
        }
        return rules, rows | {(name, "|".join(args), "", time, "") for name, args, time in result.events.rows()}

    def theirs(self, folder):
        files = {"rules": self.rules_file, "background": self.background, "inputs": self.inputs}
        case = self.bounds | files | {"clock_tick": self.bounds["tick"]}
        (folder / "case.json").write_text(json.dumps(case, default=str))
        intervals, events, _, _ = baseline_module("run_rtec").run(folder)
        return {row[1:] for row in intervals} | {(name, args, "", time, "") for _, name, args, time in events}


def distances(coordinates, rules):
    """What caviar's Prolog hook computes: for each pair and time, the least threshold that their distance is within."""
    points = coordinates.select("time", id="arg1", x="arg2", y="arg3")
    pairs = points.join(points, on="time", suffix="2").filter(pl.col("id") < pl.col("id2"))
    apart = ((pl.col("x") - pl.col("x2")) ** 2 + (pl.col("y") - pl.col("y2")) ** 2).sqrt()
    within = pl.coalesce(pl.when(apart <= limit).then(limit) for limit in sorted(rules.settle(None).values()))
    return pairs.select("time", "id", "id2", within=within).drop_nulls()


def event_constant_argument(rules, ours, theirs):
    """RTEC reports a derived event with _ in place of a constant argument."""
    masked = {row: (row[0], row[1].rpartition("|")[0] + "|_", *row[2:]) for row in ours - theirs if not row[2]}
    return {each for row, twin in masked.items() if twin in theirs for each in (row, twin)}


def deadline_tie_reinitiation(rules, ours, theirs):
    """RTEC fires a deadline a second time, counted from the very point at which it fired."""
    heads = [arguments(clause.head) for clause in rules.program.rules if signature(clause.head) == ("fi", 3)]
    delays = {(signature(to.args[0])[0], to.args[1]): delay for _, to, delay in heads if isinstance(delay, int)}
    ends = {(name, args, end) for name, args, value, _, end in ours & theirs if (name, value) not in delays}
    return {
        (name, args, value, start, end)
        for name, args, value, start, end in theirs - ours
        if (name, value) in delays and (name, args, start - delays[name, value]) in ends
        # The tie left the fluent with no value, which shows that it was initiated again just then.
        if not any(row[:2] == (name, args) and row[3] == start - delays[name, value] for row in ours)
    }


FAULTS = [event_constant_argument, deadline_tie_reinitiation]


def compare(example, folder):
    (rules, ours), theirs = example.ours(), example.theirs(folder)
    untraced = ours ^ theirs
    names = len({row[0] for row in theirs})
    print(f"  {example.name}: {len(ours & theirs):,} of RTEC's {len(theirs):,} rows are alike, over {names} outputs")
    for fault in FAULTS:
        if traced := fault(rules, ours, theirs) & untraced:
            print(f"    {len(traced & theirs):,} of RTEC's rows differ by its fault {fault.__name__}")
            untraced -= traced
    kinds = Counter((row[0], row[2], "ours" if row in ours else "RTEC's") for row in untraced)
    agree(
        theirs and not untraced,
        f"{example.name}, by no listed fault: {dict(kinds)}, as {sorted(untraced, key=str)[:6]}",
    )


def simulated_voyages(rules, path, end):
    """Random records for three vessels of each type that the rules tell apart. RTEC ships no maritime data."""
    draw = random.Random(0)

    def sample(key, kinds, count):
        rows = [arguments(clause.head) for clause in rules.program.facts[key]]
        return [name for kind in kinds for name in [row[0] for row in rows if row[1] == kind][:count]]

    vessels = sample(("vesselStaticInfo", 3), ["fishing", "tug", "pilotvessel", "sar", "cargo"], 3)
    areas = sample(("bigAreaType", 2), ["fishing", "nearCoast", "nearPorts", "anchorage"], 1)
    edges = [
        f"{name}_{edge}" for name in ("stop", "slow_motion", "change_in_speed", "gap") for edge in ("start", "end")
    ]
    weights = dict.fromkeys([*edges, "entersArea", "leavesArea"], 2) | {"velocity": 4, "change_in_heading": 6}
    records = []
    for vessel in vessels:
        for time in range(draw.randrange(1, 60), end, 307):
            (name,) = draw.choices(list(weights), [0.3 if name == "gap_start" else weights[name] for name in weights])
            motion = [draw.choice([0.2, 2.5, 4.5, 8.5, 21.0]), draw.randrange(360) + 0.5, draw.choice([90.0, 511.0])]
            args = motion if name == "velocity" else [draw.choice(areas)] if "Area" in name else []
            records.append((time, name, time, vessel, *args))
    for pair in sorted({tuple(draw.sample(vessels, 2)) for _ in range(30)}):
        for start in range(draw.randrange(2, 9_000), end - 9_000, 10_000):
            until = start + draw.randrange(500, 9_000)
            records.append((until, "proximity", start, until, "true", *pair))
    records.sort(key=lambda record: record[0])
    path.write_text("".join("|".join(map(str, [name, arrival, *rest])) + "\n" for arrival, name, *rest in records))


def refusals(example):
    try:
        print(f"  {example.name} loads. {' '.join(example.rules().notes)}")
    except cerlab.CerlabError as error:
        print(f"  {example.name} is refused: {str(error).splitlines()[0]}")


def main():
    home = Path(os.environ.get("RTEC_HOME", "")).resolve()
    if "RTEC_HOME" not in os.environ or not (home / "src/RTEC.prolog").exists() or not shutil.which("swipl"):
        raise UnavailableError("needs swipl, and RTEC_HOME set to a checkout of aartikis/RTEC")
    warnings.simplefilter("ignore", cerlab.CerlabWarning)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in ("toy", "ctm", "voting", "caviar"):
            compare(Example(home, name), folder)
        maritime = Example(home, "maritime")
        maritime.inputs, maritime.bounds = [folder / "voyages.csv"], {"start": 0, "end": 200_000, "tick": 1}
        simulated_voyages(maritime.rules(), maritime.inputs[0], maritime.bounds["end"])
        compare(maritime, folder)
    for name in ("caviar", "netbill"):
        refusals(Example(home, name))
