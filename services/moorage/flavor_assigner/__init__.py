"""Turns a nomination into the plans that quota allows."""
