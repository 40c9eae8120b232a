"""Which variables of a dataset tell the temperature and the precipitation, and how their numbers are to be read."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import xarray as xr

from cerlab.core.errors import DataError
from cerlab.readers.weather.fields import Floats, Slot, decode, grid_of, is_aloft, slots_of


class Role(NamedTuple):
    """A question about the weather, and the names (in lower case, best first) of variables that answer it."""

    what: str
    names: list[str]


def _role(what: str, names: str) -> Role:
    return Role(what, names.split())


TEMPERATURE = _role(
    "temperature",
    "t2m 2t t2 tas tmp2m tmp_2maboveground temperature_2m temperature_height_above_ground temperature_c "
    "air_temperature temperature temp tair air t skt",
)
FROZEN = (
    _role("snow", "csnow csnow_surface csnowsfc cpofp cpofp_surface sf snowfall prsn"),
    _role("ice pellets", "cicep cicep_surface cicepsfc"),
    _role("freezing rain", "cfrzr cfrzr_surface cfrzrsfc"),
    _role("kind of precipitation", "frozen_precipitation ptype"),
)
PRECIPITATION = _role(
    "precipitation",
    "prate tprate pr precipitation_flux tp apcp apcp_surface total_precipitation precipitation_amount precipitation "
    "precip crain",
)

# WMO code table 4.201: from freezing rain through snow, sleet and pellets to hail, but not plain drizzle (11).
_FROZEN_TYPES = (3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14)
# Packing leaves zeros a little off. Less than this, in millimetres, millimetres an hour or per cent, is nothing.
_TRACE = 0.01
_PER_UNIT = {"m": 1e3, "mofwaterequivalent": 1e3, "kgm-2s-1": 3600, "kg/m2/s": 3600, "mm/s": 3600, "ms-1": 3.6e6}
_SCALES = {"k": (273.15, 1), "c": (0, 1), "f": (32, 5 / 9)}
_COLDEST_C, _HOTTEST_C = -110, 90


class _Rank(NamedTuple):
    """The lowest is the best. `name` is a position among the role's names."""

    name: int
    is_ground: bool
    is_statistic: bool


def sources(weather: xr.Dataset, role: Role) -> list["Source"]:
    """The variables that answer the role's question, best first: by name, then air before ground, now before a mean."""
    ranked: dict[_Rank, list[xr.DataArray]] = {}
    for name in weather.data_vars:
        attrs = weather.variables[name].attrs
        known_as = (name, attrs.get("GRIB_cfVarName"), attrs.get("source_name"), attrs.get("standard_name"))
        ranks = [role.names.index(str(alias).lower()) for alias in known_as if str(alias).lower() in role.names]
        statistic, is_ground = attrs.get("GRIB_stepType", "instant"), attrs.get("GRIB_typeOfLevel") == "surface"
        is_extreme = statistic in ("min", "max") or re.search("m(in|ax)imum", str(attrs.get("cell_methods")))
        if ranks and not is_extreme and not is_aloft(weather[name]):
            ranked.setdefault(_Rank(min(ranks), is_ground, statistic != "instant"), []).append(weather[name])
    rivals = ranked[min(ranked)] if ranked else []
    if len(rivals) > 1:
        names = [rival.name for rival in rivals]
        raise DataError(
            f"The weather gives the {role.what} more than once: {', '.join(map(str, names))}. "
            f"Keep one, as in weather.drop_vars({names[1:]})."
        )
    found = [Source(variables[0], role, role.names[rank.name]) for rank, variables in sorted(ranked.items())]
    # The ground is warmer or colder than the air, so one column never mixes thermometers.
    return found[:1] if role is TEMPERATURE else found


class Source:
    """One variable as a series of fields."""

    def __init__(self, variable: xr.DataArray, role: Role, alias: str) -> None:
        self.name, self._variable, self._role, self._alias = str(variable.name), variable.variable, role, alias
        self._label = str(variable.attrs.get("units", "C" if alias == "temperature_c" else ""))
        self._unit = re.sub(r"[\s*^_°]", "", self._label.lower())
        located, slots = grid_of(variable), sorted(slots_of(variable), key=lambda slot: slot.issued, reverse=True)
        if located is None:
            raise DataError(f"The weather's {self.name} has no grid of coordinates named latitude and longitude.")
        if not slots and variable.size:
            raise DataError(f"The weather's {self.name} has no coordinate with dates, such as time or valid_time.")
        self.grid, self._dims = located
        others = [dim for dim in variable.dims if slots and dim not in self._dims and dim not in slots[0].at]
        for dim in others:
            if variable.sizes[dim] != 1:
                levels = variable[dim].values.tolist()
                raise DataError(
                    f"The weather's {self.name} has several values of {dim}: {', '.join(map(str, levels))}. "
                    f"Choose one, as in weather.sel({dim}={levels[0]!r})."
                )
        self._fixed = dict.fromkeys(others, 0)
        # Of overlapping forecasts the latest run comes first; cfgrib pads the steps that a run lacks with blanks.
        latest_first = sorted(slots, key=lambda slot: slot.time)
        self._choices = [list(group) for _, group in itertools.groupby(latest_first, lambda slot: slot.time)]
        self.times = np.array([choice[0].time for choice in self._choices], "M8[us]").view(np.int64)

    def field(self, position: int) -> Floats | None:
        """The flattened field at `times[position]`, or None if it is blank."""
        for slot in self._choices[position]:
            values = self._decode(slot)
            lowest = np.fmin.reduce(values)
            if np.isnan(lowest):
                continue
            if self._role is TEMPERATURE:
                self._check_temperatures(lowest, np.fmax.reduce(values))
            # A total since the start of a run says nothing about now: take away what had fallen by the field before.
            if not np.isnat(slot.since):
                for before, *_ in reversed(self._choices[:position]):
                    if before.since == slot.since:
                        return values - self._decode(before)
            return values
        return None

    def meaning(self, values: Floats) -> Floats:
        """Degrees Celsius, or 1 for yes and 0 for no. NaN stays NaN."""
        if self._role is TEMPERATURE:
            zero, degree = self._scale()
            return (values - zero) * degree
        if self._alias == "ptype":
            return np.where(np.isnan(values), np.nan, np.isin(np.rint(values), _FROZEN_TYPES))
        return np.where(np.isnan(values), np.nan, values > _TRACE / _PER_UNIT.get(self._unit, 1))

    def _decode(self, slot: Slot) -> Floats:
        return decode(self._variable, slot.at | self._fixed, self._dims, f"The weather's {self.name}").ravel()

    def _scale(self) -> tuple[float, float]:
        """Without a unit only kelvin can be told from the values."""
        match = re.fullmatch(r"(?:deg(?:rees?)?)?(k|kelvins?|c|celsius|f|fahrenheit)", self._unit)
        return _SCALES[match[1][0] if match else "k"]

    def _check_temperatures(self, lowest: float, highest: float) -> None:
        coldest, hottest = self.meaning(np.array([lowest, highest]))
        if coldest < _COLDEST_C or hottest > _HOTTEST_C:
            label = f"is labelled {self._label!r}" if self._label else "has no unit"
            raise DataError(
                f"The weather's {self.name} {label} and runs from {lowest:g} to {highest:g}, which is not plausible"
                f"{'' if self._label else ' as kelvin'}. Give its true unit (K, C or F), as in read_weather(..., "
                f"units={{{self.name!r}: 'C'}}) or weather[{self.name!r}].attrs['units'] = 'C'."
            )
