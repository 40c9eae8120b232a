"""Parquet data, cut into parts that each hold all the rows of some entities. Only the workers read rows."""

import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import polars as pl

from cerlab.cluster.tasks import map_shared, threads
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, Files, find_files, replacing

if TYPE_CHECKING:
    from distributed import Client

Source: TypeAlias = Files | pl.LazyFrame

ROWS_PER_PART = 4_000_000
PIECES_PER_PART = 4
REREADS = 3  # Reading the data more often than this costs more than writing it out by part once.


def scan(source: Source, name: str, *, positional: bool) -> pl.LazyFrame:
    """The rows of a file, a folder, a pattern or a list of them. If `positional`, the order of columns matters."""
    if isinstance(source, pl.LazyFrame):
        return source
    files = _files(source, name)
    schemas = {}
    for file in files:
        with own_errors(str(file)):
            schemas[file] = dict(pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema())
        differing = sorted({column for column, _ in schemas[file].items() ^ schemas[files[0]].items()})
        if differing:
            raise DataError(f"{file} differs from {files[0]} in the columns {', '.join(differing)}.")
    keys = [folder.partition("=")[0] for folder in files[0].parent.parts if "=" in folder]
    named = [key for key in keys if key not in schemas[files[0]]]
    if positional:  # A folder that all the files share tells nothing about a row.
        named = [key for key in named if not all(_folder(file, key) == _folder(files[0], key) for file in files)]
    if named and positional:
        raise DataError(
            f"The folders of {name} give the columns {', '.join(named)}, whose place among the arguments is unknown. "
            "Pass polars.scan_parquet(folder).select(...) with `time` and the arguments in order."
        )
    # As text, so that ids keep their leading zeros.
    hive = {key: schemas[files[0]].get(key, pl.String()) for key in keys} if named else None
    return pl.scan_parquet(list(schemas), glob=False, hive_partitioning=bool(named), hive_schema=hive)


def _folder(file: Path, key: str) -> list[str]:
    return [folder for folder in file.parent.parts if folder.startswith(f"{key}=")]


def _files(source: object, name: str) -> list[Path]:
    entries = source if isinstance(source, list | tuple) else [source]
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise DataError(f"A cluster reads Parquet files or a Polars LazyFrame, not {type(entry).__name__}.")
    try:
        files = find_files(entries, kind="Parquet file", in_folder="**/*", wanted=_is_data)
    except DataError as error:
        raise DataError(f"No Parquet file is found for {name}. {error}") from None
    return [file.absolute() for file in files]


def _is_data(file: Path) -> bool:
    """Spark and Dask leave files such as _SUCCESS and _metadata among the data."""
    return not file.name.startswith("_")


@contextmanager
def own_errors(name: str) -> Iterator[None]:
    """Reports what Polars or the system raises as a fault of the data of that `name`."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def no_rows(rows: pl.LazyFrame, name: str) -> pl.DataFrame:
    """An empty frame with the columns of the `rows`. `name` is what errors call them."""
    with own_errors(name):
        return rows.collect_schema().to_frame()


def entity(column: pl.Expr) -> pl.Expr:
    """A number that is the same for 7, 7.0 and "7". Entities that happen to share one merely share a part."""
    return column.cast(pl.String).str.strip_suffix(".0").hash().alias("entity")


def _numbers(names: Sequence[object]) -> pl.Series:
    texts = [str(name).lower() if isinstance(name, bool) else str(name) for name in names]
    return pl.select(entity(pl.lit(pl.Series(texts, dtype=pl.String)))).to_series()


class Table(NamedTuple):
    """The rows of one input, what names their entity, and what to measure over all of them."""

    rows: pl.LazyFrame
    key: pl.Expr
    measures: Sequence[pl.Expr] = ()


class Piece(NamedTuple):
    """A run of a table's rows, as they are stored."""

    table: str
    offset: int
    length: int


@dataclass(frozen=True)
class Parts:
    """Which part each entity is in, and where each part's rows are."""

    tables: Mapping[str, Table]
    owners: pl.DataFrame  # entity, part
    pieces: list[Piece]
    fingerprints: list[int]  # of the entities that the survey found in each piece
    needs: list[list[int]]  # for each part, the pieces that hold its rows
    measures: dict[str, pl.DataFrame]  # for each table, a row for each piece
    folder: Path | None = None  # where the pieces are, once they are regrouped

    def __len__(self) -> int:
        return len(self.needs)

    def part_of(self, entities: pl.Expr) -> pl.Expr:
        """Entities without rows, which only facts know, are in the first part."""
        return entities.replace_strict(self.owners["entity"], self.owners["part"], default=0, return_dtype=pl.Int32)

    def stored(self, number: int) -> tuple[pl.DataFrame, pl.Series]:
        """The rows of a piece, and the part of each."""
        name, offset, length = self.pieces[number]
        with own_errors(name):
            rows = self.tables[name].rows.slice(offset, length).collect()
        entities = rows.select(entity(self.tables[name].key))
        if entities.select(_fingerprint(pl.col("entity"))).item() != self.fingerprints[number]:
            raise DataError(
                f"The rows of {name} differ from one reading to the next: its files are changing, or it is a "
                "LazyFrame whose order is not fixed. Write it to Parquet first."
            )
        return rows, entities.select(self.part_of(pl.col("entity"))).to_series()

    def read(self, part: int) -> dict[str, pl.DataFrame]:
        """The part's rows of each table."""
        frames = {name: [no_rows(table.rows, name)] for name, table in self.tables.items()}
        for number in self.needs[part]:
            if self.folder:
                with own_errors(f"The scratch folder {self.folder}"):
                    rows = pl.read_parquet(self.folder / f"{part}-{number}.parquet", glob=False)
            else:
                rows, owners = self.stored(number)
                rows = rows.filter(owners == part)
            frames[self.pieces[number].table].append(rows)
        return {name: pl.concat(pieces, rechunk=True) for name, pieces in frames.items()}

    def has_rows_of(self, name: object) -> bool:
        """Whether any table has rows of the entity of that `name`."""
        return _numbers([name]).item() in self.owners["entity"]

    def read_entities(self, names: Sequence[object]) -> dict[str, pl.DataFrame]:
        """The rows in each table of the entities with these `names`, from where they are stored.

        If they have none, those of the first entity stand in, since a run without records has no bounds.
        """
        wanted = _numbers(names)
        if not wanted.is_in(self.owners["entity"].implode()).any():
            wanted = self.owners["entity"].head(1)
        with own_errors("The data"):
            return {
                name: table.rows.filter(entity(table.key).is_in(wanted.implode())).collect(engine="streaming")
                for name, table in self.tables.items()
            }


@contextmanager
def split(
    client: "Client", tables: Mapping[str, Table], rows_per_part: int, scratch: FilePath | None
) -> Iterator[Parts]:
    """Survey the tables and assign their entities to parts."""
    if not (isinstance(rows_per_part, int) and rows_per_part > 0):
        raise DataError(f"rows_per_part must be a whole number, 1 or more; got {rows_per_part!r}.")
    cores, lengths = max(len(threads(client)), 1), {}
    for name, table in tables.items():
        with own_errors(name):
            lengths[name] = table.rows.select(pl.len()).collect().item()
    total = sum(lengths.values())
    count = cores * math.ceil(total / rows_per_part / cores)
    step = max(math.ceil(total / max(count, 1) / PIECES_PER_PART), 1)
    pieces = [Piece(name, at, step) for name, length in lengths.items() for at in range(0, max(length, 1), step)]
    surveys = map_shared(client, _survey, tables, pieces, "Surveying")
    found = pl.concat(counts.with_columns(piece=number) for number, (counts, _) in enumerate(surveys))
    # Entities that are stored together stay together.
    sizes = found.group_by("entity", maintain_order=True).agg(pl.col("rows").sum())
    share = (pl.col("rows").cum_sum() - pl.col("rows") / 2) * count // pl.col("rows").sum()
    owners = sizes.select("entity", part=share.rank("dense").cast(pl.Int32) - 1)
    by_part = found.join(owners, on="entity").group_by("part").agg(pl.col("piece").unique().sort()).sort("part")
    measures = {
        name: pl.concat(row for piece, (_, row) in zip(pieces, surveys, strict=True) if piece.table == name)
        for name in tables
    }
    fingerprints = [counts.select(_fingerprint(pl.col("entity"), pl.col("rows"))).item() for counts, _ in surveys]
    parts = Parts(tables, owners, pieces, fingerprints, by_part["piece"].to_list() or [[]], measures)
    if sum(map(len, parts.needs)) <= REREADS * len(pieces):
        yield parts
        return
    with _scratch(scratch) as folder:
        parts = replace(parts, folder=folder)
        map_shared(client, _regroup, parts, found["piece"].unique().sort(), "Regrouping")
        yield parts


@contextmanager
def _scratch(parent: FilePath | None) -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="cerlab-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise DataError(f"scratch must be a folder that can be written to: {error}.") from None
    with folder as path:
        yield Path(path).absolute()


def _fingerprint(entities: pl.Expr, rows: pl.Expr | int = 1) -> pl.Expr:
    return (entities % 2**20 * rows).cast(pl.Int64).sum()


def _survey(tables: Mapping[str, Table], piece: Piece) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The number of rows of each entity in the piece, and its measures."""
    rows, key, measures = tables[piece.table]
    rows = rows.slice(piece.offset, piece.length)
    counts = rows.group_by(key=key, maintain_order=True).agg(rows=pl.len().cast(pl.UInt64))
    with own_errors(piece.table):
        return counts.select(entity(pl.col("key")), "rows").collect(), rows.select(measures).collect()


def _regroup(parts: Parts, number: int) -> None:
    """Write the piece as one file for each part."""
    if parts.folder is None or not parts.folder.is_dir():
        raise DataError(f"A worker cannot see {parts.folder}. Give scratch= a folder that all the machines share.")
    rows, owners = parts.stored(number)
    for (part,), frame in rows.group_by(owners.alias("part of the entity")):
        write(frame.select(rows.columns), parts.folder / f"{part}-{number}.parquet")


def write(frame: pl.DataFrame, path: Path) -> None:
    """A file appears whole or not at all, even if the worker dies or another is doing the same task."""
    try:
        with replacing(path, durable=False) as draft:
            frame.write_parquet(draft, compression="lz4")
    except pl.exceptions.PolarsError as error:
        raise DataError(f"A worker cannot write {path}: {error}") from None
