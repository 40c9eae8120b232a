"""How well episodes agree with labels."""

import statistics
from collections.abc import Sequence

import polars as pl

from cerlab.core.columns import ANYTHING, Frame, check
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.results import BaseResult
from cerlab.core.time import Span
from cerlab.views.arguments import as_names, frame_of
from cerlab.views.pairing import Pairing, Side, pair, with_fluents

SCORES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "delay": "Median detection delay"}
_SCHEMA = {
    "fluent": pl.String,
    **dict.fromkeys(["labeled", "detected", "matched"], pl.Int64),
    **dict.fromkeys(SCORES, pl.Float64),
}


def score(
    result: BaseResult | Frame,
    labels: BaseResult | Frame,
    *,
    fluent: str | None = None,
    tolerance: Span = 0,
    by: str | Sequence[str] | None = None,
) -> pl.DataFrame:
    """Precision, recall, F1 and detection delay for each fluent that has labels.

    A label is found by an episode that overlaps it. Each episode finds at most one label, so one endless episode does
    not score well.

    Args:
        result: A result, or a frame with `start` (or `time`) and maybe `end`, such as `result.intervals`,
            `result[name]`, a track or an ontology's episodes.
        labels: The true episodes: `start`, `end`, `fluent`, maybe `value`, and either `args` or the argument columns
            of `result[fluent]`.
        fluent: Score only this fluent. A frame with no column `fluent` is taken to hold it.
        tolerance: An episode that comes this near to a label finds it too. It is a duration such as "10s", or a number
            where the times are numbers.
        by: The columns that say whose episode a row is, as for `compare`.

    Returns:
        A row for each fluent: `fluent`, the counts `labeled`, `detected` and `matched`, `precision`, `recall`, `f1`
        and `delay`. That is the median time from a label's start to its episode's, in seconds or in the unit of
        numeric times. It is negative if the episode is early.
    """
    all_found, all_labels = Side.of(result, "result"), Side.of(labels, "labels")
    check(frame_of(labels, "labels"), "labels", end=ANYTHING)  # A misspelt `end` must not make instants of them.
    found, wanted = with_fluents(all_found, all_labels, fluent)
    rows = []
    for name in [fluent] if fluent else wanted.fluents:
        _check_fluent(name, all_found, all_labels)
        _check_values(name, found.only(name), wanted)
        pairing = pair(wanted.only(name), found.only(name), None if by is None else as_names(by), tolerance)
        rows.append({"fluent": name, **_figures(pairing)})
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


def _figures(pairing: Pairing) -> dict[str, float | None]:
    delays = _delays(pairing.pairs)
    labeled, detected, matched = pairing.these.height, pairing.others.height, len(delays)
    return {
        "labeled": labeled,
        "detected": detected,
        "matched": matched,
        "precision": _ratio(matched, detected),
        "recall": _ratio(matched, labeled),
        "f1": _ratio(2 * matched, labeled + detected),
        "delay": statistics.median(delays) / pairing.clock.per_unit if delays else None,
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _delays(pairs: pl.DataFrame) -> list[int]:
    """Labels in order of their ends each take the free episode that ends first, which matches the most."""
    ordered = pairs.sort("end", "row", "other_end", nulls_last=True, maintain_order=True)
    candidates = ordered.select("row", "other", delay=pl.col("other_start") - pl.col("start"))
    delay_of_label: dict[int, int] = {}
    taken: set[int] = set()
    for label, episode, delay in candidates.iter_rows():
        if label not in delay_of_label and episode not in taken:
            delay_of_label[label] = delay
            taken.add(episode)
    return list(delay_of_label.values())
