"""A catalog that a release wrote opens unchanged. `version-1.db` is the kitchen below, built by commit 439adaf."""

import shutil
from pathlib import Path

import polars as pl
import pytest

from cerlab import topk
from tests.topk.builders import KITCHEN, TEA

STORED = Path(__file__).with_name("catalogs") / "version-1.db"


@pytest.mark.parametrize(("durations", "best"), [(False, 0.3), (True, 0.15)])
def test_a_released_catalog_ranks_as_a_fresh_one_does(tmp_path, durations, best):
    file = Path(shutil.copy(STORED, tmp_path))
    fresh = topk.Catalog.build(KITCHEN.with_columns(duration=pl.lit("20s")))
    reads = TEA.with_columns(duration=10)
    options = {"k": 2, "window": 10, "step": 1, "explain": True, "durations": durations}
    with topk.Catalog.open(file) as stored:
        assert stored.stages().equals(fresh.stages())
        ranks = topk.rank(stored, reads, **options)
    assert ranks.equals(topk.rank(fresh, reads, **options))
    assert ranks.filter(time=3, rank=1).select("event", "score").rows() == [("tea", best)]
    assert file.read_bytes() == STORED.read_bytes()
