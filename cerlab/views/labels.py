"""Labels as people type and save them, put in the terms of the result that they are for."""

import os
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from cerlab.core.columns import ANYTHING, Frame, Times, check
from cerlab.core.errors import DataError, counted, did_you_mean, warn
from cerlab.core.files import FilePath
from cerlab.core.results import BaseResult
from cerlab.core.time import Clock
from cerlab.readers import read_table
from cerlab.views.arguments import frame_of, is_text
from cerlab.views.axis import in_one_type
from cerlab.views.pairing import as_text

Labels: TypeAlias = BaseResult | Frame | FilePath


def labels_for(result: object, given: object) -> BaseResult | pl.DataFrame:
    """The labels that were `given`, with `start` and `end`, and the other columns that the `result` can supply."""
    if isinstance(given, BaseResult):
        return given
    labels = _table(given)
    if not isinstance(result, BaseResult):
        return labels
    _check_clock(labels, result)
    arguments = _arguments(result)
    labels = _with_fluent(_spelt_as(labels, ["fluent", *arguments]), result)
    return labels if "args" in labels.columns else _with_sole_entities(labels, arguments)


def _table(given: object) -> pl.DataFrame:
    """The readers find the columns of times under other names, and parse them if they are text."""
    labels = read_table(given) if isinstance(given, str | os.PathLike) else frame_of(given, "labels")
    labels = labels.filter(~pl.all_horizontal(True, pl.all().is_null()))  # A spreadsheet's empty rows.
    times = labels.select(cs.by_name("start", "end", require_all=False))
    has_text = any(is_text(column.dtype) and column.count() for column in times)
    if len(labels) and (has_text or not {"start", "time"} & set(labels.columns)):
        labels = read_table(labels)
    check(labels, "labels", end=ANYTHING)  # A misspelt `end` must not make instants of them.
    return labels


def _check_clock(labels: pl.DataFrame, result: BaseResult) -> None:
    starts = labels["start" if "start" in labels.columns else "end"]
    if result.start is None or not starts.count():
        return
    own, wanted = Clock.of(starts, "labels: start"), Clock.of(result.intervals["start"], "start")
    if own.is_comparable(wanted):
        return
    advice = "Convert the labels' times."
    if own.kind == wanted.kind:
        lacking = "labels" if wanted.zone else "data"
        advice = f"Say in which zone the {lacking} were written, with cerlab.read_table({lacking}, zone=...)."
    raise DataError(f"The labels have {own}, but the result has {wanted}. {advice}")


def _arguments(result: BaseResult) -> dict[str, set[str]]:
    """For each argument column of the result's fluents, the entities that it is known to have."""
    known: dict[str, set[str]] = {}
    for fluent in result.counts().keys() & set(result.fluents):  # Of a large catalog, only those that were found.
        episodes = result[fluent]
        for place, column in enumerate(episodes.columns[: episodes.columns.index("value")]):
            names = known.setdefault(column, set())
            names.update(result.intervals.filter(fluent=fluent)["args"].list.get(place).drop_nulls().unique())
            names.update(result.traced if place == 0 else [])
    return known


def _plain(name: str) -> str:
    return name.strip().casefold()


def _spelt_as(labels: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """A heading such as "Vehicle" is the column `vehicle`."""
    headings = {_plain(heading): heading for heading in labels.columns}
    missing = [column for column in columns if column not in labels.columns and _plain(column) in headings]
    return labels.rename({headings[_plain(column)]: column for column in missing})


def _with_fluent(labels: pl.DataFrame, result: BaseResult) -> pl.DataFrame:
    """The fluent is in the column that names most of the result's, whatever that is called, and in whichever case."""
    spellings = {_plain(name): name for name in result.fluents} | {name: name for name in result.fluents}

    def fluents_in(column: pl.Series) -> pl.Series:
        texts = column.cast(pl.String)
        spelt = {text: spellings.get(text, spellings.get(_plain(text), text)) for text in texts.drop_nulls().unique()}
        return texts.replace(spelt)

    if "fluent" in labels.columns:
        return labels.with_columns(fluents_in(labels["fluent"]))
    texts = [fluents_in(column) for column in labels if is_text(column.dtype)]
    best = max(texts, key=lambda column: column.is_in(result.fluents).sum(), default=None)
    if best is None or not best.is_in(result.fluents).any():
        return labels
    return labels.with_columns(fluent=best)


def _with_sole_entities(labels: pl.DataFrame, arguments: dict[str, set[str]]) -> pl.DataFrame:
    """Labels need not say whose they are if there is only one home, barrier or vehicle."""
    sole = {column: min(names) for column, names in arguments.items() if len(names) == 1}
    return labels.with_columns(pl.lit(sole[column]).alias(column) for column in sole if column not in labels.columns)


def warn_of_doubts(result: object, labels: BaseResult | pl.DataFrame) -> None:
    """Warns of `labels` that will lower the score however good the `result` is."""
    if not isinstance(result, BaseResult) or isinstance(labels, BaseResult) or "start" not in labels.columns:
        return
    if (repeats := len(labels) - labels.n_unique()) and not result.intervals.is_duplicated().any():
        warn(f"The labels have {counted(repeats, 'repeated row')}. An episode matches only one of them.")
    for column, known in _arguments(result).items():
        if known and column in labels.columns:
            _warn_of_strangers(labels.select(as_text(pl.col(column))).to_series(), known)
    if result.start is not None and result.end is not None:
        _warn_of_outsiders(check(labels, "labels", start=Times()), result)


def _warn_of_strangers(names: pl.Series, known: set[str]) -> None:
    """An entity may well have no episode. But one that is nearly a known one, or all of them, are likely misspelt."""
    named, nearly = set(names.drop_nulls()), {_plain(name) for name in known}
    doubtful = sorted(name for name in named - known if _plain(name) in nearly or named.isdisjoint(known))
    if doubtful:
        missed = f"The result has no episode of the {names.name} {doubtful[0]!r}, so its labels count as missed."
        warn(missed + did_you_mean(doubtful[0], known))


def _warn_of_outsiders(labels: pl.DataFrame, result: BaseResult) -> None:
    run = pl.DataFrame({"start": [result.start], "end": [result.end]}, strict=False)
    run, labels = in_one_type({"the result": run, "labels": labels}, "start", "end")
    outside = labels.filter((pl.col("end") < run["start"].first()) | (pl.col("start") > run["end"].first()))
    if len(outside):
        warn(
            f"The data lasts from {result.start} until {result.end}, which leaves out {counted(len(outside), 'label')} "
            f"of {len(labels):,}, such as the one from {outside['start'][0]}. Those count as missed."
        )
