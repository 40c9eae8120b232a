"""The workbench's page of filters."""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import ipywidgets

from cerlab.core.errors import DataError
from cerlab.views.arguments import in_natural_order
from cerlab.views.axis import TimeAxis
from cerlab.views.episodes import NO_TIMES, Episodes
from cerlab.views.workbench.pages import Attempt, button
from cerlab.views.workbench.state import Filters

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FRACTION = re.compile(r"(?<=:\d\d)\.\d+")  # of a second


class FilterPage:
    """`lists` of entities and fluents, and two fields for `times`. Each makes an `attempt` to call `on_change`.

    A button takes the times from the function `zoom`, which gives those that the timeline is zoomed to.
    """

    def __init__(self, on_change: Callable[[dict[str, Any]], None], attempt: Attempt, zoom: Callable[[], Any]) -> None:
        self._on_change, self._attempt, self._is_showing = on_change, attempt, False
        self._between: object = None
        self.lists = {name: self._list(name) for name in ("entities", "fluents")}
        self.times = [ipywidgets.Text(description=label, continuous_update=False) for label in ("From", "To")]
        for field in self.times:
            field.observe(lambda _: self._report("between", self._typed), "value")
        take = button("Take the span in view", lambda: on_change({"between": zoom() or self._between}), attempt)
        times = ipywidgets.VBox([*self.times, take])
        self.box = ipywidgets.HBox([*self.lists.values(), times]).add_class("cerlab-filters")

    def _list(self, name: str) -> Any:
        hint = "Ctrl+click chooses several. With none chosen, all are shown."
        control = ipywidgets.SelectMultiple(description=name.capitalize(), tooltip=hint, rows=4)
        control.observe(lambda _: self._report(name, lambda: list(control.value) or None), "value")
        return control

    def _report(self, name: str, read: Callable[[], object]) -> None:
        if not self._is_showing:
            self._attempt(lambda: self._on_change({name: read()}))

    def show(self, episodes: Episodes, filters: Filters, entities: Sequence[str], fluents: Sequence[str]) -> None:
        """Sets the controls to some `filters` of all the `episodes`, with these `entities` and `fluents` to choose.

        Times that are being typed are left alone, unless the filter of times has changed.
        """
        self._episodes, self._is_showing = episodes, True
        try:
            named = episodes.table["args"].explode().drop_nulls().unique()
            entities = in_natural_order({*(entities or named), *(filters.entities or ())})
            options = {"entities": entities, "fluents": fluents}
            for name, control in self.lists.items():
                if control.options != tuple(options[name]):
                    control.options = tuple(options[name])
                control.value = [one for one in getattr(filters, name) or () if one in control.options]
            for field, edge in zip(self.times, episodes.domain, strict=True):
                field.placeholder = (
                    "" if episodes.domain == NO_TIMES else _FRACTION.sub("", _as_typed(edge, episodes.axis))
                )
            if filters.between != self._between:
                self._show_times(filters.between)
        finally:
            self._is_showing = False

    def clear_times(self) -> None:
        """Empties the fields, also of text that was refused."""
        self._is_showing = True
        self._show_times(None)
        self._is_showing = False

    def _show_times(self, between: Any) -> None:
        axis, self._between = self._episodes.axis, between
        edges = axis.locate_stretch(between) if between else self._episodes.domain
        for field, edge, limit in zip(self.times, edges, self._episodes.domain, strict=True):
            field.value = "" if axis.time(edge) == axis.time(limit) else _as_typed(edge, axis)

    def _typed(self) -> tuple[Any, Any] | None:
        """The two times in the fields. An empty one stands for the edge of the data."""
        axis, (first, last) = self._episodes.axis, self._episodes.domain
        since, until = (field.value.strip() for field in self.times)
        if not since and not until:
            return None
        start = _read(since, "From", axis) if since else axis.time(first)
        end = _read(until, "To", axis) if until else axis.time(last)
        if _DATE.fullmatch(until) and not axis.shows_dates:  # Up to a day means to its end.
            end += timedelta(days=1)
        if start >= end:
            raise DataError(f"From must be earlier than To; got {' and '.join(axis.texts([start, end]))}.")
        return start, end


def _read(text: str, field: str, axis: TimeAxis) -> Any:
    """The time in the `text` of a `field`."""
    if not axis.clock.is_numeric:
        return axis.time(axis.locate(text, field))
    try:
        return axis.time(axis.locate(float(text), field))
    except ValueError:
        raise DataError(f"{field} must be a number, like the times of the data; got {text!r}.") from None


def _as_typed(position: float, axis: TimeAxis) -> str:
    """The time at a `position`, as text that `_read` takes."""
    time = axis.time(position)
    if axis.clock.kind != "timestamp":
        return axis.texts([time])[0]
    is_repeated = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()  # as the clocks go back
    shown = time if is_repeated else time.replace(tzinfo=None)
    return str(shown).removesuffix(" 00:00:00" if axis.shows_dates else "")
