"""Metrics, traces and health probes. The runner reports what passes through it, so that cores need not."""
