"""What the linked views ask of a pane, and what they tell it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from cerlab.core.results import BaseResult
from cerlab.views import style
from cerlab.views.episodes import Episodes
from cerlab.views.style import Spec


@dataclass(frozen=True)
class Shown:
    """What the linked views show.

    Attributes:
        result: The result on screen.
        episodes: Those of its episodes that pass the filters.
        entities: The filter of that name. None shows all.
        chosen: The selected episode, as a row of `episodes.placed()`.
        zoom: The two times between which the timeline is zoomed, if it is.
        map_options: The `bounds`, `hide`, `tiles` and `credit` of `route_map` that give the map on screen.
    """

    result: BaseResult
    episodes: Episodes
    entities: list[str] | None
    chosen: dict[str, Any] | None
    zoom: tuple[Any, Any] | None
    map_options: dict[str, Any]

    @cached_property
    def in_view(self) -> Episodes:
        """The episodes within the timeline's span, which is their `domain`."""
        return self.episodes.only(between=self.zoom)

    @cached_property
    def standing(self) -> pl.DataFrame:
        """The rows of `in_view.placed()`, without the episodes that were lost or withdrawn."""
        return self.in_view.placed().filter(~pl.col("change").is_in(style.GONE).fill_null(False))

    @cached_property
    def fluents(self) -> list[str]:
        """The result's fluents that pass the filter."""
        names = {label.partition("=")[0] for label in self.episodes.colors} | set(self.episodes.colors)
        return [fluent for fluent in self.result.fluents if fluent in names]


class Pane(ABC):
    """A view beside the timeline. Its `name` is that of its exported files."""

    name: str

    @abstractmethod
    def draw(self, shown: Shown) -> Spec:
        """What the browser needs to draw what is `shown`. It is asked after each change, also of zoom or selection.

        That is a Vega-Lite spec under "chart", escaped HTML to stand below it under "html", or both. The chart is
        fitted to the pane's width, and a click on a mark whose datum has an `id` selects that episode.
        """

    @abstractmethod
    def figure(self, shown: Shown) -> Any:
        """What is `shown`, as a figure that `views.save` can write."""

    def lacks_detail(self, shown: Shown) -> bool:
        """Whether what is `shown` must be drawn again, although only the view of a map has changed."""
        return False

    def under(self, shown: Shown) -> dict[str, str]:
        """As JSON, the large parts of what is `shown` that a slider leaves alone. Only a map has any."""
        return {}

    @abstractmethod
    def stretches(self, result: BaseResult, entities: list[str] | None) -> pl.DataFrame:
        """The `start` and `end` of each stretch, such as a trip, in which a `result` has data of these `entities`."""

    @abstractmethod
    def to_svg(self, shown: Shown) -> str:
        """What is `shown`, for the picture in a saved notebook."""
