"""The topics, their settings, and their creation."""

import asyncio
import re
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from moorage.bus.kafka.clients import CONNECT_TIMEOUT, Cluster
from moorage.bus.kafka.metadata import Description, describe
from moorage.model.errors import BadInput, Unavailable

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS

# Leaves room for framing under a broker's default limit of 1 MiB.
MAX_RECORD_BYTES = 1_000_000


class Layout(NamedTuple):
    partitions: int
    settings: dict[str, object]


_COMPACTED = {
    "cleanup.policy": "compact",
    "min.compaction.lag.ms": HOUR_MS,
    "delete.retention.ms": 24 * HOUR_MS,
    # The open segment is never compacted, and every restart replays it.
    "segment.ms": HOUR_MS,
    "segment.bytes": 128 * 2**20,
}
_BRIEF = {"cleanup.policy": "delete", "retention.ms": 5 * MINUTE_MS, "segment.ms": 5 * MINUTE_MS}

LAYOUTS = {
    "state": Layout(1, _COMPACTED),
    "nominations": Layout(1, _BRIEF),
    "requests": Layout(12, _BRIEF),
    "proposals": Layout(1, _BRIEF),
}


async def prepare_topics(cluster: Cluster) -> dict[str, int]:
    """Creates those that are missing, checks `state`, and returns how many partitions each has."""
    if not re.fullmatch(r"[A-Za-z0-9._-]{0,200}", cluster.prefix):
        raise BadInput(f"the topic prefix {cluster.prefix!r} must be at most 200 letters, digits, '.', '_' or '-'")
    async with cluster.admin() as admin, cluster.within(CONNECT_TIMEOUT):
        partitions = {name: (await _ensure(cluster, admin, name)).partitions for name in LAYOUTS}
        state = cluster.prefix + "state"
        policy = await setting(admin, state, "cleanup.policy")
    if partitions["state"] != 1:
        raise BadInput(f"the topic {state} has {partitions['state']} partitions, but must have one to keep its order")
    if policy != "compact":
        raise BadInput(f"the topic {state} has cleanup.policy={policy}, but must have compact, or facts would expire")
    return partitions


async def setting(admin: AIOKafkaAdminClient, topic: str, name: str) -> str:
    while True:
        [answer] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {name: None})])
        [(error, message, _, _, entries)] = answer.resources
        if not error:
            return str(entries[0][1])
        if error != UnknownTopicOrPartitionError.errno:
            raise for_code(error)(message)
        # Not every broker has heard of a new topic yet.
        await asyncio.sleep(0.05)


async def _ensure(cluster: Cluster, admin: AIOKafkaAdminClient, name: str) -> Description:
    topic = cluster.prefix + name
    while (found := await describe(admin, topic)) is None:
        brokers = len((await admin.describe_cluster())["brokers"])
        replicas, in_sync = (3, 2) if brokers >= 3 else (1, 1)
        partitions, settings = LAYOUTS[name]
        configs = {key: str(value) for key, value in {**settings, "min.insync.replicas": in_sync}.items()}
        answer = await admin.create_topics([NewTopic(topic, partitions, replicas, topic_configs=configs)])
        [(_, error, message)] = answer.topic_errors
        if error == TopicAlreadyExistsError.errno:
            # Another process won the race, or this broker has yet to hear of it.
            await asyncio.sleep(0.02)
        elif error:
            why = message or for_code(error).__name__
            raise Unavailable(f"the Kafka broker at {cluster.servers} refuses to create the topic {topic}: {why}")
    return found
