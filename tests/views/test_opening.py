"""Opening a file from inside a workbench."""

from pathlib import Path

import pytest

import cerlab
from cerlab import views
from cerlab.esp import Pipeline
from tests.needs import ROOT
from tests.views.cases import oven

GPS = "id,time,lat,lon,speed_kmh\n" + "".join(
    f"bus,7/1/2021 10:00:{10 * step:02},48,{11 + step / 280},{speed}\n"
    for step, speed in enumerate([80, 95, 100, 95, 80, 80])
)
PLANT = "Datum;Sonde 1\n" + "".join(
    f"15.03.2024 {step // 6:02}:{step % 6}0;{4 if 20 <= step < 40 else 7},{step % 3}\n" for step in range(60)
)
LOG = "time,epc,reader\n2024-03-15 08:00:00,E1,Cy\n2024-03-15 08:00:10,E2,Cy\n2024-03-15 08:05:00,E3,Di\n"


def opened(bench, name, text):
    Path(name).write_text(text)
    page = bench.keeper.page
    page.path.value = name
    page.button.click()
    return page


def answer(page, **answers):
    for keyword, value in answers.items():
        page.questions[keyword].widget.value = value
    page.button.click()


def test_an_ambiguous_gps_file_is_asked_about_and_comes_back_with_its_own_work(kernel):
    code = "mine = vans()\nbench = views.explore(mine, entities='van-1', credit='Simulated')"
    names = kernel.run(code)
    bench = names["bench"]
    bench.set(speedLimit=70)
    page = opened(bench, "bus.csv", GPS)
    assert list(page.questions) == ["day_first"] and "Not opened" in page.outcome.value
    assert bench.params["speedLimit"] == 70
    answer(page, day_first=True)
    assert bench.result["highSpeed"].select("vehicle", "start").row(0)[1].month == 1
    assert (bench.params["speedLimit"], bench.state.filters.entities, bench.linked.credit) == (90, None, "")
    assert "6 rows" in page.outcome.value and "speed" in page.outcome.value and bench.message.value == ""
    bench.set(speedLimit=85)
    exec(bench.code, names)
    assert names["tuned"].intervals.equals(bench.result.intervals)
    again = kernel.run(code)["bench"]
    assert again.result.intervals.equals(bench.result.intervals) and again.params["speedLimit"] == 85
    assert "the file bus.csv" in again.keeper.notice.value and again.keeper.page.questions["day_first"].answer() is True
    again.keeper.reset_button.click()
    assert again.params["speedLimit"] == 90 and again.keeper.reset_button.description == "Close file"
    again.keeper.reset_button.click()
    assert (again.params["speedLimit"], again.state.filters.entities, again.linked.credit) == (
        70,
        ["van-1"],
        "Simulated",
    )


def test_a_file_that_has_gone_or_changed_is_told_of(kernel):
    bench = kernel.explore("oven(20)")
    opened(bench, "kiln.csv", "time,unit,celsius\n1,kiln,50\n2,kiln,10\n")
    bench.set(limit=40)
    Path("kiln.csv").write_text("time,unit,celsius\n1,kiln,60\n2,kiln,10\n")
    changed = kernel.explore("oven(20)")
    assert changed.params == {"limit": 30} and "for other data" in changed.keeper.trouble.value
    Path("kiln.csv").unlink()
    assert "There is no file kiln.csv" in kernel.explore("oven(20)").keeper.trouble.value


def test_a_plant_asks_what_each_column_measures(kernel):
    bench = kernel.explore("plant()")
    page = opened(bench, "export.csv", PLANT)
    [menu] = [menu for menu in page.questions["signals"].widget.children if menu.description == "Sonde 1"]
    menu.value = bench.result.signal_names[0]
    page.button.click()
    assert bench.result.readings["value"].min() == 4 and bench.result.start.year == 2024
    assert "Opened export.csv: 60 rows" in page.outcome.value


def test_a_column_named_after_a_property_is_at_the_plants_only_barrier(kernel):
    bench = kernel.explore("plant()")
    rows = [f"2024-03-15 {8 + n // 6:02}:{n % 6}0,{(4 if 20 <= n < 32 else 7) + n % 3 / 50}\n" for n in range(60)]
    opened(bench, "other.csv", "time,pH\n" + "".join(rows))
    assert bench.result["IndustryDischarge"]["barrier"].to_list() == ["inlet"] and bench.result.start.day == 15


def test_a_home_asks_who_reads_and_what_the_tags_are_on(kernel):
    bench = kernel.explore("home()")
    Path("tags.csv").write_text("tag,primitive\nE1,kettle\nE2,cup\nE3,soap\n")
    page = opened(bench, "log.csv", LOG)
    answer(page, entity="reader")
    answer(page, tags="tags.csv")
    assert bench.result.intervals.select("fluent", "args").rows() == [("tea", ["Cy"]), ("wash", ["Di"])]
    opened(bench, "uses.csv", "time,entity,primitive\n2024-03-15 08:00:00,Eve,soap\n")
    assert bench.result.intervals.select("fluent", "args").rows() == [("wash", ["Eve"])]


def test_a_homes_sensors_stay_on_until_their_ends(kernel):
    bench = kernel.explore("home()")
    page = opened(bench, "log.csv", "Start time,End time,Object\n2024-03-15 08:00:00,2024-03-15 09:00:00,soap\n")
    answer(page, tag="Object")
    assert str(bench.result.end) == "2024-03-15 09:00:00" and bench.result["wash"].height == 1


def test_a_plain_table_is_an_event_or_signals(kernel):
    bench = kernel.explore("oven(20)")
    page = opened(bench, "kiln.csv", "time,heat,name\n1,50,kiln\n5,10,kiln\n")
    answer(page, columns="name, heat")
    assert bench.result.intervals.select("args", "start", "end").rows() == [(["kiln"], 2, 6)]
    opened(bench, "wide.csv", "time,unit,reading,other\n1,a,50,0\n1,b,9,0\n5,a,10,0\n")
    assert bench.result.intervals["args"].to_list() == [["a"]]


def test_a_file_replaces_the_track_that_the_user_names(tmp_path):
    folder = ROOT / "datasets/tracks"
    tracks = {name: cerlab.read_table(folder / f"{name}.csv") for name in ("captions", "logos", "speech")}
    result = Pipeline.read(folder / "news.cfg").recognize(tracks)
    (tmp_path / "few.csv").write_text("".join((folder / "speech.csv").read_text().splitlines(keepends=True)[:2]))
    with pytest.raises(cerlab.CerlabError, match="track="):
        views.recognize_file(result, tmp_path / "few.csv")
    assert len(views.recognize_file(result, tmp_path / "few.csv", track="Speech")["Spoken"]) < len(result["Spoken"])


def test_uploads_come_in_pieces_and_overwrite_nothing(kernel):
    bench = views.explore(oven(20))
    upload = bench.keeper.page.upload
    for degrees in (50, 50, 60):
        content = f"time,unit,celsius\n1,kiln,{degrees}\n".encode()
        for offset in (0, 20):
            piece = {"name": "kiln.csv", "size": len(content), "offset": offset}
            upload._handle_custom_msg(piece, [memoryview(content[offset : offset + 20])])
    found = sorted(path.as_posix() for path in Path("uploads").rglob("*") if path.is_file())
    assert found == ["uploads/2/kiln.csv", "uploads/kiln.csv"] and bench.result.inputs["reading"]["celsius"][0] == 60


def test_an_upload_that_fails_leaves_no_draft(kernel):
    upload = views.explore(oven(20)).keeper.page.upload
    upload._handle_custom_msg({"name": "k" * 300, "size": 4, "offset": 0}, [memoryview(b"time")])
    assert list(Path("uploads").iterdir()) == []


def test_the_listing_walks_folders_and_a_bad_file_leaves_the_workbench_as_it_was(kernel):
    Path("data").mkdir()
    Path("data/<b>.csv").write_bytes(b"\x89PNG")
    bench = views.explore(result := oven(20))
    page = bench.keeper.page
    page.listing.label = "data/"
    page.listing.label = "<b>.csv"
    page.button.click()
    assert bench.result is result and "&lt;b&gt;.csv" in page.outcome.value and "Not opened" in page.outcome.value
