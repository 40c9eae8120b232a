"""The time between an episode's start and its detection, for the rules that read its class. Times are microseconds.

A storm is detected some time after it started. A rule that names it must see it from the start, so the rules run again
with that stretch as an input.
"""

from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from cerlab.core.time import to_micros
from cerlab.ontology.readings.checks import LONGEST_DOUBT
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.reasoning import STATES
from cerlab.ontology.readings.site import Site


class Onsets:
    """The methods take `episodes` that are described, and the `runs` of all inputs of the rules.

    Attributes:
        read: The classes whose onsets some other class reads. No others need be worked out.
    """

    def __init__(self, patterns: Patterns, params: Mapping[str, float], site: Site) -> None:
        self._patterns, self._site = patterns, site
        pairs = [(reader, read) for reader, own in patterns.waits_on.items() for read in own]
        self._readers = pl.DataFrame(pairs, {"fluent": pl.String, "read": pl.String}, orient="row")
        self.read = sorted({read for _, read in pairs})
        thresholds = patterns.rules.settle(params)
        holds = {name: site.all_links(patterns.classes[name], "holdsFor") for name in self.read}
        seconds = {name: max((thresholds.get(hold, 0) for hold in own), default=0) for name, own in holds.items()}
        self._longest_holds = {name: to_micros(timedelta(seconds=own)) for name, own in seconds.items()}

    def states(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """The onsets, as inputs of the rules."""
        if not self.read:
            return pl.DataFrame(schema=STATES)
        backdated = episodes.filter(pl.col("fluent").is_in(self.read), pl.col("start") < pl.col("began"))
        return backdated.sort("fluent", "barrier", "began").select(
            name=pl.col("fluent").replace(self._patterns.onsets),
            barrier="barrier",
            value=pl.lit("true"),
            start=pl.max_horizontal("start", pl.col("began") - LONGEST_DOUBT),
            end="began",
        )

    def postponed(self, episodes: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
        """An episode that shows during the onset of one of the `others`, which it reads, is detected with that one."""
        if self._readers.is_empty() or episodes.is_empty():
            return episodes
        onsets = others.select("barrier", read="fluent", since="start", known="detected")
        during = (
            episodes.select("episode", "fluent", "barrier", "detected")
            .join(self._readers, on="fluent")
            .join(onsets, on=["read", "barrier"])
            .filter(pl.col("detected").is_between("since", "known"))
        )
        known = during.group_by("episode").agg(pl.max("known"))
        joined = episodes.join(known, on="episode", how="left", maintain_order="left")
        return joined.with_columns(detected=pl.coalesce("known", "detected")).drop("known")

    def earliest(self, runs: pl.DataFrame, time: int) -> int:
        """How far back the onset of an episode can reach that is detected from a time on."""
        earliest = time
        for _ in self.read:  # One onset may bring about another.
            in_force = self._opening(runs, *self.read).filter(pl.col("end").fill_null(NEVER) >= earliest)
            earliest = max(int(in_force["start"].to_numpy().min(initial=earliest)), earliest - LONGEST_DOUBT)
        return earliest

    def in_doubt(self, episodes: pl.DataFrame, runs: pl.DataFrame, now: int) -> list[str]:
        """The episodes that showed among the first signs of one that they read, while those may still make one."""
        doubtful: list[str] = []
        plants = pl.col("barrier").replace(self._site.plants)
        for name, hold in self._longest_holds.items():
            signs = self._opening(runs, name).filter(pl.col("end").is_null(), pl.col("start") + hold >= now)
            pending = signs.join(episodes.filter(pl.col("end").is_null(), fluent=name), on="barrier", how="anti")
            readers = episodes.join(self._readers.filter(read=name), on="fluent")
            for plant, since in pending.select(plants, "start").iter_rows():
                doubtful += readers.filter(plants == plant, pl.col("detected") >= since)["episode"].to_list()
        return doubtful

    def _opening(self, runs: pl.DataFrame, *classes: str) -> pl.DataFrame:
        """The runs by which an episode of these classes may be dated."""
        signs = [self._patterns.signs[name] for name in classes]
        names = [name for own in signs for name in own.opening or (*own.needed, *own.confirming)]
        return runs.filter("holds", pl.col("name").is_in(names))
