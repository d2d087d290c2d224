"""Orders pending workloads, and nominates those that are ready."""
