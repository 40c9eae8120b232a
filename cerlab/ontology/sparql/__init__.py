"""SPARQL text to a query, and a query to a Polars plan."""
