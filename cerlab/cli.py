"""The `cerlab` command."""

import argparse
import functools
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

import polars as pl

import cerlab
from cerlab import cli_inputs, workspace
from cerlab.core import spreadsheet
from cerlab.core.errors import CerlabError, CerlabWarning, DataError, warn
from cerlab.core.time import moment, to_timedelta


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status: 0, 1 for bad input, or 2 for bad usage."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")

    @functools.cache  # Each message once.
    def say(message: str) -> None:
        print(f"cerlab: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", CerlabWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            sys.stdout.writelines(options.command(options))
            sys.stdout.flush()
        except CerlabError as error:
            say(f"error: {error}")
            return 1
        except BrokenPipeError:  # The reader, such as head, has seen enough; Python would flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cerlab", description="A workbench for complex event recognition.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="write the notebooks, their sample data and the manual into a folder")
    init.add_argument("directory", metavar="DIR", help="files that are there already are left alone")
    init.set_defaults(command=_init)

    compile_ = commands.add_parser(
        "compile", help="compile now what the first examples need, so that they start at once"
    )
    compile_.set_defaults(command=_compile)

    run = commands.add_parser("run", help="print the intervals that rules find in streams or tables, as CSV")
    run.add_argument("rules", metavar="RULES", help="a rule file, or a folder of them")
    kinds = "a table with a signal in each column, such as a CSV file, or a stream of name|arrival|time|... records"
    run.add_argument("data", metavar="DATA", nargs="+", help=kinds)
    add = run.add_argument
    add("-b", "--background", metavar="PATH", action="append", default=[], help="a further rule file or folder")
    add("-p", "--param", metavar="NAME=VALUE", action="append", default=[], type=_param, help="override a threshold")
    add("--by", metavar="COLUMN", help="the column of a table that says whose readings a row holds")
    add("--hint", metavar="NAME=VALUE", action="append", default=[], type=_hint, help="as in zone=Europe/Berlin")
    add("--start", type=_time, help="ignore records up to this time (default: none is ignored)")
    add("--end", type=_time, help="the last query time (default: the last record)")
    add("--tick", type=_time, help="the distance between time-points (default: 1)")
    add("--window", type=_time, help="replay in order of arrival, and print each query after its query_time")
    add("--step", type=_time, help="the distance between queries (default: the window)")
    add("--events", action="store_true", help="print the derived events in place of the intervals")
    run.set_defaults(command=_run)
    return parser


def _param(text: str) -> tuple[str, float | timedelta]:
    name, _, value = text.partition("=")
    with suppress(ValueError):
        return name, float(value)
    with suppress(DataError):
        return name, to_timedelta(value)
    raise argparse.ArgumentTypeError(f"write NAME=NUMBER or a duration, as in speedLimit=80 or hold=5m, not {text!r}")


def _hint(text: str) -> tuple[str, object]:
    """A keyword of `read_table`. Its value is text, unless it is a whole number, True or False."""
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, as in zone=Europe/Berlin, not {text!r}")
    return name, int(value) if value.isdecimal() else {"true": True, "false": False}.get(value.lower(), value)


def _time(text: str) -> float | str:
    """A time or a length of time: a number, or text that the data's clock will read."""
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    try:
        moment(text, "It")
    except DataError:
        advice = "write a number, a duration such as 5m or a time such as '2026-01-31 08:00'"
        raise argparse.ArgumentTypeError(f"{advice}, not {text!r}") from None
    return text


def _init(options: argparse.Namespace) -> Iterator[str]:
    written = workspace.init(options.directory)
    outcome = f"Wrote {len(written)} files." if written else "All the files are there already, and were left alone."
    yield f"{outcome} Open them with: jupyter lab {options.directory}\n"


def _compile(_: argparse.Namespace) -> Iterator[str]:
    from cerlab.core.kernel_cache import NOWHERE_TO_KEEP, KernelCache
    from cerlab.rehearsal import rehearse

    if not KernelCache(rehearse).can_keep:  # type: ignore[no-untyped-call]
        raise DataError(NOWHERE_TO_KEEP)
    rehearse()
    yield "cerlab is ready.\n"


def _run(options: argparse.Namespace) -> Iterator[str]:
    if options.window is None and options.step is not None:
        raise DataError("--step needs --window.")
    rules = cerlab.Rules.read(options.rules, *options.background)
    if not rules.fluents and not rules.output_events:
        raise DataError(f"{options.rules} defines no fluent and no event, so there is nothing to recognize.")
    events = cli_inputs.read(options.data, rules, options.by, dict(options.hint))
    shared = {"start": options.start, "end": options.end, "tick": options.tick, "params": dict(options.param)}
    header = "event,args,time\n" if options.events else "fluent,args,value,start,end\n"
    if options.window is None:
        rows = _rows(cerlab.recognize(rules, events, **shared), options.events)
        yield from (header, rows)
        return
    step = options.window if options.step is None else options.step
    queries = cerlab.replay(rules, events, window=options.window, step=step, **shared)
    yield f"query_time,{header}"
    notes: Sequence[str] = []
    for time, result in queries:
        yield _rows(result, options.events, query_time=pl.lit(time))
        notes = result.notes
    for note in notes:
        warn(note)


def _rows(result: "cerlab.Result", events: bool, **leading: pl.Expr) -> str:
    """The lines of CSV under the header."""
    frame = (result.events if events else result.intervals).with_columns(pl.col("args").list.join("|"))
    ordered = frame.sort(frame.columns).with_columns(pl.col("args").replace("", None), **leading)
    return spreadsheet.to_csv(ordered.select(*leading, *frame.columns)).partition("\n")[2]
