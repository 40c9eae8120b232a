"""A snapshot as a zip file of JSON and Parquet. Nothing in it is code."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online.migration import from_version_1
from cerlab.calculus.online.snapshot import Label, Snapshot
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, replacing, to_path

FORMAT, VERSION = "cerlab monitor", 2


def write(path: FilePath, snapshot: Snapshot) -> None:
    """Replaces the file atomically."""
    labels = [label._asdict() for label in snapshot.frames]
    about = {"format": FORMAT, "version": VERSION, **snapshot.about, "frames": labels}
    with replacing(to_path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("state.json", json.dumps(about), zipfile.ZIP_DEFLATED)
        for number, frame in enumerate(snapshot.frames.values()):
            buffer = io.BytesIO()
            frame.write_parquet(buffer)
            archive.writestr(f"{number}.parquet", buffer.getvalue())


def read(path: FilePath, predicates: Mapping[str, Predicate]) -> tuple[Snapshot, Rules]:
    """The snapshot in a checkpoint of any format version, and its rules, planned anew."""
    with reading(path), zipfile.ZipFile(to_path(path)) as archive:
        about = json.loads(archive.read("state.json"))
        if about.pop("format") != FORMAT:
            raise ValueError("it is of another format")
        version = about.pop("version")
        if version > VERSION:
            raise DataError(f"{path} has format version {version}; this cerlab reads up to {VERSION}. Upgrade.")
        missing = set(about["predicates"]) - set(predicates)
        if missing:
            raise DataError(f"The rules in {path} use Python predicates. Give {sorted(missing)} in predicates=.")
        rules = Rules.of([tuple(source) for source in about["rules"]], predicates)
        if version == 1:
            return from_version_1(about, archive, rules), rules
        labels = [Label(**label) for label in about.pop("frames")]
        frames = {label: pl.read_parquet(archive.read(f"{number}.parquet")) for number, label in enumerate(labels)}
        return Snapshot(about, frames), rules


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Reports what goes wrong with a checkpoint's content as a fault of that file."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{path} is not a monitor's checkpoint, or is damaged ({error}).") from None
