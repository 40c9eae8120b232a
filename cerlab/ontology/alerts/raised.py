"""The alerts of a watch as a result, so that views can draw a feed as it comes."""

from collections.abc import Sequence

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.explanation import Explanation
from cerlab.core.found import Found
from cerlab.core.intervals import with_duration
from cerlab.core.parameters import Params
from cerlab.core.time import Time
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.timescale import Timescale


class Raised(Found):
    """Each class that has alerts is a fluent, whose argument is the barrier.

    Args:
        alerts: As `Watch.alerts` gives them.
        scale: Their kind of time.
        start, now: The bounds of the feed so far, in microseconds.
    """

    def __init__(self, alerts: pl.DataFrame, scale: Timescale, start: int | None, now: int | None) -> None:
        self._alerts, self._scale = alerts.with_columns(value=pl.lit("true")).sort("kind", "barrier", "start"), scale
        self.fluents = self._alerts["kind"].unique(maintain_order=True).to_list()
        self.params, self.parameters, self.notes = {}, {}, []
        bounds = pl.DataFrame({"time": [now if start is None else start, now]}, {"time": pl.Int64})
        self.start, self.end = scale.decoded(bounds, "time")["time"]

    @property
    def intervals(self) -> pl.DataFrame:
        """All alerts: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""
        table = self._alerts.with_columns(fluent="kind", args=pl.concat_list("barrier"))
        return table.select("fluent", "args", "value", "start", "end")

    def __getitem__(self, name: str) -> pl.DataFrame:
        own = with_duration(self._alerts.filter(kind=pl.lit(self._known(name))))
        return own.select("barrier", "value", "start", "end", "duration", "detected", "evidence")

    def rerun(self, params: Params | None = None) -> "Raised":
        """This result. A watch lets go of its readings, so it cannot be run with other parameters.

        Args:
            params: There are none.
        """
        if params:
            raise DataError("A watch keeps no readings to run again. Try parameters with Ontology.recognize.")
        return self

    def _explain(self, fluent: str, args: Sequence[object], at: Time) -> Explanation:
        time, own = self._scale.instant(at, "at"), self[fluent]
        own = own.filter(barrier=pl.lit(str(args[0]))) if args else own
        starts, ends = (self._scale.encode(own[edge]).fill_null(NEVER) for edge in ("start", "end"))
        for alert in own.filter((starts <= time) & (time < ends)).iter_rows(named=True):
            until = "and has not ended" if alert["end"] is None else f"until {alert['end']}"
            reasons = [*alert["evidence"], f"it was detected at {alert['detected']}"]
            text = f"{fluent} at {alert['barrier']} holds from {alert['start']} {until}"
            return Explanation(text, [*map(Explanation, reasons)])
        advice = Explanation("a watch keeps no readings; Ontology.recognize on the file tells what was missing")
        return Explanation(f"the watch has no alert of {fluent} at {at}", [advice])
