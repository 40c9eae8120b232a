"""A source's records in the shape that the feed takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from cerlab.calculus.evaluate.signals import ONLY_ENTITY
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.feeds import Record, Unreadable
from cerlab.core.feeds.records import as_text
from cerlab.live.parsing import Outcome

Prepare: TypeAlias = Callable[[dict[str, Any]], Record | list[Record] | None]


def prepared(outcomes: Iterable[Outcome], prepare: Prepare) -> Iterator[Outcome]:
    """The records after `prepare`, which gives one, several or none for each. One on which it fails is unreadable."""
    for outcome in outcomes:
        try:
            made = outcome if isinstance(outcome, Unreadable) else prepare(dict(outcome))
        except Exception as error:
            made = Unreadable(as_text(outcome), f"It cannot be prepared: {type(error).__name__}: {error}")
        if made is not None:
            yield from made if isinstance(made, list) else [made]


def as_signals(by: str | Literal[False]) -> Prepare:
    """Makes an event of each reading in a record, as `cerlab.signals` does with a table."""

    def signals(record: Mapping[str, Any]) -> list[Record]:
        if by and by not in record:
            raise DataError(f"The record has no field {by!r}.{did_you_mean(by, record)}")
        shared = {"time": record["time"], "entity": record[by] if by else ONLY_ENTITY}
        readings = {name: value for name, value in record.items() if name not in ("time", by, "arrival")}
        known = {name: value for name, value in readings.items() if value is not None and value == value}  # Not NaN.
        return [
            {"event": name, **shared, "value": value} for name, value in known.items() if not isinstance(value, list)
        ]

    return signals
