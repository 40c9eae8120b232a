"""Which variables of a dataset tell the temperature and the precipitation."""

import re
from typing import Literal, NamedTuple

import xarray as xr

from cerlab.core.errors import DataError
from cerlab.readers.weather.fields import is_aloft

Form = Literal["temperature", "flag", "amount", "share", "type"]


class Role(NamedTuple):
    """A question about the weather, the form of its answer, and what the variables that give it are known as.

    The aliases come best first. They are names in lower case, CF's standard names, and the WMO's numbers: discipline,
    category and number in GRIB 2, and "grib1-" and the number in GRIB 1.
    """

    what: str
    form: Form
    aliases: list[str]


def _role(what: str, form: Form, aliases: str) -> Role:
    return Role(what, form, aliases.split())


def _cf(water: str) -> str:
    """CF's standard names for the rate and the amount of some water that falls."""
    return f"{water}_flux lwe_{water}_rate {water}_rate {water}_amount lwe_thickness_of_{water}_amount"


TEMPERATURE = _role(
    "temperature",
    "temperature",
    "t2m 2t t2 t_2m tas tmp2m tmp_2maboveground temperature_2m 2m_temperature temperature_height_above_ground "
    "temperature_c air_temperature temperature temp tair air t 0-0-0 grib1-11 skt 0-0-17 surface_temperature",
)
SNOW = (
    _role("snow", "flag", "csnow csnow_surface csnowsfc 0-1-36"),
    _role("frozen share", "share", "cpofp cpofp_surface 0-1-39"),
    _role(
        "snowfall",
        "amount",
        "tsrwe srweq sprate tsrate prsn precsno 0-1-53 0-1-12 0-1-66 0-1-57 grib1-64 avg_tsrwe msr sf snowfall "
        f"snownc asnow 0-1-29 {_cf('snowfall')} {_cf('solid_precipitation')} thickness_of_snowfall_amount "
        "0-1-13 grib1-65",
    ),
    _role(
        "large-scale snowfall",
        "amount",
        f"lssfr lsfwe lsf lssf snol snow_gsp 0-1-56 0-1-15 0-1-59 grib1-79 {_cf('stratiform_snowfall')}",
    ),
    _role(
        "convective snowfall",
        "amount",
        f"csfr csfwe csf snoc snow_con 0-1-55 0-1-14 0-1-58 grib1-78 {_cf('convective_snowfall')}",
    ),
)
ICE_PELLETS = (
    _role("ice pellets", "flag", "cicep cicep_surface cicepsfc 0-1-35"),
    _role("fall of ice pellets", "amount", f"iprate frozr 0-1-68 0-1-75 {_cf('graupel_fall')}"),
)
FREEZING_RAIN = (
    _role("freezing rain", "flag", "cfrzr cfrzr_surface cfrzrsfc 0-1-34"),
    _role("fall of freezing rain", "amount", "fprate frzr fzra 0-1-67"),
)
# Each of these answers for every kind at once.
ANY_KIND = (_role("frozen precipitation", "flag", "frozen_precipitation"), _role("kind", "type", "ptype 0-1-19"))
PRECIPITATION = _role(
    "precipitation",
    "amount",
    "prate tprate pr prectot 0-1-7 grib1-59 avg_tprate mtpr tp apcp apcp_surface tot_prec total_precipitation "
    f"precipitation precip 0-1-52 0-1-8 grib1-61 {_cf('precipitation')}",
)
# Where the total is not given, any of these shows that something falls.
PARTS_OF_PRECIPITATION = (
    _role("rain", "flag", "crain crain_surface crainsfc 0-1-33"),
    _role("rainfall", "amount", f"rprate rain 0-1-65 {_cf('rainfall')}"),
    _role("large-scale precipitation", "amount", "lsp ncpcp rainnc rain_gsp 0-1-54 0-1-9 0-1-77 grib1-62"),
    _role("convective precipitation", "amount", "cpr cp acpcp rainc rain_con 0-1-37 0-1-10 0-1-76 grib1-63"),
)

_SNOW_ON_THE_GROUND = ("grib1-65", "0-1-13")  # Only a sum of these over a period is snowfall.


class _Rank(NamedTuple):
    """The lowest is the best. `alias` is a position among the role's aliases."""

    alias: int
    is_ground: bool
    is_statistic: bool


def answers(weather: xr.Dataset, role: Role) -> list[xr.DataArray]:
    """The variables of the `weather` that fill a `role`, best first: by name, air before ground, now before a mean."""
    ranked: dict[_Rank, list[xr.DataArray]] = {}
    for name in weather.data_vars:
        attrs = weather.variables[name].attrs
        known_as = [name, *map(attrs.get, ("GRIB_cfVarName", "source_name", "standard_name", "wmo_parameter"))]
        ranks = [role.aliases.index(str(alias).lower()) for alias in known_as if str(alias).lower() in role.aliases]
        statistic, is_ground = attrs.get("GRIB_stepType", "instant"), attrs.get("GRIB_typeOfLevel") == "surface"
        if not ranks or (attrs.get("wmo_parameter") in _SNOW_ON_THE_GROUND and statistic != "accum"):
            continue
        is_extreme = statistic in ("min", "max") or re.search("m(in|ax)imum", str(attrs.get("cell_methods")))
        if not is_extreme and not is_aloft(weather[name]):
            ranked.setdefault(_Rank(min(ranks), is_ground, statistic != "instant"), []).append(weather[name])
    rivals = ranked[min(ranked)] if ranked else []
    if len(rivals) > 1:
        names = [rival.name for rival in rivals]
        raise DataError(
            f"The weather gives the {role.what} more than once: {', '.join(map(str, names))}. "
            f"Keep one, as in weather.drop_vars({names[1:]})."
        )
    found = [variables[0] for _, variables in sorted(ranked.items())]
    # The ground is warmer or colder than the air, so one column never mixes thermometers.
    return found[:1] if role is TEMPERATURE else found
