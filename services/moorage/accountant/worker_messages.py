"""What the accountant and its Faust worker say to each other, as lines of JSON."""

from moorage.model.kafka import KafkaSettings
from moorage.model.meta import Struct


class Orders(Struct, frozen=True):
    servers: str
    prefix: str
    kafka: KafkaSettings
    # Of `audit`, and so of the changelog.
    partitions: int


class Report(Struct, frozen=True):
    # False while it joins the group or reads the changelog.
    counting: bool = False
    # Since the last report, by result.
    events: dict[str, int] = {}
    # Events in its partitions that it has yet to count.
    lag: int = 0
    warning: str = ""
