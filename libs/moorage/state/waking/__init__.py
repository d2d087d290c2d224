"""Finds, in order, the refused workloads that could use the quota and the room that are free now."""
