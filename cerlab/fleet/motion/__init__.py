"""What the fixes say about speed, heading, maneuvers and distance, once a tracker's faults are taken out.

The steps, in order: `path` finds the positions that are new and those that jump, `noise` how far they can be trusted,
`readings` which speeds and headings to believe, `speeds` what the positions support where there is no reading,
`peaks` which of all these speeds are sure, `maneuvers` the accelerations, and `frozen` where none of it counts.
`measure` runs them, and `lone` takes the fixes that are too far apart for all that. Nothing depends on a parameter, and
a fix's values depend only on the fixes within `REACH` of it, unless its tracker is stuck.
"""

from cerlab.fleet.motion.measure import LONG_STEP, NEARBY, add_motion, toward_nearby
from cerlab.fleet.motion.track import DENSE_STEP, LONGEST_STEP, REACH, REST_KMH, SLOWEST_RHYTHM

__all__ = [
    "DENSE_STEP",
    "LONGEST_STEP",
    "LONG_STEP",
    "NEARBY",
    "REACH",
    "REST_KMH",
    "SLOWEST_RHYTHM",
    "add_motion",
    "toward_nearby",
]
