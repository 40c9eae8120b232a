"""Which fluents the data on screen could not have shown, so that "unknown" is not counted as "none"."""

from collections.abc import Hashable

import polars as pl

from cerlab.fleet import FleetResult
from cerlab.ontology import PlantResult
from cerlab.views.safety import whose
from cerlab.views.screen import Screen


def driving(screen: Screen, by: str | None = None) -> pl.DataFrame | None:
    """The summary, `by` a column, of a fleet's driving that passes the filters of a `screen`, if that is known."""
    result, episodes = screen.result, screen.shown.episodes
    if not isinstance(result, FleetResult) or result.has_sink:
        return None
    vehicles = screen.shown.entities
    if vehicles is not None and not set(vehicles) <= set(result.fixes["vehicle"].unique().cast(pl.String)):
        return None  # The filter is by zone or the like, which has no distance of its own.
    between = episodes.axis.stretch(*episodes.domain) if "between" in screen.filters else None
    return result.summary(by or whose(result), vehicles=vehicles, between=between)


def unjudged(screen: Screen, summary: pl.DataFrame | None) -> set[str]:
    """The fluents that the data which passes the filters of a `screen` could not show. `summary` is its `driving`."""
    result, episodes = screen.result, screen.shown.episodes
    if summary is not None:
        counts = {name: summary.get_column(f"{name}_count", default=None) for name in result.fluents}
        return {name for name, column in counts.items() if column is not None and not column.count()}
    if not isinstance(result, PlantResult):
        return set()
    (low, high), axis = episodes.domain, episodes.axis
    judged = result.coverage.filter(pl.col("judged") != "no", axis.position("start") < high, axis.position("end") > low)
    barriers = set(screen.shown.entities or ()) & set(result.coverage["barrier"])
    if barriers:
        judged = judged.filter(pl.col("barrier").is_in(barriers))
    return set(result.coverage["kind"]) - set(judged["kind"])


class Judge:
    """Tells what is `unjudged` on a workbench's screen.

    A fleet's summary takes longer than a slider may. So its answer stands until the rules, the filters or the survey
    of what the fixes show have changed.
    """

    def __init__(self) -> None:
        self._asked: Hashable = None
        self._answer: set[str] = set()

    def unjudged(self, screen: Screen) -> set[str]:
        """Those fluents with no episode on the `screen` that could not have had one."""
        result = screen.result
        found = screen.shown.episodes.table["fluent"].unique()
        empty = set(screen.filters.get("fluents") or result.fluents) - set(found)
        if not empty:
            return empty
        if not isinstance(result, FleetResult):
            return empty & unjudged(screen, None)
        asked = (result.text, result.survey, repr(screen.filters), frozenset(empty))
        if asked != self._asked:
            self._asked, self._answer = asked, empty & unjudged(screen, driving(screen))
        return self._answer
