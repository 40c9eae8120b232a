"""Which episodes of two results or frames are about the same thing at the same time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from cerlab.core.columns import ANYTHING, Times, check
from cerlab.core.errors import DataError, counted
from cerlab.core.intervals import Timed, clock_of, overlaps
from cerlab.core.results import BaseResult
from cerlab.core.time import Clock, is_whole
from cerlab.views.arguments import as_names, frame_of, is_text
from cerlab.views.axis import in_one_type

UNNAMED = "episode"  # The fluent of frames that name none.
_NEVER_ARGUMENTS = {"fluent", "time", "start", "peak", "end", "duration"}
_SEPARATOR = "\0"


@dataclass(frozen=True)
class Side:
    """One side of a comparison. Its `frame` has `start` and `end`, and `name` is what errors call it."""

    name: str
    frame: pl.DataFrame
    result: BaseResult | None = None

    @staticmethod
    def of(given: object, name: str) -> "Side":
        """The side for the result or frame that was `given` as `name`. A record with no `end` is an instant."""
        if isinstance(given, BaseResult):
            return Side(name, given.intervals, given)
        timed = Timed.of(frame_of(given, name), name)
        frame = check(timed.frame, name, **{timed.start: Times()}).rename({timed.start: "start"})
        if timed.end is None:
            frame = frame.with_columns(end="start")
        side = Side(name, frame)
        if side.is_from_ontology and not side.names_fluents:
            return side.named(pl.col("kind"))
        return side.named(pl.col("fluent")) if side.names_fluents else side

    @property
    def names_fluents(self) -> bool:
        """Whether each row says what its fluent is."""
        return "fluent" in self.frame.columns

    @property
    def has_args(self) -> bool:
        """Whether the arguments are in one list, as in a result's `intervals`."""
        return "args" in self.frame.columns

    @property
    def is_from_ontology(self) -> bool:
        """Whether it has the columns of `Ontology.episodes`."""
        return {"kind", "barrier"} <= set(self.frame.columns)

    @property
    def fluents(self) -> list[str]:
        """The fluents that its rows name, in order."""
        return self.frame["fluent"].unique(maintain_order=True).to_list()

    @property
    def own_arguments(self) -> list[str] | None:
        """The argument columns, if the frame is laid out as `result[name]` is."""
        columns = self.frame.columns
        at = columns.index("value") if "value" in columns else len(columns)
        if columns[at : at + 4] != ["value", "start", "end", "duration"]:
            return None
        return [column for column in columns[:at] if column != "fluent"]

    @property
    def identifiers(self) -> list[str]:
        """The columns that could be arguments: those of text or whole numbers."""
        others = [column for column in self.frame if column.name not in _NEVER_ARGUMENTS]
        return [column.name for column in others if is_text(column.dtype) or _holds_whole_numbers(column)]

    def named(self, fluent: pl.Expr) -> "Side":
        """This side with a `fluent` for each row."""
        return replace(self, frame=self.frame.with_columns(fluent=fluent.cast(pl.String)))

    def closed(self) -> "Side":
        """This side with its open episodes ended where its run does, if it is a result."""
        if self.result is None or self.result.end is None:
            return self
        end = pl.col("end").fill_null(pl.max_horizontal("start", pl.lit(self.result.end)))
        return replace(self, frame=self.frame.with_columns(end=end))

    def only(self, fluent: str) -> "Side":
        """The rows of one `fluent`. If the frame names no fluents, all its rows are of that one."""
        if not self.names_fluents:
            return self.named(pl.lit(fluent))
        return replace(self, frame=self.frame.filter(fluent=fluent))


def _holds_whole_numbers(column: pl.Series) -> bool:
    """pandas makes floats of whole ids as soon as one is missing."""
    return column.dtype.is_integer() or (column.dtype.is_float() and column.count() > 0 and is_whole(column))


def as_text(values: pl.Expr) -> pl.Expr:
    """The `values` as text that is the same for 7 and 7.0."""
    return values.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1")


def with_fluents(one: Side, other: Side, fluent: str | None) -> tuple[Side, Side]:
    """`one` side and the `other`, each with a column of fluents, and cut to the `fluent` if one is given."""
    if other.is_from_ontology and not one.names_fluents and "kind" in one.frame.columns:
        one = one.named(pl.col("kind"))
    if one.is_from_ontology and not other.names_fluents and "kind" in other.frame.columns:
        other = other.named(pl.col("kind"))
    if fluent is None and one.names_fluents and other.names_fluents:
        return one, other
    if fluent is None:
        named, unnamed = (one, other) if one.names_fluents else (other, one)
        candidates = []
        if named.names_fluents:
            candidates = named.result.fluents if named.result is not None else named.fluents
        if len(candidates) > 1:
            raise DataError(
                f"{unnamed.name} has no column 'fluent'. Add it, or pass fluent= one of {', '.join(candidates)}."
            )
        fluent = candidates[0] if candidates else UNNAMED
    _check_is_a_kind(fluent, one, other)
    _check_is_a_kind(fluent, other, one)
    return one.only(fluent), other.only(fluent)


def _check_is_a_kind(fluent: str, side: Side, other: Side) -> None:
    """An ontology's kinds and the fluents of rules have names of their own, so one name seldom picks from both."""
    is_from_rules = other.result is not None or other.own_arguments is not None
    if side.is_from_ontology and is_from_rules and side.fluents and fluent not in side.fluents:
        raise DataError(
            f"{side.name} has no episode of the kind {fluent!r}, only {', '.join(side.fluents)}. "
            f"Give the rows that stand for it a column 'fluent', as with .with_columns(fluent=pl.lit({fluent!r}))."
        )


@dataclass(frozen=True)
class Aligned:
    """Two frames with times of one type, and the `key`, `start` and `end` of their rows in the `clock`'s ticks.

    Rows have equal keys if they have the same fluent, value and arguments.
    """

    these: pl.DataFrame
    others: pl.DataFrame
    clock: Clock
    spans: pl.DataFrame
    other_spans: pl.DataFrame


def align(one: Side, other: Side, by: str | Sequence[str] | None) -> Aligned:
    """`one` side and the `other` in common terms. `by` names the argument columns, or is None to have them found."""
    columns = None if by is None else as_names(by)
    these, others = in_one_type({one.name: one.frame, other.name: other.frame}, "start", "end")
    clock = clock_of(these, others)
    spans = _spans(these, _key(one, other, columns), clock)
    return Aligned(these, others, clock, spans, _spans(others, _key(other, one, columns), clock))


def pairs(spans: pl.DataFrame, other_spans: pl.DataFrame, slack: int = 0) -> pl.DataFrame:
    """The rows of two frames of spans that have equal keys and overlap, or come within `slack` ticks.

    Gives `row`, `start` and `end` of the one, and `other`, `other_start` and `other_end`, sorted by `row` and then by
    `other_start`.
    """
    rows = overlaps(spans, other_spans, ["key"], slack=slack)
    own_times = spans.select("start", "end")[rows["row"]]
    other_times = other_spans.select(other_start="start", other_end="end")[rows["other"]]
    return rows.hstack(own_times).hstack(other_times)


def arguments_in_key() -> pl.Expr:
    """The list of arguments that follow the fluent and the value in a span's `key`."""
    return pl.col("key").str.split(_SEPARATOR).list.slice(2)


def _spans(frame: pl.DataFrame, key: pl.Expr, clock: Clock) -> pl.DataFrame:
    ticks = [clock.encode(frame[edge], edge) for edge in ("start", "end")]
    return frame.with_columns(*ticks, key=key).select("key", "start", "end")


def _key(side: Side, other: Side, by: Sequence[str] | None) -> pl.Expr:
    """Text that is equal on both sides for the same fluent, value and arguments."""
    has_values = any(each.has_args or each.own_arguments is not None for each in (side, other))
    value = as_text(pl.col("value")) if has_values and "value" in side.frame.columns else pl.lit("true")
    return pl.concat_str("fluent", value, _arguments(side, other, by), separator=_SEPARATOR, ignore_nulls=True)


def _arguments(side: Side, other: Side, by: Sequence[str] | None) -> pl.Expr:
    names_the_others_columns = by is None or (len(by) > 0 and not other.has_args)
    if side.has_args and names_the_others_columns:
        return pl.col("args").list.eval(as_text(pl.element())).list.join(_SEPARATOR)
    if by is not None:
        return _joined(side, by)
    if not other.has_args:
        return _joined(side, _common_arguments(side, other))
    arguments = pl.lit("")
    for fluent in side.fluents:
        own = _joined(side, _columns_for_args(side, other, fluent))
        arguments = pl.when(pl.col("fluent") == fluent).then(own).otherwise(arguments)
    return arguments


def _joined(side: Side, columns: Sequence[str]) -> pl.Expr:
    check(side.frame, side.name, **dict.fromkeys(columns, ANYTHING))
    if not columns:
        return pl.lit("")
    texts = [as_text(pl.col(column)).fill_null("") for column in columns]
    return pl.concat_str(texts, separator=_SEPARATOR)


def _common_arguments(side: Side, other: Side) -> list[str]:
    """The argument columns of two frames that have no `args`, in an order that does not depend on which is which."""
    if side.own_arguments is not None or other.own_arguments is not None:
        return sorted({*(side.own_arguments or []), *(other.own_arguments or [])})
    common = set(side.identifiers) & set(other.identifiers)
    if side.is_from_ontology or other.is_from_ontology:
        common &= {"barrier"}
    return sorted(common)


def _columns_for_args(side: Side, other: Side, fluent: str) -> list[str]:
    """The columns of one side that hold what the other has in `args`."""
    if other.result is not None and fluent in other.result.fluents:
        columns = other.result[fluent].columns
        return columns[: columns.index("value")]
    arities = other.frame.filter(fluent=fluent)["args"].list.len()
    if arities.is_empty() or arities[0] == 0:
        return []
    candidates = [column for column in side.identifiers if column != "value"]
    leading = side.frame.columns[: side.frame.columns.index("start")]
    for columns in (side.own_arguments or [], candidates, [column for column in candidates if column in leading]):
        if len(columns) == arities[0]:
            return columns
    raise DataError(f"{fluent} has {counted(arities[0], 'argument')}. Name the columns of {side.name} for that in by=.")
