"""A table's sort is stable, whether it counts in one tile, counts in several, or compares."""

import numpy as np
import pytest

from cerlab.calculus.columns.tables import Table


@pytest.mark.parametrize(
    ("size", "groups", "values"), [(500, 40, 9), (200_000, 2, 3000), (600_000, 1, 30_000), (5000, 3, 10**12)]
)
def test_rows_are_sorted_stably(size, groups, values):
    random = np.random.default_rng(size)
    group, value = random.integers(groups, size=size), random.integers(-5, values, size=size)
    table = Table([group, value, np.arange(size)]).sorted_by([0, 1])
    order = np.lexsort((value, group))
    assert np.array_equal(table.columns, [group[order], value[order], order])
