"""The bus on Kafka."""

from moorage.bus.kafka.bus import KafkaBus
from moorage.bus.kafka.clients import Cluster, Tenant

__all__ = ["Cluster", "KafkaBus", "Tenant"]
