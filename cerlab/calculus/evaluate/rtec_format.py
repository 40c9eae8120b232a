"""RTEC's stream files: name|arrival|time|argument|..., a record on each line."""

from pathlib import Path

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import Cells, Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.argument_types import Position
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.output import label
from cerlab.calculus.language.literals import NUMBER, number
from cerlab.calculus.language.program import is_pair
from cerlab.calculus.language.terms import arguments, signature
from cerlab.core.errors import DataError, SourceError
from cerlab.core.files import Files, find_files, read_text
from cerlab.core.time import Clock

# The fields of a record before its arguments.
_EVENT = ("name", "arrival", "time")
_POINT = ("name", "arrival", "time", "value")
_INTERVAL = ("name", "arrival", "from", "to", "value")


def read_rtec(path: Files, rules: Rules) -> Events:
    """Events from stream files in RTEC's format: name|arrival|time|argument|...

    Args:
        path: A file, a pattern or a list of them.
        rules: They tell which names are fluents, and name the columns.

    Returns:
        The records by name, with integer times, ready for `recognize` or `replay`.
    """
    if not isinstance(rules, Rules):
        raise DataError(f"read_rtec takes the path and then Rules, not {type(rules).__name__}.")
    lines = pl.concat([_lines(file) for file in find_files(path)]).with_columns(name=pl.col("fields").list.first())
    declared = dict(signature(arguments(term)[0]) for term in rules.program.declared if is_pair(term))
    nodes = {name: Node("input fluent", name, arity) for name, arity in declared.items()}
    nodes |= {node.name: node for node in rules.nodes if node.is_input and not node.takes_any_form}
    symbols = Symbols()
    groups = lines.partition_by("name", as_dict=True)
    inputs = {name: _input(group, nodes.get(name), rules, symbols) for (name,), group in groups.items()}
    return Events.of(inputs, symbols, Clock())


def _lines(path: Path) -> pl.DataFrame:
    text = read_text(path)
    lines = pl.DataFrame({"text": text.split("\n")}).with_row_index("line", 1).with_columns(file=pl.lit(path.name))
    fields = pl.col("text").str.strip_chars().str.strip_chars_end("|").str.split("|")
    unquoted = pl.element().str.strip_chars().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True)
    lines = lines.with_columns(fields=fields.list.eval(unquoted))
    lines = lines.filter(pl.col("fields").list.join("") != "")
    _refuse(lines, lines["fields"].list.len() < 3, "A record is name|arrival|time|argument|..., split by |.")
    blank = lines["fields"].list.contains("")
    _refuse(lines, blank, "A field of this record is empty. Fill it in, or remove the line.")
    return lines


def _refuse(lines: pl.DataFrame, faulty: pl.Series, problem: str) -> None:
    if faulty.any():
        row = lines.filter(faulty).row(0, named=True)
        raise SourceError(problem, row["file"], row["line"], 0, row["text"])


def _input(lines: pl.DataFrame, node: Node | None, rules: Rules, symbols: Symbols) -> Input:
    """The records of one name. If the rules do not know it, its first line tells how many arguments it has."""
    name, widths = lines["name"][0], lines["fields"].list.len()
    is_fluent = node is not None and node.space == "fluent"
    arity = node.arity if node else widths[0] - len(_EVENT)
    lasting = is_fluent and widths[0] == len(_INTERVAL) + arity
    layout: tuple[str, ...] = _EVENT
    if is_fluent:
        layout = _INTERVAL if lasting else _POINT
    form = "|".join([name, *layout[1:], *["argument"] * arity])
    _refuse(lines, widths != len(layout) + arity, f"The {'rules ask' if node else 'first such line asks'} for {form}.")

    order = ("arrival", "to", "from") if lasting else ("arrival", "time")
    times = {heading: _times(lines, layout.index(heading), may_be_open=heading == "to") for heading in order}
    if lasting:
        _refuse(lines, pl.Series(times["to"] < times["from"]), "This interval ends before it starts.")
    fields = {text: len(layout) + at for at, text in enumerate(_labels(name, arity, is_fluent, rules))}
    if is_fluent:
        fields["value"] = layout.index("value")
    columns = {text: _cells(lines["fields"].list.get(at), symbols) for text, at in fields.items()}
    schema = {text: dtype for text, (_, dtype) in columns.items()}
    table = Table([*(cells for cells, _ in columns.values()), *times.values()])
    return Input(schema, table.by_time(), lasting, has_arrival=True)


def _times(lines: pl.DataFrame, at: int, *, may_be_open: bool) -> Cells:
    texts = lines["fields"].list.get(at)
    column = texts.cast(pl.Int64, strict=False)
    is_wrong = column.is_null() & (texts != "inf") if may_be_open else column.is_null()
    _refuse(lines, is_wrong, f"Field {at + 1} is a time, so it must be an integer.")
    return Timing().encode(column, repr(lines["name"][0]))


def _labels(name: str, arity: int, is_fluent: bool, rules: Rules) -> list[str]:
    """Column names for the arguments, from the variables that the rules write there."""
    labels: list[str] = []
    for at in range(arity):
        position = Position("fluent", name, arity + 1, at) if is_fluent else Position("event", name, arity, at)
        text = label(rules.argument_types.variable_names.get(position), at)
        labels.append(label(None, at) if text in (*labels, "time", "arrival", "start", "end", "value") else text)
    return labels


def _cells(texts: pl.Series, symbols: Symbols) -> tuple[Cells, pl.DataType]:
    """Each field as the number it spells, or else as text, and the column's type: Null if it holds several."""
    numeric = texts.str.contains(f"^{NUMBER}$") & ~texts.str.contains(r"^[+-]?0\d")
    whole = numeric & ~texts.str.contains(r"[.eE]")
    long = whole & (texts.str.len_bytes() > 18)
    cells, kinds = np.empty(len(texts), np.int64), set[pl.DataType]()
    for chosen, dtype in ((~numeric, pl.String()), (whole & ~long, pl.Int64()), (numeric & ~whole, pl.Float64())):
        if chosen.any():
            cells[chosen.to_numpy()] = symbols.encode(texts.filter(chosen).cast(dtype))
            kinds.add(dtype)
    cells[long.to_numpy()] = symbols.cells(map(number, texts.filter(long)))
    return cells, kinds.pop() if len(kinds) == 1 and not long.any() else pl.Null()
