"""Labels as people type and save them."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import cerlab
from cerlab import views
from cerlab.core.errors import CerlabWarning

EIGHT = datetime(2025, 3, 20, 8)
RULES = "threshold(limit, 30). hot when celsius > limit. cold when celsius < 15."
LABELS = pl.DataFrame(
    {
        "fluent": ["hot", "cold"],
        "oven": "o1",
        "start": [EIGHT + timedelta(minutes=minute) for minute in (2, 6)],
        "end": [EIGHT + timedelta(minutes=minute) for minute in (4, 8)],
    }
)


def ovens(*names, zone=None):
    """Each is hot from 8:02 until 8:04, and cold from 8:06 until 8:08."""
    times = pl.Series([EIGHT + timedelta(minutes=minute) for minute in range(10)]).dt.replace_time_zone(zone)
    celsius = [20, 20, 50, 50, 20, 20, 10, 10, 20, 20]
    readings = pl.concat(pl.DataFrame({"time": times, "oven": name, "celsius": celsius}) for name in names)
    return cerlab.recognize(cerlab.Rules(RULES), cerlab.signals(readings, by="oven"))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.drop("oven"),
        LABELS.rename({"fluent": "What happened", "oven": "Oven", "start": "Begin", "end": "End"}),
        LABELS.with_columns(fluent=pl.Series(["Hot ", "COLD"])),
        LABELS.with_columns(pl.col("start", "end").dt.strftime("%d.%m.%Y %H:%M")),
        pl.concat([LABELS, LABELS.clear(2)]),
    ],
)
def test_labels_in_other_spellings_score_the_same(labels):
    result = ovens("o1")
    assert views.score(result, labels).equals(views.score(result, LABELS))
    assert views.score(result, labels)["f1"].to_list() == [1, 1]


def test_a_spreadsheets_file_serves_every_view(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "Event;Start;End\nhot;20.03.2025 08:02;20.03.2025 08:04\nCold;20.03.2025 08:06;20.03.2025 08:08\n;;\n"
    )
    result = ovens("o1").rerun({"limit": 18})
    assert views.score(result, path, fluent="cold").select("labeled", "f1").row(0) == (1, 1)
    assert list(views.sweep(result, limit=[30, 60], labels=path, fluent="hot")["f1"].sel(fluent="hot")) == [1, 0]
    fit = views.fit(result, str(path), vary={"limit": (10, 60, 25)}, between=("2025-03-20", "2025-03-21"))
    assert fit.params == {"limit": 35}
    assert "Mean of the fluents, fitted (2 labels): F1 by episode 0.83 → 1.00" in repr(fit)
    assert "1 cold (F1 1.00" in views.explore(result, labels=path).summary.value


def test_of_several_entities_the_labels_must_name_one():
    with pytest.raises(cerlab.CerlabError, match="no column 'oven'"):
        views.score(ovens("o1", "o2"), LABELS.drop("oven"))


def test_labels_with_no_zone_are_told_how_to_get_one():
    result = ovens("o1", zone="Europe/Vienna")
    with pytest.raises(cerlab.CerlabError, match=r"labels have timestamps without a zone.*read_table\(labels, zone="):
        views.score(result, LABELS)
    assert views.score(result, cerlab.read_table(LABELS, zone="Europe/Vienna"))["f1"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (LABELS[0], "1 repeated row"),
        (LABELS[0].with_columns(oven=pl.lit("O1")), "oven 'O1'.*Did you mean 'o1'"),
        (LABELS[0].with_columns(pl.col("start", "end").dt.offset_by("1y")), "leaves out 1 label of 3"),
        (LABELS[0].with_columns(end="start"), "hot has 1 label with no length"),
    ],
)
def test_labels_that_no_result_could_match_are_named(more, message):
    with pytest.warns(CerlabWarning, match=message):
        assert views.score(ovens("o1"), pl.concat([LABELS, more]))["recall"].to_list() == [0.5, 1]


def test_the_workbench_takes_a_tolerance_and_outlasts_a_labeled_rule():
    late = LABELS.with_columns(pl.col("start", "end") - timedelta(minutes=2))
    assert "1 hot (F1 0.00" in views.explore(ovens("o1"), labels=late).summary.value
    bench = views.explore(ovens("o1"), labels=late, tolerance="2m")
    assert "1 hot (F1 1.00" in bench.summary.value
    bench.edit("hot when celsius > 30.")
    assert "1 hot (F1 1.00" in bench.summary.value and not bench.message.value
