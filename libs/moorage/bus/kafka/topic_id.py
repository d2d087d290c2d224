"""Asks for a topic's id, which alone tells a topic from one made again under its name.

The id came with version 10 of the Metadata request (Kafka 2.8), and aiokafka has only earlier versions.
"""

from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

_TEXT = CompactString("utf-8")
_ID = ("id", Schema(("high", Int64), ("low", Int64)))
_TAGS = ("tags", TaggedFields)
_PARTITIONS = CompactArray(
    ("error", Int16),
    ("index", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", CompactArray(Int32)),
    ("in_sync", CompactArray(Int32)),
    ("offline", CompactArray(Int32)),
    _TAGS,
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster", _TEXT),
        ("controller", Int32),
        (
            "topics",
            CompactArray(
                ("error", Int16),
                ("name", _TEXT),
                _ID,
                ("internal", Boolean),
                ("partitions", _PARTITIONS),
                ("operations", Int32),
                _TAGS,
            ),
        ),
        ("operations", Int32),
        _TAGS,
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(_ID, ("name", _TEXT), _TAGS)),
        ("create", Boolean),
        ("with_cluster_operations", Boolean),
        ("with_topic_operations", Boolean),
        _TAGS,
    )


class _Request(Request[_Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, question: type[_Question]) -> _Question:
        return question([((0, 0), self._topic, {})], False, False, True, {})


class Description(NamedTuple):
    id: tuple[int, int]
    partitions: int
    # A bit for each operation that the ACLs allow this client.
    operations: int


async def describe(admin: AIOKafkaAdminClient, topic: str) -> Description | None:
    """None if there is no such topic."""
    answer = await admin._send_request(_Request(topic))
    [(error, _, id, _, partitions, operations, _)] = answer.topics
    if error == UnknownTopicOrPartitionError.errno:
        return None
    if error:
        raise for_code(error)(topic)
    return Description(id, len(partitions), operations)
