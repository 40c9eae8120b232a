"""Fingerprints, which tell whether data is the same as before. They are stored, so they must never change."""

import hashlib

import numpy as np
import numpy.typing as npt
import polars as pl

from cerlab.calculus import Result
from cerlab.core.results import BaseResult
from cerlab.esp.result import Matches
from cerlab.fleet.result import FleetResult
from cerlab.ontology.result.result import PlantResult
from cerlab.topk.result import Activities

_OF_FIXES = ("vehicle", "time", "lat", "lon", "speed_kmh", "fuel")  # Stations, zones and parameters change the others.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Any large odd number with no pattern in its bits would do.


def digest(text: str) -> str:
    """Twelve hexadecimal digits that stand for a `text`."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def of_data(result: BaseResult) -> str:
    """The fingerprint of the records that a `result` was found in, whatever its rules and parameters."""
    return digest(" ".join(f"{name} {of_frame(frame)}" for name, frame in sorted(_records(result).items())))


def _records(result: BaseResult) -> dict[str, pl.DataFrame]:
    match result:
        case FleetResult():
            return {"fixes": result.fixes.select(name for name in _OF_FIXES if name in result.fixes.columns)}
        case Result():
            return dict(result.inputs)
        case PlantResult():
            return {"readings": result.readings}
        case Activities():
            return {"reads": result.reads}
        case Matches():
            return result.tracks
    return {"episodes": result.intervals}


def of_frame(frame: pl.DataFrame) -> str:
    """The fingerprint of a `frame`'s rows, in whatever order. Polars' own hashes differ between its versions."""
    rows = np.zeros(len(frame), np.uint64)
    for column in frame:
        rows = (rows ^ _numbered(column)) * _MIXER
        rows ^= rows >> np.uint64(32)
    return digest(f"{len(frame)} {rows.sum()}")


def _numbered(column: pl.Series) -> npt.NDArray[np.uint64]:
    """A number for each cell. Floats count to single precision, as sums in several threads differ in the last bit."""
    if column.dtype.is_float():
        return column.cast(pl.Float32).fill_nan(None).fill_null(np.inf).to_numpy().view(np.uint32).astype(np.uint64)
    if column.dtype.is_integer() or column.dtype.is_temporal():
        return column.to_physical().cast(pl.Int64, wrap_numerical=True).fill_null(-1).to_numpy().view(np.uint64)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        column = pl.Series([str(cell) for cell in column.to_list()], dtype=pl.String)
    texts = column.cast(pl.String).fill_null("")
    distinct = texts.unique()
    numbers = pl.Series([int(digest(text), 16) for text in distinct], dtype=pl.UInt64)
    return texts.replace_strict(distinct, numbers, return_dtype=pl.UInt64).to_numpy().astype(np.uint64)
