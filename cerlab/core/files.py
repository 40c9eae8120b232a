"""Paths as users give them, the kinds of files, and files that are written whole or not at all."""

import glob
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import TypeAlias, TypeGuard

from cerlab.core.errors import DataError, nearest

FilePath: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = FilePath | Sequence[FilePath]

DRAFTS = ".*.draft"  # The pattern of what a process that is killed in `replacing` leaves behind.


def to_path(path: object, what: str = "A path") -> Path:
    """A path from one, or from text in which ~ is the home folder."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"{what} must be text or a Path, not {type(path).__name__}.")
    return Path(path).expanduser()


def names_files(given: object) -> TypeGuard[Files]:
    """Whether an argument that may also be a frame is a path, a pattern or a list of them."""
    entries = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(entry, str | os.PathLike) for entry in entries)


def find_files(
    source: object,
    *,
    kind: str = "file",
    in_folder: str | None = None,
    wanted: Callable[[Path], bool] = lambda file: True,
) -> list[Path]:
    """The files that a path, a pattern or a list of them names, each once.

    `kind` is what errors call them. A folder stands for its files that fit the pattern `in_folder`, and is refused if
    there is no such pattern. Of a folder's or a pattern's files, hidden ones and those not `wanted` are passed over.
    """
    files: dict[Path, Path] = {}
    for entry in source if isinstance(source, list | tuple) else [source]:
        path = to_path(entry, "A file")
        found = [path] if path.is_file() else [file for file in _matches(path, in_folder) if wanted(file)]
        if not found and path.is_dir():
            raise DataError(f"There is no {kind} under {entry}.")
        if not found:
            raise DataError(_about_missing(path))
        files |= {file.resolve(): file for file in found}
    if not files:
        raise DataError("The list of files is empty.")
    return list(files.values())


def _about_missing(path: Path) -> str:
    """Names the folder in full, as a notebook's working folder is often not the one that its user has in mind."""
    folder = path.absolute().parent
    meant = nearest(path.name, [file.name for file in folder.glob("*")])
    if folder.is_dir() or any(sign in str(folder) for sign in "*?["):
        searched = f"The folder searched was {folder}."
    else:
        searched = f"The folder {folder} does not exist."
    return f"There is no file {path}.{f' Did you mean {meant!r}?' if meant else ''} {searched}"


def _matches(path: Path, in_folder: str | None) -> list[Path]:
    pattern = str(path)
    if path.is_dir():
        if in_folder is None:
            raise DataError(f"{path} is a folder. Name its files with a pattern, such as '{path / '*.csv'}'.")
        pattern = str(Path(glob.escape(pattern), in_folder))
    # Unlike Path.glob this passes over hidden folders, which hold stale copies such as JupyterLab's checkpoints.
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    return [match for match in matches if match.is_file()]


class FileKind(Enum):
    """The kinds of file that their first bytes tell, each with the pattern of those bytes."""

    EMPTY = rb"\Z"
    GRIB = rb"GRIB"
    CLASSIC_NETCDF = rb"CDF[\x01\x02\x05]"
    HDF5 = rb"\x89HDF"  # NetCDF 4 is such a file.
    PARQUET = rb"PAR1"
    ZIP = rb"PK\x03\x04"  # An .xlsx or .ods workbook is such a file.
    OLD_WORKBOOK = rb"\xd0\xcf\x11\xe0"
    COMPRESSED = rb"\x1f\x8b|BZh\d1|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!\x1a"
    TAR = rb"(?s).{257}ustar(?:\x0000|  \0)"
    PICTURE = rb"%PDF|\x89PNG|\xff\xd8\xff|GIF8"
    LFS_POINTER = rb"version https://git-lfs"
    SQLITE = rb"SQLite format 3\0"  # A GeoPackage is such a file.
    SHAPEFILE = rb"\0\0\x27\x0a"
    OSM_PBF = rb"(?s)\0\0\0.\x0a\x09OSMHeader"
    OSM_XML = rb"(?s)(?:\xef\xbb\xbf)?\s*(?=<).{,4096}?<osm[\s>]"
    KML = rb"(?s)(?:\xef\xbb\xbf)?\s*(?=<).{,4096}?<kml[\s>]"
    JSON_OBJECT = rb"(?:\xef\xbb\xbf)?\s*\{"  # GeoJSON and JSON Lines begin so.
    OTHER = rb""

    @staticmethod
    def of(head: bytes) -> "FileKind":
        """The kind of a file that begins with `head`. Its name is never asked, as names often mislead."""
        return next(kind for kind in FileKind if re.match(kind.value, head))


def read_head(path: Path, size: int = 4096) -> bytes:
    """Up to `size` bytes from the beginning of a file."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, *, most: int = -1) -> str:
    """A UTF-8 file's text, or up to `most` characters of it."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(most)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Gives a draft to write, which takes the path's place if all goes well. A `durable` file outlasts a power cut."""
    draft = path.with_name(f"{_draft_prefix(path)}{uuid.uuid4().hex}.draft")
    try:
        yield draft
        if durable:
            with draft.open("ab") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def remove_drafts(path: Path, *, but: Path) -> None:
    """Removes what processes that were killed while `replacing` that path have left."""
    for draft in path.parent.glob(f"{_draft_prefix(path)}*.draft"):
        if draft.name != but.name:
            draft.unlink(missing_ok=True)


def _draft_prefix(path: Path) -> str:
    """Tells whose draft it is. The name itself might make the draft's too long."""
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"
