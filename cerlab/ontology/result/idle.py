"""Which parameters can change nothing at a plant, because it lacks the sensors that they are about."""

from collections.abc import Collection

from cerlab.calculus import Rules
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.compile.graph import upstream
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.language.terms import Var
from cerlab.ontology.readings.criteria import criteria
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.sources import Source


def idle_parameters(knowledge: Knowledge, sources: Collection[Source]) -> set[str]:
    """The limits and thresholds of the `knowledge` on which the readings of these `sources` have no bearing."""
    return _idle_limits(knowledge, sources) | _idle_thresholds(knowledge.patterns, sources)


def _idle_limits(knowledge: Knowledge, sources: Collection[Source]) -> set[str]:
    schema, idle = knowledge.schema, set()
    measured = {None, *(source.property for source in sources)}  # A limit that names no property is about all.
    for name in schema.limits:
        subjects = {each.observed for each in criteria(schema.class_of(name), schema, knowledge.site)}
        if subjects and subjects.isdisjoint(measured):
            idle.add(name)
    return idle


def _idle_thresholds(patterns: Patterns, sources: Collection[Source]) -> set[str]:
    """Those that no rule reads which has a measured input, and leads to a class that can be judged."""
    rules, of_readings = patterns.rules, {*patterns.inputs, *patterns.signals}
    unfed = {name for name in of_readings if not any(patterns.can_tell(source, name) for source in sources)}
    may_happen = (of_readings - unfed) | set(patterns.faults)
    judged = [fluent for name, fluent in patterns.fluents.items() if unfed.isdisjoint(patterns.essential[name])]
    read = set()
    for node in upstream(node for fluent in judged for node in rules.outputs(fluent)):
        behind = {source.name for source in upstream([node])}
        if behind & may_happen or not behind & unfed:
            read |= _parameters_of(node, rules)
    return {name for node in rules.nodes for name in _parameters_of(node, rules)} - read


def _parameters_of(node: Node, rules: Rules) -> set[str]:
    asked = [goal.parameter for goal in node.lookups if isinstance(goal, Fact)]
    return {name for name in rules.parameters if any(own == name or isinstance(own, Var) for own in asked)}
