"""Cycles and deadlines, whose rules must be applied in time order.

`routines` turns a stratum's plans into instructions, with the help of `goals`. `machine` runs them, in the `memory`
that `sweep` provides and reads the result from.
"""

from cerlab.calculus.evaluate.cycles.routines import Held
from cerlab.calculus.evaluate.cycles.sweep import Sweep

__all__ = ["Held", "Sweep"]
