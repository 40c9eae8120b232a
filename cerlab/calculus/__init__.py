"""The Event Calculus, in RTEC's language."""

from cerlab.calculus.events import Events
from cerlab.calculus.explanation import Explanation, Signal
from cerlab.calculus.monitor import Monitor
from cerlab.calculus.parameters import Parameter
from cerlab.calculus.partition import partition_keys
from cerlab.calculus.replay import replay
from cerlab.calculus.result import Result, recognize
from cerlab.calculus.rtec_format import read_rtec
from cerlab.calculus.rules import Rules
from cerlab.calculus.terms import RuleError

__all__ = [
    "Events",
    "Explanation",
    "Monitor",
    "Parameter",
    "Result",
    "RuleError",
    "Rules",
    "Signal",
    "partition_keys",
    "read_rtec",
    "recognize",
    "replay",
]
