"""Recognition over all the events at once."""

from collections.abc import Mapping

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.compile.plans import Node, Stratum
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.evaluation import Evaluation
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.language.terms import Place, Var
from cerlab.core.errors import DataError
from cerlab.core.notes import Count, Note
from cerlab.core.time import Clock, Span, Time, moment


class Batch(Evaluation):
    """A run over given bounds or, without them, over every record. Tables that `earlier` has right are reused."""

    def __init__(
        self,
        background: Background,
        events: Events,
        start: Time | None,
        end: Time | None,
        tick: Span | None,
        earlier: "Batch | None" = None,
    ) -> None:
        self.asked = start, end, tick
        timing = Timing.of(clock_of(events, start, end), tick)
        first, last = bounds(events, timing, start, end)
        super().__init__(background, events, timing, first or 0, last or 0)
        self.bounded = first is not None
        self.notes = [*background.absent(events), *background.check(events)]
        admitted = self._admitted(events.inputs)
        if earlier and (earlier.rules, earlier.start, earlier.end, earlier.timing) != (self.rules, first, last, timing):
            earlier = None
        for node in self.rules.nodes:
            if node.is_input:
                given = events.inputs.get(node.name)
                if earlier and given is earlier.events.inputs.get(node.name):
                    self.records[node] = earlier.records[node]
                else:
                    self.records[node] = self._read(node, given, admitted.get(node.name))
        for stratum in self.rules.strata:
            if not self.bounded:
                self.tables |= {node: Table.empty(node.width) for node in stratum.nodes}
            elif not (earlier and self._reused(earlier, stratum)):
                self.compute(stratum)
                if earlier:
                    self._keep_unchanged(earlier, stratum)

    def _read(self, node: Node, given: Input | None, admitted: Input | None) -> Table:
        if given and given.lasting and node.space == "event":
            admitted = within(given, self.timing, self.start, self.end, lasts=False)
        mention = self.rules.mentions.get(node)
        return records.read(node, admitted, mention.place if mention else Place(), self.timing, self.symbols)

    def _admitted(self, inputs: Mapping[str, Input]) -> dict[str, Input]:
        """The records within the bounds. It notes how many others there are."""
        admitted, moved = {}, 0
        for name, given in inputs.items():
            inside = within(given, self.timing, self.start, self.end, lasts=is_fluent(name, self.rules))
            admitted[name] = inside
            self.ignored += given.table.size - inside.table.size
            if self.timing.step > 1:
                moved += int((inside.table.time % self.timing.step != 0).sum())
        if self.ignored:
            span = f"after {self.timing.time(self.start)} and up to {self.timing.time(self.end)}"
            self.notes.append(
                Note("ignored", f"Only records {span} count. Records ignored: ", Count(self.ignored), ".")
            )
        if moved:
            what = f"Records that lay between ticks of {self.timing.step} and were moved back: "
            self.notes.append(Note("moved", what, Count(moved), "."))
        return admitted

    def _reused(self, earlier: "Batch", stratum: Stratum) -> bool:
        """Takes a stratum's tables from the earlier run if nothing that it reads differs."""
        changed = {name for name, value in self.background.params.items() if value != earlier.background.params[name]}
        for node in stratum.nodes:
            asked = [goal.parameter for goal in node.lookups if isinstance(goal, Fact)]
            sources = [source for source in node.sources if source not in stratum.nodes]
            if (
                any(changed and (isinstance(name, Var) or name in changed) for name in asked)
                or any(self.tables[source] is not earlier.tables[source] for source in sources)
                or self.records.get(node) is not earlier.records.get(node)
            ):
                return False
        for node in stratum.nodes:
            self.tables[node] = earlier.tables[node]
            if node.kind == "simple":
                self.ungrounded[node], self.armed[node] = earlier.ungrounded[node], earlier.armed[node]
            if node in earlier.dropped:
                self.dropped[node] = earlier.dropped[node]
        return True

    def _keep_unchanged(self, earlier: "Batch", stratum: Stratum) -> None:
        """An output that has come out as before stays the same object, so that what reads it is reused."""
        for node in stratum.nodes:
            if not node.is_input and self.tables[node].same(earlier.tables[node]):
                self.tables[node] = earlier.tables[node]


def clock_of(events: Events, *times: object) -> Clock:
    """The events' kind of time or, if there are none, that of the first time given."""
    time = next((time for time in times if time is not None), 0)
    return events.clock or Clock.of(moment(time, "A time"), "A time")


def bounds(events: Events, timing: Timing, start: Time | None, end: Time | None) -> tuple[int | None, int | None]:
    """The bounds inside the engine; None where neither the caller nor the records give any."""
    firsts, lasts = [], []
    for given in events.inputs.values():
        if given.table.size:
            first, last = given.extent
            firsts.append(first - first % timing.step - timing.step)
            lasts.append(last)
    first_time = min(firsts, default=None) if start is None else timing.instant(start, "start")
    last_time = max(lasts, default=None) if end is None else timing.instant(end, "end")
    if first_time is None or last_time is None:
        only = last_time if first_time is None else first_time
        return only, only
    if last_time < first_time and start is not None and end is not None:
        raise DataError(f"end ({end}) lies before start ({start}).")
    if start is None:
        return min(first_time, last_time), last_time
    return first_time, max(first_time, last_time)


def is_fluent(name: str, rules: Rules) -> bool:
    """Whether some rule reads the input of that name as a fluent."""
    return any(node.name == name and node.space == "fluent" for node in rules.nodes)


def within(given: Input, timing: Timing, start: int, end: int = OPEN, *, lasts: bool) -> Input:
    """The records in (start, end].

    An interval that reaches in from before is cut if it is read as what `lasts`. As an event, it was at its start.
    """
    lasts &= given.lasting
    earliest = start + max(timing.shift if lasts else 0, 1)
    if not given.table.size or (earliest <= given.extent[0] and given.extent[1] <= end):
        return given
    table = given.records
    if not lasts:
        return given.holding(table.where((table.time > start) & (table.time <= end)))
    table = table.where((table.until > start + timing.shift) & (table.time <= end))
    return given.holding(Table([*table.subject, table.time.clip(start + timing.shift)], table.order))
