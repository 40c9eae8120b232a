"""Which of a watch's mappings the pushed rows belong to."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.ontology.readings.validation import Rows, Validator, as_records

Pushed: TypeAlias = Rows | Sequence[Frame | None]

NUMBER = "mapping"  # The field by which a record may name its mapping.


def shared_out(rows: Pushed, validators: Sequence[Validator]) -> dict[int, Rows]:
    """The rows of each mapping that gets some, by its number."""
    given: Any = list(rows) if isinstance(rows, tuple) else rows
    if isinstance(given, list) and any(hasattr(own, "columns") for own in given):
        if len(given) != len(validators):
            raise DataError(f"A list of frames needs one, or None, for each of the {len(validators)} mappings.")
        return {number: own for number, own in enumerate(given) if own is not None}
    if len(validators) == 1:
        return {0: given}
    if isinstance(given, dict | list):
        return _shared_records(as_records(given, [own.mapping.time for own in validators]), validators)
    frame = to_frame(given, "The table of readings")
    fitting = [number for number, own in enumerate(validators) if set(own.columns) <= set(frame.columns)]
    return dict.fromkeys(_checked(fitting, validators, frame.columns), frame)


def _shared_records(records: list[dict[str, Any]], validators: Sequence[Validator]) -> dict[int, Rows]:
    shares: dict[int, list[dict[str, Any]]] = {}
    tables = [set(own.table.columns) for own in validators]
    known = set[str]().union(*tables)
    for record in records:
        for name in record.keys() - known - {NUMBER}:
            raise DataError(f"No mapping's table has the column {name!r}.{did_you_mean(str(name), known)}")
        fitting = [number for number, own in enumerate(validators) if own.could_read(record)]
        if NUMBER in record.keys() - known:
            fitting = [number for number in fitting if record[NUMBER] in (number, str(number))]
        for number in _checked(fitting, validators, list(record)):
            shares.setdefault(number, []).append({name: record[name] for name in tables[number] & record.keys()})
    return dict(shares)


def _checked(fitting: list[int], validators: Sequence[Validator], columns: list[str]) -> list[int]:
    """Rows may go to several mappings, but none of their cells can be a reading of two."""
    if not fitting:
        raise DataError(f"Rows with the columns {', '.join(columns)} fit none of the watch's mappings.")
    read = pl.Series([name for number in fitting for name in validators[number].value_columns if name in columns])
    if len(fitting) > 1 and read.is_duplicated().any():
        raise DataError(
            f"These rows fit the mappings {' and '.join(map(str, fitting))}. Push a list with a frame or None for "
            f"each mapping, or give each record the field {NUMBER!r} with the number of its own."
        )
    return fitting
