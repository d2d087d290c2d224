"""Creates missing topics, checks their settings, and checks that they belong to this Kubernetes cluster."""

import asyncio
import logging
import secrets
from collections.abc import Mapping, Sequence

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import (
    InvalidConfigurationError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)
from msgspec.structs import replace

from moorage.bus.kafka.acls import least_acls, missing_rights
from moorage.bus.kafka.aiokafka_internals import describe, topic_setting
from moorage.bus.kafka.clients import CONNECT_TIMEOUT, PATIENCE, Cluster
from moorage.events.codec import FORMAT_HEADERS, check_format
from moorage.events.topics import LAYOUTS, OWNER_TOPIC, Ownership
from moorage.events.usage import CHANGELOG_TOPIC
from moorage.model.errors import BadInput, Unavailable
from moorage.model.kafka import KafkaSettings, topic_prefix_fault
from moorage.model.meta import Struct

log = logging.getLogger(__name__)

# Leaves room for framing under a broker's default limit of 1 MiB.
MAX_RECORD_BYTES = 1_000_000
# The default replication factor, if there are at least this many brokers.
REPLICAS = 3
_BAD_SETTINGS = (InvalidConfigurationError.errno, PolicyViolationError.errno)
_NEEDED = [name for name, layout in LAYOUTS.items() if not layout.optional]


class _Refused(Unavailable):
    """The broker works, but denies a right or will not create a topic."""


class TopicSpec(Struct, frozen=True):
    name: str
    partitions: int
    replication_factor: int
    configs: dict[str, str]


def topic_spec(name: str, prefix: str, settings: KafkaSettings, brokers: int, found: Mapping[str, int]) -> TopicSpec:
    """How to create a topic. `found` has the partition count of each topic that exists."""
    replicas = settings.replication_factor or (REPLICAS if brokers >= REPLICAS else 1)
    in_sync = settings.min_in_sync_replicas or (2 if replicas >= REPLICAS else 1)
    configs = {**LAYOUTS[name].settings, "min.insync.replicas": in_sync}
    if name == "audit":
        configs["retention.ms"] = settings.audit_retention_ms
    partitions = partitions_of(name, settings, found)
    return TopicSpec(prefix + name, partitions, replicas, {key: str(value) for key, value in configs.items()})


def partitions_of(name: str, settings: KafkaSettings, found: Mapping[str, int]) -> int:
    return _required(name, settings, found)[0] or LAYOUTS[name].partitions


def _required(name: str, settings: KafkaSettings, found: Mapping[str, int]) -> tuple[int | None, str]:
    """How many partitions a topic must have, if that is fixed, and why."""
    if name == "requests":
        return settings.request_partitions, "as kafka.requestPartitions says"
    if name not in ("audit", CHANGELOG_TOPIC):
        return 1, "to keep its order"
    if settings.audit_partitions:
        return settings.audit_partitions, "as kafka.auditPartitions says"
    return found.get("audit") or found.get(CHANGELOG_TOPIC), "like the audit topic"


async def prepare_topics(cluster: Cluster) -> dict[str, int]:
    """Returns each needed topic's partition count. Every check is made before any state or work is written."""
    return await _prepare(cluster, _NEEDED)


async def prepare_optional_topic(cluster: Cluster, name: str) -> None:
    """Raises `BadInput` if the broker is not set up for the topic, and `Unavailable` only in an outage."""
    try:
        await _prepare(cluster, [name])
    except _Refused as error:
        raise BadInput(str(error)) from None


async def _prepare(cluster: Cluster, names: Sequence[str]) -> dict[str, int]:
    if fault := topic_prefix_fault(cluster.prefix):
        raise BadInput(f"the prefix {fault}")
    async with cluster.admin() as admin:
        async with cluster.within(CONNECT_TIMEOUT):
            found = await _survey(cluster, admin, names)
            for name in found:
                await _check(cluster, admin, name, found)
        for name in names:
            if name not in found:
                async with cluster.within(PATIENCE):
                    found[name] = await _create(cluster, admin, name, found)
                    # Another process may have made it first, and differently.
                    await _check(cluster, admin, name, found)
            if name == OWNER_TOPIC and cluster.tenant:
                await _check_owner(cluster, cluster.tenant.uid)
    return found


async def _survey(cluster: Cluster, admin: AIOKafkaAdminClient, names: Sequence[str]) -> dict[str, int]:
    """The partitions of the topics that exist. Raises `_Refused` if the tenant's services lack an ACL."""
    found, allowed = {}, {}
    for name in names:
        topic = cluster.prefix + name
        try:
            if description := await describe(admin, topic):
                found[name], allowed[topic] = description.partitions, description.operations
        except TopicAuthorizationFailedError:
            allowed[topic] = 0
    services = cluster.tenant.services if cluster.tenant else ()
    partitions = partitions_of("audit", cluster.settings, found)
    every = (acl for service in services for acl in least_acls(service, cluster.prefix, partitions))
    # Groups and transactional ids are checked along with the needed topics.
    acls = (acl for acl in every if (acl.name in allowed if acl.resource_type == "Topic" else names == _NEEDED))
    if missing := await missing_rights(admin, acls, allowed):
        raise _Refused(
            f"the ACLs of the Kafka broker at {cluster.servers} do not allow {', '.join(missing)}. "
            "`moorage topics` lists what each service needs"
        )
    return found


async def _check(cluster: Cluster, admin: AIOKafkaAdminClient, name: str, found: Mapping[str, int]) -> None:
    topic = cluster.prefix + name
    required, why = _required(name, cluster.settings, found)
    if required and found[name] != required:
        raise BadInput(
            f"the topic {topic} has {found[name]} partition{'s' * (found[name] != 1)}, but must have {required}, "
            f"{why}. Make it as `moorage topics` shows, or change the Configuration"
        )
    policy, wanted = await topic_setting(admin, topic, "cleanup.policy"), LAYOUTS[name].settings["cleanup.policy"]
    if policy != wanted:
        raise BadInput(
            f"the topic {topic} has cleanup.policy={policy}, but must have {wanted}, or records would be lost. "
            "Set it as `moorage topics` shows, or use another topicPrefix"
        )


async def _create(cluster: Cluster, admin: AIOKafkaAdminClient, name: str, found: Mapping[str, int]) -> int:
    brokers = len((await admin.describe_cluster())["brokers"])
    spec = topic_spec(name, cluster.prefix, cluster.settings, brokers, found)
    while (description := await describe(admin, spec.name)) is None:
        error, message = await _request(admin, spec, spec.configs)
        if error in _BAD_SETTINGS and (refused := await _refused_settings(admin, spec, name, cluster.settings)):
            log.warning(
                "the Kafka broker at %s does not let the topic %s have %s, so its own values apply",
                *(cluster.servers, spec.name, ", ".join(f"{key}={spec.configs[key]}" for key in refused)),
            )
            spec = replace(spec, configs={key: value for key, value in spec.configs.items() if key not in refused})
        elif error == TopicAlreadyExistsError.errno:
            # Another process won the race, or this broker has yet to hear of it.
            await asyncio.sleep(0.02)
        elif error:
            why = (message or for_code(error).__name__).rstrip(".")
            raise _Refused(
                f"the Kafka broker at {cluster.servers} refuses to create the topic {spec.name}: {why}. "
                "`moorage topics` shows how to make it"
            )
    return description.partitions


async def _refused_settings(
    admin: AIOKafkaAdminClient, spec: TopicSpec, name: str, settings: KafkaSettings
) -> list[str]:
    """The settings that the broker refuses and the topic can do without. Hosted brokers fix many for every topic.

    No two of them word a refusal alike, so each setting is tried alone, in a request that creates nothing.
    """
    # Without these, records would be lost or be less safe than the Configuration asks.
    needed = {"cleanup.policy"}
    if name == "audit":
        needed.add("retention.ms")
    if settings.min_in_sync_replicas:
        needed.add("min.insync.replicas")

    async def is_refused(keys: set[str]) -> bool:
        error, _ = await _request(admin, spec, {key: spec.configs[key] for key in keys}, validate_only=True)
        return error in _BAD_SETTINGS

    if await is_refused(needed):
        return []
    return [key for key in spec.configs if key not in needed and await is_refused({*needed, key})]


async def _request(
    admin: AIOKafkaAdminClient, spec: TopicSpec, configs: dict[str, str], *, validate_only: bool = False
) -> tuple[int, str | None]:
    """Asks for the topic, and returns the broker's error code and message."""
    topic = NewTopic(spec.name, spec.partitions, spec.replication_factor, topic_configs=configs)
    [(_, error, message)] = (await admin.create_topics([topic], validate_only=validate_only)).topic_errors
    return error, message


async def _check_owner(cluster: Cluster, uid: str) -> None:
    """Records this cluster as the topics' owner if they have none. Raises `BadInput` if another cluster owns them.

    If two clusters race, both write a record, and the one that Kafka stored first wins.
    """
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
