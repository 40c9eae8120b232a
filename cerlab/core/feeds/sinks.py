"""Where a feed sends its answers: to a function, or to a JSON Lines file that gets each line once."""

import glob
import gzip
import os
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO, Generic, NamedTuple, TypeAlias, TypeVar

import polars as pl

from cerlab.core.errors import DataError, SinkError
from cerlab.core.feeds.claims import claim
from cerlab.core.files import FilePath, to_path

Item = TypeVar("Item")
Sink: TypeAlias = Callable[[Item], object] | FilePath  # A function, or the path of a JSON Lines file.

_STAMP_SECONDS = 0.02  # The clock that stamps files may lag so much.
_MARK_BYTES = 256  # So many bytes before a position tell whether the file is still the same.


class Position(NamedTuple):
    """How far a sink has got in its file.

    Attributes:
        mark: A digest of the bytes just before the `length`. Older checkpoints have none.
        written: Digests of lines that a run before a crash has written, and that this one has yet to come to.
        time: When it got there, in seconds since 1970.
    """

    name: str
    length: int = 0
    mark: str | None = None
    written: Sequence[str] = ()
    time: float = 0

    def is_in(self, file: BinaryIO) -> bool:
        """Whether the file still begins as it did, and so has been neither rotated nor emptied."""
        return file.seek(0, os.SEEK_END) >= self.length and self.mark in (None, _mark(file, self.length))


class FileSink:
    """A JSON Lines file, which may be rotated at any time, and which other feeds may write to as well.

    After a crash or a failed write, the feed sends some lines again. If nobody else has touched the file, it is cut
    back to the `position`. Otherwise nothing is removed, and the lines that are there already are passed over.
    """

    def __init__(self, path: Path, saved: Position | None) -> None:
        self.path = path
        self.position = saved or Position(path.name, time=time.time())
        self._may_have_more = saved is not None
        # A feed that finds another's lines leaves this empty file, which tells the other never to cut back.
        self._shared = path.with_name(f".{path.name}.shared")
        if saved is not None and path.is_file():  # There may be no further write to mend the file.
            with self._opened() as file:
                _whole_lines(file, saved.length if saved.is_in(file) else 0)

    def rewind(self, position: Position) -> None:
        """What was written after that position will be sent again."""
        if position != self.position:
            self.position, self._may_have_more = position, True

    def write(self, lines: str) -> None:
        """The lines are on the disk when this returns."""
        with self._opened() as file:
            self._catch_up(file)
            self._append(file, lines.encode())

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("a+b", buffering=0) as file:
                yield file
        except OSError as error:
            raise SinkError(f"Cannot write to the sink {self.path}: {error.strerror}.") from None

    def _catch_up(self, file: BinaryIO) -> None:
        """Moves the position to the end of the file as it is now."""
        position = self.position
        is_same, written = position.is_in(file), list(position.written)
        start = position.length if is_same else 0
        if self._may_have_more:
            written += [] if start else self._rotated_lines()
            if is_same and not self._shared.exists():
                file.truncate(start)
            written += _whole_lines(file, start)
        elif file.seek(0, os.SEEK_END) > start:
            self._shared.touch()
        length = file.seek(0, os.SEEK_END)
        if not length:
            self._shared.unlink(missing_ok=True)
        self._move(file, length, written)

    def _move(self, file: BinaryIO, length: int, written: list[str]) -> None:
        self.position = Position(self.path.name, length, _mark(file, length), written, time.time())
        self._may_have_more = False

    def _rotated_lines(self) -> list[str]:
        """What was written after the position to files that are now called `alerts.jsonl.1` or the like."""
        lines, position = [], self.position
        for path in self.path.parent.glob(f"{glob.escape(self.path.name)}[-._]*"):
            is_packed = path.suffix == ".gz"
            if is_packed and path.with_suffix("").exists():
                continue  # It is still being compressed.
            if path.is_file() and path.stat().st_mtime >= position.time - _STAMP_SECONDS:
                file: Any = gzip.GzipFile(path) if is_packed else path.open("rb")
                with file, suppress(EOFError, zlib.error, gzip.BadGzipFile):  # A damaged one must not block the feed.
                    file.seek(position.length if position.is_in(file) else 0)
                    lines += [_digest(line) for line in file]
        return lines

    def _append(self, file: BinaryIO, lines: bytes) -> None:
        written = Counter(self.position.written)
        if written:
            lines = b"".join(_not_among(written, lines))
        if lines and self.position.length and _before(file, self.position.length)[-1:] != b"\n":
            lines = b"\n" + lines  # Another writer was killed in mid-line.
        self._may_have_more = True
        rest = memoryview(lines)
        while rest:  # One call writes all, and so no other writer comes between, unless the disk is full.
            rest = rest[file.write(rest) :]
        os.fsync(file.fileno())
        length = file.tell()
        if length > self.position.length + len(lines):
            self._shared.touch()
        self._move(file, length, list(written.elements()))


class Outlet(Generic[Item]):
    """A user's sink of either kind, or none. It is false if there is none.

    Args:
        sink: A function that takes an item, or the path of a file.
        as_lines: Turns an item into whole lines for a file.
        saved: The `position` in a checkpoint. It never chooses a file; it only says how far the same file had got.
        appends: Whether a new feed may add to a file that already holds something.
    """

    def __init__(
        self, sink: Sink[Item] | None, as_lines: Callable[[Item], str], saved: Any = None, *, appends: bool = False
    ) -> None:
        self._function = sink if callable(sink) else None
        self._as_lines = as_lines
        self.file: FileSink | None = None
        self._claim: object = None
        if isinstance(sink, str) and "://" in sink:  # It is not repeated, as it may hold a password.
            raise DataError("A sink is a function or a file. For a topic or a webhook, use cerlab.follow(..., to=).")
        if sink is not None and not callable(sink):
            path = to_path(sink, "A sink that is no function").absolute()
            self._claim = claim(path, "sink")
            position = Position(*saved) if saved and saved[0] == path.name else None
            if position is None and not appends and path.is_file() and path.stat().st_size:
                raise DataError(f"The sink {sink} already holds something. Name a new file, or resume with load.")
            self.file = FileSink(path, position)

    def __bool__(self) -> bool:
        return self._function is not None or self.file is not None

    @property
    def position(self) -> Position | None:
        """How far a file has got, in a form that JSON can hold."""
        return self.file.position if self.file else None

    def rewind(self, position: Position | None) -> None:
        """What was sent after that position will be sent again."""
        if self.file and position:
            self.file.rewind(position)

    def release(self) -> None:
        """The feed has ended, so another process may have the file."""
        self._claim = None

    def send(self, item: Item) -> None:
        """If this fails, the item can be sent again, and a file still gets it once."""
        if self.file:
            self.file.write(self._as_lines(item))
        elif self._function is not None:
            self._function(item)


def json_lines(answer: pl.DataFrame | Mapping[str, pl.DataFrame]) -> str:
    """A line for each row of a feed's answer. Those of a stream, which has a frame for each task, name their `task`."""
    if isinstance(answer, pl.DataFrame):
        return answer.write_ndjson()
    lines = ""
    for task, frame in answer.items():
        label = "task"
        while label in frame.columns:
            label = f"_{label}"
        lines += frame.select(pl.lit(task).alias(label), pl.all()).write_ndjson() if len(frame) else ""
    return lines


def json_rows(answer: pl.DataFrame | Mapping[str, pl.DataFrame]) -> list[str]:
    """The same lines one by one, without their ends."""
    return json_lines(answer).split("\n")[:-1]


def _whole_lines(file: BinaryIO, start: int) -> list[str]:
    """The digests of the lines from there on. A last row that a kill has torn is removed."""
    file.seek(start)
    *lines, torn = file.read().split(b"\n")
    if torn.startswith(b"{"):
        file.truncate(file.tell() - len(torn))
    return [_digest(line + b"\n") for line in lines]


def _not_among(written: Counter[str], lines: bytes) -> list[bytes]:
    """The lines that are not `written`. Each of the others is struck off there."""
    new = []
    for line in lines.splitlines(keepends=True):
        if written[_digest(line)] > 0:
            written[_digest(line)] -= 1
        else:
            new.append(line)
    return new


def _before(file: BinaryIO, length: int) -> bytes:
    file.seek(max(length - _MARK_BYTES, 0))
    return file.read(min(length, _MARK_BYTES))


def _mark(file: BinaryIO, length: int) -> str:
    return _digest(_before(file, length))


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()
