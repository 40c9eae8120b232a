"""How well episodes agree with labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, counted, did_you_mean, warn
from cerlab.core.intervals import merge
from cerlab.core.results import BaseResult
from cerlab.core.time import LATEST, Clock, Span
from cerlab.views.labels import Labels, labels_for, warn_of_doubts
from cerlab.views.pairing import Side, align, pairs, with_fluents

OVERLAP = 0.2  # Labels are drawn loosely, so an episode may be five times as long or as short and still match.
SCORES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "delay": "Median detection delay",
    "time_precision": "Precision by time",
    "time_recall": "Recall by time",
    "time_f1": "F1 by time",
}
_SCHEMA = {
    "fluent": pl.String,
    **dict.fromkeys(["labeled", "detected", "matched"], pl.Int64),
    **dict.fromkeys(SCORES, pl.Float64),
}


@dataclass(frozen=True)
class Evidence:
    """One fluent's labels and episodes, each with a `key`, and a `start` and an `end` in the `clock`'s ticks."""

    fluent: str
    clock: Clock
    labels: pl.DataFrame
    episodes: pl.DataFrame

    def within(self, start: int, end: int, is_wanted: pl.Expr) -> "Evidence":
        """The parts of the wanted labels and episodes that lie from `start` until `end`."""
        touches = (pl.col("start") < end) & ((pl.col("end") > start) | (pl.col("start") >= start))
        cut = pl.col("start", "end").clip(start, end)
        labels, episodes = (
            spans.filter(is_wanted, touches).with_columns(cut) for spans in (self.labels, self.episodes)
        )
        return replace(self, labels=labels, episodes=episodes)


class Scored(NamedTuple):
    """A `table` as `score` gives it, with the `tolerance` and `overlap` that it was made with."""

    table: pl.DataFrame
    tolerance: Span
    overlap: float


def score(
    result: BaseResult | Frame,
    labels: Labels,
    *,
    fluent: str | None = None,
    tolerance: Span = 0,
    overlap: float = OVERLAP,
    by: str | Sequence[str] | None = None,
) -> pl.DataFrame:
    """Precision, recall and F1 for each fluent that has labels, both by episode and by time.

    By episode, labels and episodes that really overlap are matched one to one. By time, each moment counts alike.
    An open episode lasts until the end of the data.

    Args:
        result: A result, or a frame with `start` (or `time`) and maybe `end`, such as `result.intervals`,
            `result[name]`, a track or an ontology's episodes.
        labels: The true episodes, as a frame, a file or a result: `start`, `end`, a column that names the fluent, maybe
            `value`, and either `args` or the argument columns of `result[fluent]`. Where a result has only one
            fluent or one entity, that column may be left out.
        fluent: Score only this fluent. A frame with no column `fluent` is taken to hold it.
        tolerance: For a match, an episode's start and end are each moved by up to this much towards the label's. It
            is a duration such as "10s", or a number where the times are numbers.
        overlap: For a match, the time that both cover must be this share of the time that either covers. With 0, any
            overlap will do. A record with no length matches a label that it lies in.
        by: The columns that say whose episode a row is, as for `compare`.

    Returns:
        A row for each fluent: `fluent`, the counts `labeled`, `detected` and `matched`, `precision`, `recall`, `f1`,
        `delay`, `time_precision`, `time_recall` and `time_f1`. The delay is the median time from a label's start to
        its episode's, in seconds or in the unit of numeric times. It is negative if the episode is early.

    Examples:
        >>> import polars as pl
        >>> from cerlab import views
        >>> found = pl.DataFrame({"start": [10, 50], "end": [20, 60]})
        >>> labels = pl.DataFrame({"start": [12], "end": [21]})
        >>> views.score(found, labels).select("matched", "precision", "recall").rows()
        [(1, 0.5, 1.0)]
    """
    return scores_of(evidence(result, checked_labels(result, labels), fluent, by), tolerance, overlap)


def checked_labels(result: object, labels: object) -> BaseResult | pl.DataFrame:
    """The `labels` in the terms of a `result`, with a warning of any that are in doubt."""
    settled = labels_for(result, labels)
    warn_of_doubts(result, settled)
    return settled


def evidence(result: object, labels: object, fluent: str | None, by: str | Sequence[str] | None) -> list[Evidence]:
    """What there is to score for each fluent that has `labels`, which are as `labels_for` gives them."""
    all_found, all_labels = Side.of(result, "result").closed(), Side.of(labels, "labels").closed()
    found, wanted = with_fluents(all_found, all_labels, fluent)
    gathered = []
    for name in [fluent] if fluent else wanted.fluents:
        _check_fluent(name, all_found, all_labels)
        _check_values(name, found.only(name), wanted)
        aligned = align(wanted.only(name), found.only(name), by)
        _check_order(aligned.spans, aligned.these, "labels")
        _check_order(aligned.other_spans, aligned.others, "result")
        gathered.append(Evidence(name, aligned.clock, *_ended(aligned.spans, aligned.other_spans)))
    return gathered


def scores_of(gathered: Sequence[Evidence], tolerance: Span, overlap: float) -> pl.DataFrame:
    """The table that `score` gives."""
    if isinstance(overlap, bool) or not isinstance(overlap, Real) or not 0 <= float(overlap) <= 1:
        raise DataError(f"overlap must be a share from 0 to 1; got {overlap!r}.")
    rows = [{"fluent": each.fluent} | _by_episode(each, tolerance, overlap) | _by_time(each) for each in gathered]
    return pl.DataFrame(rows, _SCHEMA)


def _check_fluent(name: str, found: Side, labels: Side) -> None:
    if found.result is not None:
        known = found.result.fluents
    elif found.names_fluents and labels.names_fluents:
        known = found.fluents + labels.fluents  # A frame has no row for a fluent that was never found.
    else:
        return
    if name not in known:
        raise DataError(f"The result has no fluent {name!r} to score.{did_you_mean(str(name), known)}")


def _check_values(name: str, found: Side, labels: Side) -> None:
    """Labels with no value stand for `true`, which a fluent of other values would never match."""
    if "value" in labels.frame.columns or not (found.has_args or found.own_arguments is not None):
        return
    values = found.frame.get_column("value", default=pl.Series()).cast(pl.String).unique().sort()
    if len(values) and not values.is_in(["true", "false"]).any():
        raise DataError(f"{name} has values such as {values[0]!r}, so the labels need a column 'value'.")


def _check_order(spans: pl.DataFrame, rows: pl.DataFrame, name: str) -> None:
    backwards = rows.filter(spans["end"] < spans["start"])
    if len(backwards):
        start, end = backwards.select("start", "end").row(0)
        raise DataError(
            f"A row of {name} ends at {end}, before it starts at {start}. "
            "Correct such rows, or drop them with .filter(pl.col('end') >= pl.col('start'))."
        )


def _ended(*sides: pl.DataFrame) -> list[pl.DataFrame]:
    """The spans in order. A frame does not say where its data ends, so what is open runs to the last time known."""
    last = pl.concat(sides).select(pl.max_horizontal("start", "end").max()).item()
    return [spans.with_columns(pl.col("end").fill_null(last or 0)).sort("start", "end") for spans in sides]


def _by_episode(each: Evidence, tolerance: Span, overlap: float) -> dict[str, Any]:
    slack = min(math.ceil(each.clock.length(tolerance, "tolerance")), LATEST)
    if slack < 0:
        raise DataError(f"tolerance cannot be negative; got {tolerance!r}.")
    if overlap and not slack and _length(each.episodes):
        _check_instants(each)
    matches = _one_to_one(pairs(each.labels, each.episodes, slack).filter(_really_overlaps(slack, overlap)))
    labeled, detected, matched = len(each.labels), len(each.episodes), len(matches)
    delay = matches.select((pl.col("other_start") - pl.col("start")).median() / each.clock.per_unit).item()
    counts = {"labeled": labeled, "detected": detected, "matched": matched, "delay": delay}
    return counts | _shares(matched, labeled, detected)


def _check_instants(each: Evidence) -> None:
    instants = len(each.labels.filter(pl.col("start") == pl.col("end")))
    advice = (
        "which no episode can really overlap. "
        "Pass tolerance= for how far an episode may reach from its label, or overlap=0."
    )
    if instants and instants == len(each.labels):
        raise DataError(f"The labels of {each.fluent} are instants, {advice}")
    if instants:
        warn(f"{each.fluent} has {counted(instants, 'label')} with no length, {advice}")


def _by_time(each: Evidence) -> dict[str, float | None]:
    """Labels of one key may overlap each other, and that time counts once."""
    both = pl.concat([each.labels, each.episodes])
    labeled, detected, either = (_length(merge(spans, ["key"])) for spans in (each.labels, each.episodes, both))
    shares = _shares(labeled + detected - either, labeled, detected)
    return {f"time_{name}": share if labeled else None for name, share in shares.items()}


def _length(spans: pl.DataFrame) -> int:
    """The ticks in all the spans together, which can be too many for 64 bits."""
    return int(spans.select((pl.col("end") - pl.col("start")).cast(pl.Int128).sum()).item())


def _really_overlaps(slack: int, overlap: float) -> pl.Expr:
    """Whether the label and the episode of a pair share enough time, once the episode's bounds have moved."""
    start, end = pl.col("start"), pl.col("end")
    moved_start = pl.col("other_start") + (start - pl.col("other_start")).clip(-slack, slack)
    moved_end = pl.col("other_end") + (end - pl.col("other_end")).clip(-slack, slack)
    shared = pl.min_horizontal(end, moved_end) - pl.max_horizontal(start, moved_start)
    either = pl.max_horizontal(end, moved_end) - pl.min_horizontal(start, moved_start)
    is_instant = pl.col("other_start") == pl.col("other_end")
    return is_instant | (either == 0) | (shared / either >= overlap)


def _one_to_one(candidates: pl.DataFrame) -> pl.DataFrame:
    """As many of the pairs as can be kept with no label or episode in two of them."""
    if candidates["row"].is_unique().all() and candidates["other"].is_unique().all():
        return candidates
    from scipy.sparse import csgraph, csr_array

    rows, others = (candidates[side].to_numpy().astype(np.int32) for side in ("row", "other"))
    graph = csr_array((np.ones(len(rows)), (rows, others)))
    return candidates.filter(csgraph.maximum_bipartite_matching(graph, perm_type="column")[rows] == others)


def _shares(shared: int, labeled: int, detected: int) -> dict[str, float | None]:
    parts = {"precision": (shared, detected), "recall": (shared, labeled), "f1": (2 * shared, labeled + detected)}
    return {name: part / whole if whole else None for name, (part, whole) in parts.items()}
