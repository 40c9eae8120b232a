"""Records, as dictionaries that may be nested, to a sheet's cells."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from cerlab.readers.tables.names import rank
from cerlab.readers.tables.sheet import MAX_CELLS, MAX_COLUMNS, ROW, Sheet

Record = dict[str, Any]
_OF_EACH_RECORD = ("time", "end", "speed", "heading", "fuel")


def flat(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values under dotted names; {"value": 3, "unit": "m"} is one value."""
    for key, value in record.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif "value" in value and value.keys() <= {"value", "unit"}:
            yield prefix + key + (f" [{value['unit']}]" if value.get("unit") else ""), value["value"]
        else:
            yield from flat(value, prefix if key == "properties" else f"{prefix}{key}.")


def fill(sheet: Sheet, records: list[Record], rows: Sequence[int] | None = None) -> None:
    """Give the sheet a column for each key of the flat `records`, whose numbers in the file are `rows`."""
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise sheet.error("there are no records in it.")
    sheet.limit(len(names), MAX_COLUMNS, "columns")
    sheet.limit(len(names) * len(records), MAX_CELLS, "cells")
    numbers = pl.Series(ROW, rows or range(1, len(records) + 1), pl.UInt32)
    sheet.frame = pl.DataFrame([numbers, *(_column(name, [record.get(name) for record in records]) for name in names)])
    sheet.typed = True


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    if kinds in ({float}, {bool}, {datetime}) or (kinds == {int} and all(abs(value or 0) < 2**63 for value in values)):
        return pl.Series(name, values)
    text = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    ]
    return pl.Series(name, text, pl.String)


def owners_of(owners: list[Record]) -> list[Record]:
    """Of what is said about each group of records, that which tells the groups apart, or tells whose they are.

    A group's own times and speeds are left out, as they would be taken for those of its records.
    """
    keys = dict.fromkeys(key for owner in owners for key in owner)
    differing = [key for key in keys if any(owner.get(key) != owners[0].get(key) for owner in owners)]
    kept = {key for key in differing if not any(rank(key, role) for role in _OF_EACH_RECORD)}
    kept |= {key for key in keys if rank(key, "vehicle")}
    return [{key: value for key, value in owner.items() if key in kept} for owner in owners]


def name_vehicles(sheet: Sheet) -> None:
    """Tracks (`part`) that run at the same time are different vehicles; otherwise they are one device's trips."""
    if {"part", "time"} <= set(sheet.columns):
        tracks = sheet.frame.drop_nulls("time").group_by("part")
        spans = tracks.agg(first=pl.min("time"), last=pl.max("time")).sort("first")
        if (spans["first"] < spans["last"].shift()).any():
            sheet.frame = sheet.frame.rename({"part": "vehicle"})
