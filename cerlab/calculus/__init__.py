"""The Event Calculus, in RTEC's language."""

from cerlab.calculus.compile.partition import partition_keys
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.events import Events
from cerlab.calculus.evaluate.rtec_format import read_rtec
from cerlab.calculus.evaluate.signals import signals
from cerlab.calculus.language.terms import RuleError
from cerlab.calculus.online.monitor import Monitor
from cerlab.calculus.online.replay import replay
from cerlab.calculus.result import Result, recognize

__all__ = [
    "Events",
    "Monitor",
    "Result",
    "RuleError",
    "Rules",
    "partition_keys",
    "read_rtec",
    "recognize",
    "replay",
    "signals",
]
