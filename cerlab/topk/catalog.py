"""The catalog of complex events."""

from typing import Self

import polars as pl
import sqlalchemy as sa

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.topk.columns import whole
from cerlab.topk.database import COMPLEX, PRIMITIVE, STAGE, Database, DatabaseError, Location
from cerlab.topk.index import Index, Stats
from cerlab.topk.layout import lay_out

CACHE_ROWS = 500_000


class Catalog:
    """Event definitions and their inverted lists, in a database. Get one from `build` or `open`.

    Args:
        database: The database that holds it.
        cache: How many rows to keep in memory from window to window.

    Examples:
        >>> import polars as pl
        >>> from cerlab import topk
        >>> stages = pl.DataFrame({"position": [1, 2], "primitive": ["kettle", "cup"], "weight": [0.75, 0.25]})
        >>> stages = stages.with_columns(event=pl.lit("tea"), importance=1.0)
        >>> with topk.Catalog.build(stages) as catalog:
        ...     catalog.stages().select("event", "primitive", "weight").rows()
        [('tea', 'kettle', 0.75), ('tea', 'cup', 0.25)]
    """

    def __init__(self, database: Database, cache: int) -> None:
        with database.transaction() as connection:
            if not database.holds_catalog(connection):
                raise DatabaseError(f"{database.name} holds no catalog. Catalog.build makes one.")
        self.index = Index(database, cache)
        with self.index.session(Stats()):
            pass  # The first session loads the primitives and the bands.

    @classmethod
    def build(
        cls,
        stages: Frame,
        url: Location = None,
        *,
        bands: int = 16,
        stage_count: bool = True,
        cache: int = CACHE_ROWS,
        timeout: float = 5,
    ) -> Self:
        """Writes a catalog, replacing any earlier one there in one transaction.

        `bands`, `stage_count` and `cache` change the cost of a ranking, never the ranking.

        Args:
            stages: A row for each stage: `event`, `importance` (above 0, up to 1), `position`, `primitive`, `weight`
                (an event's total at most 1), and maybe an expected `duration`, such as "30s" or a number of seconds.
            url: A `Path`, "sqlite:///FILE" or "postgresql://USER:PASSWORD@HOST/NAME". By default it lives in memory.
            bands: Into how many bands of total weight the lists are split.
            stage_count: Whether the lists are also split by the number of stages.
            cache: How many rows to keep in memory from window to window.
            timeout: How many seconds to wait for a lock or a server.

        Returns:
            The open catalog, for `rank` or a `Ranker`.
        """
        database = _connect(url, cache, timeout)
        database.replace(lay_out(stages, min(whole(bands, "bands"), 2**20), stage_count))
        return cls(database, cache)

    @classmethod
    def open(cls, url: Location, *, cache: int = CACHE_ROWS, timeout: float = 5) -> Self:
        """A catalog that was built earlier.

        Args:
            url: A `Path`, "sqlite:///FILE" or "postgresql://USER:PASSWORD@HOST/NAME".
            cache: How many rows to keep in memory from window to window.
            timeout: How many seconds to wait for a lock or a server.

        Returns:
            The open catalog, for `rank` or a `Ranker`.
        """
        return cls(_connect(url, cache, timeout), cache)

    @property
    def stats(self) -> Stats:
        """The rows, queries and unknown tags of the latest run."""
        return self.index.stats

    def stages(self) -> pl.DataFrame:
        """The definitions as `build` takes them. This reads the whole catalog.

        Returns:
            `event`, `importance`, `position`, `primitive`, `weight`, and `duration`, which is null if none is expected.
        """
        query = (
            sa.select(
                *COMPLEX.c["name", "importance"], STAGE.c.position, PRIMITIVE.c.name, *STAGE.c["weight", "micros"]
            )
            .join_from(COMPLEX, STAGE, COMPLEX.c.c == STAGE.c.c)
            .join(PRIMITIVE, PRIMITIVE.c.p == STAGE.c.p)
            .order_by(COMPLEX.c.c, STAGE.c.position)
        )
        with self.index.aside():
            rows = [tuple(row) for row in self.index.fetch(query)]
        stages = pl.DataFrame(
            rows, ["event", "importance", "position", "primitive", "weight", "duration"], orient="row"
        )
        return stages.with_columns(
            pl.col("event").cast(self.index.event_type),
            pl.col("duration").replace(0, None).cast(pl.Duration("us")),
        )

    def events(self) -> list[str]:
        """The names of all events, as text, in the order that settles ties."""
        with self.index.aside():
            return [row.name for row in self.index.fetch(sa.select(COMPLEX.c.name).order_by(COMPLEX.c.c))]

    def expects_durations(self) -> bool:
        """Whether any stage has an expected `duration`."""
        with self.index.aside():
            return bool(self.index.fetch(sa.select(STAGE.c.c).where(STAGE.c.micros > 0).limit(1)))

    def close(self) -> None:
        """Releases the connection. A catalog in memory is gone after this."""
        self.index.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        index = self.index
        return f"<Catalog of {index.events:,} events over {len(index.names):,} primitives in {index.database.name}>"


def _connect(url: Location, cache: int, timeout: float) -> Database:
    whole(cache, "cache", least=0)
    if not isinstance(timeout, int | float) or not 0 <= timeout <= 86_400:
        raise DataError(f"timeout must be from 0 to 86,400 seconds; got {timeout!r}.")
    return Database(url, timeout)
