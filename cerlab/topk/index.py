"""Counted, cached access to the inverted lists and the definitions."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from cerlab.topk.changes import is_last_change
from cerlab.topk.columns import SCALE
from cerlab.topk.database import CAP, COMPLEX, LIST, META, POSTING, PRIMITIVE, STAGE, Database

_KEYS_PER_QUERY = 5000
_KEYS = sa.bindparam("keys", expanding=True, type_=sa.Integer)
_META = sa.select(META)
_DIRECTORY = sa.select(*LIST.c["p", "n", "length", "top_v"]).where(
    LIST.c.band == sa.bindparam("band"), LIST.c.p.in_(_KEYS)
)
_RANGE = (
    sa.select(*POSTING.c["c", "v"])
    .where(*(POSTING.c[key] == sa.bindparam(key) for key in ("p", "n", "band")))
    .where(POSTING.c.rank >= sa.bindparam("start"), POSTING.c.rank < sa.bindparam("stop"))
    .order_by(POSTING.c.rank)
)
_DEFINITIONS = (
    sa.select(*COMPLEX.c["c", "name"], *STAGE.c["position", "p", "v", "micros"])
    .join_from(COMPLEX, STAGE, COMPLEX.c.c == STAGE.c.c)
    .where(COMPLEX.c.c.in_(_KEYS))
    .order_by(COMPLEX.c.c, STAGE.c.position)
)


@dataclass
class Stats:
    """What one run cost, and the reads that it could not use in full.

    Attributes:
        rows: The rows fetched from the database.
        queries: The queries sent to it.
        windows: The windows that had any read in them.
        reads: The reads taken in.
        late: The reads that came after their step was ranked.
        unknown: For each primitive that the catalog lacks, the number of its reads.
    """

    rows: int = 0
    queries: int = 0
    windows: int = 0
    reads: int = 0
    late: int = 0
    unknown: Counter[str] = field(default_factory=Counter)


class Stage(NamedTuple):
    """A stage of an event: `value` is importance x weight, scaled, and `micros` the expected time in use, or 0."""

    position: int
    primitive: str
    value: int
    micros: int


class Definition(NamedTuple):
    """An event and its stages, in order of position."""

    name: str
    stages: list[Stage]


class Group(NamedTuple):
    """The events of one stage count within a band. `cap` is the best score that any of them can have."""

    cap: float
    mean_stages: float


class Band(NamedTuple):
    """The events of about the same total weight: the best score of any, and their groups by stage count."""

    cap: float
    number: int
    groups: dict[int, Group]


@dataclass(slots=True)
class InvertedList:
    """The events of one group that use one primitive, by falling value. `prefix` is what has been fetched."""

    primitive: int
    stage_count: int
    band: int
    length: int
    top_value: float
    prefix: list[tuple[int, float]] = field(default_factory=list)


class Index:
    """Everything fetched is shared by all entities, and kept from window to window within `budget` rows."""

    def __init__(self, database: Database, budget: int) -> None:
        self.database, self.budget = database, budget
        self.stats = Stats()
        self.build = ""
        self.cached_rows = 0
        # A key is (primitive, band) for lists, or an event for its definition; the least recently used comes first.
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()
        self._sizes: Counter[Hashable] = Counter()

    @contextmanager
    def session(self, stats: Stats) -> Iterator[None]:
        """One unchanging view of the catalog, with its cost counted in `stats`."""
        with self.database.transaction() as self._connection:
            self.stats = stats
            found = self.fetch(_META)
            self.database.check_version(found[0].version if found else None)
            if found[0].build != self.build:
                self._load(found[0])
            yield

    @contextmanager
    def aside(self) -> Iterator[None]:
        """A session that is no run, and so leaves the latest run's `stats` as they are."""
        latest = self.stats
        try:
            with self.session(Stats()):
                yield
        finally:
            self.stats = latest

    def _load(self, meta: sa.Row[Any]) -> None:
        self.trim(0)
        self.names: dict[int, str] = {row.p: row.name for row in self.fetch(sa.select(PRIMITIVE))}
        self.primitives = {name: number for number, name in self.names.items()}
        self.has_last_changes = any(map(is_last_change, self.primitives))
        bands: dict[int, Band] = {}
        for row in self.fetch(sa.select(CAP).order_by(CAP.c.cap.desc())):
            band = bands.setdefault(row.band, Band(row.cap / SCALE, row.band, {}))  # Its highest cap comes first.
            band.groups[row.n] = Group(row.cap / SCALE, row.mean_stages)
        self.bands = list(bands.values())
        self.events, self.stages = meta.events, meta.stages
        self.event_type: pl.DataType = pl.Int64() if meta.numbered else pl.String()
        self.build = meta.build

    def fetch(self, query: sa.Executable, **values: object) -> Sequence[Any]:
        """The rows of a query with those `values` for its parameters, within a session."""
        rows = self._connection.execute(query, values).all()
        self.stats.queries += 1
        self.stats.rows += len(rows)
        return rows

    def _fetch_keys(self, query: sa.Executable, keys: list[int], **values: object) -> Iterator[Any]:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            yield from self.fetch(query, keys=keys[start : start + _KEYS_PER_QUERY], **values)

    def lists(self, primitives: Collection[int], band: int) -> list[list[InvertedList]]:
        """For each primitive, its lists in this band."""
        missing = [primitive for primitive in primitives if (primitive, band) not in self._cache]
        if missing:
            found: dict[int, list[InvertedList]] = {primitive: [] for primitive in missing}
            for primitive, stage_count, length, top_value in self._fetch_keys(_DIRECTORY, missing, band=band):
                found[primitive].append(InvertedList(primitive, stage_count, band, length, top_value / SCALE))
            for primitive, lists in found.items():
                self._cache[primitive, band] = lists
                self._charge((primitive, band), max(1, len(lists)))
        return [self._use((primitive, band)) for primitive in primitives]

    def read(self, source: InvertedList, start: int, depth: int) -> list[tuple[int, float]]:
        """Sorted access: the next (event, value) entries of a list."""
        have, stop = len(source.prefix), min(start + depth, source.length)
        if have < stop:
            rows = self.fetch(_RANGE, p=source.primitive, n=source.stage_count, band=source.band, start=have, stop=stop)
            source.prefix += [(event, value / SCALE) for event, value in rows]
            self._charge((source.primitive, source.band), len(rows))
        return source.prefix[start:stop]

    def definitions(self, events: Collection[int]) -> list[Definition]:
        """Random access: the stages of each event."""
        found: dict[int, Definition] = {}
        missing = [event for event in events if event not in self._cache]
        for event, name, position, primitive, value, micros in self._fetch_keys(_DEFINITIONS, missing):
            stage = Stage(position, self.names[primitive], value, micros)
            found.setdefault(event, Definition(name, [])).stages.append(stage)
        for event, definition in found.items():
            self._cache[event] = definition
            self._charge(event, len(definition.stages))
        return [self._use(event) for event in events]

    def trim(self, budget: int) -> None:
        """Forgets what was least recently used, until at most `budget` rows are kept."""
        while self.cached_rows > budget:
            key, _ = self._cache.popitem(last=False)
            self.cached_rows -= self._sizes.pop(key)

    def _use(self, key: Hashable) -> Any:
        self._cache.move_to_end(key)
        return self._cache[key]

    def _charge(self, key: Hashable, rows: int) -> None:
        self._sizes[key] += rows
        self.cached_rows += rows
