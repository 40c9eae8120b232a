"""Takes in the rows of mappings, all at once or a few at a time, and keeps the past readings that later ones need."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from cerlab.core.errors import warn
from cerlab.ontology.readings.mapping import Mapping
from cerlab.ontology.readings.pile import Pile
from cerlab.ontology.readings.screen import Heard
from cerlab.ontology.readings.series import Habits, Readings
from cerlab.ontology.readings.service import joined
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.store import Store
from cerlab.ontology.readings.timescale import Timescale
from cerlab.ontology.readings.validation import TIME, Validator
from cerlab.ontology.sparql.relations import ROWS

_REJECTED = pl.Schema(
    {"row": pl.Int64(), "time": pl.Int64(), "signal": pl.String(), "value": pl.String(), "reason": pl.String()}
)
_MOST_NAMES = 10


class Intake:
    """The readings of some mappings. With `most_rejected`, only so many of the last rejected ones are kept.

    Attributes:
        validators: One for each mapping.
        scale: The kind of time that they share.
        store: The ontology's facts, with the readings that were last taken in.
        heard: What each source said in those rows.
        maintenance: The starts and ends of each source's maintenance.
        first_rows: The time of the first row of each source that has rows of its own, as in a long table.
        start, now: The time of the first row, and that up to which all rows have come, in microseconds.
    """

    SAVED = ("validators", "now", "start", "maintenance", "first_rows", "_numbers", "_latest", "_rejected")

    def __init__(self, mappings: Sequence[Mapping], site: Site, static: Store, most_rejected: int | None) -> None:
        self._numbers: dict[tuple[int, str], int] = {}
        self.validators = [Validator(own, site, partial(self._number_of, at)) for at, own in enumerate(mappings)]
        filled = [own for own in self.validators if own.table[own.mapping.time].count()]
        self.scale = Timescale.shared([own.scale for own in filled or self.validators[:1]])
        self.store = replace(static, scale=self.scale, baselines=site.baselines)
        self.now: int | None = None
        self.start: int | None = None
        self.heard: dict[Source, Heard] = {}
        self.maintenance: dict[Source, list[tuple[int, int]]] = {}
        self.first_rows: dict[Source, int] = {}
        self._site = site
        self._latest: dict[Source, Readings] = {}
        self._rejected = Pile(pl.DataFrame(schema=_REJECTED), most_rejected)
        self._warned_of: set[str] = set()

    def _number_of(self, mapping: int, signal: str) -> int:
        """Each signal of each mapping has a number, by which the keys of their observations differ."""
        return self._numbers.setdefault((mapping, signal), len(self._numbers))

    @property
    def rejected(self) -> pl.DataFrame:
        """The rejected readings, with the user's times."""
        return self.scale.decoded(self._rejected.frame.sort("row", "signal"), "time")

    def reject(self, frames: list[pl.DataFrame]) -> None:
        for frame in frames:
            self._rejected.add(frame)

    def read_tables(self) -> None:
        """Takes in every mapping's own table."""
        tables = [validator.stamp(validator.table, self.scale) for validator in self.validators]
        latest = pl.concat([table[TIME] for table in tables]).max()
        self.extend(tables, latest if isinstance(latest, int) else None)

    def warn_of_losses(self) -> None:
        """Warns if the tables were mostly rejected, or else of the names in them that are unknown."""
        valid = sum(readings.frame.height for readings in self.store.readings.values())
        if self._rejected.frame.height > valid:
            commonest = self.rejected["reason"].mode().sort()[0]
            warn(f"Most readings were rejected ({commonest}); see Ontology.rejected(mapping).")
        else:
            self.warn_of_unknown_names()

    def warn_of_unknown_names(self) -> None:
        """A misspelled name loses a whole sensor or barrier. Each is named once."""
        unknown = {name for validator in self.validators for name in validator.sources.unknown_names}
        new = sorted(unknown - self._warned_of)
        if new:
            self._warned_of.update(new)
            shown = [*new[:_MOST_NAMES], "..."] if len(new) > _MOST_NAMES else new
            warn(f"Readings are rejected because the ontology has no {', '.join(shown)}.")

    def extend(self, tables: Sequence[pl.DataFrame], now: int | None) -> None:
        """Makes the stamped rows of each mapping the fresh readings of `store`."""
        parts: dict[Source, list[Heard]] = defaultdict(list)
        for validator, table in zip(self.validators, tables, strict=True):
            split = validator.split(table)
            self.reject(split.rejected)
            self.first_rows = split.first_rows | self.first_rows
            for source, heard in split.heard.items():
                parts[source].append(heard)
                if source not in self._latest:
                    self._latest[source] = Readings.none(self._habits(source, validator.max_gap))
                self.maintenance[source] = joined([*self.maintenance.get(source, []), *split.maintenance[source]])
        self.heard = {source: own[0] if len(own) == 1 else self._merged(source, own) for source, own in parts.items()}
        readings = {source: self._latest[source].followed_by(own.valid) for source, own in self.heard.items()}
        self._latest |= readings
        self.store = replace(self.store, readings=readings)
        if self.start is None:
            earliest = pl.concat([table[TIME] for table in tables]).min()
            self.start = earliest if isinstance(earliest, int) else None
        self.now = now

    @property
    def barriers(self) -> set[str]:
        """Those of the sources so far."""
        return {source.barrier for source in self._latest}

    def possible_sources(self) -> list[Source]:
        """Every source that rows could ever give."""
        return [source for validator in self.validators for source in validator.sources.possible()]

    def count_kept(self, source: Source) -> int:
        """How many readings of a source it has, which are all of them as long as they are few."""
        return self._latest[source].frame.height

    def _habits(self, source: Source, max_gap: int | None) -> Habits:
        zone = self.scale.clock.zone if self.scale.is_calendar else None
        return Habits(max_gap, zone, self._site.wet.get(source.property, 0), tuple(self._site.baselines.values()))

    def _merged(self, source: Source, parts: list[Heard]) -> Heard:
        """One series from tables that may overlap in time."""
        merged = pl.concat([part.valid for part in parts]).sort("time", maintain_order=True)
        is_first = pl.col("time").is_first_distinct()
        repeats = merged.filter(~is_first).select(
            row=pl.col("key") % ROWS,
            time="time",
            signal=pl.lit(source.label),
            value=pl.col("value").cast(pl.String),
            reason=pl.lit("duplicate time"),
        )
        self.reject([repeats])
        kinds = {kind for part in parts for kind in part.bad}
        bad = {kind: np.unique(np.concatenate([own.bad[kind] for own in parts if kind in own.bad])) for kind in kinds}
        return Heard(merged.filter(is_first), bad)
