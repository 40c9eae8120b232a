"""What a fleet's monitor adds to the snapshot of its rules: the stage, and the place reached in followed files."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from cerlab.calculus import Rules
from cerlab.calculus.online.snapshot import Label, Snapshot
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import wanted
from cerlab.fleet.renumbering import quotes_numbers, renumber_state, renumbered_facts, vehicle_positions
from cerlab.fleet.rules import settle
from cerlab.fleet.stage import FixStage
from cerlab.fleet.tail import Bookmark
from cerlab.fleet.vehicles import own_facts

if TYPE_CHECKING:
    import xarray as xr

NAME = "fleet"


def store(
    saved: Snapshot, stage: FixStage, bookmarks: Mapping[str, Bookmark | None], unreported: pl.DataFrame | None
) -> None:
    """Adds the `stage`, the `bookmarks` and any `unreported` changes to what is `saved`."""
    enrichment = stage.enrichment
    saved.about["stage"] = {
        "name": NAME,
        "window": stage.window,
        "started": stage.started,
        "late_count": stage.late_count,
        "incomplete": stage.incomplete,
        "fuel_is_share": enrichment.fuel_is_share,
        "has_weather": enrichment.weather is not None,
        "other_facts": list(enrichment.other_facts),
        "bookmarks": dict(bookmarks),
    }
    frames = {
        "past": stage.past,
        "recent": stage.recent,
        "late": stage.late,
        "orders": pl.concat(stage.orders, how="diagonal_relaxed") if stage.orders else None,
        "unreported": unreported,
        "stations": enrichment.stations,
        "vehicles": enrichment.vehicles,
        "roads": enrichment.roads,
    }
    saved.frames |= {Label("stage", name): frame for name, frame in frames.items() if frame is not None}


def stored_stage(saved: Snapshot, rules: Rules, weather: "xr.Dataset | None", *, forgets: bool) -> FixStage:
    """The stage that was `saved` with these `rules`. The `weather` and whether it `forgets` are given anew."""
    about, frames, facts = saved.about["stage"], saved.playing("stage"), saved.playing("facts")
    enrichment = Enrichment(
        stations=frames.get("stations"),
        weather=weather,
        vehicles=frames["vehicles"],
        roads=frames.get("roads"),
        other_facts={name: facts[name] for name in about["other_facts"]},
        fuel_is_share=about["fuel_is_share"],
    )
    params = settle(rules, saved.about["params"])
    return FixStage(
        enrichment,
        enrichment.index(params),
        params,
        wanted(rules),
        window=about["window"],
        forgets=forgets,
        started=about["started"],
        orders=(frames["orders"],) if "orders" in frames else (),
        recent=frames["recent"],
        past=frames["past"],
        late=frames["late"],
        late_count=about["late_count"],
        incomplete=about["incomplete"],
    )


def stored_bookmarks(saved: Snapshot) -> dict[str, Bookmark | None]:
    """The place reached in each followed file when the monitor was `saved`."""
    return {path: Bookmark(*place) if place else None for path, place in saved.about["stage"]["bookmarks"].items()}


def migrate(saved: Snapshot, rules: Rules) -> None:
    """Brings what format version 1 `saved` up to date. That version gave all vehicles to the `rules` as text."""
    about, frames = saved.about["stage"], saved.playing("stage")
    if about.pop("version", None) != 1:
        return
    about["late_count"] = about.pop("late")
    own, facts = own_facts(frames["vehicles"], pl.String()), saved.playing("facts")
    about["other_facts"] = [name for name, frame in facts.items() if not (name in own and frame.equals(own[name]))]
    ids = frames["recent"]["vehicle"].dtype
    if not ids.is_integer():
        return
    if quotes_numbers(rules):  # These rules know their vehicles as text, so this monitor keeps them so.
        for name in frames.keys() & {"past", "recent", "late", "orders"}:
            saved.frames[Label("stage", name)] = frames[name].cast({"vehicle": pl.String})
        return
    positions = vehicle_positions(rules)
    renumber_state(saved, positions, ids)
    # Facts could only name a vehicle as text, and must go on meaning it.
    others = {name: renumbered_facts(name, facts[name], positions, ids) for name in about["other_facts"]}
    saved.frames |= {
        Label("facts", name): frame for name, frame in (own_facts(frames["vehicles"], ids) | others).items()
    }
