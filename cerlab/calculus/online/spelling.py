"""Rules tell 7 from 7.0 and "7", but a source does not. A monitor spells each value as the first batch did."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import SMALL, Cells, Symbols, from_floats, is_integer, to_floats
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.evaluate.kinds import kind_of
from cerlab.calculus.online.state import State
from cerlab.core.columns import Frame


def respelled(frames: Mapping[str, Frame], state: State) -> Events:
    """A batch with its whole numbers of the kind that their columns had before, and its entities likewise."""
    symbols = state.background.symbols
    events = as_events(frames, symbols, state.clock_of_numbers)
    inputs = dict(events.inputs)
    for name, given in events.inputs.items():
        if given.table.size and given.schema:
            known = state.forms.get(name)
            inputs[name] = _like(
                given, list(known.schema.values()) if known else _partner(name, events, state), symbols
            )
    return Events.of(inputs, symbols, events.clock)


def _partner(name: str, events: Events, state: State) -> list[pl.DataType]:
    """For a name's first batch, the type of the earlier records' entities that the rules match its own with."""
    background = state.background
    columns = background.columns(Events.of(state.forms | {name: events.inputs[name]}, events.symbols, events.clock))
    entities = [at for at in columns if at.name == name and at.column == 0 and at.space != "fact"]
    linked = {at for entity in entities for at in background.rules.argument_types[entity]}
    types = [column.dtype for at, column in columns.items() if at in linked and at.name in state.forms]
    return types[:1] if len({kind_of(dtype) for dtype in types}) == 1 else []


def _like(given: Input, known: list[pl.DataType], symbols: Symbols) -> Input:
    schema, columns = dict(given.schema), list(given.table.columns)
    for at, ((label, dtype), wanted) in enumerate(zip(given.schema.items(), known, strict=False)):
        is_plain = all(each.is_numeric() or each in (pl.String, pl.Categorical, pl.Enum) for each in (dtype, wanted))
        if not is_plain or kind_of(dtype) == kind_of(wanted):
            continue
        cells = None
        if dtype.is_numeric() and wanted.is_numeric():
            cells = _as_numbers(columns[at], wanted)
        elif at == 0:
            cells = _as_entities(columns[at], wanted, symbols)
        if cells is not None:
            columns[at], schema[label] = cells, wanted
    if schema == given.schema:
        return given
    return replace(given, schema=schema, table=Table(columns).by_time())


def _as_numbers(cells: Cells, wanted: pl.DataType) -> Cells:
    """Each whole number of that kind. Fractions, and integers that no decimal holds, stay as they are."""
    numbers = to_floats(cells)
    if kind_of(wanted) == "decimals":
        return np.where(is_integer(cells), from_floats(numbers), cells)
    is_whole = (numbers == np.floor(numbers)) & (abs(numbers) < SMALL)
    return np.where(is_whole, np.where(is_whole, numbers, 0).astype(np.int64), cells)


def _as_entities(cells: Cells, wanted: pl.DataType, symbols: Symbols) -> Cells | None:
    """Whole numbers as text, or the other way, unless that would not lead back: "007" is not 7."""
    if not wanted.is_numeric():
        numbers = symbols.decode(_as_numbers(cells, pl.Int64()))
        return symbols.encode(numbers.cast(pl.String)) if numbers.dtype.is_integer() else None
    texts = symbols.decode(cells).cast(pl.String)
    numbers = texts.cast(pl.Int64, strict=False)
    return _as_numbers(symbols.encode(numbers), wanted) if numbers.cast(pl.String).equals(texts) else None
