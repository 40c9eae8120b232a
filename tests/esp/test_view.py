import polars as pl
import pytest

from cerlab import esp, views
from cerlab.core.errors import DataError
from cerlab.views import tracks
from tests.esp.example import NOON, A, B, C, at


def lines(chart, *, partner):
    """Each line as (row, second, row, second)."""
    (layer,) = (layer for layer in chart.to_dict()["layer"] if layer["mark"]["type"] == "rule")
    values = layer["data"].get("values") or chart.to_dict()["datasets"][layer["data"]["name"]]
    zero = NOON.timestamp()
    return [
        (line["row"], line["x"] / 1000 - zero, line["row2"], line["x2"] / 1000 - zero)
        for line in values
        if line["partner"] == partner
    ]


def test_the_members_of_a_group_are_joined_in_turn():
    chart = tracks.matches({"A": A, "B": B, "C": C}, esp.and_then(A, B, C, within="5s"))
    assert lines(chart, partner=True) == [("A", 0, "B", 2), ("B", 2, "C", 2), ("B", 2, "C", 4)]
    assert lines(chart, partner=False) == [("A", 0, "Output", 0)]


def test_combined_partners_are_joined_on_their_own_rows():
    chart = tracks.matches({"A": A, "B": B, "C": C}, esp.combine_with_last(A[2], B, C))
    assert lines(chart, partner=True) == [("A", 6, "B", 5), ("A", 6, "C", 4)]


def test_merged_records_lead_back_to_their_sources():
    chart = tracks.matches({"B": B, "C": C}, esp.or_(B, C), between=(at(3), at(6)))
    assert lines(chart, partner=False) == [("C", 4, "Output", 4), ("B", 5, "Output", 5)]


def test_selected_groups_do_not_join_the_rows_of_a_later_operator():
    groups = esp.and_then(A, B, within="2s")
    assert lines(tracks.matches({"Pairs": groups, "C": C}, esp.and_any(groups, C, within="2s")), partner=True) == []


@pytest.mark.parametrize("operator", [esp.and_, esp.and_not, esp.combine])
@pytest.mark.parametrize("first", [A, A.clear()])
def test_it_draws_with_or_without_matches(operator, first, tmp_path):
    chart = tracks.matches({"A": first, "<B>": B}, operator(first, B, within="2s"), label="id")
    views.save(chart, tmp_path / "tracks.svg")
    drawing = (tmp_path / "tracks.svg").read_text(encoding="utf-8")
    assert "&lt;B&gt;" in drawing and ">b3<" in drawing and "UTC" in drawing


def test_a_crowded_view_says_what_it_left_out():
    ticks = pl.DataFrame({"time": range(3000), "n": range(3000)})
    notes = tracks.matches({"A": ticks, "B": ticks}, esp.and_(ticks, ticks), label="n").title.subtitle
    assert notes == [
        "Showing the first 2,000 of 6,000 lines.",
        "Too many records to label; narrow the view with between=.",
    ]


def test_an_unknown_label_is_named():
    with pytest.raises(DataError, match="Did you mean 'text'"):
        tracks.matches({"A": A}, esp.filter(A), label="txt")
