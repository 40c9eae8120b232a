import pytest

from cerlab import CerlabError
from cerlab.core.units import conversion


@pytest.mark.parametrize(
    ("unit", "to", "factor", "offset"),
    [
        ("l/s", "m3/h", 3.6, 0),
        ("m³/h", "m3 d-1", 24, 0),
        ("µS/cm", "mS/m", 0.1, 0),
        ("mg/l", "g.m-3", 1, 0),
        ("mm/6h", "mm/day", 4, 0),
        ("degrees_F", "°C", 5 / 9, -160 / 9),
        ("Celsius", "K", 1, 273.15),
        ("1", "%", 100, 0),
    ],
)
def test_conversions(unit, to, factor, offset):
    assert conversion(unit, to) == pytest.approx((factor, offset))


def test_units_of_different_things_have_no_conversion():
    assert conversion("mm", "mm/h") is None


@pytest.mark.parametrize("unit", ["buckets", "m/", "9**9**9", "(9)^(9)^9", "0 m", "m " * 100])
def test_what_is_no_unit_is_refused(unit):
    with pytest.raises(CerlabError, match="not a known unit"):
        conversion(unit, "m")
