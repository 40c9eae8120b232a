"""One signal's cells, sorted into valid readings and rejected ones."""

from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.intervals import Ints
from cerlab.core.units import Conversion
from cerlab.ontology.owl.terms import DEAD, FLAGGED, MAINTENANCE, OUT_OF_RANGE
from cerlab.ontology.readings.micros import Spans
from cerlab.ontology.readings.units import AS_IT_IS

Faults: TypeAlias = dict[str, Ints]  # The places of the cells that are rejected for each reason.

_SERVICED, _BAD_STATUS, _OUTSIDE = "maintenance", "bad status", "outside the physical range"
_DECIMALS = 9  # So that 0.7 mS/cm is 700 uS/cm when it is compared with a limit.


class Cells:
    """A column in time order, with its rows' numbers and times. An empty cell is neither valid nor rejected.

    The tests are in NumPy: they run for every signal with every push, and a call to Polars costs more than they do.
    """

    def __init__(self, rows: pl.Series, times: pl.Series, cells: pl.Series) -> None:
        if cells.dtype == pl.Float32:  # By way of text, so that 6.1 stays 6.1 when it is compared with a limit.
            cells = cells.cast(pl.String)
        elif not cells.dtype.is_numeric() and cells.dtype not in (pl.Boolean, pl.Null):
            cells = cells.cast(pl.String).str.strip_chars().replace("", None)
        self._rows, self._times, self._cells = rows, times, cells
        self._is_filled = cells.is_not_null().to_numpy()
        self._micros = (times.fill_null(0) if times.has_nulls() else times).to_numpy()
        self._values = cells.cast(pl.Float64, strict=False).to_numpy()
        self._vouchers: dict[str, NDArray[np.bool_]] = {}

    def convert(self, conversion: Conversion) -> None:
        if conversion != AS_IT_IS:
            self._values = np.round(self._values * conversion.factor + conversion.offset, _DECIMALS)

    def distrust(self, maintenance: list[tuple[int, int]], has_good_status: NDArray[np.bool_] | None) -> None:
        """Rejects the cells within these starts and ends, and those with a bad status."""
        if maintenance:
            self._vouchers[_SERVICED] = ~Spans.of_pairs(maintenance).cover(self._micros)
        if has_good_status is not None:
            self._vouchers[_BAD_STATUS] = has_good_status

    def faults(self, low: float, high: float, refusal: str | None) -> Faults:
        """Each cell is rejected for the first test that it fails. With a `refusal`, none is valid."""
        tests = {"no valid time": self._times.is_not_null().to_numpy()}
        if refusal:
            tests[refusal] = np.zeros_like(self._is_filled)
        tests |= self._vouchers
        tests["not a number"] = np.isfinite(self._values)
        tests[f"{_OUTSIDE} {low:g} to {high:g}"] = (self._values >= low) & (self._values <= high)
        faults, is_good = {}, self._is_filled
        for reason, passes in tests.items():
            faults[reason] = np.flatnonzero(is_good & ~passes)
            is_good = is_good & passes
        good = np.flatnonzero(is_good)
        faults["duplicate time"] = good[1:][np.diff(self._micros[good]) == 0]
        return {reason: places for reason, places in faults.items() if len(places)}

    def symptoms(self, faults: Faults) -> dict[str, Ints]:
        """For each class of sensor faults, the times of the rejected cells that show it."""
        shown = {MAINTENANCE: faults.get(_SERVICED), FLAGGED: faults.get(_BAD_STATUS)}
        for reason, places in faults.items():
            if reason.startswith(_OUTSIDE):
                is_zero = self._values[places] == 0
                shown |= {DEAD: places[is_zero], OUT_OF_RANGE: places[~is_zero]}
        return {kind: self._micros[places] for kind, places in shown.items() if places is not None and len(places)}

    def readings(self, faults: Faults, first_key: int) -> pl.DataFrame:
        """The `key`, `time` and `value` of the valid cells."""
        is_valid = self._is_filled.copy()
        for places in faults.values():
            is_valid[places] = False
        keys = self._rows.to_numpy()[is_valid] + first_key
        return pl.DataFrame({"key": keys, "time": self._micros[is_valid], "value": self._values[is_valid]})

    def rejections(self, faults: Faults, signal: str) -> pl.DataFrame:
        """The `row`, `time`, `signal`, `value` as text, and `reason` of the rejected cells."""
        places = np.concatenate(list(faults.values()))
        reasons = pl.concat([pl.Series([reason] * len(own)) for reason, own in faults.items()])
        return pl.DataFrame(
            {
                "row": self._rows[places],
                "time": self._times[places],
                "signal": [signal] * len(places),
                "value": self._cells[places].cast(pl.String),
                "reason": reasons,
            }
        )
