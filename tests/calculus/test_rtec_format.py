import pytest

import cerlab
from tests.calculus.support import ON, brief

RULES = ON + "holdsFor(f(X)=true, I) :- holdsFor(busy(X)=true, I)."
CLEAN = "up|3|3|a\ndown|6|6|a\nbusy|9|2|9|true|a\n"


def answer(text, folder):
    (folder / "stream.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    rules = cerlab.Rules(RULES)
    return brief(cerlab.recognize(rules, cerlab.read_rtec(folder / "stream.csv", rules)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "||\n|||\n\n"),
        CLEAN.replace("|", " | "),
        CLEAN.replace("|a", '|"a"'),
    ],
)
def test_a_stream_reads_alike_however_it_was_saved(text, tmp_path):
    assert answer(text, tmp_path) == "f(a) 2-9, on(a) 4-7"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("up,4,4,b", "split by |"),
        ("up|4|4", r"ask for up\|arrival\|time\|argument"),
        ("up|4|4|b|c", r"ask for up\|arrival\|time\|argument"),
        ("up|4|4.5|b", "must be an integer"),
        ("up|4||b", "empty"),
        ("busy|9|9|2|true|a", "ends before it starts"),
    ],
)
def test_a_bad_record_is_shown_with_its_line(line, cause, tmp_path):
    with pytest.raises(cerlab.CerlabError, match=f"stream.csv, line 4: .*{cause}") as caught:
        answer(CLEAN + line, tmp_path)
    assert line in str(caught.value)


def test_another_encoding_is_refused(tmp_path):
    with pytest.raises(cerlab.CerlabError, match="UTF-8"):
        answer(CLEAN.encode("utf-16"), tmp_path)
