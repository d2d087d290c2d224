"""Quota: what a workload is charged, which flavors it may have, and whom it may evict."""
