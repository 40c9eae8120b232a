"""The workbench's pane as a figure, without the workbench."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.views.arguments import as_names, require_result
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import gather
from cerlab.views.labels import Labels
from cerlab.views.panes import Shown, pane_for
from cerlab.views.selection import overlapping


def pane(
    result: BaseResult,
    *,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Time] | None = None,
    baseline: BaseResult | Frame | None = None,
    selected: Mapping[str, Any] | None = None,
    labels: Labels | None = None,
) -> Any:
    """Draws what the workbench shows beside the timeline: the signals, the ranking, the matched tracks or the map.

    Args:
        result: Any result that has one of those.
        entities, fluents, between, baseline: As in `timeline`.
        selected: The episode to put first, by its `fluent`, its `args` and a time in it as `start`. A row of the
            result's `intervals` will do.
        labels: What really happened, as in `score`. It is drawn behind a ranking.

    Returns:
        An Altair chart, or a map.
    """
    result = require_result(result, "pane", "draws the data behind the episodes")
    suited = pane_for(result, labels)
    if suited is None:
        raise DataError("This result has no signals, ranking, tracks or positions to draw. Use views.timeline.")
    names = None if entities is None else as_names(entities)
    episodes = gather(result, baseline=baseline).only(names, fluents, between)
    chosen = None if selected is None else _chosen(episodes, selected)
    episodes = replace(episodes, picked=chosen["id"]) if chosen else episodes
    return suited.figure(Shown(result, episodes, names, chosen, None, {}))


def _chosen(episodes: Episodes, selected: Mapping[str, Any]) -> dict[str, Any] | None:
    """The episode that is `selected`, if it is among those drawn."""
    if not isinstance(selected, Mapping) or not {"fluent", "args", "start"} <= set(selected):
        raise DataError(f"selected= needs an episode's fluent, args and start, as a dict; got {selected!r}.")
    at = selected["start"]
    episodes.axis.locate(at, "selected: start")
    wanted = {"fluent": selected["fluent"], "args": as_names(selected["args"]), "start": at, "end": at}
    return overlapping(wanted, episodes)
