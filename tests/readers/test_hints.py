import re

import pytest

from cerlab import CerlabError, readers
from cerlab.readers.tables.hints import ROLES, SHARED


@pytest.mark.parametrize("reader", [readers.read_table, readers.read_gps, readers.read_places, readers.read_rfid])
def test_a_docstring_lists_the_very_hints_that_the_reader_takes(reader):
    taken = set()
    for hint in [*SHARED, *ROLES, "speed_unit", "fuel_unit", "tank_size", "drop_repeats"]:
        with pytest.raises(CerlabError) as refusal:
            reader([], **{hint: object()})
        if "There is no hint" not in str(refusal.value):
            taken.add(hint)
    assert set(re.findall(r"(?m)^    (\w+): ", reader.__doc__)) == {"path", *taken}
