"""What was gained, lost and changed since a baseline."""

from collections.abc import Sequence

import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.views.pairing import Side, align, pairs, with_fluents

CHANGES = ("gained", "lost", "changed")


def compare(
    baseline: object, result: object, *, fluent: str | None = None, by: str | Sequence[str] | None = None
) -> pl.DataFrame:
    """The episodes of a result and those that it lost, each with its change since a baseline.

    Args:
        baseline, result: Each is a result, or a frame with `start` (or `time`) and maybe `end`, such as
            `result.intervals`, `result[name]`, a track or an ontology's episodes.
        fluent: Compare only this fluent. A frame with no column `fluent` is taken to hold it.
        by: The columns that say whose episode a row is. By default they are `args`, the argument columns of
            `result[name]`, an ontology's `barrier`, or else the columns of text or whole numbers that both frames have.

    Returns:
        `change`, the columns of the episodes, and `baseline_start` and `baseline_end`, which give the first
        overlapping episode of the baseline. `change` is "gained" or "lost" for an episode that overlaps none on the
        other side, "changed" for one that overlaps with other bounds, and "same". Rows are sorted by `start`.

    Examples:
        >>> import polars as pl
        >>> from cerlab import views
        >>> before = pl.DataFrame({"start": [10, 30], "end": [20, 40]})
        >>> after = pl.DataFrame({"start": [10, 50], "end": [25, 60]})
        >>> views.compare(before, after).sort("start").select("change", "start", "end").rows()
        [('changed', 10, 25), ('lost', 30, 40), ('gained', 50, 60)]
    """
    sides = Side.of(result, "result"), Side.of(baseline, "baseline")
    if fluent is not None:
        _check_fluent(fluent, sides)
    new, old = with_fluents(*sides, fluent)
    aligned = align(new, old, by)
    now, before, overlapping = aligned.these, aligned.others, pairs(aligned.spans, aligned.other_spans)

    is_same = (pl.col("start") == pl.col("other_start")) & pl.col("end").eq_missing(pl.col("other_end"))
    # Where a frame's episodes overlap each other, one with equal bounds is the counterpart even if it is not the first.
    best = overlapping.with_columns(is_same=is_same).sort("is_same", descending=True, maintain_order=True)
    rows = pl.DataFrame({"row": pl.int_range(now.height, eager=True)})
    counterparts = rows.join(best.unique("row", keep="first"), on="row", how="left", maintain_order="left")
    change = counterparts["is_same"].replace_strict({True: "same", False: "changed"}, default="gained")
    kept = now.with_columns(
        change=change.cast(pl.String),
        baseline_start=before["start"].gather(counterparts["other"]),
        baseline_end=before["end"].gather(counterparts["other"]),
    )
    lost = before.filter(~pl.int_range(pl.len()).is_in(overlapping["other"].implode()))
    lost = lost.with_columns(change=pl.lit("lost"), baseline_start="start", baseline_end="end")

    table = pl.concat([kept, lost], how="diagonal_relaxed")
    added = ["baseline_start", "baseline_end"]
    order = [column for column in ("start", "fluent", "args") if column in table.columns]
    return table.select("change", pl.exclude("change", *added), *added).sort(order, maintain_order=True)


def _check_fluent(fluent: str, sides: Sequence[Side]) -> None:
    """Only a result can tell a misspelt fluent from one that was never found."""
    known = [name for side in sides if side.result is not None for name in side.result.fluents]
    if known and fluent not in known:
        raise DataError(f"There is no fluent {fluent!r} to compare.{did_you_mean(fluent, known)}")
