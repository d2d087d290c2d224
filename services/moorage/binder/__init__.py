"""Rechecks proposals, commits them to `state`, and then makes Kubernetes match."""
