"""The data that `cerlab run` is given: streams in RTEC's format, or tables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

import cerlab
from cerlab.calculus.evaluate.signals import ONLY_ENTITY
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.files import find_files, read_head

_RECORD = re.compile(r"\s*$|[\s|]*[^|,;\t\n]*\|\s*\"?[+-]?\d")  # No table begins with a name, a bar and a number.
_TIMES = ("time", "start", "end")


def read(
    paths: Sequence[str], rules: "cerlab.Rules", by: str | None, hints: Mapping[str, object]
) -> Mapping[str, Frame]:
    """The events in the files. `by` is the tables' column of entities, and `hints` go to `read_table`."""
    files = find_files(paths)
    streams = [file for file in files if _RECORD.match(read_head(file).decode("utf-8-sig", "replace"))]
    if streams == files:
        if by or hints:
            raise DataError(f"--by and --hint are for tables, but {files[0].name} is a stream of records.")
        return cerlab.read_rtec(files, rules)
    if streams:
        raise DataError(f"{streams[0].name} is a stream of records, and other files are tables. Give one kind.")
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for file in files:
        for name, frame in _inputs(file, cerlab.read_table(file, **hints), rules, by).items():
            parts[name].append(frame)
    return {name: _joined(name, frames) for name, frames in parts.items()}


def _inputs(file: Path, table: pl.DataFrame, rules: "cerlab.Rules", by: str | None) -> dict[str, pl.DataFrame]:
    """A file that has the name of an input holds its records. Any other has a signal in each column."""
    name, read = file.name.partition(".")[0], {*rules.input_events, *rules.input_fluents}
    if name not in read or name in table.columns:
        return cerlab.signals(table, by=by)
    if by in table.columns:
        return {name: table.select(by, pl.exclude(by))}
    is_about_nobody = rules.expansion.rules and set(table.columns) <= set(_TIMES)
    return {name: table.with_columns(entity=pl.lit(ONLY_ENTITY)) if is_about_nobody else table}


def _joined(name: str, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Integers and decimals may meet, but not numbers and text."""
    kinds = {tuple((label, dtype.is_numeric() or dtype) for label, dtype in frame.schema.items()) for frame in frames}
    if len(kinds) > 1:
        raise DataError(f"The files give {name!r} with different columns or types: {frames[0].schema} and others.")
    return pl.concat(frames, how="vertical_relaxed")
