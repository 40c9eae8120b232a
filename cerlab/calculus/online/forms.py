"""The columns of each name's records, which all batches of a feed must share."""

from collections.abc import Collection, Mapping

import polars as pl

from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.kinds import kind_of
from cerlab.core.errors import DataError, nearest, warn


def form_of(
    name: str, given: Input, forms: Mapping[str, Input], named: Collection[str], background: Background, timing: Timing
) -> Input:
    """An empty input with the columns of the batch, once they are found to fit the rules and earlier batches.

    `forms` are those of the earlier batches, and `named` are all the names that were pushed before.
    """
    known = forms.get(name)
    if known and (known.schema, known.lasting) == (given.schema, given.lasting):
        return known
    if known and not _is_alike(known, given):
        raise DataError(f"The columns of {name!r} are {given.schema}, but earlier they were {known.schema}.")
    doubts: list[str] = [*background.check(Events.of({name: given}, background.symbols, timing.clock), forms)]
    for node, goal in background.rules.mentions.items():
        if node.name == name:
            records.read(node, given, goal.place, timing, background.symbols)
    read = {node.name for node in background.rules.mentions}
    meant = None if name in read or known else nearest(name, read - set(named))
    if meant:
        doubts.append(f"No rule reads {name!r}. Did you mean {meant!r}?")
    for doubt in doubts:
        warn(doubt)
    return given.holding(Table.empty(given.records.width))


def _is_alike(known: Input, given: Input) -> bool:
    """Whether a batch has text and numbers in the same columns as those before."""
    before, now = known.schema, given.schema
    is_shuffled = list(now) != list(before) and set(now) == set(before)
    if is_shuffled or len(now) != len(before) or known.lasting != given.lasting:
        return False
    is_mixed = pl.Null in (*now.values(), *before.values())
    texts = [[kind_of(dtype) == "text" for dtype in schema.values()] for schema in (before, now)]
    return is_mixed or texts[0] == texts[1]
