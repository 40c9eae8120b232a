"""The list of episodes: its order, and the page of it that the browser gets."""

from dataclasses import dataclass

import polars as pl

from cerlab.views import style
from cerlab.views.arguments import in_natural_order
from cerlab.views.episodes import Episodes
from cerlab.views.style import Spec

PAGE = 30  # Rows. A longer page would slow every slider.
_LENGTH = pl.col("x2") - pl.col("x")


@dataclass
class Listing:
    """Episodes in the order of the column `by`, maybe `descending`, of which the `page` with that number is shown."""

    by: str = "start"
    descending: bool = False
    page: int = 0

    def sort(self, by: str) -> None:
        """Sorts `by` "fluent", "entity", "start" or "length", the other way round if it is sorted so already."""
        self.descending = not self.descending if by == self.by else by == "length"
        self.by, self.page = by, 0

    def ordered(self, episodes: Episodes, most: int | None = None) -> pl.DataFrame:
        """The `episodes` as `placed` gives them, in order, each with its `number` from 0. Only the first `most`."""
        table = episodes.placed()
        key = {"fluent": pl.col("label").str.to_lowercase(), "length": _LENGTH}.get(self.by, pl.col("x"))
        if self.by == "entity":
            key = pl.col("entity").cast(pl.Enum(in_natural_order(table["entity"].unique())))
        keys, descending = [key, pl.col("x"), pl.col("id")], [self.descending, False, False]
        return table.lazy().sort(keys, descending=descending).slice(0, most).collect().with_row_index("number")

    def turn_to_picked(self, episodes: Episodes) -> None:
        """Turns to the page with the selected one of the `episodes`, if there is one."""
        for number in self.ordered(episodes).filter(id=episodes.picked)["number"]:
            self.page = number // PAGE

    def neighbor(self, episodes: Episodes, in_view: Episodes, step: int) -> pl.DataFrame:
        """The row that is a `step` of 1 or -1 from the selected one of the `episodes`; none at the end of the list.

        With no selection it is the first or last of those `in_view`, or else of all.
        """
        table = self.ordered(episodes)
        for number in table.filter(id=episodes.picked)["number"]:
            return table.filter(pl.col("number") == number + step)
        if not in_view.table.is_empty():
            table = table.join(in_view.table, on="id", how="semi", maintain_order="left")
        return table.head(1) if step > 0 else table.tail(1)

    def for_browser(self, episodes: Episodes) -> Spec:
        """The page of the `episodes` as `listing.js` takes it."""
        total, axis = episodes.table.height, episodes.axis
        self.page = max(0, min(self.page, (total - 1) // PAGE))
        # The whole order is needed only to tell the number of the selected episode.
        table = self.ordered(episodes, None if episodes.picked >= 0 else (self.page + 1) * PAGE)
        start = axis.text("start")
        if axis.clock.kind == "timestamp" and not axis.shows_dates:
            start = pl.col("start").dt.to_string("%Y-%m-%d %H:%M:%S")  # The tooltip has the zone.
        rows = table.slice(self.page * PAGE, PAGE).select(
            "id",
            "entity",
            fluent="label",
            start=start,
            length=pl.when(pl.col("end").is_null()).then(pl.lit("still open")).otherwise(axis.length(_LENGTH)),
            color=pl.col("label").replace_strict(episodes.colors, default=style.INK, return_dtype=pl.String),
            symbol=pl.col("change").replace_strict(style.MARKS, default=None, return_dtype=pl.String),
            tip=episodes.tip(),
        )
        return {
            "rows": rows.to_dicts(),
            "first": self.page * PAGE,
            "total": total,
            "picked": episodes.picked,
            "number": table["id"].index_of(episodes.picked) if episodes.picked >= 0 else None,
            "by": self.by,
            "descending": self.descending,
        }
