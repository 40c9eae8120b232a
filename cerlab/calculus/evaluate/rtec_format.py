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
from cerlab.calculus.language.parser import NUMBER, number
from cerlab.calculus.language.program import is_pair
from cerlab.calculus.language.terms import arguments, signature
from cerlab.core.errors import DataError, SourceError
from cerlab.core.files import Files, find_files, read_text
from cerlab.core.time import Clock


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
    nodes |= {node.name: node for node in rules.nodes if node.is_input}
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
    name, widths = lines["name"][0], lines["fields"].list.len()
    width: int = widths[0]
    is_fluent = node is not None and node.space == "fluent"
    arity = node.arity if node else width - 3
    lasting = is_fluent and width == arity + 5
    form = f"{name}|arrival|{'from|to' if lasting else 'time'}{'|value' * is_fluent}{'|argument' * arity}"
    _refuse(lines, widths != form.count("|") + 1, f"The {'rules ask' if node else 'first such line asks'} for {form}.")

    def field(at: int) -> pl.Series:
        return lines["fields"].list.get(at)

    times = []
    for at in (1, 3, 2) if lasting else (1, 2):
        column = field(at).cast(pl.Int64, strict=False)
        unended = (field(at) == "inf") & (at == 3)
        _refuse(lines, column.is_null() & ~unended, f"Field {at + 1} is a time, so it must be an integer.")
        times.append(Timing().encode(column, repr(name)))
    if lasting:
        _refuse(lines, pl.Series(times[1] < times[2]), "This interval ends before it starts.")
    labels: list[str] = []
    for at in range(arity):
        position = Position("fluent" if is_fluent else "event", name, arity + is_fluent, at)
        text = label(rules.argument_types.variable_names.get(position), at)
        labels.append(label(None, at) if text in (*labels, "time", "arrival", "start", "end", "value") else text)
    columns = [_cells(field(at), symbols) for at in [*range(width - arity, width), *[width - arity - 1] * is_fluent]]
    # A column of both text and numbers has no one type, and neither has one of integers and decimals.
    schema = {text: dtype for text, (_, dtype) in zip([*labels, "value"], columns, strict=False)}
    return Input(schema, Table([*(cells for cells, _ in columns), *times]).by_time(), lasting, has_arrival=True)


def _cells(texts: pl.Series, symbols: Symbols) -> tuple[Cells, pl.DataType]:
    """Each field as the number it spells, or else as text."""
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
