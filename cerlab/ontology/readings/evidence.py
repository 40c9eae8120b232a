"""The intervals that the rules found, as episodes: when each started, what it is called, and the readings behind it."""

from collections.abc import Mapping
from urllib.parse import quote

import polars as pl

from cerlab.ontology.readings.health import EPISODES
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.timescale import Timescale
from cerlab.ontology.sparql.relations import EPISODE_IRI

NOT_CHECKED = "Not checked: "
INTERVAL = ["fluent", "barrier", "began"]  # What tells one interval from another.
DESCRIBED = pl.Schema({**EPISODES, "fluent": pl.String(), "began": pl.Int64()})
_DIGITS = 7  # Of a reading in a line of evidence. A converted one has many more.


class Evidence:
    """Describes intervals. Each has the rules' name of its class in `fluent`, a `barrier`, `began` and `end`."""

    def __init__(self, patterns: Patterns, params: Mapping[str, float], intake: Intake, site: Site) -> None:
        self._patterns, self._intake, self._site = patterns, intake, site
        self._waits = {name: patterns.wait(name, params) for name in patterns.classes}

    def episodes(
        self, wanted: pl.DataFrame, every: pl.DataFrame, runs: pl.DataFrame, confirmed: pl.DataFrame
    ) -> pl.DataFrame:
        """The `wanted` ones of `every` interval, `DESCRIBED`. The rules saw only the `confirmed` `runs`."""
        ordered = self._with_previous_ends(wanted.lazy().sort("began"), every.lazy())
        episodes = self._with_onsets(self._beside_latest_runs(ordered, confirmed.filter("holds")))
        return self._named(self._with_unmade_checks(episodes, wanted, runs), wanted["barrier"].unique()).collect()

    def _beside_latest_runs(self, found: pl.LazyFrame, runs: pl.DataFrame) -> pl.LazyFrame:
        """Each interval beside the last run to begin by then, of each sensor and class that its rules need."""
        patterns = self._patterns
        series = ["barrier", "name", "property", "label"]
        classes = {name: self._site.names.short(iri) for name, iri in patterns.inputs.items()}
        described = describe(runs, pl.col("name").replace(classes), self._site, self._intake.scale)
        evidence = described.lazy().select(*series, "line", since="start", until="end").sort("since")
        needs = [
            (fluent, name, not signs.opening or name in signs.opening)
            for fluent, signs in patterns.signs.items()
            for name in (*signs.needed, *signs.confirming)
        ]
        needed = pl.LazyFrame(needs, {"fluent": pl.String, "name": pl.String, "opens": pl.Boolean}, orient="row")
        needed_series = needed.join(evidence.select(series).unique(), on="name")
        beside = found.join(needed_series, on=["fluent", "barrier"], how="left", maintain_order="left")
        return beside.join_asof(evidence, left_on="began", right_on="since", by=series, check_sortedness=False)

    def _with_previous_ends(self, found: pl.LazyFrame, every: pl.LazyFrame) -> pl.LazyFrame:
        """With the last end at each interval's barrier of its own fluent, or of one that it takes over from."""
        classes = self._patterns.classes
        pairs = [
            (fluent, earlier)
            for fluent, iri in classes.items()
            for earlier, other in classes.items()
            if other in (iri, *self._site.all_links(iri, "takesOverFrom"))
        ]
        followers = pl.LazyFrame(pairs, {"follower": pl.String, "fluent": pl.String}, orient="row")
        ends = every.join(followers, on="fluent").select("barrier", fluent="follower", previous_end="end")
        ends = ends.drop_nulls().sort("previous_end")
        by = ["fluent", "barrier"]
        return found.join_asof(ends, left_on="began", right_on="previous_end", by=by, check_sortedness=False)

    def _with_unmade_checks(self, episodes: pl.LazyFrame, found: pl.DataFrame, runs: pl.DataFrame) -> pl.LazyFrame:
        """With a line of evidence for each check that no trusted reading could make when an episode was detected."""
        patterns, short = self._patterns, self._site.names.short
        checks = [
            (
                fluent,
                name,
                f"{NOT_CHECKED}{short(patterns.inputs[name])}, for lack of {patterns.subject_of(name)} to judge by",
            )
            for fluent, signs in patterns.signs.items()
            for name in signs.checks
        ]
        wanted = pl.LazyFrame(checks, dict.fromkeys(("fluent", "name", "line"), pl.String), orient="row")
        began = pl.col("began")
        known_until = pl.col("end").fill_null(self._intake.now).cum_max().over("name", "barrier")
        known = runs.lazy().sort("start").select("name", "barrier", since="start", until=known_until)
        unmade = (
            found.lazy()
            .join(wanted, on="fluent")
            .sort("began")
            .join_asof(known, left_on="began", right_on="since", by=["name", "barrier"], check_sortedness=False)
            .filter((pl.col("until") < began).fill_null(True))
            .group_by(INTERVAL)
            .agg(unmade=pl.col("line").sort())
        )
        evidence = pl.concat_list("evidence", pl.col("unmade").fill_null([]))
        return episodes.join(unmade, on=INTERVAL, how="left").with_columns(evidence=evidence)

    def _with_onsets(self, latest: pl.LazyFrame) -> pl.LazyFrame:
        """An episode starts when the last of the runs in force as its fluent began did, and after the last episode."""
        patterns = self._patterns
        began = pl.col("began")
        until = pl.col("until").fill_null(began)
        onset = pl.when(pl.col("opens") & (until >= began)).then("since").max().over(INTERVAL).fill_null(began)
        onset = pl.when(pl.col("fluent").is_in(list(patterns.short))).then(began).otherwise(onset)  # It dates itself.
        reach = {name: patterns.reach.get(iri, 0) for name, iri in patterns.classes.items()}
        lines = pl.col("line").filter(until >= pl.col("start") - pl.col("reach")).drop_nulls().sort()
        return (
            latest.with_columns(start=pl.max_horizontal(onset, "previous_end"), reach=_by_fluent(reach, pl.Int64()))
            .group_by(INTERVAL)
            .agg(pl.col("start", "end").first(), evidence=lines)
        )

    def _named(self, episodes: pl.LazyFrame, barriers: pl.Series) -> pl.LazyFrame:
        """With each episode's IRI, its class and the time of its detection."""
        patterns, short = self._patterns, self._site.names.short
        stems = {name: EPISODE_IRI + quote(short(iri), safe="") for name, iri in patterns.classes.items()}
        places = {barrier: quote(short(barrier), safe="") for barrier in barriers}
        name = pl.concat_str(
            _by_fluent(stems, pl.String()),
            pl.col("barrier").replace(places),
            self._intake.scale.in_iri(pl.col("began")),
            separator=":",
        )
        return episodes.with_columns(
            episode=name,
            sensor=pl.lit(None, pl.String),
            kind=_by_fluent(patterns.classes, pl.String()),
            detected=pl.col("began") + _by_fluent(self._waits, pl.Int64()),
        ).select(DESCRIBED.names())


def describe(runs: pl.DataFrame, name: pl.Expr, site: Site, scale: Timescale) -> pl.DataFrame:
    """With a `line` such as "AcidicReading: pH 5.4 from inletPh since 2024-03-01 10:00:00"."""
    observed = pl.col("property").replace(site.names.shortenings)
    label = pl.col("label").replace(site.names.shortenings)
    unit = " " + pl.col("property").replace_strict(site.units, default=None, return_dtype=pl.String)
    value = pl.col("value").round_sig_figs(_DIGITS)
    since = scale.in_words(pl.col("start"))
    line = pl.format("{}: {} {}{} from {} since {}", name, observed, value, unit.fill_null(""), label, since)
    return runs.with_columns(line=line)


def _by_fluent(values: Mapping[str, object], dtype: pl.DataType) -> pl.Expr:
    return pl.col("fluent").replace_strict(values, return_dtype=dtype)
