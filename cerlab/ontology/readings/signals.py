"""The readings that short rules name by their property or their sensor, as in `flow > 15000`."""

from collections.abc import Mapping

import polars as pl

from cerlab.ontology.readings.runs import Supplier
from cerlab.ontology.readings.sources import Source

READINGS = pl.Schema({"name": pl.String(), "time": pl.Int64(), "barrier": pl.String(), "value": pl.Float64()})


class Signals:
    """Keeps the trusted readings of the properties and sensors in `iris`, which are by name."""

    SAVED = ("_final", "by_source")

    def __init__(self, iris: Mapping[str, str], supplier: Supplier) -> None:
        self._iris, self._supplier = iris, supplier
        self._final: dict[Source, int] = {}  # How many of each source's readings will not come again.
        self.by_source: dict[Source, pl.DataFrame] = {}

    def update(self) -> None:
        """Takes in the fresh readings. A source's first few come anew each time, and then have no past."""
        for source, readings in self._supplier.store.readings.items():
            if any(gives(source, iri) for iri in self._iris.values()):
                fresh = readings.fresh.select("time", barrier=pl.lit(source.barrier), value="value")
                earlier = [self.by_source[source].head(self._final[source])] if readings.past else []
                self.by_source[source] = pl.concat([*earlier, fresh], rechunk=True)
                self._final[source] = self.by_source[source].height - readings.provisional

    def table(self) -> pl.DataFrame:
        """The `READINGS` of every name. Their times are microseconds."""
        parts = [
            own.select(pl.lit(name).alias("name"), pl.all())
            for name, iri in self._iris.items()
            for source, own in self.by_source.items()
            if gives(source, iri)
        ]
        return pl.concat([pl.DataFrame(schema=READINGS), *parts])

    def forget(self, time: int) -> None:
        """Lets go of the readings before a time, except those that will come again."""
        for source, own in self.by_source.items():
            old = min(int(own["time"].search_sorted(time)), self._final[source])
            self.by_source[source] = own[old:]
            self._final[source] -= old


def gives(source: Source, iri: str) -> bool:
    return iri in (source.property, source.sensor)
