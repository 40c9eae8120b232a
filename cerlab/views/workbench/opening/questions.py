"""A control for each keyword that a load has asked for."""

import re
import zoneinfo
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import ipywidgets

from cerlab.calculus import Result
from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.esp.result import Matches
from cerlab.fleet.result import FleetResult
from cerlab.ontology.result.result import PlantResult
from cerlab.readers.tables.hints import MICROS, ROLES, SHARED
from cerlab.readers.tables.read import GPS_HINTS, RFID_HINTS
from cerlab.topk.result import Activities
from cerlab.views.controls import panel

_KEYWORDS: dict[type, list[str]] = {
    FleetResult: GPS_HINTS,
    Result: ["by", "event", "columns"],
    PlantResult: ["signals", "barrier", "tag", "value"],
    Activities: ["tags", "entity", "within", *RFID_HINTS],
    Matches: ["track"],
}
_MENUS: dict[str, dict[str, Any]] = {
    "day_first": {"7/1 is 7 January": True, "7/1 is July 1": False},
    "decimal": {"1,5 is one and a half": ",", "1.5 is one and a half": "."},
    "allow_truncated": {"read the lines before the cut": True},
    "drop_repeats": {"keep the first fix of each time": True},
    "speed_unit": {unit: unit for unit in ("km/h", "mph", "m/s", "knots")},
    "fuel_unit": {unit: unit for unit in ("l", "gal", "%", "share")},
    "time_unit": {unit: unit for unit in (*MICROS, "tick")},
}
_OF_COLUMNS = {*ROLES, "time", "by", "entity", "value", "barrier"}
_LISTS = ("names", "text", "columns", "missing")
_UNANSWERED = "(not given)"


class Question(NamedTuple):
    """A `widget`, and the function that gives its `answer`, which is None if there is none."""

    widget: Any
    answer: Callable[[], Any]


def keywords_for(like: BaseResult) -> list[str]:
    """What can be said about a file for a result `like` this one."""
    return [*next((own for kind, own in _KEYWORDS.items() if isinstance(like, kind)), []), *SHARED]


def asked_in(texts: Iterable[str], like: BaseResult) -> list[str]:
    """The keywords that some errors or notes name. Those `texts` write each with its equals sign."""
    return [word for word in re.findall(r"\b(\w+)=", " ".join(texts)) if word in keywords_for(like)]


def question(keyword: str, given: Any, like: BaseResult, columns: Callable[[], list[str]]) -> Question:
    """The question for a `keyword`, set to the answer `given`, if any. `columns` gives those of the file."""
    if keyword == "signals" and isinstance(like, PlantResult):
        return _signals(given or {}, columns(), like.signal_names)
    if keyword == "track" and isinstance(like, Matches):
        return _menu(keyword, {name: name for name in like.tracks}, given)
    if keyword == "event" and isinstance(like, Result):
        return _menu(keyword, {name: name for name in like.inputs}, given)
    if keyword in _MENUS:
        return _menu(keyword, _MENUS[keyword], given)
    suggestions = [*columns(), "False"] if keyword in _OF_COLUMNS else []
    if keyword == "barrier":
        suggestions = [*like.traced, *suggestions]
    if keyword == "zone":
        suggestions = sorted(zoneinfo.available_timezones())
    typed = ", ".join(map(str, given)) if isinstance(given, list) else "" if given is None else str(given)
    placeholder = "several, with commas between" if keyword in _LISTS else _UNANSWERED
    box = ipywidgets.Combobox(
        value=typed, options=suggestions, description=keyword, placeholder=placeholder, tooltip=SHARED.get(keyword)
    )
    return Question(box, lambda: _parsed(keyword, box.value, suggestions) if box.value else None)


def _menu(label: str, choices: dict[str, Any], given: Any) -> Question:
    options = [(_UNANSWERED, None), *choices.items()]
    menu = ipywidgets.Dropdown(options=options, value=given if given in choices.values() else None, description=label)
    return Question(menu, lambda: menu.value)


def _signals(given: dict[str, str], columns: Sequence[str], names: Sequence[str]) -> Question:
    """A menu of sensors and properties for each column."""
    choices = {name: name for name in names}
    menus = {column: _menu(column, choices, given.get(column, column)) for column in columns}

    def answer() -> dict[str, str] | None:
        return {column: menu.answer() for column, menu in menus.items() if menu.answer()} or None

    return Question(panel([menu.widget for menu in menus.values()]).add_class("cerlab-wide"), answer)


def _parsed(keyword: str, typed: str, suggestions: Sequence[str]) -> Any:
    """What was `typed` for a `keyword`, as the value that the reader takes."""
    if keyword == "separator":
        return "\t" if typed in ("\\t", "tab") else typed
    if typed.strip() == "False":
        return False
    if typed in suggestions:
        return typed
    parts = [part.strip() for part in typed.split(",")]
    if keyword == "missing":
        return [] if parts == ["[]"] else [_number(part) for part in parts]
    if keyword in _LISTS or (keyword == "time" and len(parts) > 1):
        return parts
    if keyword in ("header", "tank_size") and isinstance(_number(typed), str):
        raise DataError(f"{keyword}= takes a number, not {typed!r}.")
    return _number(typed) if keyword in ("header", "tank_size", "within") else typed.strip()


def _number(text: str) -> float | str:
    """The number in a `text`, or else the text."""
    if not re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", text):
        return text
    return float(text) if "." in text else int(text)
