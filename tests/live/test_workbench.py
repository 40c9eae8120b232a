"""The workbench shows a feed as it comes."""

import pytest

import cerlab
from cerlab import fleet, views
from cerlab.views.workbench import following
from tests.live import pumps
from tests.live.pumps import QUICKLY, append, eventually, lines
from tests.live.test_files import HEADER, fix


@pytest.fixture(autouse=True)
def quick_drawing(monkeypatch):
    monkeypatch.setattr(following, "_LEAST_PAUSE_S", 0.02)


def test_new_episodes_appear_and_the_filter_and_the_selection_stay(tmp_path):
    given, path = pumps.records(30), tmp_path / "<b>pumps.jsonl"
    path.write_text("")
    follower = cerlab.follow(pumps.monitor(), path, every=QUICKLY)
    bench = views.explore(follower)

    def shows(count):
        append(path, lines(given[follower.count : count]))
        eventually(lambda: bench.result.end == count and f"{count} records" in bench.following.status.value)
        return pumps.episodes(bench.result) == pumps.batch(given[:count])

    assert shows(10)
    pump, start, _ = pumps.batch(given)[0]
    bench.filter(entities=[pump])
    bench.select("on", pump, at=start)
    assert shows(20)
    assert (bench.selected["args"], bench.settings["entities"]) == ([pump], [pump])
    assert "&lt;b&gt;pumps" in bench.following.status.value and "cannot be run again" in bench.tabs.pages["Rules"].value

    bench.following.hold.value = True
    append(path, lines(given[20:]))
    eventually(lambda: "30 records" in bench.following.status.value)
    bench.following.stop.click()
    assert bench.result.end == 20 and not follower.is_running
    bench.following.hold.value = False
    bench.following.thread.join()
    assert bench.result.end == 30 and "No longer following" in bench.following.status.value


def test_a_fleets_map_appears_with_its_first_fixes_in_the_newest_workbench(tmp_path):
    (path := tmp_path / "live.csv").write_text(HEADER)
    with cerlab.follow(fleet.Monitor(window="10m"), path, every=QUICKLY) as follower:
        earlier, bench = views.explore(follower), views.explore(follower)
        earlier.following.thread.join()
        append(path, "".join(fix("van", step) for step in range(12)))
        follower.catch_up()
    bench.following.thread.join()
    assert bench.result["highSpeed"].height == 1 and bench.route_map() is not None
    assert earlier.result.intervals.is_empty() and "A newer workbench" in earlier.following.status.value
