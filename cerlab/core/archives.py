"""Compressed files and archives, unpacked to a temporary folder under a limit on their size."""

import bz2
import gzip
import lzma
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from cerlab.core.errors import DataError, LimitError
from cerlab.core.files import FileKind, read_head

MAX_UNPACKED_BYTES = 1_000_000_000  # Only unpacking tells a stream's size, and this much takes a few seconds.
MAX_MEMBERS = 10_000
_MAX_DEPTH = 3  # As in a ZIP of .tar.gz files. An archive can hold itself.
_CHUNK = 1 << 20
_OPENERS: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # Of Excel's and of OpenDocument's formats.
# zipfile raises RuntimeError for a password, and for a method of compression that it lacks.
_FAULTS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


class Member(NamedTuple):
    """A file to read at `path`. Messages call it `name`. `inside` is its path in an archive of several files."""

    path: Path
    name: str
    inside: str = ""


@contextmanager
def unpacked(paths: Sequence[Path], limit: int = MAX_UNPACKED_BYTES) -> Iterator[list[Member]]:
    """The files, with what each archive holds in its place. The unpacked ones last as long as the context.

    Reads gzip, bzip2, xz, ZIP and tar. More than `limit` unpacked bytes in all raise a `LimitError`.
    """
    with ExitStack() as stack:
        unpacker = _Unpacker(stack, limit)
        yield [member for path in paths for member in unpacker.members(Member(path, str(path)))]


class Kept:
    """What `unpacked` gives, for data that is read later: the `members` last as long as this object."""

    def __init__(self, paths: Sequence[Path]) -> None:
        stack = ExitStack()
        self.members = stack.enter_context(unpacked(paths))
        weakref.finalize(self, stack.close)

    def __deepcopy__(self, memo: object) -> "Kept":
        return self  # A copy would not keep the files.


class _Unpacker:
    def __init__(self, stack: ExitStack, limit: int) -> None:
        self.stack, self.limit = stack, limit
        self.bytes_written = self.files_written = 0
        self.folders: dict[tuple[Path, PurePosixPath], Path] = {}

    @cached_property
    def folder(self) -> Path:
        """It is made only for an archive, so that a kill while plain files are read leaves nothing behind."""
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="cerlab-", ignore_cleanup_errors=True)))

    def members(self, file: Member, depth: int = 0) -> list[Member]:
        try:
            held = self._unpack(file)
        except _FAULTS as error:
            raise DataError(f"{file.name} cannot be unpacked; it may be damaged or truncated ({error}).") from None
        if held is None:
            return [file]
        if not held:
            raise DataError(f"{file.name}: the archive holds no file.")
        if depth == _MAX_DEPTH:
            raise LimitError(f"{file.name}: archives lie more than {_MAX_DEPTH} deep in one another. Unpack it first.")
        return [member for inner in held for member in self.members(inner, depth + 1)]

    def _unpack(self, file: Member) -> list[Member] | None:
        """What the file holds, or None if it is no archive."""
        head = read_head(file.path)
        kind = FileKind.of(head)
        if kind is FileKind.COMPRESSED:
            if head[:2] not in _OPENERS:
                raise DataError(f"{file.name} is compressed with 7-Zip, RAR or Zstandard. Unpack it first.")
            with _OPENERS[head[:2]](file.path) as stream:
                return [file._replace(path=self._write(file, stream, PurePosixPath(_without_suffix(file.path))))]
        if kind is FileKind.TAR:
            with tarfile.open(file.path, "r:") as tar:
                listed = list(islice(tar, MAX_MEMBERS + 1))
                self._check(file, 0, len(listed))
                entries = {entry.name: entry for entry in listed if entry.isfile() and not _is_hidden(entry.name)}
                self._check(file, sum(entry.size for entry in entries.values()), len(entries))
                return [self._member(file, name, tar.extractfile(entries[name])) for name in sorted(entries)]
        if kind is FileKind.ZIP:
            with zipfile.ZipFile(file.path) as archive:
                if _WORKBOOK_PARTS.intersection(archive.namelist()):
                    return None
                names = {name for name in archive.namelist() if not name.endswith("/") and not _is_hidden(name)}
                self._check(file, sum(archive.getinfo(name).file_size for name in names), len(names))
                return [self._member(file, name, archive.open(name)) for name in sorted(names)]
        return None

    def _member(self, archive: Member, name: str, stream: IO[bytes] | None) -> Member:
        assert stream is not None
        with stream:
            path = self._write(archive, stream, PurePosixPath(name.replace("\\", "/")))
        return Member(path, f"{archive.name}/{name}", str(PurePosixPath(archive.inside, name)))

    def _write(self, archive: Member, stream: IO[bytes], name: PurePosixPath) -> Path:
        """Folders get numbers for names, so that no member can lead outside. Neighbors stay so, as shapefiles need."""
        folder = self.folders.setdefault((archive.path, name.parent), self.folder / str(len(self.folders)))
        folder.mkdir(exist_ok=True)
        path = folder / name.name.replace(":", "_")
        self.files_written += 1
        with path.open("xb") as file:
            while chunk := stream.read(_CHUNK):
                self._check(archive, len(chunk), 0)
                self.bytes_written += file.write(chunk)
        return path

    def _check(self, archive: Member, more_bytes: int, more_files: int) -> None:
        if self.bytes_written + more_bytes > self.limit:
            passed = f"{self.limit:,} unpacked bytes"
        elif self.files_written + more_files > MAX_MEMBERS:
            passed = f"{MAX_MEMBERS:,} unpacked files"
        else:
            return
        raise LimitError(f"{archive.name} is past the limit of {passed} in one load. Unpack it, and read it in parts.")


def _without_suffix(path: Path) -> str:
    return path.stem if path.suffix.lower() in (".gz", ".bz2", ".xz") else path.name


def _is_hidden(name: str) -> bool:
    """Such as the notes that macOS packs beside each file."""
    path = PurePosixPath(name.replace("\\", "/"))
    return path.name.startswith(".") or "__MACOSX" in path.parts
