import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import DataError, LimitError, SourceError
from tests.esp.example import A, B, C, at, ids

TRACKS = {"A.Result": A, "B.Result": B, "C": C}
PAIR = "Input0=A.Result\nInput1=B.Result\n"


def run(body, tracks=TRACKS, **options):
    return esp.Pipeline(f"[Session]\nEngine0=Mine\n[Mine]\n{body}").run(tracks, **options)["Mine"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Type=Filter\nInput=A.Result\nMinDuration=1s", "a1 a4"),
        ('Type=Filter\nInput0=A.Result\nRequiredString="x"\nMaxDuration=0', "a2 a3"),
        ("Type=Filter\nInput=A.Result\nRequiredSubstring=4\nColumn=id", "a4"),
        ("Type=Deduplicate\nInput=A.Result\nMinTimeInterval=4s\nBy=text", "a1 a3 a4"),
        ("Type=Deduplicate\nInput=A.Result\nMinTimeInterval=4s", "a1 a2 a3 a4"),
        ("Type=Deduplicate\nInput=A.Result\nMinTimeInterval=15 seconds\nPredicateType=Always", "a1 a4"),
        (f"Type=Or\n{PAIR}", "a1 b1 a2 b2 a3 b3 a4"),
        (f"Type=And\n{PAIR}MaxTimeInterval=1s 1000ms", "a1+b1 a2+b1 a2+b2 a3+b2 a4+b3"),
        (f"Type=And\n{PAIR}MinTimeInterval=-1s", "a2+b1 a3+b2"),
        (f"Type=AndThen\n{PAIR}TimestampCondition=start1<=end0+1s", "a1+b1 a1+b2"),
        (f"Type=AndThen\n{PAIR}Input2=c\nTimestampCondition=startX <= start0 + 5s", "a1+b1+c1 a1+b1+c2"),
        (f"Type=AndAny\n{PAIR}MaxTimeInterval=1s", "a2 a3"),
        (f"type = andnot\n{PAIR}MAXTIMEINTERVAL = 1s", "a1 a4"),
        (f"Type=AndThenAny\n{PAIR}MaxTimeInterval=2s", "a1 a2"),
        (f"Type=AndNotThen\n{PAIR}MaxTimeInterval=2s", "a3 a4"),
        (f"Type=Combine\n{PAIR}TimestampCondition=startX>start0-2s, startX<start0+2s", "a1[] a2[b1] a3[b2] a4[]"),
        (f"Type=CombineWithLast\n{PAIR}", "a1[] a2[b1] a3[b2] a4[b3]"),
    ],
)
def test_every_type(body, expected):
    assert ids(run(body)) == expected


CHAINED = """
// Listed before the task that it reads.
[EventProcessing]
EventProcessingEngine0 = Followed
EventProcessingEngine2 = Long

[Ocr]
Type = OCR
Languages = en

[Export]
Type = XML
Input0 = Followed.Output
Input1 = Long.Output

[Followed] // a remark
Type = AndThen
Input0 = long.output
Input1 = Default_Image
MaxTimeInterval = 2s  # another

# Καταγραφή
[Long]
Type = Filter
Input = Ocr.Result
LuaScript = lua\\long.lua

[Unlisted]
Type = Or
Input0 = Nowhere
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_with_sources_scripts_and_chained_tasks(tmp_path, encoding, newline):
    (tmp_path / "lua").mkdir()
    script = "function pred(r)\n  return r.timestamp.duration > 0\nend\n"
    (tmp_path / "lua/long.lua").write_text(script, encoding, newline=newline)
    (tmp_path / "tasks.cfg").write_text(CHAINED, encoding, newline=newline)
    pipeline = esp.Pipeline.read(tmp_path / "tasks.cfg")
    assert sorted(pipeline.sources) == ["Default_Image", "Ocr.Result"]
    outputs = pipeline.run({"OCR.result": A, "Default_Image": B})
    assert {name: ids(output) for name, output in outputs.items()} == {"Long": "a1 a4", "Followed": "a1+b1"}


def test_integer_times_need_their_unit():
    seconds = {
        name: frame.with_columns((pl.col("start", "end") - at(0)).dt.total_seconds()) for name, frame in TRACKS.items()
    }
    body = f"Type=AndThen\n{PAIR}MaxTimeInterval=2s\nLuaLine=function pred(a, b) return b.timestamp.endTime == 9e6 end"
    assert ids(run(body, seconds, unit="s")) == "a2+b2"
    with pytest.raises(SourceError, match="unit="):
        run(body, seconds)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (f"Type=And\n{PAIR}MaxTimeInterval=2000", 7, "MaxTimeInterval needs a number and a unit"),
        (f"Type=And\n{PAIR}TimestampCondition=start1=start0+5", 7, "5 needs a unit"),
        (f"Type=And\n{PAIR}TimestampCondition=start1>start0", 7, "upper time limit"),
        (f"Type=And\n{PAIR}MaxTimeInterval=1s\nMinTimeInterval=2s", 8, "contradict"),
        (f"Type=And\n{PAIR}MaxTimeInterval=1s\nTimestampCondition=start1=start0", 8, "not both"),
        (f"Type=And\n{PAIR}MaxTimeIntervall=1s", 7, "unknown key for And. Did you mean 'MaxTimeInterval'"),
        (f"Type=And\n{PAIR}Input1=C", 7, "given twice"),
        (f"Type=And\n{PAIR}Input3=C", 7, "expected Input2"),
        (f"Type=And\n{PAIR}By=plate", 3, "A.Result has no column 'plate'"),
        (f"Type=AndThan\n{PAIR}", 4, "Did you mean 'AndThen'"),
        (PAIR, 3, "unknown Type"),
        ("Type=Filter\nInput=C\nRequiredString=gate #3", 6, "double quotes"),
        ("Type=And\nInput0=C", 3, "two or more"),
        ("Type=Filter\nInput=A.Results", 5, "unknown track 'A.Results'.*Did you mean 'A.Result'"),
        ("Type=Filter\nInput=Mine.Result", 5, "Did you mean Mine.Output"),
        ("Type=Filter\nInput=Other.Output\n[Other]\nType=Or\nInput0=C", 5, "does not list Other"),
        ("Type=Or\nInput0=C\nInput1=Mine.Output", 6, "cycle: Mine -> Mine"),
        ("Type=Deduplicate\nInput=C\nPredicateType=lua", 6, "if there is a script"),
        ("Type=Filter\nInput=C\nLuaScript=absent.lua", 6, "Cannot read absent.lua"),
        ("Type=Filter\nInput=C\nLuaLine=function pred(r) return", 6, "LuaLine, line 1: 'end' expected"),
        ("Type=Filter\nInput=C\nLuaLine=function pred(r) return r.a.b end", 6, "attempt to index a nil value"),
        ("Type=Filter\nInput=C\nLuaLine=function pred(r) return r.id end", 6, "returned string"),
    ],
)
def test_errors_name_the_task_and_line(body, line, message):
    with pytest.raises(SourceError, match=rf"line {line}: Task 'Mine': .*{message}"):
        run(body)


def test_a_cycle_is_spelled_out():
    with pytest.raises(SourceError, match=r"line [36]: Task '[PQ]'.*(P -> Q -> P|Q -> P -> Q)"):
        esp.Pipeline("[P]\nType=Filter\nInput=Q.Output\n[Q]\nType=Filter\nInput=P.Output")


def test_a_refused_join_names_its_task():
    with pytest.raises(LimitError, match="line 3: Task 'Mine': The join would give 12 matches"):
        run(f"Type=And\n{PAIR}MaxTimeInterval=1m\nMaxRows=10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[Session]\nEngine0=Absent", r"line 2: .*no section \[Absent\]"),
        ("[Session]\nEngin0=P\n[P]\nType=Or\nInput0=C", "line 2: .*unknown key"),
        ("[P]\nType=Or\n[p]", "line 3: There are two"),
        ("[P]\nType Or", "line 2: Expected"),
        ("[Camera]\nType=Video", "no task to run"),
    ],
)
def test_faults_of_layout(text, message):
    with pytest.raises(SourceError, match=message):
        esp.Pipeline(text)


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "wide.cfg").write_text(CHAINED, "utf-16")
    for name in ("wide.cfg", "absent.cfg"):
        with pytest.raises(DataError, match=name):
            esp.Pipeline.read(tmp_path / name)
