"""The bus on Kafka."""

from moorage.bus.kafka.bus import KafkaBus

__all__ = ["KafkaBus"]
