"""Complex events in sensor readings, found by OWL 2 QL query rewriting."""

from cerlab.ontology.alerts import Alert
from cerlab.ontology.explain import Rewriting
from cerlab.ontology.files import WASTEWATER
from cerlab.ontology.mapping import Mapping, Signal
from cerlab.ontology.model import Ontology
from cerlab.ontology.sparql import QueryError
from cerlab.ontology.watch import Watch

__all__ = ["WASTEWATER", "Alert", "Mapping", "Ontology", "QueryError", "Rewriting", "Signal", "Watch"]
