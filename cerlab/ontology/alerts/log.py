"""The alerts of a standing query: one for each episode, whether the readings come at once or a few at a time."""

from dataclasses import replace

import polars as pl

from cerlab.core import intervals
from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.author import Author
from cerlab.ontology.alerts.outbox import Change
from cerlab.ontology.alerts.standing import Question, StandingQuery
from cerlab.ontology.readings.health import EPISODE_TIMES
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.pile import Pile

_SPANS = pl.Schema(
    {
        **dict.fromkeys(("episode", "story", "group"), pl.String()),
        **dict.fromkeys(("detected", "end"), pl.Int64()),
        **dict.fromkeys(("is_final", "is_in_doubt"), pl.Boolean()),
    }
)
_STATE = ["episode", "end", "is_over", "is_in_doubt", "is_final"]
_ORDER = ["moment", "episode"]  # The moment of detection is exact, where the user's kind of time may round it.


class AlertLog:
    """Follows an intake. An alert goes by the name of its first episode.

    An alert is final once no reading can change or continue it. Only the last `most` of those are kept, if it is given.

    Attributes:
        query: Finds the episodes.
    """

    SAVED = ("query", "_states", "_chains", "_alerts", "_final")

    def __init__(
        self, knowledge: Knowledge, intake: Intake, question: Question, *, is_live: bool, most: int | None = None
    ) -> None:
        self._intake, self._hold_off = intake, question.hold_off
        self.query = StandingQuery(knowledge.parse(question.sparql, None), knowledge, intake, is_live=is_live)
        self._author = Author(question.name, self.query, knowledge)
        self._states = pl.DataFrame(schema={**_SPANS, "is_over": pl.Boolean})  # Of the alerts that are not final.
        self._chains = pl.DataFrame(schema=_SPANS)  # For each of those, its final episodes as one.
        self._alerts: dict[str, Alert] = {}
        self._final = Pile(self._tabulated(self._states), most)

    def table(self) -> pl.DataFrame:
        """The alerts so far, in order of detection."""
        return pl.concat([self._final.frame, self._tabulated(self._states)]).sort(_ORDER).drop(_ORDER)

    def _tabulated(self, states: pl.DataFrame) -> pl.DataFrame:
        schema = {
            **dict.fromkeys(("id", "kind", "plant", "barrier"), pl.String()),
            **dict.fromkeys(EPISODE_TIMES, self._intake.scale.clock.dtype),
            **dict.fromkeys(("severity", "recipient"), pl.String()),
            **dict.fromkeys(("evidence", "axioms"), pl.List(pl.String)),
        }
        alerts = [self._alerts[episode] for episode in states["episode"]]
        table = pl.DataFrame({name: [getattr(alert, name) for alert in alerts] for name in schema}, schema)
        return table.hstack([states["detected"].alias("moment"), states["episode"]])

    def update(self) -> list[Change]:
        """Takes in the intake's fresh readings. Polars compares the episodes; Python sees only those that changed."""
        findings = self.query.update()
        if findings.episodes.is_empty() and self._states.is_empty():
            return []
        spans = pl.concat([self._chains, findings.episodes.select(_SPANS.names())])
        before, after = self._states, self._judged(self._continued(spans), findings.decided)
        changes = []
        if not after.equals(before):
            new = after.join(before, on=["episode", "story"], how="anti")
            self._alerts |= self._author.write(findings.episodes.join(new, on="episode", how="semi"), findings)
            changes = self._changes(before, after)
        final, self._states = after.filter("is_final"), after.filter(~pl.col("is_final"))
        if self._hold_off:
            self._chains = self._continued(spans.filter("is_final")).join(final, on="episode", how="anti")
        if final.height:
            self._final.add(self._tabulated(final))
            for episode in final["episode"]:
                del self._alerts[episode]
        return changes

    def _continued(self, spans: pl.DataFrame) -> pl.DataFrame:
        """The episodes that raise an alert, each with the `end` of the last one that continues it."""
        if not self._hold_off or spans.height < 2:
            return spans
        totals = {name: pl.first(name) for name in ("episode", "story", "is_in_doubt")}
        totals["is_final"] = pl.col("is_final").all()
        # An episode that is detected just as the hold-off runs out is a new one.
        merged = intervals.merge(spans.rename({"detected": "start"}), ["group"], bridge=self._hold_off - 1, **totals)
        return merged.rename({"start": "detected"}).select(_SPANS.names())

    def _judged(self, spans: pl.DataFrame, decided: int) -> pl.DataFrame:
        held_until = pl.col("end") + self._hold_off
        return spans.sort("detected", "episode").with_columns(
            is_over=(held_until <= pl.lit(self._intake.now, pl.Int64)).fill_null(False),
            is_final=pl.col("is_final") & (held_until <= decided),
        )

    def _changes(self, before: pl.DataFrame, after: pl.DataFrame) -> list[Change]:
        withdrawn = before.join(after, on="episode", how="anti")["episode"].sort()
        changes = [Change(replace(self._alerts.pop(episode), end=None, withdrawn=True)) for episode in withdrawn]
        changed = after.join(before, on=before.columns, how="anti", nulls_equal=True, maintain_order="left")
        for episode, end, *flags in self._intake.scale.decoded(changed.select(_STATE), "end").iter_rows():
            self._alerts[episode] = replace(self._alerts[episode], end=end)
            changes.append(Change(self._alerts[episode], *flags))
        return changes
