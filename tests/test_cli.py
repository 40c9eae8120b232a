import subprocess
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import cerlab
from cerlab.cli import main
from tests.calculus.support import CASES, ON

LIMITED = """threshold(limit, 90).
initiatedAt(fast(V)=true, T) :- happensAt(speed(V, S), T), threshold(limit, L), S > L."""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(rules, records, *options):
        (tmp_path / "rules.prolog").write_text(rules)
        (tmp_path / "stream.csv").write_text(records)
        return main(["run", "rules.prolog", "stream.csv", *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.folder.name)
def test_run_prints_the_cases_files(case, capsys):
    files = [case.folder / "rules.prolog", case.folder / "stream.csv"]
    options = [f"--background={path}" for path in case.folder.glob("background.prolog")]
    settings = case.bounds | {name: case.spec[name] for name in ("window", "step") if name in case.spec}
    options += [f"--{name}={value}" for name, value in settings.items()]
    for expected in case.folder.glob("expected*.csv"):
        assert main(["run", *map(str, files), *options, *["--events"] * ("events" in expected.name)]) == 0
        assert capsys.readouterr().out == expected.read_text()


def test_parameters_and_several_streams(run, tmp_path):
    (tmp_path / "more.csv").write_text("speed|5|5|b|85\n")
    assert run(LIMITED, "speed|3|3|a|95\n", "more.csv") == (0, "fluent,args,value,start,end\nfast,a,true,4,\n", "")
    assert run(LIMITED, "speed|3|3|a|95\n", "more.csv", "-p", "limit=80")[1].endswith("fast,b,true,6,\n")


@pytest.mark.parametrize("window", [[], ["--window=2"]])
def test_a_warning_goes_to_stderr_once(run, window):
    status, out, err = run(ON, "up|3|3|a\nup|9|9|b\n", *window)
    assert (status, err) == (0, "cerlab: warning: rules.prolog, line 3: the data has no event 'down'.\n")
    assert "on,a,true,4," in out


def test_a_record_that_is_too_late_is_warned_of(run):
    assert "too late" in run(ON, "up|3|3|a\ndown|12|4|a\nup|20|20|b\n", "--window=2")[2]


@pytest.mark.parametrize(
    ("rules", "records", "options", "cause"),
    [
        ("a(.", "", [], "rules.prolog, line 1, column 3"),
        ("", "up|3|3|a", [], "defines no fluent"),
        (ON, "up|3|3|a\nup|x|x|a", [], "stream.csv, line 2"),
        (ON, "", ["absent.csv"], "absent.csv"),
        (LIMITED, "speed|3|3|a|95", ["-p", "limt=1"], "Did you mean 'limit'"),
        (LIMITED, "speed|3|3|a|95", ["--step=2"], "--window"),
        (LIMITED, "speed|3|3|a|95", ["--window=0"], "positive"),
    ],
)
def test_an_error_prints_its_cause_and_no_rows(run, rules, records, options, cause):
    status, out, err = run(rules, records, *options)
    assert (status, out) == (1, "")
    assert err.startswith("cerlab: error: ")
    assert cause in err


def test_users_text_stays_text_in_a_spreadsheet(run):
    out = run(LIMITED, 'speed|3|3|=1+1|95\nspeed|3|3|a,"b|95\nspeed|3|3|-5|95')[1]
    assert out.splitlines()[1:] == ["fast,-5,true,4,", "fast,'=1+1,true,4,", 'fast,"a,""b",true,4,']


def test_an_empty_stream_gives_the_header(run):
    assert run(ON, "")[:2] == (0, "fluent,args,value,start,end\n")


PLANT = """Datum;Uhrzeit;tank;Flow [l/s];level
15.03.2024;10:00;a;1,5;1
15.03.2024;10:05;a;7,5;1
15.03.2024;10:10;a;8,5;
15.03.2024;10:15;a;1,0;1
15.03.2024;10:00;b;9,0;1
15.03.2024;10:05;b;1,0;1
"""
HIGH = "threshold(hold, 10m). high when 'Flow [l/s]' > 5 and level > 0 for hold."


def test_run_takes_a_wide_table_and_the_short_form(run):
    _, out, _ = run(HIGH, PLANT, "--by", "tank")
    assert out.splitlines()[1:] == ["high,a,true,2024-03-15T10:05:00,2024-03-15T10:15:00"]
    _, out, _ = run(HIGH, PLANT, "--by=tank", "-p", "hold=5m", "--hint", "zone=Europe/Berlin", "--end=2024-03-15 10:05")
    assert out.splitlines()[1:] == ["high,b,true,2024-03-15T10:00:00+01:00,2024-03-15T10:05:00+01:00"]
    _, out, _ = run(HIGH, PLANT, "--by=tank", "--window=1h", "--step=10m")
    assert out.splitlines()[1:] == ["2024-03-15T10:15:00,high,a,true,2024-03-15T10:05:00,2024-03-15T10:15:00"]


def test_a_table_with_the_name_of_an_input_holds_its_records(run, tmp_path):
    (tmp_path / "work.csv").write_text("start,end\n3,5\n")
    (tmp_path / "more.csv").write_text("time,a\n6,1.5\n7,0\n")
    status, out, err = run("x when a > 0 and not work.", "time,a\n1,1\n4,1\n", "work.csv", "more.csv")
    assert (status, out.splitlines()[1:]) == (0, ["x,all,true,2,3", "x,all,true,5,8"]), err


def test_the_short_form_reads_a_stream_too(run):
    records = "up|1|1|a\nspeed|2|2|a|95\ndown|5|5|a\n"
    assert run("x when count(up, 3) > 0 and speed > 90 until down.", records)[1].endswith("x,a,true,3,6\n")


@pytest.mark.parametrize(
    ("records", "options", "cause"),
    [
        (PLANT, ["--by=tanks"], "Did you mean 'tank'"),
        ("time,tank,level\n1,a,1\n1,b,1\n", [], "by='tank'"),
        (PLANT, ["--hint=zoen=UTC"], "zone"),
        ("up|3|3|a", ["--by=tank"], "are for tables"),
    ],
)
def test_a_table_that_cannot_be_read_is_an_error(run, records, options, cause):
    status, out, err = run(HIGH, records, *options)
    assert (status, out) == (1, "")
    assert cause in err


def test_init_writes_the_notebooks_once(tmp_path, capsys):
    assert main(["init", str(tmp_path / "lab")]) == 0
    assert (tmp_path / "lab/notebooks/02-rules.ipynb").exists()
    assert main(["init", str(tmp_path / "lab")]) == 0
    assert "there already" in capsys.readouterr().out


def test_the_command_loads_no_plotting_library():
    code = "import sys, cerlab.cli, cerlab.calculus; sys.exit('altair' in sys.modules or 'folium' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "cerlab")
    yield shell
    InteractiveShell.clear_instance()


def test_the_magic_binds_rules(shell):
    shell.run_cell(f"%%rules{ON}")
    shell.run_cell("mine = {'odd': lambda n: n % 2 == 1}")
    shell.run_cell("%%rules other predicates=mine\nhappensAt(e(N), T) :- happensAt(n(N), T), odd(N).")
    assert shell.user_ns["rules"].fluents == ["on"]
    assert list(shell.user_ns["other"].predicates) == ["odd"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("%%rules\na(1).\nb(2.", "line 3, column 4"),
        ("%%rules a(1).\nb.", "next lines"),
        ("%%rules predicates=x\nb.", "dict"),
    ],
)
def test_the_magic_shows_an_error_at_the_editors_line_without_a_traceback(shell, capsys, cell, cause):
    assert isinstance(shell.run_cell(cell).error_in_exec, cerlab.CerlabError)
    shown = "".join(capsys.readouterr())
    assert cause in shown
    assert "Traceback" not in shown
    assert "rules" not in shell.user_ns


def test_the_magic_reads_the_short_form(shell):
    shell.run_cell("%%rules\nwarm when celsius > 8 for 5m.")
    assert (shell.user_ns["rules"].fluents, shell.user_ns["rules"].input_events) == (["warm"], ["celsius"])
    error = shell.run_cell("%%rules\nwarm when celsius > 8\n  && door.").error_in_exec
    assert (error.line, error.column) == (3, 3)


def test_compiling_ahead_is_refused_where_nothing_could_be_kept(monkeypatch, capsys):
    def refuse(_):
        raise OSError("The disk is read-only.")

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert main(["compile"]) != 0
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
