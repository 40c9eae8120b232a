"""A growing file as a source. A place in it is known by the bytes before it, so it is found again under any name."""

import gzip
import io
import os
import re
import threading
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from itertools import accumulate
from pathlib import Path

from cerlab.core.errors import DataError
from cerlab.core.files import FileKind, find_files, read_head
from cerlab.live.sources import Line, Place, Poll, Report

_MOST_BYTES = 32_000_000  # In one reading, so that a long file does not fill the memory.
_HEAD_BYTES = 2**16  # A header must end within these.
_KNOWN_BYTES = 256  # So many bytes before a place are compared. Released checkpoints hold a digest of as many.
_FAULTS = (OSError, EOFError, zlib.error)  # The last two are those of a file that is still being compressed.
# An open file can be read on after it is moved or deleted. On Windows it could not be rotated.
_HOLDS_FILES = os.name == "posix"

File = io.FileIO | gzip.GzipFile


@dataclass(frozen=True)
class Bookmark:
    """A place after `offset` bytes of a file, with a `digest` of the last of them and the file's `inode`.

    `first` and `last` are digests of the first line of records, and of the last that was read. `before_last` is the
    offset and digest of the place where that began. They find the place in a file that has been edited.
    """

    offset: int
    digest: str
    inode: int = 0
    first: str = ""
    last: str = ""
    before_last: tuple[int, str] = (0, "")

    def fits(self, file: File) -> bool:
        return _digest_before(file, self.offset) == self.digest


@dataclass(frozen=True)
class Origin:
    """Finds the file until a line of it has been read: its `inode`, and a time `since` which its lines were written."""

    inode: int
    since: int


class Tail:
    """The lines that are added to the file at a `path`, from a `place` on. Its first `header_rows` are no records."""

    def __init__(self, path: Path, place: Place, report: Report, header_rows: int) -> None:
        self.name, self.trouble = str(path), ""
        self._path, self._report, self._header_rows = path, report, header_rows
        self._bookmark = Bookmark(**place) if "offset" in place else None
        self._origin = Origin(**place) if "since" in place else None
        self._held: File | None = None  # The file in which the bookmark lies.
        self._woken = threading.Event()

    @property
    def place(self) -> Place:
        known = self._bookmark or self._origin
        return asdict(known) if known else {}

    def open(self) -> None:
        """A file that has been followed before is waited for."""
        if self._bookmark or self._origin:
            return
        if find_files(self._path) != [self._path]:
            raise DataError(f"{self._path} is a pattern. Name the one file that grows.")
        head = read_head(self._path)
        is_text = FileKind.of(head) in (FileKind.EMPTY, FileKind.JSON_OBJECT, FileKind.OTHER)
        if not is_text or head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise DataError(
                f"{self._path} cannot be followed. That takes CSV or JSON Lines, unpacked and not in UTF-16."
            )
        with _opened(self._path) as file:
            status = os.fstat(file.fileno())
            self._origin = Origin(status.st_ino, status.st_mtime_ns + (not self._first_record(file)))

    def wait(self, seconds: float) -> None:
        self._woken.wait(seconds)
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def acknowledge(self) -> None:
        """A file keeps its lines anyway."""

    def close(self, for_good: bool) -> None:
        self._hold(None)

    def read(self, is_last: bool = False) -> Poll:
        poll, self.trouble = Poll(), ""
        try:
            self._read_into(poll)
            if is_last and not poll.has_more:
                self._take_rest(poll)
        except _FAULTS as error:
            self.trouble = f"Cannot read {self._path}: {getattr(error, 'strerror', None) or error}. Waiting for it."
        if not _HOLDS_FILES:
            self._hold(None)
        poll.is_current = not (self.trouble or poll.has_more)
        return poll

    def _read_into(self, poll: Poll) -> None:
        """Finishes the file that was being read, and then goes on to the one that came after it."""
        self._finish_old(poll)
        old = self._held
        if old is not None and (poll.has_more or _inode(old) == self._path.stat().st_ino):
            return
        path = self._next_path(old)
        with _opened(path) as new:
            if not self._first_record(new):
                return  # Its writer may still be at the old file.
            bookmark = self._place_in(new)
            if bookmark is None and old is not None:
                self._take(poll, old, self._bookmark, is_finished=True)
            elif bookmark is None and self._bookmark is not None:
                self._give_up_on_old(new, self._bookmark)
            self._take(poll, new, bookmark)
        poll.has_more |= path != self._path
        self._hold(_opened(path))

    def _finish_old(self, poll: Poll) -> None:
        """Holds the file in which the bookmark lies, wherever that is now, and takes its new lines."""
        if self._held is not None and self._bookmark is not None and self._bookmark.fits(self._held):
            self._take(poll, self._held, self._bookmark)
            if poll.has_more or os.fstat(self._held.fileno()).st_nlink:
                return
        else:
            self._hold(None)
        if found := self._search():  # Of a file that has been deleted, a copy may have gone on.
            self._hold(found)
            self._take(poll, found, self._bookmark)

    def _give_up_on_old(self, new: File, bookmark: Bookmark) -> None:
        if _digest(self._first_record(new)) == bookmark.first and new.seek(0, os.SEEK_END) < bookmark.offset:
            raise OSError("it begins as before but is shorter, as if it were being written anew")
        self._report(
            f"{self._path} was replaced, and the old file is gone. Lines that it got after our last reading, if any, "
            "are missing."
        )

    def _take_rest(self, poll: Poll) -> None:
        with _opened(self._path) as file:
            self._take(poll, file, self._place_in(file), is_finished=True)

    def _search(self) -> File | None:
        """A file in the folder that the bookmark fits, opened."""
        if self._bookmark is None:
            return self._rotated_unread()
        for path in self._candidates(self._bookmark):
            with suppress(*_FAULTS), ExitStack() as closing:
                file = _opened(path)
                closing.callback(file.close)
                if self._bookmark.fits(file):
                    closing.pop_all()
                    return file
        return None

    def _rotated_unread(self) -> File | None:
        """The oldest file that was rotated away before any line was read, opened."""
        origin, name, rotated = self._origin, self._path.name, []
        if origin is None:
            return None
        for entry in list(os.scandir(self._path.parent)):
            is_renamed = entry.inode() == origin.inode and entry.name.startswith(name.partition(".")[0])
            is_numbered = re.fullmatch(rf"{re.escape(name)}[-._]\d[-._\d]*(\.gz)?", entry.name)
            if entry.name != name and (is_renamed or (is_numbered and entry.stat().st_mtime_ns >= origin.since)):
                rotated.append(Path(entry.path))
        oldest = self._oldest(rotated)
        return None if oldest is None else _opened(oldest)

    def _oldest(self, paths: list[Path]) -> Path | None:
        """Of the files that have a record."""
        for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
            with _opened(path) as file:
                if self._first_record(file):
                    return path
        return None

    def _candidates(self, bookmark: Bookmark) -> Iterator[Path]:
        """The path itself, then the files beside it that are named like it or that it was renamed to."""
        yield self._path
        beginning = self._path.name.partition(".")[0]
        for entry in list(os.scandir(self._path.parent)):
            if (entry.name.startswith(beginning) or entry.inode() == bookmark.inode) and entry.is_file():
                yield Path(entry.path)

    def _next_path(self, old: File | None) -> Path:
        """The path itself, or the file of a further rotation, which is named as the `old` one but for digits."""
        name = None if old is None else self._present_name(old)
        if old is None or name is None or not re.search(r"\d", name.replace(self._path.stem, "", 1)):
            return self._path
        written = os.fstat(old.fileno()).st_mtime_ns
        kin = [path for path in self._path.parent.iterdir() if self._pattern(path.name) == self._pattern(name)]
        return self._oldest([path for path in kin if path.stat().st_mtime_ns > written]) or self._path

    def _present_name(self, file: File) -> str | None:
        return next(
            (entry.name for entry in list(os.scandir(self._path.parent)) if entry.inode() == _inode(file)), None
        )

    def _pattern(self, name: str) -> list[str]:
        """Digits in the followed file's own name stay, or van1.csv.1 would be taken for kin of van2.csv.1."""
        return [re.sub(r"\d+", "0", part) for part in name.removesuffix(".gz").split(self._path.stem, 1)]

    def _place_in(self, new: File) -> Bookmark | None:
        """Where we are in a file that is a copy of the old one, as an editor or rsync leaves it, maybe with changes."""
        bookmark = self._bookmark
        if bookmark is None or bookmark.fits(new):
            return bookmark
        if _digest(self._first_record(new)) != bookmark.first:
            return None
        new.seek(0)
        lines = new.read().splitlines(keepends=True)
        places = zip(accumulate(map(len, lines)), lines, strict=True)
        ends = [end for end, line in places if _digest(line.rstrip(b"\r\n")) == bookmark.last]
        if not ends:  # The last line itself may have been corrected or removed.
            earlier = Bookmark(*bookmark.before_last)
            return earlier if earlier.fits(new) else None
        offset = min(ends, key=lambda end: abs(end - bookmark.offset))
        return Bookmark(offset, _digest_before(new, offset))

    def _take(self, poll: Poll, file: File, bookmark: Bookmark | None, is_finished: bool = False) -> None:
        """Adds the `file`'s lines after a `bookmark` to the `poll`. The last may lack its end if it `is_finished`."""
        header = self._header(file)
        offset = bookmark.offset if bookmark else len(header or b"")
        file.seek(offset)
        data = file.read(_MOST_BYTES)
        poll.has_more = len(data) == _MOST_BYTES
        ended = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        if not is_finished and (ended or not poll.has_more):
            data = ended
        texts = [text for text in data.splitlines() if text.strip()]
        poll.lines += [Line(text, header) for text in texts]
        if texts or poll.has_more:
            before_last = offset + data.rfind(b"".join(texts[-1:]))
            offset += len(data)
            first, last = _digest(self._first_record(file)), _digest(b"".join(texts[-1:]))
            earlier = before_last, _digest_before(file, before_last)
            self._bookmark = Bookmark(offset, _digest_before(file, offset), _inode(file), first, last, earlier)

    def _header(self, file: File) -> bytes | None:
        """The lines above the records, or None for JSON Lines."""
        head = _head(file)
        if self._path.suffix.lower() in (".jsonl", ".ndjson") or head.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
            return None
        return b"".join(head.splitlines(keepends=True)[: self._header_rows])

    def _first_record(self, file: File) -> bytes:
        """The first whole line under the header, which is empty if there is none yet."""
        head = _head(file)
        lines = head[len(self._header(file) or b"") :].splitlines(keepends=True)
        whole = (line for line in lines if line.endswith((b"\n", b"\r")) or len(head) == _HEAD_BYTES)
        return next((line.rstrip(b"\r\n") for line in whole if line.strip()), b"")

    def _hold(self, file: File | None) -> None:
        if self._held is not None:
            self._held.close()
        self._held = file


def _opened(path: Path) -> File:
    """Without a buffer, which would go on showing what a file held before it was cut."""
    return gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb", buffering=0)


def _head(file: File) -> bytes:
    file.seek(0)
    return file.read(_HEAD_BYTES)


def _inode(file: File) -> int:
    return os.fstat(file.fileno()).st_ino


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def _digest_before(file: File, end: int) -> str:
    file.seek(max(end - _KNOWN_BYTES, 0))
    return _digest(file.read(min(end, _KNOWN_BYTES)))
