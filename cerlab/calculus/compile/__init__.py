"""Clauses to plans, and plans to the order in which they can run."""
