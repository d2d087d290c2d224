"""The topics, in memory or on Kafka."""
