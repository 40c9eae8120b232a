"""The kinds of condition, a class each. Importing a module registers how its conditions are written."""

from cerlab.calculus.compile.conditions import comparisons, facts, intervals, nested, python, timed

__all__ = ["comparisons", "facts", "intervals", "nested", "python", "timed"]
