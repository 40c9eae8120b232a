"""A snapshot as a zip file of JSON and Parquet. Nothing in it is code."""

import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online.migration import from_version_1
from cerlab.calculus.online.snapshot import Label, Snapshot, restore
from cerlab.calculus.online.state import State
from cerlab.core.errors import DataError

FORMAT, VERSION = "cerlab monitor", 2


def write(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Replaces the file atomically."""
    labels = [label._asdict() for label in snapshot.frames]
    about = {"format": FORMAT, "version": VERSION, **snapshot.about, "frames": labels}
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".checkpoint-") as folder:
            with Path(folder, "new").open("wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    archive.writestr("state.json", json.dumps(about), zipfile.ZIP_DEFLATED)
                    for number, frame in enumerate(snapshot.frames.values()):
                        buffer = io.BytesIO()
                        frame.write_parquet(buffer)
                        archive.writestr(f"{number}.parquet", buffer.getvalue())
                file.flush()
                os.fsync(file.fileno())
            Path(folder, "new").replace(target)
    except OSError as error:
        raise DataError(f"Cannot write the checkpoint {path}: {error.strerror}.") from None


def read(path: str | os.PathLike[str], predicates: Mapping[str, Predicate]) -> tuple[State, Snapshot]:
    """The state in a checkpoint of any format version, and the snapshot that it came from."""
    try:
        with zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read("state.json"))
            if about["format"] != FORMAT or about["version"] not in range(1, VERSION + 1):
                raise DataError(f"{path} has format version {about['version']}; this cerlab reads {VERSION}. Upgrade.")
            if missing := set(about["predicates"]) - set(predicates):
                raise DataError(f"The rules in {path} use Python predicates. Give {sorted(missing)} in predicates=.")
            rules = Rules.of([tuple(source) for source in about["rules"]], predicates)
            if about["version"] == 1:
                snapshot = from_version_1(about, archive, rules)
            else:
                labels = enumerate(Label(**label) for label in about.pop("frames"))
                snapshot = Snapshot(
                    about, {label: pl.read_parquet(archive.read(f"{n}.parquet")) for n, label in labels}
                )
        return restore(snapshot, rules), snapshot
    except OSError as error:
        raise DataError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{path} is not a monitor's checkpoint, or is damaged ({error}).") from None
