"""The fleet's pipeline over Parquet fixes, split by vehicle."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab import fleet
from cerlab.calculus import RuleError, partition_keys
from cerlab.cluster.parts import ROWS_PER_PART, FilePath, Parts, Source, Table, no_rows, scan, split, write
from cerlab.cluster.result import Answer, ClusterResult, answer_all, as_times, summed
from cerlab.cluster.tasks import map_shared
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, unheard, warn
from cerlab.core.parameters import Params
from cerlab.core.time import Time
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import EVENTS
from cerlab.fleet.fixes import Tracks, check_fixes, fuel_is_share
from cerlab.fleet.rules import RuleSource, load_rules, shipped
from cerlab.geo.places import PlaceIndex

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

# Notes that say something is absent. That is so of the fleet only if it is so of every part.
_ABSENCES = ("With ", "No vehicle", "There are no")


def recognize_fleet(
    client: "Client",
    fixes: Source,
    *,
    stations: Frame | None = None,
    weather: "xr.Dataset | None" = None,
    vehicles: Frame | None = None,
    rules: RuleSource | None = None,
    params: Params | None = None,
    facts: Mapping[str, Frame] | None = None,
    start: Time | None = None,
    end: Time | None = None,
    rows_per_part: int = ROWS_PER_PART,
    scratch: FilePath | None = None,
) -> ClusterResult:
    """What `fleet.recognize` finds in fixes that have `vehicle`, `time`, `lat` and `lon`, found a part at a time."""
    table, loaded = _table(fixes), load_rules(rules, facts or {})
    keys = partition_keys(loaded)
    if others := [name for name in EVENTS if keys.get(name)]:
        raise RuleError(f"The rules cannot be split by vehicle: they match {others[0]} on another argument.")
    options: dict[str, Any] = {"stations": stations, "weather": weather, "vehicles": vehicles, "facts": facts}
    options |= {"rules": loaded, "start": start, "end": end}
    run: Callable[..., fleet.FleetResult] = partial(_recognize, in_liters=False, params=params, **options)
    with unheard():
        run({"fixes": no_rows(table.rows, "fixes")}, start=None, end=None)  # Mistakes show before any work is sent.
    with split(client, {"fixes": table}, rows_per_part, scratch) as parts:
        run = partial(run, in_liters=any((level > 1).any() for level in parts.measures["fixes"]))
        answers = answer_all(client, parts, keys, run)
        # The shipped rules end every episode with its vehicle's last signal. Others may read the fleet's bounds,
        # which are those of the derived events and so are only known now.
        spans = {answer.span for answer in answers if answer.span}
        if len(spans) > 1 and (loaded is not shipped() or any(answer.ignored for answer in answers)):
            first, last = as_times(answers[0].clock, min(spans)[0], max(span[1] for span in spans))
            answers = answer_all(client, parts, keys, run := partial(run, start=first, end=last))
    again = partial(recognize_fleet, client, table.rows, rows_per_part=rows_per_part, scratch=scratch, **options)
    result = ClusterResult(answers, parts, run, again)
    result.notes += (notes := _notes(answers))
    for doubt in [note for note in notes if note.startswith(("Vehicle ", "No vehicle"))][:3]:
        warn(doubt)
    result.notes += [f"{fluent} is empty." for fluent in result.fluents if fluent not in result.intervals["fluent"]]
    return result


def _recognize(frames: Mapping[str, pl.DataFrame], *, in_liters: bool, **options: Any) -> fleet.FleetResult:
    """Levels that stay under a liter in one part are no share of the tank if they exceed it in another."""
    fixes = frames["fixes"]
    if in_liters and "fuel_l" not in fixes.columns and fuel_is_share(check_fixes(fixes)):
        fixes = fixes.rename({"fuel": "fuel_l"})
    return fleet.recognize(fixes, **options)


def _notes(answers: list[Answer]) -> list[str]:
    """The parts' notes on their inputs, as notes on the fleet's."""
    notes = [note for answer in answers for note in answer.remarks if " is empty: " not in note]
    heads = Counter(note.partition(",")[0] for note in notes)
    absences = {note.partition(",")[0]: note for note in notes if note.startswith(_ABSENCES)}
    # Ice is counted out of a part's own fixes, which a sum over the parts that have the note would get wrong.
    others = [
        re.sub(r"^(Ice is unknown at [\d,]+) of [\d,]+", r"\1", note)
        for note in notes
        if not note.startswith(_ABSENCES)
    ]
    return summed(others) + [note for head, note in absences.items() if heads[head] == len(answers)]


def enrich(
    client: "Client",
    fixes: Source,
    into: FilePath,
    *,
    stations: Frame | None = None,
    weather: "xr.Dataset | None" = None,
    within_m: float = 300,
    rows_per_part: int = ROWS_PER_PART,
    scratch: FilePath | None = None,
) -> list[Path]:
    """Write the fixes with their motion, weather and nearest station into a new folder. Returns the files, in order.

    Each file holds whole vehicles, sorted by vehicle and time, with the columns of `fleet.recognize(...).fixes`.
    """
    table, folder = _table(fixes), Path(into).expanduser().absolute()
    context = Enrichment.of(stations, weather, None, None, None)
    index = None if context.stations is None else PlaceIndex(context.stations, within_m)
    context.enrich(Tracks.of(check_fixes(no_rows(table.rows, "fixes"))), index)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise DataError(f"{into} is there already, and nothing is overwritten. Name a new or empty folder.")
    with split(client, {"fixes": table}, rows_per_part, scratch) as parts:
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
            for draft in folder.glob("_*.draft"):  # of workers that died
                draft.unlink(missing_ok=True)
    if aside:
        warn(f"{aside:,} rows were left out: they lack a vehicle, time or position, or repeat a vehicle and time.")
    return paths


def _enrich(shared: tuple[Parts, Enrichment, PlaceIndex | None, list[Path]], part: int) -> int:
    """Writes the part, and counts the rows set aside."""
    parts, context, index, paths = shared
    tracks = context.enrich(Tracks.of(check_fixes(parts.read(part)["fixes"])), index)
    write(tracks.fixes, paths[part])
    return tracks.incomplete + tracks.repeated


def _table(fixes: Source) -> Table:
    rows = scan(fixes, "fixes", positional=False)
    columns = check_fixes(no_rows(rows, "fixes")).columns
    return Table(rows, pl.col("vehicle"), [pl.col("fuel").cast(pl.Float64).max()] if "fuel" in columns else [])
