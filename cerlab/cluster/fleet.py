"""The fleet's pipeline over Parquet fixes, split by vehicle."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab.calculus import RuleError, Rules, partition_keys
from cerlab.cluster.events import entity_key
from cerlab.cluster.job import Answer, Job
from cerlab.cluster.parts import ROWS_PER_PART, Parts, Source, Table, no_rows, scan, split, write
from cerlab.cluster.result import ClusterResult
from cerlab.cluster.tasks import map_shared
from cerlab.cluster.whole import Whole
from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, unheard, warn
from cerlab.core.files import DRAFTS, FilePath, Files, to_path
from cerlab.core.notes import Note, summed
from cerlab.core.parameters import Params
from cerlab.core.time import Clock, Time
from cerlab.fleet import notes
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import OF_PAIRS, check_events, wanted
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.result import FleetResult, recognize_with
from cerlab.fleet.rules import RuleSource, load_rules
from cerlab.geo.places import PlaceIndex

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

_FIXES = "fixes"
_GIVEN = "event "  # begins the name of the table of a further event
_MOST_DOUBTS = 3  # Each part may have one, and the notes list them all.


def recognize_fleet(
    client: "Client",
    fixes: Source,
    *,
    stations: Frame | Files | None = None,
    weather: "xr.Dataset | None" = None,
    vehicles: Frame | Files | None = None,
    rules: RuleSource | None = None,
    params: Params | None = None,
    roads: Frame | Files | None = None,
    zones: Frame | Files | None = None,
    events: Mapping[str, Source | Frame] | None = None,
    facts: Mapping[str, Frame] | None = None,
    start: Time | None = None,
    end: Time | None = None,
    rows_per_part: int = ROWS_PER_PART,
    scratch: FilePath | None = None,
) -> ClusterResult:
    """What `fleet.recognize` finds, found a part of the vehicles at a time.

    Args:
        client: From `cluster.local()`, or any `dask.distributed.Client`.
        fixes: A Parquet file, a folder, a pattern, a list of those, or a Polars LazyFrame, with the columns `vehicle`,
            `time`, `lat` and `lon`.
        stations, weather, vehicles, rules, params, roads, zones, facts, start, end: As for `fleet.recognize`. No rule
            may relate two vehicles, as `near` does.
        events: Further input for the rules: for each name, Parquet files as for `fixes`, or a frame.
        rows_per_part: About how many fixes a worker holds at a time.
        scratch: A folder that all the workers share, for fixes that must be regrouped by vehicle. By default it is the
            system's temporary folder.

    Returns:
        A `ClusterResult`, in which `result[name]` is a frame of that fluent's episodes with their measures.
    """
    table, sources = _table(fixes), _sources(events)
    blank = {name: no_rows(rows, repr(name)) for name, rows in sources.items()}
    enrichment = replace(Enrichment.of(stations, weather, vehicles, roads, facts, zones), events=blank)
    loaded = load_rules(rules, enrichment)
    keys = _keys(loaded, enrichment)
    empty = no_rows(table.rows, _FIXES)
    clock = Clock.of(check_fixes(empty)["time"], "The time of fixes")
    run = partial(_recognize, whole=Whole(clock), enrichment=enrichment, rules=loaded, params=params)
    with unheard():  # Mistakes show before any work is sent.
        run({_FIXES: empty} | {_GIVEN + name: frame for name, frame in blank.items()}, start=None, end=None)
    given = {_GIVEN + name: Table(rows, entity_key(loaded, keys, name, blank[name])) for name, rows in sources.items()}
    job = Job(client, {_FIXES: table} | given, keys, rows_per_part, scratch)
    with job.split() as parts:
        # Levels that stay under a liter in one part are no share of the tank if they exceed it in another.
        if any((level > 1).any() for level in parts.measures[_FIXES]):
            enrichment = replace(enrichment, fuel_is_share=False)
        run = partial(run, enrichment=enrichment, start=start, end=end)
        answers = job.answers(parts, run)
        # The fleet's bounds are those of its derived events, and so are only known now. The shipped rules do not read
        # them, as they end every episode with its vehicle's last signal.
        whole = Whole.spanning(clock, (extent for answer in answers for extent in answer.extents))
        run = partial(run, whole=whole)
        bounds_differ = len({(answer.start, answer.end) for answer in answers}) > 1
        if bounds_differ and (rules is not None or any(answer.ignored for answer in answers)):
            answers = job.answers(parts, run)
    _warn(answers)
    options: dict[str, Any] = {"stations": stations, "weather": weather, "vehicles": vehicles, "facts": facts}
    options |= {"rules": None if rules is None else loaded, "roads": roads, "zones": zones, "events": sources}
    options |= {"start": start, "end": end, "rows_per_part": rows_per_part, "scratch": scratch}
    again = partial(recognize_fleet, client, table.rows, **options)
    return ClusterResult(job, parts, run, answers, _notes(answers), again)


def _sources(events: Mapping[str, Source | Frame] | None) -> dict[str, pl.LazyFrame]:
    if not isinstance(events, Mapping | None):
        raise DataError(f"events is a mapping from names to Parquet files or frames, not {type(events).__name__}.")
    sources = {}
    for name, source in (events or {}).items():
        if isinstance(source, str | os.PathLike | list | tuple | pl.LazyFrame):
            sources[name] = scan(source, repr(name), positional=True)
        else:
            sources[name] = to_frame(source, f"Event {name!r}").lazy()
    return sources


def _keys(rules: Rules, enrichment: Enrichment) -> dict[str, int]:
    """The position of the vehicle among the arguments of each name, if the rules treat each vehicle on its own."""
    derived = wanted(rules, enrichment.events)
    if any(name in OF_PAIRS for name in derived):
        raise RuleError(
            "The rules cannot be split by vehicle: near relates two vehicles, which may lie in different parts. "
            "Use fleet.recognize, or fleet.Monitor for more fixes than fit in memory."
        )
    keys = partition_keys(rules)
    if others := [name for name in derived if keys.get(name)]:
        raise RuleError(f"The rules cannot be split by vehicle: they match {others[0]} on another argument.")
    return keys


def _recognize(
    frames: Mapping[str, pl.DataFrame], *, whole: Whole, enrichment: Enrichment, **options: Any
) -> FleetResult:
    events = check_events({name: frames[_GIVEN + name] for name in enrichment.events})
    return recognize_with(frames[_FIXES], whole.events, enrichment=replace(enrichment, events=events), **options)


def _notes(answers: list[Answer]) -> list[Note]:
    """The parts' notes, as notes on the fleet."""
    rules = answers[0].rules
    surveyed = [(answer, answer.survey) for answer in answers if answer.survey is not None]
    additive = [
        note for answer in answers for note in answer.notes if note.code not in (*notes.OF_SURVEY, notes.UNLISTED)
    ]
    # The table lists none of the fleet only if it lists none of any part.
    unlisted = [
        [note for note in answer.notes if note.code == notes.UNLISTED] for answer, survey in surveyed if survey.fixes
    ]
    found = {fluent for answer in answers for fluent in answer.intervals["fluent"].unique()}
    empty = [fluent for fluent in rules.fluents if fluent not in found]
    on_survey = notes.on_survey(rules, notes.Survey.total(survey for _, survey in surveyed), empty, lambda _: "")
    return notes.by_importance([*summed(additive), *(unlisted[0] if unlisted and all(unlisted) else []), *on_survey])


def _warn(answers: list[Answer]) -> None:
    """Issues the warnings that the workers kept to themselves."""
    for note in summed(note for answer in answers for note in answer.warnings):
        warn(note)
    doubts = [note for note in _notes(answers) if note.code in notes.DOUBTS]
    for doubt in doubts[:_MOST_DOUBTS]:
        warn(doubt)


def enrich(
    client: "Client",
    fixes: Source,
    into: FilePath,
    *,
    stations: Frame | Files | None = None,
    weather: "xr.Dataset | None" = None,
    roads: Frame | None = None,
    zones: Frame | None = None,
    within_m: float = 300,
    rows_per_part: int = ROWS_PER_PART,
    scratch: FilePath | None = None,
) -> list[Path]:
    """Writes the fixes with their motion, weather, nearest station, road and zones into a new folder.

    Args:
        client, fixes, rows_per_part, scratch: As for `cluster.recognize_fleet`.
        into: A folder that is new or empty, and that all the workers can write to.
        stations, weather, roads, zones: As for `fleet.recognize`.
        within_m: How far away the nearest station may be, in meters.

    Returns:
        The Parquet files, in order. Each holds whole vehicles, sorted by vehicle and time, with the columns of
        `fleet.recognize(...).fixes`.
    """
    table, folder = _table(fixes), to_path(into, "into").absolute()
    context = Enrichment.of(stations, weather, roads=roads, zones=zones)
    index = None if context.stations is None else PlaceIndex(context.stations, within_m)
    context.enrich(Tracks.of(check_fixes(no_rows(table.rows, "fixes"))), index)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise DataError(f"{into} is there already, and nothing is overwritten. Name a new or empty folder.")
    with split(client, {_FIXES: table}, rows_per_part, scratch) as parts:
        paths = [folder / f"part-{part:05}.parquet" for part in range(len(parts))]
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DataError(f"Cannot make the folder {into}: {error.strerror}.") from None
        try:
            aside = sum(map_shared(client, _enrich, (parts, context, index, paths), range(len(parts)), "Enriching"))
        except BaseException:
            for path in paths:  # Some of the parts would pass for all of them.
                path.unlink(missing_ok=True)
            raise
        finally:
            for draft in folder.glob(DRAFTS):  # of workers that died
                draft.unlink(missing_ok=True)
    if aside:
        warn(f"{aside:,} rows were left out: they lack a vehicle, time or position, or repeat a vehicle and time.")
    return paths


def _enrich(shared: tuple[Parts, Enrichment, PlaceIndex | None, list[Path]], part: int) -> int:
    """Writes the part, and counts the rows set aside."""
    parts, context, index, paths = shared
    tracks = context.enrich(Tracks.of(context.checked(parts.read(part)[_FIXES])), index)
    write(tracks.fixes, paths[part])
    return tracks.incomplete + tracks.repeated


def _table(fixes: Source) -> Table:
    rows = scan(fixes, "fixes", positional=False)
    columns = check_fixes(no_rows(rows, "fixes")).columns
    return Table(rows, pl.col("vehicle"), [pl.col("fuel").cast(pl.Float64).max()] if "fuel" in columns else [])
