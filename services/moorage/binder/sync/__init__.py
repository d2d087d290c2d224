"""Writes to Kubernetes until it matches what is committed on the log."""
