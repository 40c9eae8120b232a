"""Counted, cached access to the inverted lists and the definitions."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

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
    """What one run cost, and the reads that it could not use in full."""

    rows: int = 0
    queries: int = 0
    windows: int = 0
    reads: int = 0
    late: int = 0
    unknown: Counter[str] = field(default_factory=Counter)


class Stage(NamedTuple):
    position: int
    primitive: str
    v: int
    micros: int


class Definition(NamedTuple):
    name: str
    stages: list[Stage]


class Group(NamedTuple):
    """The events of one stage count within a band."""

    cap: float
    mean_stages: float


@dataclass(slots=True)
class InvertedList:
    """The events of one group that use one primitive, by falling v. `prefix` is what has been fetched of it."""

    p: int
    n: int
    band: int
    length: int
    top_v: float
    prefix: list[tuple[int, float]] = field(default_factory=list)


class Index:
    """Everything fetched is shared by all entities, and kept from window to window within `budget` rows."""

    def __init__(self, database: Database, budget: int) -> None:
        self.database, self.budget = database, budget
        self.stats = Stats()
        self.build = ""
        self.cached_rows = 0
        # A key is (p, band) for those lists, or c for a definition; the least recently used comes first.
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

    def _load(self, meta: sa.Row[Any]) -> None:
        self.trim(0)
        self.names: dict[int, str] = {p: name for p, name in self.fetch(sa.select(PRIMITIVE))}  # noqa: C416
        self.primitives = {name: p for p, name in self.names.items()}
        bands: dict[int, dict[int, Group]] = {}
        for band, n, cap, mean_stages in self.fetch(sa.select(CAP).order_by(CAP.c.cap.desc())):
            bands.setdefault(band, {})[n] = Group(cap / SCALE, mean_stages)
        self.bands = [(max(groups.values()).cap, band, groups) for band, groups in bands.items()]
        self.build, self.events, self.stages, self.numbered = meta.build, meta.events, meta.stages, bool(meta.numbered)

    def fetch(self, query: sa.Executable, **values: object) -> Sequence[Any]:
        rows = self._connection.execute(query, values).all()
        self.stats.queries += 1
        self.stats.rows += len(rows)
        return rows

    def _fetch_keys(self, query: sa.Executable, keys: list[int], **values: object) -> Iterator[Any]:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            yield from self.fetch(query, keys=keys[start : start + _KEYS_PER_QUERY], **values)

    def lists(self, primitives: Collection[int], band: int) -> list[list[InvertedList]]:
        """For each primitive, its lists in this band."""
        if missing := [p for p in primitives if (p, band) not in self._cache]:
            found: dict[int, list[InvertedList]] = {p: [] for p in missing}
            for p, n, length, top_v in self._fetch_keys(_DIRECTORY, missing, band=band):
                found[p].append(InvertedList(p, n, band, length, top_v / SCALE))
            for p, lists in found.items():
                self._cache[p, band] = lists
                self._charge((p, band), max(1, len(lists)))
        return [self._use((p, band)) for p in primitives]

    def read(self, source: InvertedList, start: int, depth: int) -> list[tuple[int, float]]:
        """Sorted access: the next (event, v) entries of a list."""
        have, stop = len(source.prefix), min(start + depth, source.length)
        if have < stop:
            rows = self.fetch(_RANGE, p=source.p, n=source.n, band=source.band, start=have, stop=stop)
            source.prefix += [(c, v / SCALE) for c, v in rows]
            self._charge((source.p, source.band), len(rows))
        return source.prefix[start:stop]

    def definitions(self, events: Collection[int]) -> list[Definition]:
        """Random access: the stages of each event."""
        found: dict[int, Definition] = {}
        missing = [c for c in events if c not in self._cache]
        for c, name, position, p, v, micros in self._fetch_keys(_DEFINITIONS, missing):
            found.setdefault(c, Definition(name, [])).stages.append(Stage(position, self.names[p], v, micros))
        for c, definition in found.items():
            self._cache[c] = definition
            self._charge(c, len(definition.stages))
        return [self._use(c) for c in events]

    def trim(self, budget: int) -> None:
        while self.cached_rows > budget:
            self.cached_rows -= self._sizes.pop(self._cache.popitem(last=False)[0])

    def _use(self, key: Hashable) -> Any:
        self._cache.move_to_end(key)
        return self._cache[key]

    def _charge(self, key: Hashable, rows: int) -> None:
        self._sizes[key] += rows
        self.cached_rows += rows
