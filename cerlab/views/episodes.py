"""The one table of episodes that the timeline and the map draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.time import Time
from cerlab.views.arguments import as_names
from cerlab.views.axis import TimeAxis

NO_TIMES = (0.0, 0.001)  # The domain of an axis with nothing on it.


@dataclass(frozen=True)
class Episodes:
    """What is to be drawn.

    `table` has `id`, `row`, `lane` (within the row), `label` (which picks the color), `detail`, `change`, `start`
    and `end`. Drawn from a result, it also has `fluent`, `args`, `entity` and `value`.
    """

    table: pl.DataFrame
    axis: TimeAxis
    domain: tuple[float, float]  # the first and last position on the axis
    colors: dict[str, str]
    lanes: Sequence[str]
    rows: Sequence[str] = ()  # shown even with nothing in them
    picked: int = -1  # the id of the selected episode, which is never thinned away
    changes: Sequence[str] = ()  # the kinds of change that the legend lists
    window: tuple[Any, Any] | None = None  # in a replay, the window that ends now
    name: pl.Expr = field(default_factory=lambda: pl.col("name"))  # in words, made only for the few that are drawn

    @property
    def span(self) -> float:
        """The length of the axis, in positions."""
        low, high = self.domain
        return high - low

    def placed(self) -> pl.DataFrame:
        """The table with the positions `x` and `x2`; an open episode runs until now, or nearly off the axis."""
        _, high = self.domain
        until = high - self.span / 100
        if self.window:
            _, now = self.axis.positions(self.window)
            until = min(until, now)
        x, x2 = self.axis.position("start"), self.axis.position("end")
        return self.table.with_columns(x=x, x2=x2.fill_null(pl.max_horizontal(x, until)))

    def tip(self) -> pl.Expr:
        """The tooltip of each row of `placed`."""
        start, end = self.axis.text("start"), self.axis.text("end")
        length = self.axis.length(pl.col("x2") - pl.col("x"))
        when = (
            pl.when(pl.col("end").is_null())
            .then(pl.format("from {}, still open", start))
            .when(pl.col("end") == pl.col("start"))
            .then(pl.format("at {}", start))
            .otherwise(pl.format("from {}\nto {}\nlasting {}", start, end, length))
        )
        name = self.name.replace("", None)
        return pl.concat_str(name, when, "detail", "change", separator="\n", ignore_nulls=True)

    def only(
        self,
        entities: Iterable[object] | None = None,
        fluents: Iterable[str] | None = None,
        between: Sequence[Time] | None = None,
    ) -> "Episodes":
        """The episodes of these `entities` and `fluents` that touch the stretch `between` two times; None keeps all."""
        kept = self
        if entities is not None:
            kept = kept._of_entities(as_names(entities))
        if fluents is not None:
            kept = kept._of_fluents(as_names(fluents))
        if between is not None:
            kept = kept._within(*self.axis.locate_stretch(between))
        return kept

    def _of_entities(self, names: list[str]) -> "Episodes":
        is_wanted = pl.col("row").is_in(names)
        if "args" in self.table.columns:
            is_wanted |= pl.col("args").list.eval(pl.element().is_in(names)).list.any()
        return replace(self, table=self.table.filter(is_wanted), rows=[row for row in self.rows if row in names])

    def _of_fluents(self, names: list[str]) -> "Episodes":
        fluent_of = {label: label.partition("=")[0] for label in self.colors}
        for name in names:
            if name not in fluent_of.values():
                raise DataError(f"There is no fluent {name!r} to draw.{did_you_mean(name, fluent_of.values())}")
        colors = {label: color for label, color in self.colors.items() if fluent_of[label] in names}
        lanes = [lane for lane in self.lanes if lane in names or not lane]
        return replace(self, table=self.table.filter(pl.col("label").is_in(list(colors))), colors=colors, lanes=lanes)

    def _within(self, low: float, high: float) -> "Episodes":
        x, x2 = self.axis.position("start"), self.axis.position("end").fill_null(high)
        return replace(self, table=self.table.filter(x <= high, x2 >= low), domain=(low, high))
