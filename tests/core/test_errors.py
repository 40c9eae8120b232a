"""What errors and warnings tell a user."""

import pytest

from cerlab.core.errors import CerlabWarning, nearest, warn
from cerlab.core.feeds import SetAside, Unreadable


def test_a_warning_names_the_users_own_line():
    with pytest.warns(CerlabWarning) as warned:
        SetAside().plus([Unreadable("oops", "It is no JSON.")]).warn_since(SetAside())
        exec("warn('here')", {"__name__": "cerlab.inner", "warn": warn})
    assert [one.filename for one in warned] == [__file__] * 2


def test_swapped_letters_in_a_short_name_are_a_misspelling():
    assert nearest("rmp", ["speed", "RPM"]) == "RPM"
    assert nearest("oil", ["speed", "RPM"]) is None
