"""Real Kubernetes and real Kafka on loopback, for tests and benchmarks."""
