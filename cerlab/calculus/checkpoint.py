"""A monitor's state as a zip file of JSON, integer arrays and Parquet. Nothing in it is code."""

import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cerlab.calculus.cells import FIRST_SYMBOL, NOTHING, Cells, Symbols
from cerlab.calculus.clock import Clock
from cerlab.calculus.events import Input
from cerlab.calculus.intake import Order, Store
from cerlab.calculus.ledger import Ledger
from cerlab.calculus.plans import Node
from cerlab.calculus.program import Predicate
from cerlab.calculus.rules import Rules
from cerlab.calculus.setting import Setting
from cerlab.calculus.state import State
from cerlab.calculus.tables import Table
from cerlab.calculus.terms import Compound, Term
from cerlab.calculus.window import Carried
from cerlab.errors import DataError

FORMAT, VERSION = "cerlab monitor", 1
_PLAIN = (
    "window",
    "incremental",
    "asked_start",
    "fixed_start",
    "timed",
    "start",
    "floor",
    "now",
    "ignored",
    "late_count",
)

Json = dict[str, Any]


def snapshot(state: State) -> tuple[Json, Cells, list[pl.DataFrame]]:
    """The state as a description, one array of all its tables, and frames. Symbols no longer in use are left out."""
    columns: list[Cells] = [NOTHING]
    frames: list[pl.DataFrame] = []
    names = {node: name for name, node in _by_name(state.setting.rules).items()}

    def table(table: Table) -> list[Any]:
        columns.extend(table.columns)
        return [len(columns) - table.width, table.width, table.order]

    def frame(frame: pl.DataFrame) -> int:
        frames.append(frame)
        return len(frames) - 1

    def by_node(tables: Mapping[Node, Table]) -> Json:
        return {names[node]: table(each) for node, each in tables.items()}

    stamps, carried = state.clock.stamps, state.carried
    about: Json = {name: getattr(state, name) for name in _PLAIN} | {
        "rules": state.setting.rules.sources,
        "params": state.setting.params,
        "facts": {name: frame(each) for name, each in state.setting.frames.items()},
        "clock": [stamps and [stamps.time_unit, stamps.time_zone], state.clock.tick],
        "named": sorted(state.named),
        "forms": {name: [frame(pl.DataFrame(schema=f.schema)), f.lasting] for name, f in state.forms.items()},
        "orders": [[order.name, table(order.given.table), order.retracts] for order in state.orders],
        "current": {name: table(given.table) for name, given in state.store.current.items()},
        "waiting": {name: table(each) for name, each in state.store.waiting.items()},
        "late": [[name, table(given.table)] for name, given in state.late],
        "carried": [by_node(carried.tables), by_node(carried.ungrounded), by_node(carried.armed)],
        "operands": table(carried.operands),
        "live": by_node(state.ledger.live),
        "next_id": state.ledger.next_id,
        "history": [[names[node], table(each)] for node, each in state.history],
        "lengths": [len(column) for column in columns],
    }
    # No time lies in the range of the symbols, and renumbering keeps their order, so tables stay sorted.
    cells, terms = np.concatenate(columns), state.setting.symbols.terms
    is_symbol = (cells >= FIRST_SYMBOL) & (cells < FIRST_SYMBOL + len(terms))
    used, renumbered = np.unique(cells[is_symbol], return_inverse=True)
    cells[is_symbol] = renumbered + FIRST_SYMBOL
    about["symbols"] = [_to_json(terms[cell - FIRST_SYMBOL]) for cell in used.tolist()]
    return about, cells, frames


def restored(about: Json, cells: Cells, frames: list[pl.DataFrame], rules: Rules) -> State:
    columns, nodes = np.split(cells, np.cumsum(about["lengths"])), _by_name(rules)

    def table(stored: list[Any]) -> Table:
        first, width, order = stored
        return Table([column.copy() for column in columns[first : first + width]], order)

    def by_node(tables: Json) -> dict[Node, Table]:
        return {nodes[name]: table(each) for name, each in tables.items()}

    facts = {name: frames[number] for name, number in about["facts"].items()}
    setting = Setting(rules, facts, about["params"], Symbols(map(_from_json, about["symbols"])))
    forms = {
        name: Input(dict(frames[number].schema), Table.empty(frames[number].width + 1 + lasting), lasting)
        for name, (number, lasting) in about["forms"].items()
    }
    stamps, tick = about["clock"]
    tables, ungrounded, armed = map(by_node, about["carried"])
    return State(
        setting,
        clock=Clock(stamps and pl.Datetime(*stamps), tick),
        named=set(about["named"]),
        forms=forms,
        orders=[Order(name, forms[name].holding(table(each)), retracts) for name, each, retracts in about["orders"]],
        store=Store(
            {name: forms[name].holding(table(each)) for name, each in about["current"].items()},
            {name: table(each) for name, each in about["waiting"].items()},
        ),
        late=[(name, forms[name].holding(table(each))) for name, each in about["late"]],
        carried=Carried(tables, ungrounded, armed, table(about["operands"])),
        ledger=Ledger(by_node(about["live"]), about["next_id"]),
        history=[(nodes[name], table(each)) for name, each in about["history"]],
        **{name: about[name] for name in _PLAIN},
    )


def write(path: str | os.PathLike[str], state: State, sinks: list[Any], extra: Mapping[str, pl.DataFrame]) -> None:
    about, cells, frames = snapshot(state)
    about |= {"format": FORMAT, "version": VERSION, "sinks": sinks, "frames": len(frames), "extra": list(extra)}
    about["predicates"] = sorted(state.setting.rules.predicates)
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".checkpoint-") as folder:
            with Path(folder, "new").open("wb") as file:
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.writestr("state.json", json.dumps(about))
                    archive.writestr("cells", cells.astype("<i8").tobytes())
                    for number, frame in enumerate([*frames, *extra.values()]):
                        frame.write_parquet(buffer := io.BytesIO())
                        archive.writestr(f"{number}.parquet", buffer.getvalue())
                file.flush()
                os.fsync(file.fileno())
            Path(folder, "new").replace(target)
    except OSError as error:
        raise DataError(f"Cannot write the checkpoint {path}: {error.strerror}.") from None


def read(
    path: str | os.PathLike[str], predicates: Mapping[str, Predicate]
) -> tuple[State, list[Any], dict[str, pl.DataFrame]]:
    """The state, what its sinks were, and the extra frames."""
    try:
        with zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read("state.json"))
            if (about["format"], about["version"]) != (FORMAT, VERSION):
                raise DataError(f"{path} has format version {about['version']}; this cerlab reads {VERSION}. Upgrade.")
            cells = np.frombuffer(archive.read("cells"), "<i8").astype(np.int64)
            count = about["frames"]
            frames = [pl.read_parquet(archive.read(f"{at}.parquet")) for at in range(count + len(about["extra"]))]
        if missing := set(about["predicates"]) - set(predicates):
            raise DataError(f"The rules in {path} use Python predicates. Give {sorted(missing)} in predicates=.")
        state = restored(about, cells, frames, Rules.of([tuple(source) for source in about["rules"]], predicates))
        return state, about["sinks"], dict(zip(about["extra"], frames[count:], strict=True))
    except OSError as error:
        raise DataError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{path} is not a monitor's checkpoint, or is damaged ({error}).") from None


def _by_name(rules: Rules) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for node in rules.nodes:
        name = f"{node.kind} {node!r}"
        while name in nodes:
            name += "'"
        nodes[name] = node
    return nodes


def _to_json(term: Term) -> object:
    return [term.name, *map(_to_json, term.args)] if isinstance(term, Compound) else term


def _from_json(stored: Any) -> Term:
    return Compound(stored[0], map(_from_json, stored[1:])) if isinstance(stored, list) else stored
