"""The `cerlab` command."""

import argparse
import functools
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence

import polars as pl

import cerlab
from cerlab import workspace
from cerlab.core import spreadsheet
from cerlab.core.errors import CerlabError, CerlabWarning, DataError, warn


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

    init = commands.add_parser("init", help="write the notebooks and their sample data into a folder")
    init.add_argument("directory", metavar="DIR", help="files that are there already are left alone")
    init.set_defaults(command=_init)

    run = commands.add_parser("run", help="print the intervals that rules find in a stream, as CSV")
    run.add_argument("rules", metavar="RULES", help="a rule file, or a folder of them")
    run.add_argument("streams", metavar="STREAM", nargs="+", help="a file of name|arrival|time|argument|... records")
    add = run.add_argument
    add("-b", "--background", metavar="PATH", action="append", default=[], help="a further rule file or folder")
    add("-p", "--param", metavar="NAME=NUMBER", action="append", default=[], type=_param, help="override a threshold")
    add("--start", type=int, help="ignore records up to this time (default: none is ignored)")
    add("--end", type=int, help="the last query time (default: the last record)")
    add("--tick", type=int, help="the distance between time-points (default: 1)")
    add("--window", type=int, help="replay in order of arrival, and print each query after its query_time")
    add("--step", type=int, help="the distance between queries (default: the window)")
    add("--events", action="store_true", help="print the derived events in place of the intervals")
    run.set_defaults(command=_run)
    return parser


def _param(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=NUMBER, as in speedLimit=80, not {text!r}") from None


def _init(options: argparse.Namespace) -> Iterator[str]:
    written = workspace.init(options.directory)
    yield f"Wrote {len(written)} files. Open them with: jupyter lab {options.directory}\n"


def _run(options: argparse.Namespace) -> Iterator[str]:
    if options.window is None and options.step is not None:
        raise DataError("--step needs --window.")
    rules = cerlab.Rules.read(options.rules, *options.background)
    if not rules.fluents and not rules.output_events:
        raise DataError(f"{options.rules} defines no fluent and no event, so there is nothing to recognize.")
    events = cerlab.read_rtec(options.streams, rules)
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
