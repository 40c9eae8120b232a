"""How a user describes a table of readings."""

from collections import abc
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.time import Duration


@dataclass(frozen=True)
class Signal:
    """What one column of a wide table, or one tag of a long table, measures.

    Args:
        property: An observable property of the ontology, such as "flow". It may name a sensor instead, whose property
            and barrier the ontology knows.
        unit: The unit of the readings, such as "m3/h". They are converted to the ontology's. By default it is the
            sensor's own, or that in the column's name, as in "Flow [l/s]", or else the ontology's.
        sensor: The sensor that made the readings.
        barrier: Where they were made. By default that is the mapping's barrier, or else where the sensor stands, or
            else the ontology's only barrier.
    """

    property: str
    _: KW_ONLY
    unit: str | None = None
    sensor: str | None = None
    barrier: str | None = None


@dataclass(frozen=True, eq=False)
class Mapping:
    """A table of readings, in which each filled cell is one `sosa:Observation`.

    Args:
        table: A Polars or pandas frame. A wide one has a column for each signal, and a long one a row for each reading.
        signals: What each column or tag measures, as a `Signal` or the name of a property or sensor. By default,
            columns and tags are themselves named after sensors or properties.
        time: The column of times: timestamps, dates, `pl.Duration` offsets, or numbers. Answers have times of the
            same kind.
        time_unit: What times that are numbers count: "s", "m", "h", "d", "ms"..., or a length such as "30s".
        barrier: The column that names each row's barrier, or the name of the one barrier of all rows.
        tag: In a long table, the column that names the signal.
        value: In a long table, the column that holds the reading.
        max_gap: A reading holds until the next, but no longer than this duration, such as "10m". By default it is
            a few times the recent spacing.
        status: The column that tells whether a row's readings are good, or a dict with such a column for each signal.
        good: The status, or the list of those, that a good reading has. By default they are "ok", "good", "normal",
            "valid" and 0, in any case of letters. An empty status is always good.
        maintenance: When sensors were serviced: a list of (start, end) or (start, end, sensor), or a frame with those
            columns. A column, property or barrier may stand for the sensor. With none, all sensors are meant.

    Examples:
        >>> import polars as pl
        >>> from cerlab.ontology import Mapping, Ontology, Signal
        >>> plant = Ontology.read("datasets/plant/plant.ttl")
        >>> table = pl.DataFrame({"time": [0, 1], "FT101": [100, 250]})
        >>> mapping = Mapping(table, {"FT101": Signal("flow", unit="l/s")}, barrier="inletA", time_unit="m")
        >>> plant.readings(mapping)["value"].round().to_list()  # in m3/h
        [360.0, 900.0]
    """

    table: Frame = field(repr=False)
    signals: abc.Mapping[str, Signal | str] | None = None
    _: KW_ONLY
    time: str = "time"
    time_unit: Duration | None = None
    barrier: str | None = None
    tag: str | None = None
    value: str = "value"
    max_gap: Duration | None = None
    status: str | abc.Mapping[str, str] | None = None
    good: object = None
    maintenance: Frame | abc.Sequence[abc.Sequence[object]] | None = field(default=None, repr=False)

    def for_table(self, table: pl.DataFrame) -> "Mapping":
        """This mapping for another `table` with a column `time`, less what concerns columns which that lacks."""
        lacking = set(to_frame(self.table, "The table").columns) - set(table.columns)
        tag, barrier = (None if name in lacking else name for name in (self.tag, self.barrier))
        signals = {name: signal for name, signal in (self.signals or {}).items() if tag or name in table.columns}
        status = self.status
        if isinstance(status, abc.Mapping):
            status = {name: column for name, column in status.items() if lacking.isdisjoint([name, column])} or None
        elif status in lacking:
            status = None
        time_unit = self.time_unit if "time" in table.columns and table["time"].dtype.is_numeric() else None
        changes: dict[str, Any] = {"time": "time", "time_unit": time_unit, "status": status, "maintenance": None}
        return replace(self, table=table, signals=signals or None, tag=tag, barrier=barrier, **changes)


Mappings: TypeAlias = Mapping | abc.Sequence[Mapping]
