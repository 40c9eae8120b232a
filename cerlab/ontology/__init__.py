"""Complex events in sensor readings, found by OWL 2 QL query rewriting."""

from cerlab.ontology.alerts import Alert
from cerlab.ontology.model import Ontology
from cerlab.ontology.owl.files import WASTEWATER
from cerlab.ontology.readings.mapping import Mapping, Signal
from cerlab.ontology.sparql.explain import Rewriting
from cerlab.ontology.sparql.parser import QueryError
from cerlab.ontology.watch import Watch

__all__ = ["WASTEWATER", "Alert", "Mapping", "Ontology", "QueryError", "Rewriting", "Signal", "Watch"]
