import os

import pytest

from cerlab import CerlabError, fleet
from cerlab.fleet import experiments
from cerlab.simulate.fleet import simulate
from cerlab.views import scaling

CORES = min(os.cpu_count(), 2)


def test_the_processes_share_out_all_the_events():
    table, whole = experiments.recognition(20_000, windows=["1h", "24h"], cores=[CORES]), simulate(4, 5000)
    inputs = fleet.recognize(whole.fixes, stations=whole.stations, vehicles=whole.vehicles).inputs
    without_ice = sum(len(frame) for frame in inputs.values())
    assert without_ice <= table["events"][0] == table["events"][1] <= without_ice + len(whole.fixes)
    assert table["windows"][0] > table["windows"][1] == 1
    assert len(scaling.by_cores(table, "window_hours", "seconds", "ms_per_window").to_dict()["hconcat"]) == 2


def test_a_longer_distance_reaches_more_fixes():
    table = experiments.enrichment(20_000, distances_m=[300, 1200], cores=[1])
    assert 0 < table["near_station"][0] < table["near_station"][1] < table["fixes"][0] == 20_000


@pytest.mark.parametrize("options", [{"fixes": 10}, {"cores": [0]}, {"cores": [9999]}, {"distances_m": []}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(CerlabError):
        experiments.enrichment(**{"fixes": 5000} | options)
