"""Where and when an event class cannot be judged, so that no rule takes that for its absence."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import Atom
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.micros import NEVER, Spans
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.reasoning import STATES
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source


class Judging:
    """Gives the rules such inputs as `heavyRainfallUnjudged`. Times are microseconds."""

    def __init__(self, patterns: Patterns, intake: Intake, site: Site) -> None:
        self._patterns, self._intake, self._site = patterns, intake, site
        self._places: dict[str, set[str] | None] = {}

    def places(self, event: str) -> set[str] | None:
        """The barriers at which the ontology says that an event class is looked for, if it says so."""
        if event not in self._places:
            store = self._intake.store
            kinds = self._site.all_links(self._patterns.classes[event], "judgedAt")
            branches = [own for kind in kinds for own in fold(Branch(("?b",), (Atom(kind, ("?b",)),)), store.tbox)]
            self._places[event] = set(store.answers(branches, ["?b"]).collect(["?b"]).to_series()) if kinds else None
        return self._places[event]

    def states(self, runs: pl.DataFrame, start: int) -> pl.DataFrame:
        """The inputs that the rules read, from the `runs` of a feed that began at `start`."""
        rows = [
            (name, barrier, "true", since, until)
            for name, events in self._patterns.unjudged_read.items()
            for barrier in sorted({*self._site.plants, *self._intake.barriers})
            for since, until in self._gaps(events, barrier, runs, start)
        ]
        return pl.DataFrame(rows, STATES, orient="row")

    def gaps_upstream(self, event: str, barrier: str | None, runs: pl.DataFrame, start: int) -> Spans:
        """When the events upstream of a barrier that would explain this one away cannot be judged."""
        site = self._site
        kinds = site.all_links(self._patterns.classes[event], "explainedUpstreamBy")
        explaining = [name for name, iri in self._patterns.classes.items() if iri in kinds]
        places = set[str]().union(*(self.places(own) or () for own in explaining))
        upstream = [place for place in sorted(places) if barrier in site.all_links(place, "upstreamOf")]
        gaps = [gap for place in upstream for gap in self._gaps(explaining, place, runs, start)]
        return Spans.of_pairs([(since, NEVER if until is None else until) for since, until in gaps])

    def _gaps(
        self, events: list[str], barrier: str, runs: pl.DataFrame, start: int
    ) -> Iterator[tuple[int, int | None]]:
        """When one of the classes cannot be judged. Those that a barrier is not equipped for are left out."""
        wanted = [event for event in events if self._is_equipped(barrier, event)]
        if not wanted:
            yield start, None
            return
        needs = [names for event in wanted for names in self._needs(event)]
        known = [Spans.of(runs.filter(pl.col("name").is_in(names), barrier=barrier)) for names in needs]
        times = np.unique(np.concatenate([[start], *(edges for spans in known for edges in spans)]))
        times = times[times < NEVER]
        is_unjudged = np.zeros(len(times), np.bool_)
        for spans in known:
            is_unjudged |= ~spans.cover(times)
        changes = times[np.diff(is_unjudged, prepend=False)].tolist()
        yield from zip(changes[::2], [*changes[1::2], None], strict=False)

    def _is_equipped(self, barrier: str, event: str) -> bool:
        places = self.places(event)
        here = [source for source in self._possible_sources if source.barrier == barrier]
        needed = self._patterns.signs[event].needed
        has_sensor = any(self._patterns.can_tell(source, name) for source in here for name in needed)
        return has_sensor and (places is None or barrier in places)

    @cached_property
    def _possible_sources(self) -> list[Source]:
        return self._intake.possible_sources()

    def _needs(self, event: str) -> list[list[str]]:
        """Lists of classes of readings. To judge the event, one of each list must be known."""
        patterns = self._patterns
        needs = [patterns.signs[event].needed, *([name] for name in patterns.essential[event])]
        return [names for names in needs if set(names) <= patterns.inputs.keys()]
