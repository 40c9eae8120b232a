"""What a workbench shows, apart from any widget."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean, unheard
from cerlab.core.parameters import Params
from cerlab.core.results import BaseResult
from cerlab.core.time import Span, Time
from cerlab.views.arguments import as_names, frame_of
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import of_result
from cerlab.views.labels import Labels, labels_for
from cerlab.views.scoring import OVERLAP, evidence, scores_of
from cerlab.views.workbench.calling import Call


@dataclass(frozen=True)
class Filters:
    """The filters of `timeline`. None shows all."""

    entities: list[str] | None = None
    fluents: list[str] | None = None
    between: Sequence[Time] | None = None

    def changed(self, changes: dict[str, Any]) -> "Filters":
        """These filters with some `changes`, by name, as a user gave them."""
        known = [field.name for field in fields(self)]
        settled = dict(changes)
        for name, value in changes.items():
            if name not in known:
                raise DataError(f"There is no filter {name!r}.{did_you_mean(name, known)}")
            if name != "between" and value is not None:
                settled[name] = as_names(value)
        return replace(self, **settled)

    def in_force(self) -> dict[str, Any]:
        """Those that are set, by name."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def apply(self, episodes: Episodes) -> Episodes:
        """Those of the `episodes` that pass."""
        return episodes.only(self.entities, self.fluents, self.between)


class Opened(NamedTuple):
    """The arguments of `recognize_file` for a file that was opened in the workbench."""

    like: BaseResult
    path: str
    answers: dict[str, Any]


@dataclass
class State:
    """The `original` result, the `result` on screen, and what it is filtered by and judged against.

    The original is that of the `call` of `explore`, or else that of a file which was `opened`.
    """

    original: BaseResult
    result: BaseResult
    filters: Filters
    baseline: BaseResult | Frame | None
    labels: Labels | None
    call: Call | None = None
    opened: Opened | None = None
    tolerance: Span = 0
    overlap: float = OVERLAP

    def scores(self) -> pl.DataFrame:
        """The result's scores, as `score` gives them. An edit may have removed a fluent that has labels."""
        labels = frame_of(labels_for(self.original, self.labels), "labels")
        if "fluent" not in labels.columns:
            labels = labels.with_columns(fluent=pl.lit(self.original.fluents[0]))
        labels = labels.filter(pl.col("fluent").is_in(self.result.fluents))
        with unheard():
            return scores_of(evidence(self.result, labels, None, None), self.tolerance, self.overlap)

    def set_params(self, params: Params) -> None:
        """Recognizes again with some `params` changed."""
        self.result = self.result.rerun(params)

    def set_rules(self, text: str) -> None:
        """Recognizes again with the rules in a `text`. A parameter keeps its value unless its default has changed."""
        self.result = self.result.edited(text)
        if not set(self.filters.fluents or []) <= set(self.result.fluents):
            self.filters = replace(self.filters, fluents=None)

    def set_filters(self, changes: dict[str, Any]) -> None:
        """Makes some `changes` to the filters. If one is refused, none is made."""
        filters = self.filters.changed(changes)
        filters.apply(of_result(self.result))
        self.filters = filters
