"""Which admitted workloads a queue's rules let a pending one evict."""
