"""Prometheus metrics. The runner counts what passes through it, so that cores need not."""

from prometheus_client import Counter, Gauge

OFFSET = Gauge("moorage_state_offset", "The offset of the state topic that this process has folded up to")
DECIDING = Gauge("moorage_deciding", "1 while a service is at work in this process", ["service"])
RESTARTS = Counter("moorage_restarts", "Times that something started over, by cause", ["cause"])
RECORDS = Counter("moorage_records", "Facts committed to the state topic, deletions aside", ["type"])
WORK = Counter("moorage_work", "Items sent on the work topics", ["topic"])
WRITES = Counter("moorage_api_writes", "Writes to Kubernetes, by HTTP status; 0 is no answer", ["write", "status"])
