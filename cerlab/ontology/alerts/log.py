"""The alerts of a standing query: one for each episode, whether the readings come at once or a few at a time."""

from dataclasses import replace

import polars as pl

from cerlab.core import intervals
from cerlab.core.errors import DataError
from cerlab.core.time import Duration, to_micros
from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.author import Author
from cerlab.ontology.alerts.outbox import Change
from cerlab.ontology.alerts.standing import StandingQuery
from cerlab.ontology.readings.health import EPISODE_TIMES
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.knowledge import Knowledge


class AlertLog:
    """Follows an intake. An alert goes by the name of its first episode."""

    def __init__(self, knowledge: Knowledge, intake: Intake, sparql: str, name: str | None, hold_off: Duration) -> None:
        self._intake = intake
        self._hold_off = to_micros(hold_off, "hold_off")
        if self._hold_off < 0:
            raise DataError("hold_off cannot be negative.")
        self._query = StandingQuery(knowledge.parse(sparql, None), knowledge, intake)
        self._author = Author(name or " ".join(sparql.split()), self._query, knowledge)
        self._states = pl.DataFrame(
            schema={"episode": pl.String, "story": pl.String, "end": pl.Int64, "is_over": pl.Boolean}
        )
        self._alerts: dict[str, Alert] = {}

    def table(self) -> pl.DataFrame:
        """Every alert so far, in order of detection."""
        schema = {
            **dict.fromkeys(("id", "kind", "plant", "barrier"), pl.String()),
            **dict.fromkeys(EPISODE_TIMES, self._intake.scale.clock.dtype),
            **dict.fromkeys(("severity", "recipient"), pl.String()),
            **dict.fromkeys(("evidence", "axioms"), pl.List(pl.String)),
        }
        alerts = [self._alerts[episode] for episode in self._states["episode"]]
        return pl.DataFrame({name: [getattr(alert, name) for alert in alerts] for name in schema}, schema)

    def update(self) -> list[Change]:
        """Takes in the intake's fresh readings. Polars compares all episodes; Python sees only those that changed."""
        findings = self._query.update()
        is_over = pl.col("end") + self._hold_off <= pl.lit(self._intake.now, pl.Int64)
        episodes = self._continued(findings.episodes).sort("detected", "episode")
        episodes = episodes.with_columns(is_over=is_over.fill_null(False))
        before, after = self._states, episodes.select(self._states.columns)
        if after.equals(before):
            return []
        self._alerts |= self._author.write(episodes.join(before, on=["episode", "story"], how="anti"), findings)
        self._states = after
        changes = []
        for episode in before.join(after, on="episode", how="anti")["episode"].sort():
            changes.append(Change(replace(self._alerts.pop(episode), end=None, withdrawn=True), is_over=False))
        changed = after.join(before, on=before.columns, how="anti", nulls_equal=True, maintain_order="left")
        for episode, _, end, over in self._intake.scale.decoded(changed, "end").iter_rows():
            self._alerts[episode] = replace(self._alerts[episode], end=end)
            changes.append(Change(self._alerts[episode], over))
        return changes

    def _continued(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """The episodes that raise an alert, each with the `end` of the last one that continues it."""
        if not self._hold_off:
            return episodes
        spans = episodes.select("group", "episode", "end", start="detected")
        # An episode that is detected just as the hold-off runs out is a new one.
        merged = intervals.merge(spans, ["group"], bridge=self._hold_off - 1, episode=pl.first("episode"))
        return episodes.drop("end").join(merged.select("episode", "end"), on="episode")
