"""Connecting, and the work topics, on a real broker."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer

from moorage.bus.kafka import Cluster, Tenant
from moorage.bus.kafka.aiokafka_internals import topic_setting
from moorage.bus.kafka.topics import prepare_topics
from moorage.events.codec import FORMAT_HEADERS, encode_batch
from moorage.events.topics import LAYOUTS, LIVENESS_TOPIC
from moorage.model.errors import BadInput, Unavailable
from moorage.model.kafka import KafkaSettings
from tests.bus.helpers import administering, create_topic, delete_topic, noise, nominations, receiving, requests, until
from tests.rig.process import free_port

CHANGELOG = "accountant-usage-changelog"


async def connect(servers, prefix, uid=None, **settings):
    cluster = Cluster(servers, prefix, KafkaSettings(**settings))
    cluster.tenant = uid and Tenant(uid, ("binder", "scorer"))
    return await prepare_topics(cluster)


async def topics_under(kafka, prefix):
    async with administering(kafka) as admin:
        return {topic.removeprefix(prefix) for topic in await admin.list_topics() if topic.startswith(prefix)}


async def premade(kafka, topic, settings, partitions=1):
    await create_topic(kafka, topic, settings, partitions)
    async with administering(kafka) as admin:
        # This waits until the broker knows the topic.
        await topic_setting(admin, topic, "cleanup.policy")


async def test_services_may_race_to_create_the_topics(kafka, prefix, tidy):
    await asyncio.gather(*(connect(kafka.address, prefix) for _ in range(6)))
    async with administering(kafka) as admin:
        topics = [topic for topic in await admin.describe_topics() if topic["topic"].startswith(prefix)]
        assert await topic_setting(admin, prefix + "state", "cleanup.policy") == "compact"
        assert await topic_setting(admin, prefix + "state", "delete.retention.ms") == "86400000"
        assert await topic_setting(admin, prefix + "requests", "retention.ms") == "300000"
        assert await topic_setting(admin, prefix + "audit", "retention.ms") == str(90 * 86_400_000)
    partitions = {topic["topic"].removeprefix(prefix): len(topic["partitions"]) for topic in topics}
    assert partitions == dict.fromkeys(LAYOUTS.keys() - {LIVENESS_TOPIC}, 1) | {
        "requests": 12,
        "audit": 12,
        CHANGELOG: 12,
    }


async def test_topics_are_made_as_configured(kafka, prefix):
    found = await connect(kafka.address, prefix, request_partitions=2, audit_partitions=3, audit_retention="forever")
    assert (found["requests"], found["audit"], found[CHANGELOG]) == (2, 3, 3)
    async with administering(kafka) as admin:
        assert await topic_setting(admin, prefix + "audit", "retention.ms") == "-1"


async def test_more_replicas_than_brokers_are_refused_in_the_brokers_words(kafka, prefix):
    with pytest.raises(Unavailable, match=r"refuses to create the topic .*replication factor of 3"):
        await connect(kafka.address, prefix, replication_factor=3)


@pytest.mark.parametrize(
    ("name", "policy", "partitions", "message"),
    [
        ("state", "compact", 2, "2 partitions, but must have 1"),
        ("state", "delete", 1, "policy=delete"),
        ("state", "compact,delete", 1, "policy=compact,delete"),
        ("owner", "delete", 1, "policy=delete"),
        ("nominations", "delete", 2, "2 partitions"),
        ("proposals", "compact", 1, "policy=compact"),
        ("requests", "delete", 1, "1 partition, but must have 2, as kafka.requestPartitions says"),
        ("audit", "compact", 1, "policy=compact"),
        ("auditor-position", "compact", 2, "2 partitions"),
        (CHANGELOG, "delete", 1, "policy=delete"),
    ],
)
async def test_a_wrong_topic_is_refused_before_anything_is_made(kafka, prefix, name, policy, partitions, message):
    await premade(kafka, prefix + name, {"cleanup.policy": policy}, partitions)
    with pytest.raises(BadInput, match=f"{prefix}{name} has .*{message}"):
        await connect(kafka.address, prefix, "a", request_partitions=2)
    assert await topics_under(kafka, prefix) == {name}


async def test_the_accountants_table_must_be_partitioned_like_audit(kafka, prefix):
    await premade(kafka, prefix + "audit", {}, 2)
    await premade(kafka, prefix + CHANGELOG, {"cleanup.policy": "compact"}, 1)
    with pytest.raises(BadInput, match="must have 2, like the audit topic"):
        await connect(kafka.address, prefix)
    await delete_topic(kafka, prefix + CHANGELOG)
    assert (await connect(kafka.address, prefix, request_partitions=1))[CHANGELOG] == 2


async def test_of_clusters_that_race_for_fresh_topics_one_gets_them_until_it_is_replaced(kafka, prefix, tidy):
    async def wins(uid):
        try:
            return await connect(kafka.address, prefix, uid, request_partitions=1, audit_partitions=1)
        except BadInput as error:
            refusals.append(str(error))

    uids, refusals = "abcabc", []
    first, second = [uid for uid, won in zip(uids, await asyncio.gather(*map(wins, uids)), strict=True) if won]
    assert first == second
    assert [f"has the uid {first}," in text and f"topic {prefix}owner" in text for text in refusals] == [True] * 4

    await delete_topic(kafka, prefix + "owner")
    assert await wins("replacement")
    assert not await wins(first)


async def test_an_owner_topic_that_holds_something_else_is_refused(kafka, prefix):
    await premade(kafka, prefix + "owner", {"cleanup.policy": "compact"})
    async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
        await producer.send_and_wait(prefix + "owner", b"somebody else's", b"key")
    with pytest.raises(BadInput, match="cannot tell which cluster"):
        await connect(kafka.address, prefix, "a")


async def test_an_unreachable_broker_is_named_with_the_cause_and_nothing_else_is_said(tidy, caplog):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unavailable) as failure:
        await connect(address, "p.")
    assert str(failure.value) == f"cannot reach the Kafka broker at {address}: Connection refused"
    assert caplog.text == ""


async def test_one_reachable_address_is_enough(kafka, prefix, tidy):
    await connect(f"127.0.0.1:{free_port()},{kafka.address}", prefix)
    async with administering(kafka) as admin:
        assert prefix + "state" in await admin.list_topics()


@pytest.mark.parametrize("servers", ["", "127.0.0.1:port", "127.0.0.1:99999", "127.0.0.1:1,"])
def test_a_malformed_address_is_refused(servers):
    with pytest.raises(BadInput, match="is not HOST:PORT"):
        Cluster(servers, "p.")


async def test_a_prefix_that_kafka_would_refuse_is_named(kafka):
    with pytest.raises(BadInput, match="prefix 'my team/'"):
        await connect(kafka.address, "my team/")


async def test_requests_sent_before_the_first_scorer_joins_reach_it_and_not_its_successor(kafka_bus):
    await kafka_bus.send("requests", requests("early", "abc"))
    async with receiving(kafka_bus, "requests") as first:
        await until(lambda: len(first) == 3)
    await kafka_bus.send("requests", requests("between", "abc"))
    async with receiving(kafka_bus, "requests") as second:
        await until(lambda: len(second) >= 3)
    assert [item.workload for item in first + second] == ["early"] * 3 + ["between"] * 3


async def test_a_batch_too_large_for_one_record_is_split(kafka_bus, caplog):
    names = [f"{n}-{noise(100_000)}" for n in range(30)]
    await kafka_bus.send("nominations", nominations(*names[:9], noise(1_100_000), *names[9:]))
    async with receiving(kafka_bus, "nominations") as items:
        await until(lambda: len(items) == len(names))
    assert [item.workload for item in items] == names
    assert "one item takes 1,100," in caplog.text


async def test_garbage_on_a_work_topic_is_skipped_and_logged_once(kafka, prefix, kafka_bus, caplog):
    async with receiving(kafka_bus, "nominations") as items:
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
            for value in [b"\xff", None, b"[]", b'{"epoch":"e","items":[{}]}', b'{"epoch":"\xff"}']:
                await producer.send_and_wait(prefix + "nominations", value, b"key", headers=list(FORMAT_HEADERS))
            for headers in [[], [("format", b"99")]]:
                await producer.send_and_wait(prefix + "nominations", encode_batch(nominations("no")), headers=headers)
        await kafka_bus.send("nominations", nominations("fine"))
        await until(lambda: items)
    assert [item.workload for item in items] == ["fine"]
    [message] = caplog.messages
    assert f"{prefix}nominations, partition 0, offset 0" in message
