"""Complex events in sensor readings, found by OWL 2 QL query rewriting.

Each part imports only from those before it: `owl`, `sparql`, `readings`, then `alerts`, `result` and
`declaring`, and the facade in `model`.
"""

from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.watch import Watch
from cerlab.ontology.declaring import Barrier, Sensor
from cerlab.ontology.model import Ontology
from cerlab.ontology.owl.files import WASTEWATER
from cerlab.ontology.readings.mapping import Mapping, Signal
from cerlab.ontology.result.result import PlantResult
from cerlab.ontology.sparql.explain import Rewriting
from cerlab.ontology.sparql.parser import QueryError

__all__ = [
    "WASTEWATER",
    "Alert",
    "Barrier",
    "Mapping",
    "Ontology",
    "PlantResult",
    "QueryError",
    "Rewriting",
    "Sensor",
    "Signal",
    "Watch",
]
