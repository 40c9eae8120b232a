"""Positions on the sphere, and the places near them. It knows no rules."""
