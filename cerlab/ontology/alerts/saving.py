"""The state of a watch's parts as JSON and frames. Nothing in it is code, and only the classes named here are made.

A part that a new watch builds for itself lists in `SAVED` the attributes that change as rows come in. These are
restored in place. The names of those attributes, and of the fields of `_KINDS`, are part of the format.
"""

from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from cerlab.calculus.online.snapshot import Label, Snapshot
from cerlab.core.errors import DataError
from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.outbox import Change
from cerlab.ontology.readings.checks import PLATEAU
from cerlab.ontology.readings.drift import Drift
from cerlab.ontology.readings.mapping import Mapping, Signal
from cerlab.ontology.readings.opening import Opening
from cerlab.ontology.readings.reasoning import Inputs
from cerlab.ontology.readings.screen import Screen
from cerlab.ontology.readings.series import Habits, Readings
from cerlab.ontology.readings.site import Baseline, Tolerances
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.spells import BadReadings, Silences, Spell
from cerlab.ontology.readings.usual import Hours

_TUPLES = (Baseline, Change, Habits, Hours, Inputs, Label, Source, Tolerances)
_OBJECTS = (Alert, BadReadings, Drift, Mapping, Opening, Readings, Screen, Signal, Silences, Snapshot, Spell)
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (*_TUPLES, *_OBJECTS)}
_MICROSECOND = timedelta(microseconds=1)


def stored(value: Any, frames: dict[str, pl.DataFrame]) -> Any:
    """A value for JSON: a plain one, or a list of its kind and content. Frames are added to `frames`."""

    def each(values: Any) -> list[Any]:
        return [stored(own, frames) for own in values]

    def by_name(names: Any) -> dict[str, Any]:
        return {name: stored(getattr(value, name), frames) for name in names}

    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "SAVED"):
        return ["part", by_name(value.SAVED)]
    if isinstance(value, _TUPLES):
        return [type(value).__name__, by_name(value._fields)]
    if isinstance(value, _OBJECTS):
        kept = [name for name in vars(value) if not isinstance(getattr(type(value), name, None), cached_property)]
        return [type(value).__name__, by_name(kept)]
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple() | set():
            return [type(value).__name__, each(value)]
        case dict():
            return ["dict", [each(pair) for pair in value.items()]]
        case pl.DataFrame():
            frames[name := str(len(frames))] = value
            return ["frame", name]
        case np.ndarray():
            return (
                ["plateau", value.tolist()] if value.dtype == PLATEAU else ["array", value.dtype.name, value.tolist()]
            )
        case datetime():
            return ["datetime", value.isoformat(), getattr(value.tzinfo, "key", None)]
        case date() | Decimal():
            return [type(value).__name__, str(value)]
        case timedelta():
            return ["timedelta", value // _MICROSECOND]
    raise DataError(f"A checkpoint cannot hold {type(value).__name__}.")


def restored(saved: Any, frames: dict[str, pl.DataFrame], fresh: Any = None) -> Any:
    """The value that was `stored`. `fresh` is what a new watch has in its place."""
    match saved:
        case ["part", attributes]:
            for name in fresh.SAVED:
                setattr(fresh, name, restored(attributes[name], frames, getattr(fresh, name)))
            return fresh
        case ["list", items]:
            places = fresh if fresh and len(fresh) == len(items) else [None] * len(items)
            return [restored(item, frames, place) for item, place in zip(items, places, strict=True)]
        case ["tuple" | "set" as kind, items]:
            return (tuple if kind == "tuple" else set)(restored(item, frames) for item in items)
        case ["dict", pairs]:
            keyed = ((restored(key, frames), item) for key, item in pairs)
            return {key: restored(item, frames, (fresh or {}).get(key)) for key, item in keyed}
        case ["frame", name]:
            return frames[name]
        case ["plateau", rows]:
            return np.array(list(map(tuple, rows)), PLATEAU)
        case ["array", dtype, items]:
            return np.array(items, dtype)
        case ["datetime", text, zone]:
            return datetime.fromisoformat(text).astimezone(ZoneInfo(zone)) if zone else datetime.fromisoformat(text)
        case ["date", text]:
            return date.fromisoformat(text)
        case ["Decimal", text]:
            return Decimal(text)
        case ["timedelta", micros]:
            return micros * _MICROSECOND
        case [kind, attributes]:
            return _made(_KINDS[kind], {name: restored(own, frames) for name, own in attributes.items()})
    return saved


def _made(kind: Any, attributes: dict[str, Any]) -> Any:
    if kind in _TUPLES:
        return kind(**attributes)
    made = kind.__new__(kind)
    vars(made).update(attributes)
    return made
