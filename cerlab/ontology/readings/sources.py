"""Which series of readings each column or tag of a mapping stands for."""

import re
from collections import abc
from typing import NamedTuple

import polars as pl

from cerlab.core.errors import DataError, did_you_mean, nearest, warn
from cerlab.core.units import Conversion
from cerlab.ontology.readings.mapping import Mapping, Signal
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.units import converter


class Source(NamedTuple):
    """One series of readings. `label` tells apart two that measure the same at one barrier."""

    property: str
    barrier: str
    sensor: str | None
    label: str


def as_name(label: object) -> str:
    """A tag as text. A whole number is the same tag whether it comes as an integer, a decimal or text."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(label))


class Sources:
    """The sources of one mapping.

    Attributes:
        signals: The source of each column, or of each tag known so far.
        conversions: What brings the readings of each to the ontology's unit.
        by_barrier: Whether a column names the barrier of each row.
        unknown_names: The tags and barriers in the rows that the ontology lacks.
    """

    def __init__(self, mapping: Mapping, table: pl.DataFrame, site: Site) -> None:
        self._mapping, self._site = mapping, site
        self.unknown_names: set[str] = set()
        self.conversions: dict[str, Conversion] = {}
        self.by_barrier = mapping.barrier in table.columns
        self._barrier = None if self.by_barrier else self._named_barrier(mapping.barrier, table.columns)
        if not isinstance(mapping.signals, abc.Mapping | None):
            raise DataError('signals must be a dict, as in {"Flow_total": "flow"}.')
        given = {as_name(name) if mapping.tag else str(name): own for name, own in (mapping.signals or {}).items()}
        self.signals = {name: self._resolve(name, signal) for name, signal in given.items()}
        if mapping.signals is None and mapping.tag is None:
            self.signals = self._named_by_columns(table)

    def find(self, name: str, barrier: object) -> Source | str:
        """The source of a column or tag at a row's barrier, or else the reason why there is none."""
        if name not in self.signals and self._mapping.signals is None:
            if self._site.is_signal(name):
                self.signals[name] = self._resolve(name, name)
            else:
                self.unknown_names.add(f"signal {name!r}")
        if name not in self.signals:
            return "unknown signal"
        if not self.by_barrier:
            return self.signals[name]
        iri = self._site.individual(barrier)
        if iri is None:
            self.unknown_names.add(f"barrier {barrier!r}")
            return f"unknown barrier {barrier!r}"
        return self.signals[name]._replace(barrier=iri)

    def possible(self) -> list[Source]:
        """Every source that rows could ever give."""
        site = self._site
        sources = list(self.signals.values())
        if self._mapping.tag and self._mapping.signals is None:
            sources = [self._resolve(iri, iri) for iri in sorted(site.signals) if iri in site.names.iris]
        if not self.by_barrier:
            return sources
        return [source._replace(barrier=iri) for source in sources for iri in site.individuals]

    def _named_by_columns(self, table: pl.DataFrame) -> dict[str, Source]:
        mapping = self._mapping
        statuses = mapping.status.values() if isinstance(mapping.status, abc.Mapping) else [mapping.status]
        others = [name for name in table.columns if name not in (mapping.time, mapping.barrier, *statuses)]
        signals = {name: self._resolve(name, name) for name in others if self._site.is_signal(name)}
        if not signals and self._site.columns:
            declared = min(self._site.columns, key=lambda name: (nearest(name, others) is None, name))
            problem = f"The data has no column {declared!r}, nor any other that the plant declares."
            raise DataError(f"{problem}{did_you_mean(declared, others)} signals= tells what each column measures.")
        if not signals:
            raise DataError('No column is named after a sensor or property; pass signals={"column": "property"}.')
        unmapped = [name for name in others if name not in signals and table[name].dtype.is_numeric()]
        if unmapped and self._site.columns.keys().isdisjoint(signals):  # A declared plant has picked its columns.
            warn(f"Columns that name no sensor or property are left out: {', '.join(unmapped)}. Pass signals=.")
        return signals

    def _named_barrier(self, name: str | None, columns: abc.Sequence[str] = ()) -> str | None:
        if name is None:
            return None
        iri = self._site.individual(name)
        if iri is None:
            expected = "column, and no individual" if columns else "individual"
            hint = did_you_mean(str(name), [*columns, *map(self._site.names.short, self._site.individuals)])
            raise DataError(f"The barrier {name!r} is no {expected} of the ontology.{hint}")
        return iri

    def _resolve(self, name: str, given: Signal | str) -> Source:
        site = self._site
        signal = given if isinstance(given, Signal) else Signal(given)
        declared = site.columns.get(name) if signal.property == name else None
        observed = declared or site.names.resolve(signal.property, "property or sensor")
        sensor = site.names.resolve(signal.sensor, "sensor") if signal.sensor else None
        if observed in site.observes:  # It names a sensor.
            sensor, observed = observed, site.observes[observed]
        if observed not in site.signals:
            raise DataError(
                f"Column {name!r} needs an observable property or a sensor; {signal.property!r} is neither."
            )
        if sensor and site.observes.get(sensor, observed) != observed:
            raise DataError(f"The sensor {signal.sensor!r} does not observe {signal.property!r}.")
        unit = signal.unit or site.units.get(sensor or "")
        self.conversions[str(name)] = converter(str(name), unit, site.units.get(observed))
        host = site.hosts.get(sensor) if sensor else None
        barrier = self._named_barrier(signal.barrier) or self._barrier or host or site.default_barrier
        return Source(observed, barrier, sensor, sensor or str(name))
