"""The kinds of condition, a class each. Importing a module registers how its conditions are written."""

from cerlab.calculus.compile.conditions import (
    calendar,
    comparisons,
    facts,
    intervals,
    nested,
    python,
    readings,
    stretches,
    timed,
)

__all__ = ["calendar", "comparisons", "facts", "intervals", "nested", "python", "readings", "stretches", "timed"]
