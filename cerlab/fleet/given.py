"""The user's own events that a monitor holds beside its fixes. The limit of an old episode may rest on them."""

import polars as pl

from cerlab.calculus import Events
from cerlab.fleet.fixes import micros


def updated(held: pl.DataFrame | None, batch: pl.DataFrame, *, withdrawn: bool) -> pl.DataFrame:
    """The events of one name after a `batch`, which is added to those `held` or else `withdrawn` from them."""
    batch = Events({"batch": batch})["batch"].drop("arrival", strict=False)
    if "time" not in batch.columns:  # The rules themselves keep the intervals of a fluent.
        return batch.clear()
    if held is None or held.is_empty():
        return batch.clear() if withdrawn else batch
    if batch.is_empty():
        return held
    batch = batch.with_columns(pl.col("time").cast(held.schema["time"]))
    batch.columns = held.columns  # Arguments go by their place.
    both = pl.concat([held, batch], how="vertical_relaxed")
    return both.head(len(held)).join(both.tail(len(batch)), on=both.columns, how="anti") if withdrawn else both


def since(held: pl.DataFrame, oldest: int) -> pl.DataFrame:
    """Those of the events `held` that happened at the microsecond `oldest` or later."""
    return held.filter(micros(held) >= oldest).rechunk() if len(held) else held
