import logging
from datetime import date, time
from decimal import Decimal

import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import SourceError
from tests.esp.example import A, B, C, at, ids, track


def returning(condition, parameters="r"):
    return esp.Lua(f"function pred({parameters}) return {condition} end")


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (esp.and_, "a2+b2 a3+b2"),
        (esp.and_any, "a2 a3"),
        (esp.and_not, "a1 a4"),
        (esp.combine, "a1[] a2[b2] a3[b2] a4[]"),
    ],
)
def test_true_makes_a_partner(operator, expected):
    assert ids(operator(A, B, within="2s", where=returning("a.text == 'x' and b.id == 'b2'", "a, b"))) == expected


def test_a_group_is_passed_in_input_order():
    assert ids(esp.and_then(A, B, C, within="5s", where=returning("c.id == 'c2'", "a, b, c"))) == "a1+b1+c2"


def test_deduplicate_compares_with_kept_records_only(caplog):
    script = esp.Lua("function pred(kept, new) log(kept.id, new.id) return kept.text == new.text end")
    with caplog.at_level(logging.INFO, "cerlab.esp"):
        assert ids(esp.deduplicate(A, within="4s", where=script)) == "a1 a3 a4"
    assert caplog.messages == ["Lua script: a1 a2"]


def test_records_are_plain_nested_tables():
    data = {"box": [{"width": 3}], "tags": [["é", "b"]], "price": [Decimal("1.5")], "none": [None], "hour": [time(9)]}
    record = track(r=(1, None)).with_columns(*pl.DataFrame(data), day=date(1970, 1, 2))
    checks = [
        f"r.timestamp.startTime == {int(at(1).timestamp()) * 10**6}",
        "r.timestamp.peakTime == r.timestamp.startTime and r.timestamp.duration == math.huge",
        "r.trackname == 'input0' and r.box.width == 3 and r.tags[1] == 'é' and #r.tags == 2",
        "r.price == 1.5 and r.none == nil and r.hour == '09:00:00' and r.day == 86400e6",
    ]
    assert ids(esp.filter(record, where=returning(" and ".join(checks)))) == "r"


def test_groups_and_combinations_can_be_looked_into():
    long = returning("r.AndOperationData.record1.timestamp.duration == 4e6")
    assert ids(esp.filter(esp.and_then(A, B, within="2s"), where=long)) == "a2+b2"
    second = returning("(r.CombineOperationData.combinedRecords[2] or {}).id == 'b2'")
    assert ids(esp.filter(esp.combine(A, B, within="2s"), where=second)) == "a2[b1,b2]"


def test_globals_last_for_one_run():
    every_other = esp.Lua("n = 0 function pred(r) n = n + 1 return n % 2 == 1 end")
    pipeline = esp.Pipeline({"Odd": esp.Task(esp.filter, "B", where=every_other)})
    stream = pipeline.stream(lateness=0)
    outputs = [*(stream.push({"B": B[row]}) for row in range(3)), stream.close()]
    assert ids(pl.concat(output["Odd"] for output in outputs)) == ids(pipeline.run({"B": B})["Odd"]) == "b1 b3"


def test_files_the_system_and_python_are_out_of_reach():
    names = ["os", "io", "require", "package", "debug", "python", "load", "loadfile", "dofile", "coroutine"]
    assert ids(esp.filter(C, where=returning(" and ".join(f"_G.{name} == nil" for name in names)))) == "c1 c2"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while true do end", "line 2: the script took more than 10000000 steps"),
        ("while true do pcall(function() while true do end end) end", "more than 10000000 steps"),
        ("local s = 'x' while true do s = s .. s end", "more than 67,108,864 bytes"),
        ("local function deeper() return 1 + deeper() end return deeper()", "stack overflow|bytes of memory"),
        ("return io.open('notes.txt')", "line 2: attempt to index a nil value \\(global 'io'\\)"),
        ("error({})", "raised a table"),
        ("", "returned nil"),
    ],
)
def test_a_failing_script_is_stopped_and_explained(body, message):
    with pytest.raises(SourceError, match=message):
        esp.filter(C, where=esp.Lua(f"function pred(r)\n{body}\nend"))


def test_a_runaway_pattern_is_stopped_by_the_clock():
    script = esp.Lua("function pred(r) return ('a'):rep(9999):find('.-.-.-.-b') ~= nil end", max_seconds=0.1)
    with pytest.raises(SourceError, match=r"0\.1 s at most"):
        esp.filter(C, where=script)


def test_a_script_must_define_pred():
    with pytest.raises(SourceError, match="must define the function pred"):
        esp.filter(C, where=esp.Lua("function predicate(r) return true end"))
