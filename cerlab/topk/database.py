"""The catalog's tables, and transactions on SQLite or PostgreSQL that fail with a clear message."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
import sqlalchemy as sa

from cerlab.core.errors import CerlabError
from cerlab.core.files import to_path

Location: TypeAlias = str | Path | sa.URL | None

VERSION = 1
SCHEMA = sa.MetaData()


class DatabaseError(CerlabError):
    """The database is missing, locked, or not a catalog."""


def _table(name: str, key: str, /, **columns: Any) -> sa.Table:
    fields = [sa.Column(column, kind, autoincrement=False) for column, kind in columns.items()]
    return sa.Table(f"topk_{name}", SCHEMA, *fields, sa.PrimaryKeyConstraint(*key.split()), sqlite_with_rowid=False)


_INT, _LONG = sa.Integer, sa.BigInteger
# p numbers a primitive and c a complex event; n is a stage count, v importance x weight as a scaled integer.
META = _table("meta", "version", version=_INT, build=sa.Text, events=_INT, stages=_INT, numbered=_INT)
PRIMITIVE = _table("primitive", "p", p=_INT, name=sa.Text)
COMPLEX = _table("complex", "c", c=_INT, name=sa.Text, importance=sa.Double, n=_INT)
STAGE = _table("stage", "c position", c=_INT, position=_LONG, p=_INT, weight=sa.Double, v=_LONG, micros=_LONG)
POSTING = _table("posting", "p n band rank", p=_INT, n=_INT, band=_INT, rank=_INT, c=_INT, v=_LONG)
LIST = _table("list", "p band n", p=_INT, band=_INT, n=_INT, length=_INT, top_v=_LONG)
CAP = _table("cap", "band n", band=_INT, n=_INT, cap=_LONG, mean_stages=sa.Double)


def parse_url(location: Location) -> sa.URL:
    """The URL of a supported database. Text that does not parse is never echoed: it may hold a password."""
    if location is None or isinstance(location, Path):
        return sa.URL.create("sqlite", database=str(to_path(location)) if location else None)
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError("url must be a Path, 'sqlite:///FILE' or 'postgresql://USER:PASSWORD@HOST/NAME'.") from None
    if url.drivername in ("sqlite", "sqlite+pysqlite"):
        return url
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise DatabaseError(f"A catalog lives in SQLite or PostgreSQL, not in {url.drivername}.")
    if isinstance(location, str) and location.count("@") > 1:
        raise DatabaseError("The url has more than one @. In a user name or password, write it as %40.")
    return url if url.drivername.startswith("postgresql+") else url.set(drivername="postgresql+psycopg")


class Database:
    """One catalog's database. `timeout` is how many seconds to wait for a lock or a server."""

    def __init__(self, location: Location, timeout: float) -> None:
        url = parse_url(location)
        self._sqlite = url.get_backend_name() == "sqlite"
        self._timeout = timeout
        self._secrets = [text for text in (url.password, *url.normalized_query.get("password", ())) if text]
        self._lock = threading.RLock()
        self._is_gone = False
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.file = Path(url.database) if self._sqlite and url.database and url.database != ":memory:" else None
        with self._explained():
            if self._sqlite:
                # The driver's own transactions would leave CREATE and DROP outside, so we send BEGIN ourselves.
                options = {"isolation_level": None, "timeout": timeout, "check_same_thread": False}
                self._engine = sa.create_engine(url, connect_args=options, poolclass=sa.StaticPool)
            else:
                self._engine = sa.create_engine(url, connect_args={"connect_timeout": max(2, round(timeout))})
        weakref.finalize(self, self._engine.dispose)

    def close(self) -> None:
        """Releases the connections. A database in memory goes with them."""
        self._engine.dispose()
        self._is_gone = self._sqlite and self.file is None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        """All or nothing. A reader that starts with META keeps a rebuild out until it has finished."""
        if self._is_gone:
            raise DatabaseError(
                "This catalog was in memory, and has been closed. Keep it open for as long as you use it."
            )
        if self.file and not write and not self.file.is_file():
            raise DatabaseError(f"There is no database file {self.file}. Catalog.build makes one.")
        with self._lock, self._explained(), self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            else:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {max(1, round(1000 * self._timeout))}")
            yield connection

    def holds_catalog(self, connection: sa.Connection) -> bool:
        """Whether there is a catalog (or else room for one); anything else is an error."""
        inspector = sa.inspect(connection)
        tables = set(inspector.get_table_names())
        if META.name in tables and "version" in {column["name"] for column in inspector.get_columns(META.name)}:
            self.check_version(connection.scalar(sa.select(META.c.version)))
            return True
        # A server's database is shared with other programs; a file is not.
        others = sorted(tables if self._sqlite else tables & set(SCHEMA.tables))
        if others:
            raise DatabaseError(
                f"{self.name} is not a cerlab catalog: it has the tables {', '.join(others[:5])}. Use another database."
            )
        return False

    def check_version(self, version: object) -> None:
        """Refuses a catalog of any schema version but this one."""
        if version != VERSION:
            raise DatabaseError(
                f"{self.name} has schema version {version}, and this cerlab knows version {VERSION}. "
                "Use the cerlab that built it, or build the catalog in another database."
            )

    def replace(self, tables: dict[sa.Table, pl.DataFrame]) -> None:
        """Swap the whole catalog in one transaction."""
        with self.transaction(write=True) as connection:
            self.holds_catalog(connection)
            for table in SCHEMA.tables.values():  # META first: it is the lock that readers hold
                table.drop(connection, checkfirst=True)
                table.create(connection)
                _insert(connection, table, tables[table].select(table.c.keys()).sort(table.primary_key.columns.keys()))
                if not self._sqlite:
                    connection.exec_driver_sql(f"ANALYZE {table.name}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise DatabaseError(f"{self.name} needs the driver {error.name}: pip install 'psycopg[binary]'.") from None
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            if "is locked" in cause or "lock timeout" in cause:
                cause = f"another program has kept it locked for {self._timeout:g} s. Try again, or raise timeout="
            elif "unable to open" in cause:
                cause = "the file cannot be opened. Check that its folder exists and that you may write there"
            raise DatabaseError(f"Cannot use {self.name}: {cause}.") from None


def _insert(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    """Bulk loading, several times faster than through a dict for each row."""
    for part in rows.iter_slices(100_000):
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(str(table.insert().compile(connection)), part.rows())
        else:
            arrays = ", ".join(f"%s::{column.type.compile(connection.dialect)}[]" for column in table.c)
            values = tuple(column.to_list() for column in part)
            connection.exec_driver_sql(f"INSERT INTO {table.name} SELECT * FROM unnest({arrays})", values)
