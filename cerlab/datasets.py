"""Public data sets by name.

Files are kept in the folder that `CERLAB_DATA` names, or else in the user's cache. With `CERLAB_OFFLINE=1`
nothing is downloaded.
"""

import hashlib
import os
import tomllib
from pathlib import Path
from typing import Any

import polars as pl

from cerlab.core.errors import CerlabError, DataError, did_you_mean
from cerlab.core.files import read_text, to_path
from cerlab.workspace import ROOT

LIST = ROOT / "datasets" / "public.toml"


class UnavailableError(CerlabError):
    """The data cannot be had here and now."""


def available() -> pl.DataFrame:
    """One row per data set: `name`, `about`, `reader`, `license`, `credit`, and `on_disk` if it needs no download."""
    return pl.DataFrame(
        {"name": name}
        | {key: entry[key] for key in ("about", "reader", "license", "credit")}
        | {"on_disk": all((folder() / file["path"]).is_file() for file in entry["files"])}
        for name, entry in _entries().items()
    )


def credit(name: str) -> str:
    """The line to put under a figure made from a data set, with its makers and its license.

    Args:
        name: A `name` that `available()` lists.
    """
    entry = _entry(name)
    return f"Data: {entry['credit']}. License: {entry['license']}."


def fetch(name: str) -> Path | list[Path]:
    """Downloads a data set, unless it is on disk, and checks it against its published checksum.

    Args:
        name: A `name` that `available()` lists.

    Returns:
        The path of its file, or a list if it has several. Every reader takes either.

    Raises:
        UnavailableError: It cannot be downloaded, or the copy on disk is not the published one.
    """
    paths = [_fetch_file(name, **file) for file in _entry(name)["files"]]
    return paths[0] if len(paths) == 1 else paths


def local(relative: str) -> Path:
    """The path of data that cerlab may not fetch, and that you have put in the data folder yourself.

    Args:
        relative: The file's or folder's path within the folder that `CERLAB_DATA` names.

    Raises:
        UnavailableError: It is not there.
    """
    if not (folder() / relative).exists():
        raise UnavailableError(f"{relative} is not in the data folder. Set CERLAB_DATA to the folder that holds it.")
    return folder() / relative


def is_offline() -> bool:
    """Whether `CERLAB_OFFLINE` forbids downloads."""
    return os.environ.get("CERLAB_OFFLINE", "") not in ("", "0")


def folder() -> Path:
    """Where the files are kept."""
    import pooch

    return to_path(os.environ.get("CERLAB_DATA") or pooch.os_cache("cerlab"))


def _entries() -> dict[str, dict[str, Any]]:
    return tomllib.loads(read_text(LIST))


def _entry(name: str) -> dict[str, Any]:
    entries = _entries()
    if name not in entries:
        raise DataError(f"There is no data set {name!r}.{did_you_mean(name, entries)}")
    return entries[name]


def _fetch_file(name: str, path: str, url: str, sha256: str) -> Path:
    import pooch

    target = folder() / path
    if target.is_file():
        # Left to pooch, a copy that the user has edited would be overwritten.
        if hashlib.sha256(target.read_bytes()).hexdigest() != sha256:
            raise UnavailableError(f"{target} is not the published file of {name!r}: its checksum differs. Move it.")
        return target
    by_hand = f"Save {url} as {path} in the folder that CERLAB_DATA names."
    if is_offline():
        raise UnavailableError(f"{name!r} is not on disk, and CERLAB_OFFLINE forbids downloads. {by_hand}")
    try:
        download = pooch.HTTPDownloader(progressbar=True, timeout=15)
        pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent, downloader=download)
    except ValueError:
        raise UnavailableError(f"The download of {name!r} has the wrong checksum and was discarded.") from None
    except OSError as error:
        raise UnavailableError(f"{name!r} could not be downloaded ({type(error).__name__}). {by_hand}") from error
    return target
