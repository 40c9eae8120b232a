"""Which event began each episode."""

import numpy as np
import polars as pl

from cerlab.calculus import Events, Result
from cerlab.calculus.columns.timing import Timing
from cerlab.geo.sphere import Array

_UNMARKED = {"atZone", "nearBegins", "postedLimit"}  # They would only repeat what an outline or a ring shows.


def triggers(table: pl.DataFrame, result: Result) -> pl.Series:
    """For each episode of a `table`, the rarest event of the `result` that can begin it and happened just then."""
    inputs, timing = result.inputs, result.run.timing
    starts = Timing(timing.clock).encode(table["start"], "start")
    if timing.clock.kind == "integer":  # There an episode starts one tick after its cause.
        starts = starts - timing.step
    events = {name for name, given in inputs.inputs.items() if "vehicle" in given.schema and not given.lasting}
    of_fluent = {fluent: result.rules.triggers(fluent) & (events - _UNMARKED) for fluent in result.fluents}
    fluents, marks = table["fluent"].to_numpy(), np.full(table.height, None)
    is_unmarked = np.ones(table.height, bool)
    by_name = sorted(set().union(*of_fluent.values()), reverse=True)
    for event in sorted(by_name, key=lambda name: inputs.inputs[name].table.size):
        may_begin = np.isin(fluents, [fluent for fluent in of_fluent if event in of_fluent[fluent]])
        rows = np.flatnonzero(may_begin & is_unmarked)
        rows = rows[_happened(inputs, event, table["vehicle"].gather(rows), starts[rows])]
        marks[rows], is_unmarked[rows] = event, False
    return pl.Series(marks.tolist(), dtype=pl.String)


def _happened(inputs: Events, event: str, vehicles: pl.Series, times: Array) -> Array:
    """The rows of the `vehicles`, given as text, to which an `event` of the `inputs` happened at their `times`."""
    given, rows = inputs.inputs[event], np.arange(len(vehicles))
    if given.schema["vehicle"].is_numeric():
        vehicles = vehicles.cast(given.schema["vehicle"], strict=False)
        vehicles, rows = vehicles.drop_nulls(), rows[vehicles.is_not_null().to_numpy()]
    records = given.table.sorted_by([list(given.schema).index("vehicle"), given.table.width - 1])
    low, high = records.seek([inputs.symbols.encode(vehicles), times[rows]], len(rows))
    return rows[low < high]
