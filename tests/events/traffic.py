"""Records as any Kafka client sees them, and their check against what schemas/ publishes."""

import asyncio
import json
from functools import cache
from pathlib import Path

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from moorage.events.topics import LAYOUTS
from tests.bus.helpers import administering

SCHEMAS = Path(__file__).parents[2] / "schemas"


class Raw(msgspec.Struct):
    # Without the prefix.
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: str | None
    headers: dict[str, str]
    value: str | None


def capture(broker, prefix):
    """All that is committed, by topic, partition and offset."""
    return asyncio.run(_capture(broker, prefix))


async def _capture(broker, prefix):
    async with administering(broker) as admin:
        topics = await admin.describe_topics([prefix + name for name in LAYOUTS])
    partitions = [TopicPartition(topic["topic"], each["partition"]) for topic in topics for each in topic["partitions"]]
    settings = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
    records = []
    async with AIOKafkaConsumer(bootstrap_servers=broker.address, **settings) as consumer:
        consumer.assign(partitions)
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                for messages in (await consumer.getmany(timeout_ms=20)).values():
                    records += [_raw(message, prefix) for message in messages]
    return sorted(records, key=lambda record: (record.topic, record.partition, record.offset))


def _raw(message, prefix):
    key, value = (None if part is None else part.decode() for part in (message.key, message.value))
    headers = {name: text.decode() for name, text in message.headers}
    topic = message.topic.removeprefix(prefix)
    return Raw(topic, message.partition, message.offset, message.timestamp, key, headers, value)


@cache
def _validators(topic):
    """For the key, the headers and the value, each found as a reader of the AsyncAPI document would find it."""
    files = {path.name: json.loads(path.read_text()) for path in SCHEMAS.glob("*.json")}
    registry = Registry().with_resources((name, DRAFT202012.create_resource(each)) for name, each in files.items())
    message = files["asyncapi.json"]["channels"][topic]["messages"]["record"]
    parts = message["bindings"]["kafka"]["key"], message["headers"], message["payload"]
    return [Draft202012Validator(part, registry=registry) for part in parts]


def validate(records):
    """Raises jsonschema's ValidationError."""
    for record in records:
        value = None if record.value is None else json.loads(record.value)
        for validator, part in zip(_validators(record.topic), (record.key, record.headers, value), strict=True):
            validator.validate(part)
