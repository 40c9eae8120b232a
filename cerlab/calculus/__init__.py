"""The Event Calculus, in RTEC's language."""

from cerlab.calculus.events import Events
from cerlab.calculus.explanation import Explanation, Signal
from cerlab.calculus.parameters import Parameter
from cerlab.calculus.result import Result, recognize
from cerlab.calculus.rtec_format import read_rtec
from cerlab.calculus.rules import Rules
from cerlab.calculus.terms import RuleError

__all__ = ["Events", "Explanation", "Parameter", "Result", "RuleError", "Rules", "Signal", "read_rtec", "recognize"]
