"""Says which events a plant's sensors can never show."""

from collections.abc import Iterator

from cerlab.ontology.readings.judging import Judging
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source


def blind_spots(
    patterns: Patterns, judging: Judging, site: Site, sources: list[Source], untold: set[str]
) -> str | None:
    """A warning, if one is due. `untold` are the classes of readings of which these `sources` tell nothing."""

    def has_sensor(name: str) -> bool:
        return any(patterns.can_tell(source, name) for source in sources)

    def is_wanted(event: str) -> bool:
        """A plant with no filter and no sensor of turbidity has no use for a warning about filter faults."""
        return not site.plants or judging.places(event) != set() or any(map(has_sensor, patterns.signs[event].needed))

    unfed = untold | {name for name in patterns.signals if not has_sensor(name)}
    events = {event: site.names.short(iri) for event, iri in patterns.classes.items() if is_wanted(event)}
    return " ".join([*_unfed(patterns, events, unfed), *_split_rules(patterns, sources)]) or None


def _unfed(patterns: Patterns, events: dict[str, str], unfed: set[str]) -> Iterator[str]:
    """`events` has the name that users know for each class in question."""
    blind, unchecked, lacking = [], [], set()
    for event, shown in events.items():
        signs = patterns.signs[event]
        if needed := unfed.intersection(signs.needed):
            blind.append(shown)
            lacking |= needed
        elif checks := unfed.intersection(signs.checks):
            unchecked.append(shown)
            lacking |= checks
    if lacking:
        subjects = " or ".join(sorted({patterns.measured_for(name) for name in lacking}))
        results = [f"{', '.join(blind)} may be missed"] if blind else []
        results += [f"some checks of {', '.join(unchecked)} are not made"] if unchecked else []
        cause = "A sensor is missing, unwell, at another kind of barrier or still without a baseline."
        yield f"No reading tells of {subjects}, so {' and '.join(results)}. {cause}"


def _split_rules(patterns: Patterns, sources: list[Source]) -> Iterator[str]:
    """A short rule is about one barrier, where it knows nothing of a storm at another."""
    for rule, inputs in patterns.named_together():
        places = {name: {own.barrier for own in sources if patterns.can_tell(own, name)} for name in inputs}
        fed = {name: barriers for name, barriers in places.items() if barriers}
        if fed and not set.intersection(*fed.values()):
            wanted = " and ".join(sorted({patterns.subject_of(name) for name in fed}))
            yield f"No one barrier has {wanted}, and the rule for {rule} sees only one barrier at a time."
