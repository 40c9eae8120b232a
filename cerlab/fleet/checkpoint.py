"""What a fleet's monitor adds to the snapshot of its rules: the stage."""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from cerlab.calculus import Rules
from cerlab.calculus.online.snapshot import Label, Snapshot
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import wanted
from cerlab.fleet.rules import settle
from cerlab.fleet.stage import FixStage
from cerlab.live.sources import Place

if TYPE_CHECKING:
    import xarray as xr

NAME = "fleet"


def store(saved: Snapshot, stage: FixStage, unreported: pl.DataFrame | None) -> None:
    """Adds the `stage` and any `unreported` changes to what is `saved`."""
    enrichment = stage.enrichment
    saved.about["stage"] = {
        "name": NAME,
        "window": stage.window,
        "started": stage.started,
        "late_count": stage.late_count,
        "now": stage.now,
        "settled": stage.settled,
        "fuel_is_share": enrichment.fuel_is_share,
        "has_weather": enrichment.weather is not None,
        "other_facts": list(enrichment.other_facts),
    }
    frames = {
        "past": stage.past,
        "recent": stage.recent,
        "late": stage.late,
        "incomplete": stage.incomplete,
        "silences": stage.silences,
        "orders": pl.concat(stage.orders, how="diagonal_relaxed") if stage.orders else None,
        "unreported": unreported,
        "stations": enrichment.stations,
        "vehicles": enrichment.vehicles,
        "roads": enrichment.roads,
        "zones": enrichment.zones,
    }
    saved.frames |= {Label("given", name): frame for name, frame in enrichment.events.items()}
    saved.frames |= {Label("stage", name): frame for name, frame in frames.items() if frame is not None}


def stored_stage(saved: Snapshot, rules: Rules, weather: "xr.Dataset | None", *, forgets: bool) -> FixStage:
    """The stage that was `saved` with these `rules`. The `weather` and whether it `forgets` are given anew."""
    about, frames, facts = saved.about["stage"], saved.playing("stage"), saved.playing("facts")
    other_facts = {name: facts[name] for name in about["other_facts"]}
    enrichment = replace(
        Enrichment.of(frames.get("stations"), weather, None, frames.get("roads"), other_facts, frames.get("zones")),
        vehicles=frames["vehicles"],
        events=saved.playing("given"),
        fuel_is_share=about["fuel_is_share"],
    )
    params = settle(rules, saved.about["params"])
    return FixStage(
        enrichment,
        enrichment.index(params),
        params,
        wanted(rules, enrichment.events),
        window=about["window"],
        forgets=forgets,
        started=about["started"],
        orders=(frames["orders"],) if "orders" in frames else (),
        recent=frames["recent"],
        past=frames["past"],
        late=frames["late"],
        late_count=about["late_count"],
        incomplete=frames["incomplete"],
        silences=frames["silences"].select("time", "vehicle", "fix", "shown"),
        now=about["now"],
        settled=about["settled"],
    ).with_its_repeats()


def stored_bookmarks(saved: Snapshot) -> dict[str, Place]:
    """The place in each followed file, if the monitor was `saved` by a release that did not keep it in `extra`."""
    bookmarks = saved.about["stage"].get("bookmarks", {})
    return {path: {"source": {"offset": place[0], "digest": place[1]}} for path, place in bookmarks.items() if place}
