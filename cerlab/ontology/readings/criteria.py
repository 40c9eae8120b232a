"""What the limits of a class of readings are limits on, for sliders and for explanations."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from rdflib import RDFS, Literal

from cerlab.core.parameters import Parameter
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import OBSERVED, Facet, is_hidden
from cerlab.ontology.readings.site import Baseline, Site


class Criterion(NamedTuple):
    """Members of the class `kind` compare so with a `limit`: their value, or its comparison with a `baseline`."""

    kind: str
    observed: str | None
    baseline: Baseline | None
    operator: str
    limit: float


def criteria(concept: str, schema: Schema, site: Site) -> list[Criterion]:
    """The numeric limits in the definitions of a class and of its subclasses."""
    tbox, found = schema.tbox, []
    named = [own for own in tbox.below(concept) if isinstance(own, str) and not is_hidden(own)]
    defined = {sub: own for own in named for sub, _ in tbox.subconcepts.get(own, ())}
    for definition in tbox.definitions_of(concept):
        links = {atom.terms[1]: str(atom.predicate) for atom in definition.body if len(atom.terms) == 2}
        observed = next((str(term) for term, link in links.items() if link == OBSERVED), None)
        for facet, (term, *_) in definition.body:
            if isinstance(facet, Facet) and isinstance(facet.limit, Literal) and _is_number(facet.limit):
                kind, baseline = defined.get(definition.concept, concept), site.baselines.get(links.get(term, ""))
                found.append(Criterion(kind, observed, baseline, facet.operator, float(facet.limit.value)))
    return sorted(found, key=lambda criterion: (criterion.kind, criterion.limit))


def fixed_limits(concepts: Iterable[str], schema: Schema, site: Site) -> dict[str | None, list[float]]:
    """For each observable property, the limits with which these classes compare a reading itself."""
    limits: dict[str | None, list[float]] = {}
    for concept in concepts:
        for criterion in criteria(concept, schema, site):
            if criterion.baseline is None:
                limits.setdefault(criterion.observed, []).append(criterion.limit)
    return limits


def limit_parameters(schema: Schema, site: Site) -> dict[str, Parameter]:
    """A slider for each limit of a threshold class. The class's rdfs:label is its label."""
    labels, parameters = site.links(str(RDFS.label)), {}
    for name, limit in schema.limits.items():
        kind = schema.class_of(name)
        own = (each for each in criteria(kind, schema, site) if (each.kind, each.limit) == (kind, limit))
        criterion = next(own, Criterion(kind, None, None, "", limit))
        low, high = _slider_range(criterion, site)
        step = 10.0 ** math.floor(math.log10((high - low) / 20))
        label = labels.get(kind, name) if name == schema.names.short(kind) else name
        parameters[name] = Parameter(name, limit, low, high, step, _unit(criterion, site), label)
    return parameters


def _is_number(literal: Literal) -> bool:
    return hasattr(literal.value, "__float__")


def _unit(criterion: Criterion, site: Site) -> str:
    if criterion.baseline and criterion.baseline.is_ratio:
        return "× baseline"
    observed = criterion.observed or ""
    return site.units.get(observed, site.names.short(observed))


def _slider_range(criterion: Criterion, site: Site) -> tuple[float, float]:
    limit = criterion.limit
    if criterion.baseline and criterion.baseline.is_ratio and limit > 0:
        return (1, 2 * limit) if limit > 1 else (0, 1)
    low, high = site.range_of(criterion.observed or "", None)
    if not criterion.baseline and -math.inf < low <= limit < high < math.inf:
        return low, high
    reach = 2 * limit if 0 < abs(limit) < math.inf else 10
    return min(0, reach), max(0, reach)
