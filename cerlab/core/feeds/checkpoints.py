"""A feed's state as a zip file of JSON and Parquet. Nothing in it is code."""

import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from cerlab.core.columns import Frame, check
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, remove_drafts, replacing, to_path
from cerlab.core.time import Clock, Span, to_micros

VERSION = 2
LOADERS = {
    "monitor": "cerlab.Monitor.load",
    "fleet monitor": "fleet.Monitor.load",
    "watch": "ontology.Watch.load",
    "stream": "esp.Stream.load",
    "ranker": "topk.Ranker.load",
    "log ranker": "topk.LogRanker.load",
    "use feed": "topk.UseFeed.load",
}
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for a method that it lacks.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class Checkpoint(NamedTuple):
    """What JSON can hold `about` a feed, its `frames` by name, and the user's `extra` frames."""

    about: dict[str, Any]
    frames: dict[str, pl.DataFrame]
    extra: dict[str, pl.DataFrame]


def write(
    path: FilePath,
    kind: str,
    about: Mapping[str, Any],
    frames: Mapping[str, pl.DataFrame],
    extra: Mapping[str, pl.DataFrame],
) -> None:
    """Saves a feed of a `kind` that `LOADERS` names."""
    listed = {**about, "frames": list(frames), "extra": list(extra)}
    write_archive(path, kind, listed, [*frames.values(), *extra.values()])


def read(path: FilePath, kind: str) -> Checkpoint:
    """What `write` saved."""
    with opened(path, kind) as (about, archive):
        numbered = (frame_at(archive, number) for number in range(len(about["frames"]) + len(about["extra"])))
        frames = {name: next(numbered) for name in about.pop("frames")}
        return Checkpoint(about, frames, dict(zip(about.pop("extra"), numbered, strict=True)))


def clock_as_json(clock: Clock | None) -> list[str | None] | None:
    """For `clock_from_json`."""
    return None if clock is None else [clock.kind, None if clock.is_numeric else clock.unit, clock.zone]


def clock_from_json(stored: Any) -> Clock:
    """The clock of a kind, a unit and a zone."""
    kind, unit, zone = stored
    if kind in ("integer", "decimal"):
        return Clock() if kind == "integer" else Clock(pl.Float64())
    return Clock(pl.Datetime(unit, zone) if kind == "timestamp" else pl.Duration(unit))


def span_as_json(span: Span) -> float | str:
    """A length of time that a user gave, in a form that reads back as the same length."""
    if isinstance(span, timedelta):
        seconds, micros = divmod(to_micros(span), 10**6)
        return f"{seconds}s {micros}us"
    return span if isinstance(span, int | float) else str(span)


def all_extra(own: Mapping[str, Frame], extra: Mapping[str, Frame] | None) -> dict[str, pl.DataFrame]:
    """The frames in a feed's `own` attribute `extra`, and those that are given to `save`, which go first."""
    if extra is not None and not (isinstance(extra, Mapping) and all(isinstance(name, str) for name in extra)):
        raise DataError(f"extra must be a mapping from names to frames, not {type(extra).__name__}.")
    return {name: check(frame, f"extra[{name!r}]") for name, frame in {**own, **(extra or {})}.items()}


def write_archive(path: FilePath, kind: str, about: Mapping[str, Any], frames: Iterable[pl.DataFrame]) -> None:
    """Replaces the file atomically, and clears away what a kill during an earlier save has left."""
    file = to_path(path)
    # The feeds that are built on a monitor share its format, and name themselves as its stage.
    state = json.dumps({"format": f"cerlab {'monitor' if 'stage' in about else kind}", "version": VERSION, **about})
    with replacing(file) as draft, zipfile.ZipFile(draft, "w") as archive:
        remove_drafts(file, but=draft)
        archive.writestr("state.json", state, zipfile.ZIP_DEFLATED)
        for number, frame in enumerate(frames):
            if pl.Object in frame.dtypes:
                raise DataError("A checkpoint cannot hold a column of Python objects. Convert it to text or numbers.")
            buffer = io.BytesIO()
            frame.write_parquet(buffer)
            archive.writestr(f"{number}.parquet", buffer.getvalue())


@contextmanager
def opened(path: FilePath, kind: str) -> Iterator[tuple[dict[str, Any], zipfile.ZipFile]]:
    """The JSON and the archive of a checkpoint, if it is of that kind and of a version that this release reads."""
    with reading(path), zipfile.ZipFile(to_path(path)) as archive:
        about = json.loads(archive.read("state.json"))
        found = _kind_of(about)
        if about["version"] > VERSION:
            raise DataError(
                f"{path} has format version {about['version']}; this cerlab reads up to {VERSION}. Upgrade."
            )
        if about["version"] > 1 or "monitor" not in kind:  # In version 1 only the frames tell a fleet's.
            check_kind(path, found, kind)
        yield about, archive


def check_kind(path: FilePath, found: str, wanted: str) -> None:
    """Refuses the checkpoint of another kind of feed."""
    if found != wanted:
        raise DataError(f"{path} is a {found}'s checkpoint, not a {wanted}'s. Use {LOADERS[found]}.")


def _kind_of(about: dict[str, Any]) -> str:
    maker, _, kind = about.pop("format").partition(" ")
    if "stage" in about:
        kind = about["stage"]["name"].replace("fleet", "fleet monitor")
    if maker != "cerlab" or kind not in LOADERS:
        raise ValueError("it is of another format")
    return str(kind)


def frame_at(archive: zipfile.ZipFile, number: int) -> pl.DataFrame:
    """One of the frames that `write_archive` was given."""
    return pl.read_parquet(archive.read(f"{number}.parquet"))


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Reports what goes wrong with a checkpoint's content as a fault of that file."""
    try:
        yield
    except (OSError, *_DAMAGE) as error:
        if isinstance(error, OSError) and error.filename:  # Damage, too, can make a seek or a decompressor raise one.
            raise DataError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
        raise DataError(f"{path} is not a feed's checkpoint, or is damaged ({error}).") from None
