"""What only Kafka keeps: each workload's events, and usage and cost.

Months of it would not fit in memory, so it is indexed in a temporary SQLite database, made afresh at each start.
"""
