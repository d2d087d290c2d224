"""The `kafka` block of the Configuration. It names the files that hold secrets, and never holds one itself."""

import re
from typing import Annotated

from msgspec import Meta

from moorage.model.duration import parse_duration
from moorage.model.meta import Struct

_File = Annotated[str, Meta(min_length=1)]
_Replicas = Annotated[int, Meta(ge=1, le=2**15 - 1)]
_Partitions = Annotated[int, Meta(ge=1, le=10_000)]

# In seconds. With less, a short outage of the accountant would lose events.
_SHORTEST_RETENTION = 3600


class Tls(Struct, frozen=True):
    # Without it, the system's authorities are trusted.
    ca_file: _File | None = None
    cert_file: _File | None = None
    key_file: _File | None = None
    key_password_file: _File | None = None

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("give both certFile and keyFile, or neither")
        if self.key_password_file and not self.key_file:
            raise ValueError("keyPasswordFile needs keyFile")


class Sasl(Struct, frozen=True):
    mechanism: str
    password_file: _File
    username: str = ""
    username_file: _File | None = None

    def __post_init__(self) -> None:
        if self.mechanism not in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
            raise ValueError(
                f"Moorage does not support the mechanism {self.mechanism!r:.100}: "
                "use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
            )
        if bool(self.username) == bool(self.username_file):
            raise ValueError("give either username or usernameFile")


class KafkaSettings(Struct, frozen=True):
    tls: Tls | None = None
    sasl: Sasl | None = None
    # For the topics that Moorage creates. By default 3 where there are three brokers, and otherwise 1.
    replication_factor: _Replicas | None = None
    # By default 2 of three or more replicas, and otherwise 1.
    min_in_sync_replicas: _Replicas | None = None
    # Given, an existing topic must have as many.
    request_partitions: _Partitions | None = None
    audit_partitions: _Partitions | None = None
    audit_retention: str = "90d"

    def __post_init__(self) -> None:
        if self.min_in_sync_replicas and self.min_in_sync_replicas > (self.replication_factor or 0):
            raise ValueError("minInSyncReplicas needs a replicationFactor that is at least as large")
        try:
            retention = self.audit_retention_ms
        except ValueError as error:
            raise ValueError(f"auditRetention: {error}") from None
        if 0 <= retention < _SHORTEST_RETENTION * 1000:
            raise ValueError("auditRetention must be at least 1h, or forever")

    @property
    def audit_retention_ms(self) -> int:
        return -1 if self.audit_retention == "forever" else int(parse_duration(self.audit_retention) * 1000)


def topic_prefix_fault(prefix: str) -> str:
    """Empty if there is none."""
    # A topic's name has at most 249 characters, and the longest that Moorage adds must fit too.
    if re.fullmatch(r"[A-Za-z0-9._-]{0,200}", prefix):
        return ""
    return f"{prefix!r:.100} cannot start a Kafka topic: use up to 200 letters, digits, '.', '_' and '-'"
