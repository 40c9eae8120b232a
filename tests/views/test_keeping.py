"""The user's work comes back to its own workbench and data, and to no other."""

import json
from datetime import timedelta

import nbformat
import polars as pl
import pytest

import cerlab
from cerlab import views
from cerlab.views.workbench.keeping import data
from tests.views.cases import HOT, KINDS, NOON, oven
from tests.views.kept import RULE, home, plant, vans

OVEN = "oven(20, 35, 50, 20)"


def limit_set(kernel, arguments=OVEN, **where):
    bench = kernel.explore(arguments, **where)
    bench.controls["limit"].value = 40
    return bench


@pytest.mark.parametrize(
    ("made", "params", "rule", "entity"),
    [
        ("vans()", {"speedLimit": 96, "crawl": 86}, RULE, "van-2"),
        ("plant()", {"AcidicReading": 5}, "\nsour when pH < 5 for 20m.\n", "inlet"),
        ("home()", {"window": 60, "step": 20, "k": 2}, None, "Bo"),
    ],
)
def test_all_work_comes_back_and_can_be_reset(kernel, made, params, rule, entity):
    bench = kernel.explore(made)
    given = bench.settings
    assert kernel.files == [] and "is kept" in bench.keeper.notice.value
    bench.pin()
    if rule:
        bench.edit(bench.result.text + rule)
    bench.set(**params)
    bench.filter(entities=[entity], fluents=bench.result.fluents[:2], between=(NOON, NOON + timedelta(seconds=150)))
    again = kernel.explore(made)
    assert again.params == bench.params != given["params"] and again.result.text == bench.result.text
    assert again.result.intervals.equals(bench.result.intervals) and again.changes.equals(bench.changes)
    assert again.linked.episodes.table.equals(bench.linked.episodes.table) and again.caption() == bench.caption()
    assert all(again.controls[name].value == value for name, value in params.items())
    assert "Restored: " in again.keeper.notice.value and f"only {entity}" in again.keeper.notice.value
    assert (again.keeper.trouble.value, again.message.value) == ("", "")
    again.keeper.reset_button.click()
    assert (again.params, again.baseline, again.state.filters.entities) == (given["params"], None, None)
    assert kernel.files == []
    again.keeper.offer_button.click()
    assert again.caption() == bench.caption() and len(kernel.files) == 1


@pytest.mark.parametrize(("make", "other"), [(vans, 101), (plant, 4.5), (home, "soap")])
def test_one_other_value_is_other_data_and_other_parameters_are_not(make, other):
    result = make()
    name, parameter = next(iter(result.parameters.items()))
    tuned = result.rerun({name: parameter.default + parameter.step})
    assert data.of_data(result) == data.of_data(tuned) != data.of_data(make(other))


def test_a_fingerprint_ignores_the_order_of_rows_but_not_which_cells_go_together():
    frame = pl.DataFrame({"who": ["a", "b", None], "n": [1, 2, None], "x": [0.5, None, 1], "tags": [["t"], [], None]})
    assert data.of_frame(frame) == data.of_frame(frame.reverse()) != data.of_frame(frame.clear())
    assert all(data.of_frame(frame.with_columns(column.reverse())) != data.of_frame(frame) for column in frame)


def test_work_on_other_data_is_only_offered_and_waits_for_its_own(kernel):
    limit_set(kernel)
    other = kernel.explore("oven(20, 35, 51, 20)")
    assert other.params == {"limit": 30} and "for other data: limit 40" in other.keeper.trouble.value
    other.keeper.offer_button.click()
    assert other.params == {"limit": 40}
    other.set(limit=10)
    assert kernel.explore(OVEN).params == {"limit": 40}


def test_an_offer_can_be_dismissed_and_the_work_still_waits(kernel):
    limit_set(kernel)
    other = kernel.explore("oven(20, 35, 51, 20)")
    other.keeper.dismiss_button.click()
    assert (other.params, other.keeper.trouble.value) == ({"limit": 30}, "")
    assert kernel.explore(OVEN).params == {"limit": 40}


@pytest.mark.parametrize("where", [{"cell": "two"}, {"notebook": "copy"}])
def test_another_cell_or_notebook_begins_afresh(kernel, where):
    limit_set(kernel)
    other = kernel.explore(OVEN, **where)
    assert (other.params, other.keeper.trouble.value) == ({"limit": 30}, "")
    assert kernel.explore(OVEN).params == {"limit": 40}


def test_work_follows_a_renamed_notebook_and_an_edited_call(kernel):
    limit_set(kernel, notebook="Untitled")
    (kernel.folder / "Untitled.ipynb").rename(kernel.folder / "ovens.ipynb")
    kernel.run("", cell="new", notebook="Untitled")
    assert kernel.explore(f"{OVEN}, credit='Other'", notebook="other").params == {"limit": 30}
    assert kernel.explore(OVEN, notebook="ovens").params == {"limit": 40}
    assert kernel.explore(f"{OVEN}, credit='Me'", notebook="ovens").params == {"limit": 40}
    assert [path.parent.name for path in kernel.files] == ["ovens"]


def test_the_workbenches_of_one_cell_stay_apart_as_others_come_and_go(kernel):
    def limits(*lines):
        names = kernel.run("\n".join([f"result = {OVEN}", *lines]))
        return [bench.params["limit"] for bench in [*filter(None, map(names.get, "abc")), *names.get("loop", [])]]

    a, b, c = (f"{name} = views.explore(result)" for name in "abc")
    loop = "loop = [views.explore(result) for _ in range(2)]"
    names = kernel.run("\n".join([f"result = {OVEN}", a, b, loop]))
    names["a"].set(limit=40)
    names["loop"][1].set(limit=45)
    assert limits(b) == [30]
    assert limits(c, b, a, loop) == [40, 30, 30, 30, 45]


def test_what_the_cell_has_changed_since_wins_and_nothing_is_lost(kernel):
    bench = limit_set(kernel)
    bench.edit(HOT + "% mine")
    bench.filter(entities="oven")
    changed = kernel.explore(f"oven(20, 35, 50, 20, limit=25).edited({HOT + '% new'!r})")
    assert (changed.params, changed.result.text) == ({"limit": 25}, HOT + "% new")
    assert changed.state.filters.entities == ["oven"]
    assert "Not restored: limit 40; the edited rules (the cell has changed" in changed.keeper.trouble.value
    changed.pin()
    [earlier] = kernel.folder.glob("workbenches/trips/earlier/*.json")
    assert "% mine" in earlier.read_text()
    changed.keeper.offer_button.click()
    assert (changed.params, changed.result.text) == ({"limit": 40}, HOT + "% mine")


def test_a_default_in_the_edited_rules_overrides_neither_the_slider_nor_the_cell(kernel):
    bench = kernel.explore(OVEN)
    bench.edit(HOT.replace("limit, 30", "limit, 10"))
    assert [kernel.explore(made).params["limit"] for made in (OVEN, f"{OVEN}.rerun({{'limit': 25}})")] == [10, 25]
    bench.set(limit=30)
    assert kernel.explore(OVEN).params == {"limit": 30}


def test_a_value_that_was_copied_into_the_cell_is_the_cells_from_then_on(kernel):
    limit_set(kernel)
    assert "Restored" not in kernel.explore(f"{OVEN}.rerun({{'limit': 40}})").keeper.notice.value
    assert kernel.explore(OVEN).params == {"limit": 30}


def test_a_change_that_no_longer_fits_leaves_the_others(kernel):
    bench = kernel.explore(OVEN)
    bench.edit(HOT + "threshold(spare, 1).")
    bench.set(limit=40, spare=2)
    changed = kernel.explore(f"{OVEN}.edited({HOT + '% new'!r})")
    assert changed.params == {"limit": 40} and "Not restored: spare 2" in changed.keeper.trouble.value


def test_what_a_cell_does_to_its_workbench_is_the_same_in_every_run(kernel):
    code = f"bench = views.explore({OVEN})\nbench.pin()\nbench.set(limit=40)"
    first, second = (kernel.run(code)["bench"] for _ in range(2))
    assert first.changes.equals(second.changes) and len(first.changes) == 1 and kernel.files == []
    second.controls["limit"].value = 45
    third = kernel.run(code)["bench"]
    assert third.params == {"limit": 40} and "Not in force" in third.keeper.trouble.value


def test_text_that_was_never_applied_comes_back_to_the_editor(kernel):
    kernel.explore(OVEN).editor.value = HOT + "half a ru"
    again = kernel.explore(OVEN)
    assert (again.editor.value, again.result.text) == (HOT + "half a ru", HOT)


@pytest.mark.parametrize("kind", KINDS)
def test_a_filter_of_any_kind_of_time_comes_back(kernel, kind):
    time, _ = KINDS[kind]
    code = f"""
import cerlab, polars
from tests.views.cases import HOT, KINDS
times = [KINDS[{kind!r}][0](n) for n in range(0, 40, 10)]
readings = polars.DataFrame({{"time": times, "u": "a", "c": [40, 9, 40, 9]}})
bench = views.explore(cerlab.recognize(cerlab.Rules(HOT), {{"reading": readings}}))"""
    bench = kernel.run(code)["bench"]
    bench.filter(between=(time(15), time(28)))
    again = kernel.run(code)["bench"]
    assert again.linked.episodes.domain == bench.linked.episodes.domain and len(again.linked.episodes.table) == 1


def test_scripts_keep_nothing_unless_they_give_a_name(kernel):
    views.explore(oven(20, 35)).set(limit=40)
    limit_set(kernel, f"{OVEN}, keep=False")
    assert kernel.files == [] and views.explore(oven(20, 35)).params == {"limit": 30}
    views.explore(oven(20, 35), keep="mine").set(limit=40)
    assert [views.explore(oven(20, 35), keep=name).params["limit"] for name in ("mine", "yours")] == [40, 30]
    with pytest.raises(cerlab.CerlabError, match="keep must be"):
        views.explore(oven(20), keep="../up")


def test_a_notebook_whose_cells_have_no_ids_says_that_it_keeps_nothing(kernel):
    old = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [nbformat.v4.new_raw_cell()]}
    del old["cells"][0]["id"]
    (kernel.folder / "trips.ipynb").write_text(json.dumps(old))
    assert "not kept" in limit_set(kernel).keeper.notice.value and kernel.files == []


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text[:-20], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[1]", "is damaged"),
        (lambda text: text.replace('"to": 40', '"to": "x"'), "is damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "from a newer cerlab"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_never_touched(kernel, spoil, said):
    limit_set(kernel)
    [path] = kernel.files
    path.write_text(spoiled := spoil(path.read_text()))
    bench = kernel.explore(OVEN)
    assert (
        bench.params == {"limit": 30} and said in bench.keeper.trouble.value and path.name in bench.keeper.trouble.value
    )
    bench.set(limit=45)
    bench = kernel.explore(OVEN)
    assert bench.params == {"limit": 45}
    bench.keeper.reset()
    assert path.read_text() == spoiled


def test_a_folder_that_cannot_be_written_loses_nothing_and_says_so(kernel):
    (kernel.folder / "workbenches").touch()  # Permissions would not stop root.
    assert "cannot be written" in limit_set(kernel).keeper.notice.value
    assert kernel.explore(OVEN).params == {"limit": 40}
    (kernel.folder / "jupyter").rename(kernel.folder / "gone")
    (kernel.folder / "jupyter").touch()
    bench = limit_set(kernel)
    assert bench.params == {"limit": 40} and "on screen only" in bench.keeper.trouble.value
    (kernel.folder / "workbenches").unlink()
    bench.pin()
    assert bench.keeper.trouble.value == "" and kernel.explore(OVEN).params == {"limit": 40}


@pytest.mark.parametrize(
    "code",
    [
        "mine = oven(50, 20, 50); bench = views.explore(mine)",
        "tuned = oven(50, 20, 50); baseline = oven(20, 50); bench = views.explore(tuned, baseline=baseline)",
        "runs = {'a': oven(50, 20, 50)}; bench = views.explore(result=runs['a'])",
        "bench = views.explore(oven(50, 20, 50))",
        "mine = oven(50, 20, 50)\ndef look(result): return views.explore(result)\nbench = look(mine)",
        "mine, made = oven(50, 20, 50), []\nfor r in (mine, result): made += [views.explore(r)]\nbench = made[0]",
    ],
)
def test_the_code_draws_the_data_that_was_explored_whatever_it_is_called(kernel, code):
    names = kernel.run(f"result = oven(20, 20)\n{code}")
    bench = names["bench"]
    bench.set(limit=40)
    for _ in range(2):
        exec(bench.code, names)
        assert names["timeline"].to_dict() == bench.timeline().to_dict() and len(bench.result.intervals) == 2


def test_the_code_never_names_a_variable_that_holds_other_data(kernel):
    names = kernel.run("result = oven(50)\nbench = views.explore(result)\nresult = oven(20)")
    with pytest.raises(NameError, match="your_result"):
        exec(names["bench"].code, names)
