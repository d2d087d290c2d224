"""Keeps a Kubernetes cluster off the topics of another. Kafka's order settles a race: the first record wins."""

import secrets

import msgspec
from aiokafka import TopicPartition

from moorage.bus.kafka.clients import PATIENCE, Cluster
from moorage.events.codec import FORMAT_HEADERS, check_format
from moorage.events.topics import OWNER_TOPIC, Ownership
from moorage.model.errors import BadInput


async def check_owner(cluster: Cluster, uid: str) -> None:
    """Takes the topics if they are nobody's. Raises `BadInput` if they are another cluster's."""
    topic = cluster.prefix + OWNER_TOPIC
    partition = TopicPartition(topic, 0)
    async with cluster.consumer(partition, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer:
        consumer.pause(partition)
        async with cluster.within(PATIENCE):
            if await consumer.beginning_offsets([partition]) == await consumer.end_offsets([partition]):
                async with cluster.producer(acks="all") as producer:
                    # No two keys are alike, so compaction never changes which record is first.
                    key, value = secrets.token_hex(8).encode(), msgspec.json.encode(Ownership(uid))
                    await producer.send_and_wait(topic, value, key, partition=0, headers=list(FORMAT_HEADERS))
            consumer.resume(partition)
            first = await consumer.getone()
    try:
        check_format(first.headers)
        owner = msgspec.json.decode(first.value or b"", type=Ownership).cluster
    except ValueError as error:
        raise BadInput(
            f"cannot tell which cluster the topics belong to: {topic} at offset {first.offset}: {error}. "
            "If something else uses that topic, set another topicPrefix in the Configuration"
        ) from None
    if owner != uid:
        raise BadInput(
            f"the topics {cluster.prefix}* at {cluster.servers} belong to another Kubernetes cluster: its kube-system "
            f"namespace has the uid {owner}, and this one's has {uid}. Give this cluster a topicPrefix of its own in "
            f"the Configuration. If it replaces that cluster, stop Moorage there and delete the topic {topic}"
        )
