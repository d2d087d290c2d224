"""Orders who waits, and nominates those that are ready."""
