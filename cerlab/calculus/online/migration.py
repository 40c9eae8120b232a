"""Checkpoints of format version 1, read as snapshots.

Version 1 keeps all tables in one array of cells, and names each after a node of the plan that wrote it, such as
"simple f/2" and "simple f/2'". The order that those marks record is ignored here, since rows are routed anew.
"""

import json
import re
import zipfile
from typing import Any

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.planner import SORT
from cerlab.calculus.compile.plans import Node, lookups
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.terms import variables
from cerlab.calculus.online.snapshot import Label, Snapshot, Writer, from_json

_SPACES = {"simple": "fluent", "static": "fluent", "input fluent": "fluent", "event": "event", "domain": "fact"}
_NODE = re.compile(r"(simple|static|event|domain|input event|input fluent) (.*)/(\d+)'*", re.DOTALL)
_UNCHANGED = (
    *("window", "incremental", "asked_start", "fixed_start", "timed", "start", "floor", "now", "ignored"),
    *("late_count", "rules", "predicates", "params", "named", "next_id", "sinks"),
)


def from_version_1(old: dict[str, Any], archive: zipfile.ZipFile, rules: Rules) -> Snapshot:
    """`old` is the archive's state.json, and `rules` are those that it holds."""
    cells = np.frombuffer(archive.read("cells"), "<i8").astype(np.int64)
    columns = np.split(cells, np.cumsum(old["lengths"]))

    def table(stored: list[Any]) -> Table:
        first, width, _ = stored
        return Table(columns[first : first + width])

    def frame(number: int) -> pl.DataFrame:
        return pl.read_parquet(archive.read(f"{number}.parquet"))

    writer = Writer(Symbols(map(from_json, old["symbols"])))
    lasting = [name for name, (_, is_lasting) in old["forms"].items() if is_lasting]
    for batch, (name, stored, retracts) in enumerate(old["orders"]):
        writer.add_records("orders", name, table(stored), name in lasting, batch=batch, retracts=retracts)
    for batch, (name, stored) in enumerate(old["late"]):
        writer.add_records("late", name, table(stored), name in lasting, batch=batch)
    for role, key in (("window", "current"), ("waiting", "waiting")):
        for name, stored in old[key].items():
            writer.add_records(role, name, table(stored), name in lasting)

    current, ungrounded, timers = old["carried"]
    by_role = {"current": current, "ungrounded": ungrounded, "timers": timers, "reported": old["live"]}
    derived: list[tuple[str, str, Any]] = [
        (role, node, stored) for role, tables in by_role.items() for node, stored in tables.items()
    ]
    derived += [("history", node, stored) for node, stored in old["history"]]
    domains = _inferred_domains(list(current), rules)
    for role, node, stored in derived:
        kind, name, arity = _parsed(node)
        if kind != "input event":
            writer.add_derived(Label(role, domains.get(node, name), _SPACES[kind], arity), table(stored))
    writer.add(Label("undecided"), table(old["operands"]), ["entity", "start", "end"])

    stamps, tick = old["clock"]
    unit, zone = stamps or (None, None)
    clock = {"kind": "timestamp" if stamps else "integer", "unit": unit, "zone": zone}
    about = {name: old[name] for name in _UNCHANGED} | {
        "clock": clock,
        "tick": tick,
        "lasting": lasting,
        "closed": False,
    }
    frames = {Label("facts", name): frame(number) for name, number in old["facts"].items()}
    frames |= {Label("columns", name): frame(number) for name, (number, _) in old["forms"].items()}
    extra = {name: frame(number) for number, name in enumerate(old["extra"], old["frames"])}
    if "fleet books" in extra:  # A fleet's monitor kept its own state among the user's frames.
        about["stage"] = {"name": "fleet", **json.loads(extra.pop("fleet books").item())}
        own = [name for name in extra if name.startswith("fleet ")]
        frames |= {Label("stage", name.removeprefix("fleet ")): extra.pop(name) for name in own}
    frames |= {Label("extra", name): rows for name, rows in extra.items()}
    return writer.snapshot(about, frames)


def _parsed(node: str) -> tuple[str, str, int]:
    """The kind, name and arity in the name of a table."""
    parts = _NODE.fullmatch(node)
    if not parts:
        raise ValueError(f"it has a table {node!r}")
    return parts[1], parts[2], int(parts[3])


def _inferred_domains(nodes: list[str], rules: Rules) -> dict[str, str]:
    """Today's name for each inferred domain. Version 1 numbered them as the rules' text first needs them."""
    matches = [re.fullmatch(r"domain sort (?P<number>\d+)/1", node) for node in nodes]
    numbers = {match.string: int(match["number"]) for match in matches if match}
    if not numbers:
        return {}
    inferred = [node for node in rules.nodes if node.kind == "domain" and node.name.startswith(SORT)]
    inferred.sort(key=lambda domain: _first_need(domain, rules))
    return dict(zip(sorted(numbers, key=numbers.__getitem__), (domain.name for domain in inferred), strict=True))


def _first_need(domain: Node, rules: Rules) -> tuple[int, int, int]:
    """The clause, its alternative and the variable of its head that first range over the domain."""
    clauses = rules.program.rules
    needs = [
        (clauses.index(plan.clause), alternative, variables(*plan.head).index(goal.variables[0]))
        for node in rules.nodes
        for alternative, plan in enumerate(node.plans)
        for goal in lookups(plan.goals)
        if domain in goal.sources
    ]
    return min(needs, default=(clauses.index(domain.plans[0].clause), 0, 0))
