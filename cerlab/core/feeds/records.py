"""Records as a live source gives them, and the report of those that a feed has set aside."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import CerlabError, DataError, counted, warn
from cerlab.core.time import parse_time

KEPT_RECORDS = 10_000  # How many late, refused or held records of a feed stay readable.
TIME_FIELDS = ("time", "start", "peak", "end")
_LONGEST_TEXT = 2_000  # Of a record in the report. A source may send anything.
_FEW_CULPRITS = 100  # Each costs some attempts, so a fault of the rules must not be blamed on every record in turn.
_HELD = "No other records bear out its time yet, so it waits for them."

Mask: TypeAlias = NDArray[np.bool_]


class Unreadable(NamedTuple):
    """Stands for a line or message that is no record, so that the feed reports it."""

    text: str
    reason: str


Record: TypeAlias = Mapping[str, Any]
Records: TypeAlias = Frame | Record | Sequence[Record | Unreadable]


@dataclass(frozen=True)
class SetAside:
    """The latest records that a feed could not use, each as text with the reason, and the `count` of all."""

    latest: Sequence[Unreadable] = ()
    count: int = 0

    def plus(self, refused: Sequence[Unreadable]) -> "SetAside":
        """With these further records."""
        if not refused:
            return self
        more = [Unreadable(_printable(text), _printable(reason)) for text, reason in refused]
        return SetAside([*self.latest, *more][-KEPT_RECORDS:], self.count + len(more))

    def warn_since(self, earlier: "SetAside") -> None:
        """Warns of the records that the `earlier` report lacked."""
        if self.count > earlier.count:
            more = counted(self.count - earlier.count, "record")
            warn(f"Set {more} aside, which the feed's .set_aside lists. {self.latest[-1].reason}")

    def table(self, held: Iterable[str] = ()) -> pl.DataFrame:
        """What a feed's `set_aside` gives: these records, and then those that are `held` until their time comes."""
        rows = [(*refused, False) for refused in self.latest] + [(record, _HELD, True) for record in held]
        return pl.DataFrame(rows, {"record": pl.String, "reason": pl.String, "held": pl.Boolean}, orient="row")

    def to_json(self) -> dict[str, Any]:
        """For a checkpoint."""
        return {"latest": self.latest, "count": self.count}

    @staticmethod
    def from_json(stored: Mapping[str, Any] | None) -> "SetAside":
        """From a checkpoint. An older one has none."""
        return SetAside([Unreadable(*each) for each in stored["latest"]], stored["count"]) if stored else SetAside()


class Sifted(NamedTuple):
    """The records that a feed has accepted, in their order, and those that it has refused."""

    accepted: list[Record]
    refused: list[Unreadable]


def sift(records: Records, push: Callable[[list[Record]], object]) -> Sifted:
    """Pushes the records in their order, in as few batches as the bad ones allow.

    `push` must take a batch whole, or raise a `CerlabError` and change nothing.
    """
    refused, readable = [], []
    for record in _listed(records):
        if isinstance(record, Unreadable):
            refused.append(record)
        elif isinstance(record, Mapping) and all(isinstance(field, str) for field in record):
            readable.append(record)
        else:
            refused.append(Unreadable(as_text(record), "A record must be an object of named fields."))
    failures = dict(_failures(range(len(readable)), lambda rows: push(readable[rows.start : rows.stop]), CerlabError))
    refused += [Unreadable(as_text(readable[row]), str(error)) for row, error in failures.items()]
    return Sifted([record for row, record in enumerate(readable) if row not in failures], refused)


def culprits(count: int, attempt: Callable[[Mask], object], fault: type[CerlabError]) -> dict[int, str]:
    """Which of so many records make a step raise that `fault`, each with the reason. Earlier records are spared.

    `attempt` tries the step with just the records that its mask marks, and changes nothing. The fault is raised if it
    is not that of some records: if the step fails with none of them, or with most of many.
    """
    kept, found = np.zeros(count, np.bool_), {}

    def with_more(rows: range) -> None:
        tried = kept.copy()
        tried[rows.start : rows.stop] = True
        attempt(tried)
        kept[:] = tried

    attempt(kept)
    for row, error in _failures(range(count), with_more, fault):
        found[row] = str(error)
        if len(found) > max(_FEW_CULPRITS, row / 2):
            raise error
    return found


def _failures(
    rows: range, attempt: Callable[[range], object], fault: type[CerlabError]
) -> Iterator[tuple[int, CerlabError]]:
    """Attempts the rows in order, and halves what fails, down to the single rows that do."""
    try:
        if rows:
            attempt(rows)
    except fault as error:
        if len(rows) == 1:
            yield rows.start, error
        else:
            yield from _failures(rows[: len(rows) // 2], attempt, fault)
            yield from _failures(rows[len(rows) // 2 :], attempt, fault)


def _listed(records: Records) -> Sequence[object]:
    if isinstance(records, Mapping | Unreadable):
        return [records]
    return records if isinstance(records, list | tuple) else to_frame(records, "What is no list of records").to_dicts()


def split_by(records: Iterable[Record], field: str, known: Collection[str]) -> dict[str, list[Record]]:
    """The records by the name in that field, which they lose. If just one name is `known`, they need not give it."""
    default = next(iter(known)) if len(known) == 1 else None
    by_name: dict[str, list[Record]] = {}
    for record in records:
        rest = dict(record)
        name = rest.pop(field, default)
        if not isinstance(name, str):
            raise DataError(f"A record needs the field {field!r}, with one of: {', '.join(sorted(known))}.")
        by_name.setdefault(name, []).append(rest)
    return by_name


def with_ends(records: Sequence[Record]) -> Sequence[Record]:
    """A record with no `end` is an instant. Among others that have one its end would be null, and so still open."""
    if not any("end" in record for record in records):
        return records
    return [{**record, "end": record.get("end", record.get("time", record.get("start")))} for record in records]


def to_table(records: Sequence[Record], times: Collection[str] = TIME_FIELDS) -> pl.DataFrame:
    """A frame with a column for each field. Text in the fields of `times` is read as ISO timestamps or as durations."""
    columns = []
    for field in dict.fromkeys(field for record in records for field in record):
        values = [record.get(field) for record in records]
        if field in times:
            values = [_time(value, field) for value in values]
        columns.append(_column(field, values))
    if not columns:
        raise DataError("A record needs some fields, such as its time.")
    return pl.DataFrame(columns)


def _time(value: object, field: str) -> object:
    with suppress(ValueError):
        if not isinstance(value, Mapping | list | bool):
            return parse_time(value, field) if isinstance(value, str) else value
    raise DataError(f"{field} must be a number or text like '2026-01-31T08:00:00Z'; got {value!r}.")


def _column(field: str, values: list[Any]) -> pl.Series:
    """Polars would quietly turn values of several kinds into one, and 7 beside "a" into "7"."""
    if len({_kind(value) for value in values if value is not None}) > 1:
        raise DataError(f"The field {field!r} holds values of different kinds.")
    has_decimals = any(isinstance(value, float) for value in values)
    try:
        return pl.Series(field, values, pl.Float64 if has_decimals else None)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise DataError(f"The field {field!r} cannot be read ({str(error).splitlines()[0]}).") from None


def _kind(value: object) -> object:
    if isinstance(value, datetime):
        return datetime, value.tzinfo is None
    return Real if isinstance(value, Real) and not isinstance(value, bool) else type(value)


def as_text(record: object) -> str:
    """A record as the report shows it: in JSON, as far as it has a form there."""
    try:
        return json.dumps(record, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError):
        return repr(record)


def _plain(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def _printable(text: str) -> str:
    """JSON can spell half a character, which no frame can hold."""
    return text[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()
