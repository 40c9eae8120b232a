"""A fleet's checkpoint of format version 1, brought up to date."""

from dataclasses import replace

import polars as pl

from cerlab.calculus import Rules
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.online.intake import Order, take_in
from cerlab.calculus.online.snapshot import Label, Snapshot
from cerlab.calculus.online.state import State
from cerlab.core.time import LATEST, MICROS
from cerlab.fleet.fixes import INCOMPLETE
from cerlab.fleet.renumbering import quotes_numbers, renumber_state, renumbered_facts, vehicle_positions
from cerlab.fleet.repair import reach
from cerlab.fleet.rules import RULES
from cerlab.fleet.silence import AUTOMATIC
from cerlab.fleet.stage import FixStage, no_incomplete_rows, no_silences
from cerlab.fleet.vehicles import own_facts

OLD_SILENCE = 300  # seconds: that version's default of maxSilence


def is_needed(saved: Snapshot) -> bool:
    """Whether what was `saved` is of format version 1."""
    return bool(saved.about["stage"].get("version") == 1)


def migrate(saved: Snapshot, rules: Rules) -> Rules:
    """Gives what was `saved` with these `rules` today's form, and returns the rules to go on with."""
    about, frames = saved.about["stage"], saved.playing("stage")
    about |= {"late_count": about["late"], "now": -LATEST, "settled": -LATEST}
    incomplete = no_incomplete_rows()
    if about["incomplete"]:
        incomplete = pl.DataFrame([(None, INCOMPLETE, about["incomplete"])], incomplete.schema, orient="row")
    saved.frames[Label("stage", "incomplete")] = incomplete
    saved.frames[Label("stage", "silences")] = no_silences(frames["recent"])
    _number_vehicles(saved, rules)
    return _with_automatic_silence(saved, rules)


def _number_vehicles(saved: Snapshot, rules: Rules) -> None:
    """That version gave all vehicles to the rules as text."""
    about, frames = saved.about["stage"], saved.playing("stage")
    own, facts = own_facts(frames["vehicles"], pl.String()), saved.playing("facts")
    about["other_facts"] = [name for name, frame in facts.items() if not (name in own and frame.equals(own[name]))]
    ids = frames["recent"]["vehicle"].dtype
    if not ids.is_integer():
        return
    if quotes_numbers(rules):  # These rules know their vehicles as text, so this monitor keeps them so.
        for name in frames.keys() & {"past", "recent", "late", "orders", "silences"}:
            saved.frames[Label("stage", name)] = frames[name].cast({"vehicle": pl.String})
        return
    positions = vehicle_positions(rules)
    renumber_state(saved, positions, ids)
    # Facts could only name a vehicle as text, and must go on meaning it.
    others = {name: renumbered_facts(name, facts[name], positions, ids) for name in about["other_facts"]}
    saved.frames |= {
        Label("facts", name): frame for name, frame in (own_facts(frames["vehicles"], ids) | others).items()
    }


def _with_automatic_silence(saved: Snapshot, rules: Rules) -> Rules:
    """The shipped default of `maxSilence` becomes today's. Another value, or one in the user's own rules, stays."""
    old, new = (f"threshold(maxSilence, {seconds})." for seconds in (OLD_SILENCE, AUTOMATIC))
    sources = [(name, text.replace(old, new) if name == RULES.name else text) for name, text in rules.sources]
    if sources == rules.sources or saved.about["params"]["maxSilence"] != OLD_SILENCE:
        return rules
    saved.about["params"]["maxSilence"] = AUTOMATIC
    return Rules.of(sources, rules.predicates)


def derive_anew(state: State, stage: FixStage, old_silence: float) -> FixStage:
    """Orders on the `state` that today's events replace all that its window holds, and gives the `stage` to match.

    That version dated `signalLost` `old_silence` seconds after a fix, and the rules' window did not reach as far.
    """
    per_second = state.timing.per_unit
    settled = PAST if state.now is None else state.now - state.window
    if state.fixed_start and state.start is not None:
        settled = max(settled, state.start)
    state.window = max(state.window, (stage.window + reach(stage.params["maxSilence"]) * MICROS) * per_second // MICROS)
    if state.now is not None:
        stage = replace(stage, now=state.now * MICROS // per_second, settled=settled * MICROS // per_second)
    if not stage.started:
        return stage
    held = take_in(state.store, state.orders, PAST, OPEN, dict.fromkeys(state.forms, PAST)).store.current
    for name, given in held.items():
        stale = given.table.where(given.table.time > settled)
        if stale.size:
            state.orders.append(Order(name, given.holding(stale), retracts=True))
    stage, events = stage.derived_anew(old_silence)
    state.order(events, retracts=False)
    return stage
