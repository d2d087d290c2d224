"""What the accountant and its Faust worker say to each other, as lines of JSON."""

from moorage.model.kafka import KafkaSettings
from moorage.model.meta import Struct


class Orders(Struct, frozen=True):
    servers: str
    prefix: str
    kafka: KafkaSettings
    # The partition count of `audit`, which the changelog shares.
    partitions: int


class Report(Struct, frozen=True):
    # False while the worker joins the group or reads the changelog.
    counting: bool = False
    # The events read since the last report, by result.
    events: dict[str, int] = {}
    # Events in its partitions that it has yet to count.
    lag: int = 0
    warning: str = ""
