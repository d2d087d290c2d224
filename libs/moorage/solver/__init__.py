"""Nodes and victims for one whole workload. The scorer, the binder and `explain` all use this code."""
