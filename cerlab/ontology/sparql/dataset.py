"""What a query needs of the data that it runs on."""

from collections.abc import Sequence
from typing import Protocol

from cerlab.ontology.owl.rewriting import Branch
from cerlab.ontology.owl.tbox import TBox
from cerlab.ontology.sparql.relations import Relation


class Dataset(Protocol):
    """Data that answers conjunctive queries. All the rest of SPARQL is built on those."""

    @property
    def tbox(self) -> TBox:
        """The axioms that queries are rewritten by."""

    @property
    def zone(self) -> str | None:
        """The zone in which timestamps are read and given."""

    def answers(self, branches: Sequence[Branch], variables: Sequence[str]) -> Relation:
        """The distinct answers of a folded union."""
