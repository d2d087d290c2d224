"""Filters and scores nodes, and proposes the best to the binder."""
