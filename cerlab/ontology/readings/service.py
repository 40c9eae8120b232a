"""What the plant's own records say against readings: the times of maintenance, and columns of status."""

from collections import abc

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core import intervals
from cerlab.core.columns import ANYTHING, check
from cerlab.core.errors import DataError, did_you_mean
from cerlab.ontology.readings.mapping import Mapping
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.timescale import Timescale

_GOOD = ("ok", "good", "normal", "valid", "0")


class Maintenance:
    """The times at which the sensors of a mapping were serviced. `columns` are the signals that it is known to have."""

    SAVED = ("_visits",)

    def __init__(self, mapping: Mapping, scale: Timescale, site: Site, columns: abc.Collection[str]) -> None:
        self._site = site
        self._visits = [
            (_micros(start, "start", scale), NEVER if end is None else _micros(end, "end", scale), what)
            for start, end, what in _visits(mapping.maintenance)
        ]
        for start, end, what in self._visits:
            if end <= start:
                raise DataError("A time of maintenance must end after it starts.")
            if what is not None and what not in columns and site.individual(what) is None:
                hint = did_you_mean(what, [*columns, *map(site.names.short, site.individuals)])
                raise DataError(f"maintenance names {what!r}, which is no signal, sensor or barrier.{hint}")
        self._by_signal: dict[tuple[str, Source], list[tuple[int, int]]] = {}

    def of(self, name: str, source: Source) -> list[tuple[int, int]]:
        """The starts and ends for the column or tag of this `name`, in order and apart."""
        if (name, source) not in self._by_signal:
            own = [(start, end) for start, end, what in self._visits if self._concerns(what, name, source)]
            self._by_signal[name, source] = joined(own)
        return self._by_signal[name, source]

    def _concerns(self, what: str | None, name: str, source: Source) -> bool:
        if what is None or what == name:
            return True
        return self._site.individual(what) in {source.sensor or source.label, source.barrier, source.property}


def joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Starts and ends in order, with those that overlap made one."""
    if len(spans) < 2:
        return spans
    table = pl.DataFrame(spans, {"start": pl.Int64, "end": pl.Int64}, orient="row")
    return intervals.merge(table.with_columns(pl.col("end").replace(NEVER, None))).fill_null(NEVER).rows()


class Status:
    """Which `columns` of a mapping hold the status of its signals, and what is good there."""

    def __init__(self, mapping: Mapping, signals: abc.Collection[str]) -> None:
        status, good = mapping.status, mapping.good
        if not isinstance(status, str | abc.Mapping | None):
            raise DataError('status must name a column, or be a dict such as {"pH": "pH status"}.')
        self._shared = status if isinstance(status, str) else None
        self._own = dict(status) if isinstance(status, abc.Mapping) else {}
        for name in self._own:
            if name not in signals:
                raise DataError(f"status names {name!r}, which is no mapped signal.{did_you_mean(str(name), signals)}")
        self.columns = [self._shared] if self._shared else list(self._own.values())
        listed = _GOOD if good is None else good if isinstance(good, list | tuple | set) else [good]
        self.good = [str(value) for value in listed]
        self._good = _as_words(pl.Series(self.good, dtype=pl.String)).implode()

    def is_good(self, name: str, rows: pl.DataFrame) -> NDArray[np.bool_] | None:
        """For each row, whether the signal's status is good or empty. It is None if the signal has no status."""
        column = self._shared or self._own.get(name)
        if column is None:
            return None
        return _as_words(rows[column]).replace(["", "nan"], None).is_in(self._good).fill_null(True).to_numpy()


def _as_words(statuses: pl.Series) -> pl.Series:
    """A feed's status comes as text, and pandas makes 0.0 of 0."""
    return statuses.cast(pl.String).str.strip_chars().str.to_lowercase().str.strip_suffix(".0")


def _visits(given: object) -> list[tuple[object, object, str | None]]:
    if given is None:
        return []
    if not isinstance(given, list | tuple):
        table = check(given, "maintenance", start=ANYTHING, end=ANYTHING)
        given = table.select("start", "end", *{"sensor"} & set(table.columns)).rows()
    if not all(isinstance(visit, list | tuple) and len(visit) in (2, 3) for visit in given):
        raise DataError("maintenance must be a list of (start, end) or (start, end, sensor), or such a frame.")
    return [(start, end, str(what[0]) if what and what[0] is not None else None) for start, end, *what in given]


def _micros(time: object, edge: str, scale: Timescale) -> int:
    return scale.instant(time, f"The {edge} of a time of maintenance")
