"""What is left of each budget, and whether that covers a workload."""
