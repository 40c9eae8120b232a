"""What a user has changed in a workbench, as plain values: finding it, wording it, and making it again."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from cerlab.core.errors import CerlabError, DataError
from cerlab.core.results import BaseResult
from cerlab.views.arguments import frame_of
from cerlab.views.workbench.keeping.data import of_frame
from cerlab.views.workbench.state import State
from cerlab.views.workbench.texts import plain


class Setting(NamedTuple):
    """`what` is "rules", "parameter", "filter", "baseline", "draft" or "file". Parameters and filters have a `name`."""

    what: str
    name: str = ""


class Change(NamedTuple):
    """A `setting` that the cell gave as `was`, and that the user made `now`."""

    setting: Setting
    was: Any
    now: Any

    def __str__(self) -> str:
        match self.setting.what:
            case "parameter":
                return f"{self.setting.name} {self.now:.12g}"
            case "filter":
                return _filter_in_words(self.setting.name, self.now)
            case "baseline":
                return "the pinned baseline" if self.now else "no baseline"
            case "file":
                return f"the file {self.now['path']}"
            case "draft":
                return "the text in the editor"
        return "the edited rules"


def _filter_in_words(name: str, value: list[Any] | None) -> str:
    """The filter of that `name`, with a `value` as `plain` gives it."""
    if value is None:
        return "all times" if name == "between" else f"all {name}"
    if name == "between":
        return " to ".join(str(time).replace("T", " ").replace("+00:00", " UTC") for time in value)
    return f"only {', '.join(map(str, value)) or f'no {name}'}"


Settings: TypeAlias = dict[Setting, Any]
Refusals: TypeAlias = dict[str, list[Change]]  # The changes that were not made, by reason.

RULES, BASELINE, DRAFT, FILE = Setting("rules"), Setting("baseline"), Setting("draft"), Setting("file")


def settings_of(state: State) -> Settings:
    """The settings of a `state`, as JSON can hold them. Text is a list of lines, so that a person can read it."""
    settings: Settings = {RULES: as_lines(state.result.text)}
    settings |= {Setting("parameter", name): value for name, value in state.result.params.items()}
    settings |= {Setting("filter", name): plain(value) for name, value in asdict(state.filters).items()}
    if isinstance(state.baseline, BaseResult):
        return settings | {BASELINE: _recipe(state.baseline)}
    return settings | {BASELINE: None if state.baseline is None else {"episodes": _episodes(state.baseline)}}


def as_lines(text: str | None) -> list[str] | None:
    """The lines of a `text`, if there is one."""
    return None if text is None else text.split("\n")


@lru_cache(maxsize=1)  # It is asked for with every move of a slider.
def _recipe(baseline: BaseResult) -> dict[str, Any]:
    return {"params": dict(baseline.params), "rules": as_lines(baseline.text), "episodes": _episodes(baseline)}


def _episodes(baseline: object) -> str:
    return of_frame(frame_of(baseline, "baseline"))


def with_changes(start: State, changes: Iterable[Change], *, insist: bool) -> tuple[State, Refusals]:
    """The `start` with those `changes` that can be made, and the others.

    Unless the user has come to `insist`, a change gives way where the cell no longer gives what it did.
    """
    state, given = replace(start), settings_of(start)
    refusals: Refusals = {}
    steps: dict[str, list[Change]] = {what: [] for what in ("rules", "parameter", "filter", "baseline")}
    for change in changes:
        if change.setting.what not in steps:
            continue
        if insist or given.get(change.setting) == change.was:
            steps[change.setting.what].append(change)
        else:
            refusals.setdefault("the cell has changed that since", []).append(change)

    def attempt(together: Sequence[Change]) -> None:
        try:
            _make(state, together, insist)
        except (CerlabError, TypeError, ValueError) as error:  # Whatever a file holds, the workbench must open.
            if len(together) == 1:
                refusals.setdefault(str(error).splitlines()[0].rstrip("."), []).extend(together)
            else:
                for change in together:
                    attempt([change])

    for step in filter(None, steps.values()):
        attempt(step)  # Together at first, since a window may suit only the step that was set with it.
    return state, refusals


def _make(state: State, changes: Sequence[Change], insist: bool) -> None:
    """Makes some `changes` of one kind."""
    by_name = {change.setting.name: change.now for change in changes}
    first = changes[0]
    if first.setting == RULES:
        state.set_rules("\n".join(first.now))
        # A value that the edit gave to a parameter is a change of its own, which may be held back.
        given, edited = state.original.params, state.result.params
        if moved := {name: value for name, value in given.items() if edited.get(name, value) != value}:
            state.set_params(moved)
    elif first.setting == BASELINE:
        state.baseline = first.now and _pinned_again(state.original, first.now, insist)
    elif first.setting.what == "parameter":
        state.set_params(by_name)
    else:
        state.set_filters(by_name)


def _pinned_again(original: BaseResult, recipe: dict[str, Any], insist: bool) -> BaseResult:
    baseline = original
    if recipe["rules"] is not None and recipe["rules"] != as_lines(original.text):
        baseline = baseline.edited("\n".join(recipe["rules"]))
    if recipe["params"] != baseline.params:
        baseline = baseline.rerun(recipe["params"])
    if not insist and _episodes(baseline) != recipe["episodes"]:
        raise DataError("its settings now give other episodes than were pinned")
    return baseline
