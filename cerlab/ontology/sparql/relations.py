"""Solutions of a pattern as a Polars plan.

RDF terms are of many kinds and a column has one type, so a variable has a column for each kind that it can take:
"?x|iri", "?x|number". Nearly always there is just one. Observations are integers until they are shown.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias
from zoneinfo import ZoneInfo

import polars as pl
from rdflib import XSD, BNode, Literal

from cerlab.core.errors import DataError
from cerlab.core.stopping import stoppable

Value: TypeAlias = dict[str, pl.Expr]  # By kind; in each row at most one is not null.
EXACT = "exact"  # No kind, but it may stand beside "number": true for an integer or a decimal, and null for a double.
KINDS = ("iri", "episode", "observation", "number", "time", "duration", "boolean", "text", "tagged")
OBSERVATION_IRI, EPISODE_IRI = "urn:cerlab:observation:", "urn:cerlab:episode:"
ROWS = 2**40  # An observation's key is its signal's number times this, plus its row.
_NOTHING = "|"  # The column of a relation that has no variables.


def encode(term: object, zone: str | None) -> tuple[str, object]:
    """The kind of an RDF term and its Python value. A time with no zone is read on the data's clock."""
    if not isinstance(term, Literal):
        named = re.fullmatch(rf"{OBSERVATION_IRI}(?P<signal>\d{{1,6}}):(?P<row>\d{{1,12}})", str(term))
        if named:
            return "observation", int(named["signal"]) * ROWS + int(named["row"])
        kind = "episode" if str(term).startswith(EPISODE_IRI) else "iri"
        return kind, f"_:{term}" if isinstance(term, BNode) else str(term)
    if term.datatype == XSD.dateTimeStamp:  # rdflib leaves it as text.
        term = Literal(str(term), datatype=XSD.dateTime)
    value = None if term.ill_typed else term.value
    match value:
        case bool():
            return "boolean", value
        case int() | float() | Decimal():
            return "number", value if isinstance(value, int) and abs(value) < 2**63 else float(Decimal(value))
        case timedelta():
            return "duration", value
        case date() if term.datatype in (XSD.dateTime, XSD.date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            if zone is None and moment.tzinfo:
                raise DataError(f"{term} has a time zone and the readings have none; give both a zone, or neither.")
            if zone is None:
                return "time", moment
            return "time", moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).astimezone(UTC)
    if term.language or term.datatype not in (None, XSD.string):
        return "tagged", f"{term}\x1f{(term.language or '').lower() or term.datatype}"
    return "text", str(term)


def to_columns(variable: str, terms: Sequence[object], zone: str | None) -> list[pl.Series]:
    """The columns of a variable that takes these terms, or None."""
    encoded = [("", None) if term is None else encode(term, zone) for term in terms]
    columns = []
    for kind in sorted({kind for kind, _ in encoded} - {""}):
        column = pl.Series(
            f"{variable}|{kind}", [value if own == kind else None for own, value in encoded], strict=False
        )
        columns.append(column.dt.convert_time_zone(zone) if kind == "time" and zone else column)
    if any(map(_is_exact, terms)):
        columns.append(pl.Series(f"{variable}|{EXACT}", [_is_exact(term) or None for term in terms], pl.Boolean))
    return columns


def _is_exact(term: object) -> bool:
    return isinstance(term, Literal) and not term.ill_typed and type(term.value) in (int, Decimal)


def kinds_of(value: Value) -> Value:
    """The `value` without its mark of exactness."""
    return {kind: column for kind, column in value.items() if kind != EXACT}


def constant(term: object, zone: str | None) -> Value:
    kind, value = encode(term, zone)
    if kind == "time" and zone:
        return {kind: pl.lit(value).dt.convert_time_zone(zone)}
    if kind in ("number", "observation"):
        number = {kind: pl.lit(value, pl.Int64 if isinstance(value, int) else pl.Float64)}
        return number | {EXACT: pl.lit(True)} if _is_exact(term) else number
    return {kind: pl.lit(value)}


def is_bound(value: Value) -> pl.Expr:
    return pl.any_horizontal(False, *(column.is_not_null() for column in value.values()))


def same_term(left: Value, right: Value) -> pl.Expr:
    tests = [(left[kind] == right[kind]).fill_null(False) for kind in kinds_of(left) if kind in right]
    return pl.any_horizontal(False, *tests)


@dataclass
class Relation:
    """`certain` are the variables that every row binds."""

    frame: pl.LazyFrame
    certain: frozenset[str] = frozenset()

    @classmethod
    def unit(cls, rows: int = 1) -> "Relation":
        return cls(pl.LazyFrame({_NOTHING: pl.Series([True] * rows, dtype=pl.Boolean)}))

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @property
    def variables(self) -> set[str]:
        return {_variable_of(column) for column in self.schema} - {""}

    def columns(self, variables: Iterable[str], kinds: Sequence[str] = (*KINDS, EXACT)) -> list[str]:
        possible = [f"{variable}|{kind}" for variable in variables for kind in kinds]
        return [column for column in possible if column in self.schema]

    def value(self, variable: str) -> Value:
        return {_kind_of(column): pl.col(column) for column in self.columns([variable])}

    def where(self, condition: pl.Expr) -> "Relation":
        return Relation(self.frame.filter(condition), self.certain)

    def bind(self, variable: str, value: Value, *, certain: bool = False) -> "Relation":
        columns = {f"{variable}|{kind}": column for kind, column in value.items()}
        return Relation(self.frame.with_columns(**columns), self.certain | ({variable} if certain else set()))

    def project(self, variables: Iterable[str], *, distinct: bool = False) -> "Relation":
        kept = list(dict.fromkeys(variables))
        columns = self.columns(kept)
        if columns:
            frame = self.frame.select(columns)
        else:
            frame = self.frame.with_columns(pl.lit(True).alias(_NOTHING)).select(_NOTHING)
        return Relation(frame.unique() if distinct else frame, self.certain & set(kept))

    def join(self, other: "Relation") -> "Relation":
        """The pairs of rows that agree wherever both bind a variable."""
        if not self.variables and other.variables:
            return other.join(self)
        shared = sorted(self.variables & other.variables)
        keys = [variable for variable in shared if variable in self.certain & other.certain]
        on = [column for column in self.columns(keys, KINDS) if column in other.schema]
        certain = self.certain | other.certain
        if {_variable_of(column) for column in on} != set(keys):  # The two sides have no kind in common for some key.
            return Relation(union([self, other]).frame.clear(), certain)
        loose = [variable for variable in shared if variable not in keys]
        renamed = {column: f"~{column}" for column in other.columns(loose)}
        mixed_numbers = [column for column in on if self.schema[column] != other.schema[column]]
        left = self._joinable(keys, on, mixed_numbers)
        right = other.project(other.variables)._joinable(keys, on, mixed_numbers).rename(renamed)
        right = right.drop(other.columns(keys, [EXACT]))
        frame = left.join(right, on=on, nulls_equal=True) if on else left.join(right, how="cross", suffix="~")
        joined = Relation(frame.drop(f"{_NOTHING}~", strict=False), certain)
        for variable in loose:
            own, theirs = joined.value(variable), joined.value(f"~{variable}")
            merged = {kind: pl.coalesce(side[kind] for side in (own, theirs) if kind in side) for kind in own | theirs}
            joined = joined.where(same_term(own, theirs) | ~is_bound(own) | ~is_bound(theirs)).bind(variable, merged)
        return Relation(joined.frame.drop(renamed.values()), joined.certain)

    def _joinable(self, keys: list[str], on: list[str], mixed_numbers: list[str]) -> pl.LazyFrame:
        """The rows whose keys are of kinds that the other side has too, with numbers in a type that both share."""
        frame = self.frame.with_columns(pl.col(mixed_numbers).cast(pl.Float64)) if mixed_numbers else self.frame
        unmatched = [column for column in self.columns(keys, KINDS) if column not in on]
        if not unmatched:
            return frame
        return frame.filter(pl.all_horizontal(pl.col(column).is_null() for column in unmatched)).drop(unmatched)

    def numbered(self, variable: str) -> "Relation":
        """With a key for each row. The plan runs here, since it may order its rows differently each time."""
        frame = stoppable(self.frame.collect).with_row_index(f"{variable}|number").lazy()
        return Relation(frame, self.certain | {variable})

    def unmatched(self, matched: "Relation", number: str) -> "Relation":
        """The rows whose `number`, which `numbered` gave them, is not among those `matched`."""
        return Relation(self.frame.join(matched.frame, on=f"{number}|number", how="anti"), self.certain)

    def collect(self, variables: Sequence[str]) -> pl.DataFrame:
        """One column for each variable: typed if its terms are of one kind, and else as text."""
        frame = stoppable(self.project(variables).frame.collect)
        outputs = {}
        for variable in variables:
            columns = self.columns([variable], KINDS)
            filled = [column for column in columns if frame[column].count()]
            shown = [_shown(frame[column]) for column in filled or columns[:1]]
            if len(shown) > 1:
                shown = [pl.select(pl.coalesce(_as_text(column) for column in shown)).to_series()]
            outputs[variable.removeprefix("?")] = (
                shown[0] if shown else pl.Series([None] * frame.height, dtype=pl.String)
            )
        return pl.DataFrame(outputs)


def union(relations: Sequence[Relation]) -> Relation:
    if len(relations) < 2:
        return relations[0] if relations else Relation.unit(0)
    frame = pl.concat([relation.frame for relation in relations], how="diagonal_relaxed")
    return Relation(frame, frozenset.intersection(*(relation.certain for relation in relations)))


def _variable_of(column: str) -> str:
    variable, _, _ = column.rpartition("|")
    return variable


def _kind_of(column: str) -> str:
    _, _, kind = column.rpartition("|")
    return kind


def _as_text(column: pl.Series) -> pl.Series:
    return column.dt.to_string("iso") if column.dtype.is_temporal() else column.cast(pl.String)


def _shown(column: pl.Series) -> pl.Series:
    if column.name.endswith("|observation"):
        return OBSERVATION_IRI + (column // ROWS).cast(pl.String) + ":" + (column % ROWS).cast(pl.String)
    return column.str.replace("\x1f[^\x1f]*$", "") if column.name.endswith("|tagged") else column
