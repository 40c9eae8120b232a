"""What a weather variable's numbers mean: degrees Celsius, or whether something falls."""

import re

import numpy as np
import xarray as xr

from cerlab.core.errors import DataError
from cerlab.core.units import Conversion, conversion
from cerlab.fleet.weather.roles import Form
from cerlab.readers.weather.fields import Floats

# WMO code table 4.201: from freezing rain through snow, sleet and pellets to hail, but not plain drizzle (11).
_TYPES, _FROZEN_TYPES = range(15), (3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14)
# Packing leaves zeros a little off. Less than this, in millimetres or millimetres an hour, or as a flag, is nothing.
_TRACE = 0.01
_FAINTEST_TRACE = _TRACE / 3.6e6  # the same in metres a second
_AMOUNTS = ("mm", "kg m-2")
_RATES = ("mm/h", "kg m-2 h-1")
_FROZEN_PERCENT = 10  # Models leave a little ice in warm rain.
_COLDEST_C, _HOTTEST_C = -110, 90


class Meaning:
    """How to read one variable, which has the given form."""

    def __init__(self, variable: xr.DataArray, form: Form) -> None:
        self._name, self._form = str(variable.name), form
        is_ours = "temperature_c" in (variable.name, variable.attrs.get("source_name"))
        self._label = str(variable.attrs.get("units", "C" if is_ours else "")).strip()
        self._is_sum = variable.attrs.get("GRIB_stepType") == "accum"

    @property
    def may_be_sum(self) -> bool:
        """Whether the variable is an amount of water and no rate."""
        return self._form == "amount" and (self._is_sum or self._conversion("mm", *_AMOUNTS) is not None)

    @property
    def trace(self) -> float:
        """The most that counts as nothing, in the variable's own unit."""
        if self._form == "share":
            return _FROZEN_PERCENT / self._converted("%", "%", like="a share such as %").factor
        if self._form != "amount" or not self._label:
            return _TRACE
        # GRIB 2 gives the sum of a rate the unit of that rate, in seconds.
        rates = ("mm/s", "kg m-2 s-1") if self._is_sum else _RATES
        return _TRACE / self._converted("mm", *_AMOUNTS, *rates, like="water such as mm, mm/h or kg m-2").factor

    def of(self, values: Floats) -> Floats:
        """The `values` in degrees Celsius, or as 1 for yes and 0 for no. NaN is unknown."""
        if self._form == "temperature":
            factor, offset = self._converted("K", "C", like="K, C or F")
            return values * factor + offset
        if self._form == "type":
            codes = np.rint(values)
            return np.where(np.isin(codes, _TYPES), np.isin(codes, _FROZEN_TYPES), np.nan)
        if self._form == "amount" and not self._label and ((values > _FAINTEST_TRACE) & (values <= _TRACE)).any():
            raise self._refusal("has no unit, and small values that are nothing in mm but much in m", "mm")
        return np.where(np.isnan(values), np.nan, values > self.trace)

    def check(self, values: Floats) -> None:
        """Refuses a field of `values` that no place on earth has, if they are temperatures."""
        if self._form != "temperature":
            return
        lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
        coldest, hottest = self.of(np.array([lowest, highest]))
        if coldest < _COLDEST_C or hottest > _HOTTEST_C:
            label = f"is labelled {self._label!r}" if self._label else "has no unit"
            cause = f"{label} and runs from {lowest:g} to {highest:g}, which is not plausible"
            raise self._refusal(cause if self._label else f"{cause} as kelvin", "C")

    def _converted(self, default: str, *wanted: str, like: str) -> Conversion:
        found = self._conversion(default, *wanted)
        if found is None:
            raise self._refusal(f"is labelled {self._label!r}, which is no unit of {like}", default)
        return found

    def _conversion(self, default: str, *wanted: str) -> Conversion | None:
        """The conversion to the first of the wanted units that fits."""
        unit = re.sub(r"\s*of water( equivalent)?", "", self._label) or default
        try:
            return next(filter(None, (conversion(unit, to) for to in wanted)), None)
        except DataError:
            return None

    def _refusal(self, cause: str, example: str) -> DataError:
        return DataError(
            f"The weather's {self._name} {cause}. Give its true unit, as in read_weather(..., "
            f"units={{{self._name!r}: {example!r}}}) or weather[{self._name!r}].attrs['units'] = {example!r}."
        )
