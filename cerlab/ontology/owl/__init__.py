"""Ontology files to axioms, and the rewriting of queries by them."""
