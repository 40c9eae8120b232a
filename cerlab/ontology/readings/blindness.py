"""Says which events a plant's sensors can never show."""

from collections.abc import Iterator

from cerlab.ontology.owl.terms import Names
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.sources import Source


def blind_spots(patterns: Patterns, names: Names, sources: list[Source], untold: set[str]) -> str | None:
    """A warning, if one is due. `untold` are the classes of readings of which these `sources` tell nothing."""
    unread = {name for name in patterns.signals if not any(patterns.can_tell(source, name) for source in sources)}
    return " ".join([*_unfed(patterns, names, untold | unread), *_split_rules(patterns, sources)]) or None


def _unfed(patterns: Patterns, names: Names, unfed: set[str]) -> Iterator[str]:
    blind, unchecked, lacking = [], [], set()
    for name, signs in patterns.signs.items():
        if needed := unfed.intersection(signs.needed):
            blind.append(names.short(patterns.classes[name]))
            lacking |= needed
        elif checks := unfed.intersection(signs.checks):
            unchecked.append(names.short(patterns.classes[name]))
            lacking |= checks
    if lacking:
        terms = ", ".join(sorted(names.short((patterns.inputs | patterns.signals)[name]) for name in lacking))
        results = [f"{', '.join(blind)} may be missed"] if blind else []
        results += [f"some checks of {', '.join(unchecked)} are not made"] if unchecked else []
        yield f"No reading tells {terms} (no sensor that is well, or no baseline yet), so {' and '.join(results)}."


def _split_rules(patterns: Patterns, sources: list[Source]) -> Iterator[str]:
    """A short rule is about one barrier, where it knows nothing of a storm at another."""
    for rule, inputs in patterns.named_together():
        places = {name: {own.barrier for own in sources if patterns.can_tell(own, name)} for name in inputs}
        fed = {name: barriers for name, barriers in places.items() if barriers}
        if fed and not set.intersection(*fed.values()):
            wanted = " and ".join(sorted({patterns.subject_of(name) for name in fed}))
            yield f"No one barrier has {wanted}, and the rule for {rule} sees only one barrier at a time."
