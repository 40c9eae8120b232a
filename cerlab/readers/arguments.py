"""Arguments that may be a frame or the path of a file."""

from collections.abc import Callable

import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.files import Files, names_files
from cerlab.readers.tables.read import read_gps, read_places


def frame_from(given: Frame | Files, name: str, read: Callable[[Files], pl.DataFrame]) -> pl.DataFrame:
    """The frame that is `given`, or what `read` makes of a path. `name` is what errors call it."""
    return read(given) if names_files(given) else to_frame(given, name)


def fixes_from(given: Frame | Files) -> pl.DataFrame:
    """A frame of fixes as it is, or those in a file."""
    return frame_from(given, "fixes", read_gps)


def places_from(given: Frame | Files, name: str) -> pl.DataFrame:
    """A frame of places as it is, or those in a file."""
    return frame_from(given, name, read_places)
