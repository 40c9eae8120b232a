"""Recognizing in a file as was done for a result. What it leaves open is an error that names a keyword."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import polars as pl

from cerlab import calculus, topk
from cerlab.calculus import Result
from cerlab.core.errors import DataError, did_you_mean, in_words
from cerlab.core.files import FilePath
from cerlab.core.results import BaseResult
from cerlab.core.time import Span
from cerlab.esp.result import Matches
from cerlab.fleet import read_gps
from cerlab.fleet.result import FleetResult
from cerlab.ontology import Signal
from cerlab.ontology.result.result import PlantResult
from cerlab.readers import load_report, read_rfid, read_table
from cerlab.topk.result import Activities
from cerlab.views.arguments import require_result

_LAYOUT = ("separator", "header", "names", "encoding", "sheet", "member", "layer", "crs", "allow_truncated")

Loaded: TypeAlias = tuple[BaseResult, pl.DataFrame]  # A result, and the very frame that the reader gave for it.


def recognize_file(like: BaseResult, path: FilePath, **answers: Any) -> BaseResult:
    """Recognizes in a file, with the rules, parameters and background of an earlier result. The Open tab calls this.

    Args:
        like: Any result. A fleet's also lends its stations, weather, vehicles, roads and zones.
        path: A file, or a pattern such as "logs/*.csv".
        answers: The hints of the reader, such as `day_first=True`, and those below. An error names any that is needed.
            For a plant, `signals`, `barrier`, `tag` and `value` are as for `Mapping`. For activities, `tags` is a
            file that gives each `tag` its `primitive`, and `entity` (or False) and `within` are as for `object_uses`.
            For tracks, `track` is the one that the file replaces. For rules, `by` is as for `cerlab.signals`; or the
            file holds the one `event` of that name, with its arguments in the `columns`.

    Returns:
        A result of the same kind.
    """
    return load(require_result(like, "recognize_file", "repeats a run"), path, answers)[0]


def load(like: BaseResult, path: FilePath, answers: Mapping[str, Any]) -> Loaded:
    """`recognize_file`, with the frame that was read."""
    for kind, loader in _LOADERS.items():
        if isinstance(like, kind):
            return loader(like, path, **answers)
    raise DataError(f"A {type(like).__name__} cannot be recognized again in another file.")


def columns_in(path: FilePath, answers: Mapping[str, Any]) -> list[str]:
    """The columns of a file as it names them, by those `answers` that bear on its layout."""
    layout = {name: answers[name] for name in _LAYOUT if name in answers}
    return read_table(path, time=False, decimal=".", **layout).columns


def _fleet(like: FleetResult, path: FilePath, **hints: Any) -> Loaded:
    fixes = read_gps(path, **hints)
    return like.with_fixes(fixes), fixes


def _plant(like: PlantResult, path: FilePath, signals: Mapping[str, str] | None = None, **hints: Any) -> Loaded:
    layout: dict[str, Any] = {name: hints.pop(name) for name in ("barrier", "tag", "value") if name in hints}
    table = read_table(path, **hints)
    if isinstance(signals, Mapping):
        units = load_report(table).units
        layout["signals"] = {column: Signal(name, unit=units.get(column)) for column, name in signals.items()}
    return like.with_readings(table, **layout), table


def _home(
    like: Activities,
    path: FilePath,
    tags: FilePath | None = None,
    entity: str | bool | None = None,
    within: Span = "5s",
    **hints: Any,
) -> Loaded:
    if "tag" not in hints and {"entity", "primitive"} <= set(columns_in(path, hints)):
        reads = read_table(path, text=["entity", "primitive"], **hints)
        return like.with_reads(reads), reads
    log = read_rfid(path, **hints)
    if entity is None and "entity" in log.columns:
        entity = "entity"
    if entity is None and "reader" in log.columns and log["reader"].n_unique() > 1:
        raise DataError(
            "The log has several readers. Give entity='reader' if each is one person's, another column that tells "
            "people apart, or entity=False if all reads are of one household."
        )
    objects = None if tags is None else read_table(tags, time=False, text=["tag"])
    uses = topk.object_uses(log, objects, entity=str(entity) if entity else None, within=within)
    result = like.with_reads(uses)
    if len(uses) and any(note.code == "unknown" and note.count == len(uses) for note in result.notes):
        raise DataError(
            "No tag names an object of the catalog. Give tags=, a file with each `tag` and its `primitive`."
        )
    return result, log


def _tracks(like: Matches, path: FilePath, track: str | None = None, **hints: Any) -> Loaded:
    name = _one_of(list(like.tracks), track, "track")
    table = read_table(path, **hints)
    return like.with_tracks({name: table}), table


def _events(
    like: Result,
    path: FilePath,
    by: str | None = None,
    event: str | None = None,
    columns: list[str] | None = None,
    **hints: Any,
) -> Loaded:
    table = read_table(path, **hints)
    read = [name for name in like.inputs if name in like.rules.input_events] or list(like.inputs)
    events: Mapping[str, pl.DataFrame]
    if event is None and columns is None and not set(read).isdisjoint(table.columns):
        entities = (label for name in read for label in list(like.inputs.inputs[name].schema)[:1])
        events = calculus.signals(table, by or next((label for label in entities if label in table.columns), None))
    else:
        name = _one_of(read, event, "event")
        events = {name: _as_event(like, name, table, columns)}
    return calculus.recognize(like.rules, events, facts=like.facts, params=like.params, tick=like.tick), table


def _as_event(like: Result, name: str, table: pl.DataFrame, columns: list[str] | None) -> pl.DataFrame:
    """The `table` with the times and the arguments that the input of that `name` had."""
    given = like.inputs.inputs[name]
    arguments = columns or list(given.schema)
    if len(arguments) != len(given.schema) or not set(arguments) <= set(table.columns):
        raise DataError(
            f"{name} needs a column for each of: {', '.join(given.schema)}. Name them in that order with columns=. "
            f"The file has: {', '.join(table.columns)}."
        )
    times = ["start", "end"] if given.lasting and "end" in table.columns else ["time"]
    return pl.DataFrame([table[column] for column in dict.fromkeys([*times, *arguments])])


def _one_of(names: list[str], chosen: str | None, keyword: str) -> str:
    if chosen is None and len(names) == 1:
        return names[0]
    if chosen is None:
        raise DataError(f"Say with {keyword}= which one the file holds: {in_words(names or ['none'], 'or')}.")
    if chosen not in names:
        raise DataError(f"{keyword}= cannot be {chosen!r}.{did_you_mean(str(chosen), names)}")
    return chosen


_LOADERS: dict[type, Callable[..., Loaded]] = {
    FleetResult: _fleet,  # Before Result, of which it is one.
    Result: _events,
    PlantResult: _plant,
    Activities: _home,
    Matches: _tracks,
}
