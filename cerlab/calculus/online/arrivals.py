"""A live source's records, each a dict with the name of its event, as a monitor's frames."""

from collections.abc import Collection, Sequence

import polars as pl

from cerlab.calculus.online.state import State
from cerlab.core.feeds import Record, split_by, to_table
from cerlab.core.feeds.records import TIME_FIELDS
from cerlab.core.intervals import Ints
from cerlab.core.time import Time

NAME = "event"


def frames(records: Sequence[Record], state: State) -> dict[str, pl.DataFrame]:
    """A frame for each name. JSON's fields have no order, so they take that of the name's first record."""
    by_name = {}
    for name, own in split_by(records, NAME, _inputs(state)).items():
        frame = to_table(own)
        if state.timing.clock.kind == "decimal":  # JSON writes the time 1.0 as 1.
            frame = frame.cast({pl.selectors.by_name(TIME_FIELDS, require_all=False) & pl.selectors.integer(): float})
        known = state.forms[name].schema if name in state.forms else {}
        is_alike = set(known) <= set(frame.columns)
        by_name[name] = (
            frame[[*known, *(field for field in frame.columns if field not in known)]] if is_alike else frame
        )
    return by_name


def times(records: Sequence[Record], state: State) -> Ints:
    """The times of records that have been pushed, in ticks of the monitor's clock."""
    table = to_table([{"time": record.get("time", record.get("start"))} for record in records])
    return state.timing.clock.encode(table["time"], "A record").to_numpy()


def entities(records: Sequence[Record], state: State) -> pl.Series:
    """The first argument of each record that has been pushed, as text."""
    only = next(iter(_inputs(state)), "")
    firsts = {name: next(iter(form.schema), "") for name, form in state.forms.items()}
    values = (record.get(firsts.get(record.get(NAME, only), "")) for record in records)
    return pl.Series([str(value).removesuffix(".0") for value in values])


def query_time(ticks: int, state: State) -> Time:
    """A time in ticks of the monitor's clock as `advance` takes it, and no earlier than the last query."""
    timing = state.timing
    inside = ticks * timing.per_unit // timing.clock.per_unit
    time = timing.time(inside if state.now is None else max(inside, state.now))
    assert time is not None
    return time


def _inputs(state: State) -> Collection[str]:
    rules = state.background.rules
    return {*rules.input_events, *rules.input_fluents}
