"""Complex events in sensor readings, found by OWL 2 QL query rewriting.

Each part imports only from those before it: `owl`, `sparql`, `readings`, `alerts`, and the facade in `model`.
"""

from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.watch import Watch
from cerlab.ontology.model import Ontology
from cerlab.ontology.owl.files import WASTEWATER
from cerlab.ontology.readings.mapping import Mapping, Signal
from cerlab.ontology.sparql.explain import Rewriting
from cerlab.ontology.sparql.parser import QueryError

__all__ = ["WASTEWATER", "Alert", "Mapping", "Ontology", "QueryError", "Rewriting", "Signal", "Watch"]
