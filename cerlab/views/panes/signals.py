"""The signals beside the timeline, with their limits and baselines."""

from dataclasses import replace

import polars as pl

from cerlab.calculus.evaluate.signals import ONLY_ENTITY
from cerlab.core.results import BaseResult
from cerlab.core.traces import Trace
from cerlab.views.navigation import bursts
from cerlab.views.panes.charts import StackedPane
from cerlab.views.panes.pane import Shown
from cerlab.views.stacks import note
from cerlab.views.style import Spec
from cerlab.views.traces import trace_panels

MAX_PANELS = 10
MAX_ENTITIES = 10  # Tracing an entity runs its rules again, so only so many are traced.
_TARGET = {"type": "rect", "opacity": 0, "stroke": "black", "strokeWidth": 4, "cursor": "pointer", "aria": False}


class SignalsPane(StackedPane):
    """A panel for each signal, shaded by the episodes that rest on it. Those behind the selected one come first."""

    name = "signals"

    def __init__(self) -> None:
        self._result: BaseResult | None = None
        self._traces: dict[str, list[Trace]] = {}

    def stack(self, shown: Shown, width: int) -> Spec:
        """The signals that are `shown`, in panels that are `width` pixels wide."""
        episodes, entities = shown.in_view, _entities(shown)
        bands = shown.standing.with_columns(tip=episodes.tip(), picked=pl.col("id") == episodes.picked)
        found = [(own, _bands_of(own, bands)) for own in self._of(shown.result, entities[:MAX_ENTITIES])]
        found = sorted(_filtered(found, shown), key=lambda each: (not each[1]["picked"].any(), not each[0].fluents))
        if not found:
            return {"vconcat": [note("No signal bears on what is shown.", width)]}
        drawn = found[:MAX_PANELS]
        labels = {label for _, own in drawn for label in own["label"].unique()}
        colors = {label: color for label, color in episodes.colors.items() if label in labels}
        unnamed = [(replace(own, entity="") if own.entity == ONLY_ENTITY else own, over) for own, over in drawn]
        stack = trace_panels(unnamed, episodes.axis, episodes.domain, colors, width)
        if len(found) > MAX_PANELS or len(entities) > MAX_ENTITIES:
            stack["vconcat"].append(note("There are more signals. Filter, or select an episode.", width))
        return stack

    def draw(self, shown: Shown) -> Spec:
        """What is `shown`. An unseen copy of the shading lies on top, as a spike's line would take a click on it.

        The last panel may be scrolled out of sight, so the first has the times too.
        """
        drawn = super().draw(shown)
        for layer in drawn["chart"]["vconcat"][0]["layer"]:
            if axis := layer["encoding"].get("x", {}).get("axis"):
                axis["labels"] = True
        for panel in drawn["chart"]["vconcat"]:
            shading = panel["layer"][0]
            if shading["mark"]["type"] == "rect":
                panel["layer"].append(shading | {"mark": _TARGET})
        return drawn

    def stretches(self, result: BaseResult, entities: list[str] | None) -> pl.DataFrame:
        """The stretches in which a `result` has readings of these `entities`. Of too many, none is told."""
        names = [name for name in result.traced if entities is None or name in entities]
        traces = self._of(result, names) if len(names) <= MAX_ENTITIES else []
        return bursts([trace.readings.drop_nulls("value").select(start="time", end="time") for trace in traces])

    def _of(self, result: BaseResult, entities: list[str]) -> list[Trace]:
        """The traces of some entities, which are kept while the result stays."""
        if result is not self._result:
            self._result, self._traces = result, {}
        self._traces |= {name: result.traces(name) for name in entities if name not in self._traces}
        return [trace for name in entities for trace in self._traces[name]]


def _entities(shown: Shown) -> list[str]:
    """The entities to draw. If they are too many, that of the selection and those with most episodes come first."""
    named = shown.in_view.table["args"].explode().drop_nulls()
    counts = dict(named.value_counts().rows())
    wanted = None if shown.entities is None else {*shown.entities, *counts}
    entities = [name for name in shown.result.traced if wanted is None or name in wanted]
    if len(entities) <= MAX_ENTITIES:
        return entities
    chosen = shown.chosen["args"] if shown.chosen else []
    return sorted(entities, key=lambda name: (name not in chosen, -counts.get(name, 0)))


def _bands_of(trace: Trace, bands: pl.DataFrame) -> pl.DataFrame:
    """The episodes that rest on a signal, and those that are about its sensor."""
    args = pl.col("args").list
    bears_on_it = pl.col("fluent").is_in(list(trace.fluents)) | args.slice(1).list.contains(trace.name)
    return bands.filter(args.contains(trace.entity), bears_on_it)


def _filtered(found: list[tuple[Trace, pl.DataFrame]], shown: Shown) -> list[tuple[Trace, pl.DataFrame]]:
    """The signals that bear on what passes the filters. The filter of entities may name a sensor."""
    fluents = set(shown.fluents)
    if len(fluents) < len(shown.result.fluents):
        found = [(trace, bands) for trace, bands in found if trace.fluents & fluents or len(bands)]
    if shown.entities is not None:
        found = [(trace, bands) for trace, bands in found if {trace.entity, trace.name} & set(shown.entities)]
    return found
