"""Connecting, and the work topics, on a real broker."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer

from moorage.bus.kafka import KafkaBus
from moorage.bus.kafka.topics import setting
from moorage.model.errors import BadInput, Unavailable
from tests.bus.helpers import administering, create_topic, noise, nominations, receiving, requests, until
from tests.rig.process import free_port


async def connect(servers, prefix):
    async with KafkaBus(servers, prefix).connect():
        pass


async def test_services_may_race_to_create_the_topics(kafka, prefix, tidy):
    await asyncio.gather(*(connect(kafka.address, prefix) for _ in range(6)))
    async with administering(kafka) as admin:
        topics = [topic for topic in await admin.describe_topics() if topic["topic"].startswith(prefix)]
        assert await setting(admin, prefix + "state", "cleanup.policy") == "compact"
        assert await setting(admin, prefix + "state", "delete.retention.ms") == "86400000"
        assert await setting(admin, prefix + "requests", "retention.ms") == "300000"
    partitions = {topic["topic"].removeprefix(prefix): len(topic["partitions"]) for topic in topics}
    assert partitions == {"state": 1, "nominations": 1, "requests": 12, "proposals": 1}


@pytest.mark.parametrize(
    ("policy", "partitions", "message"),
    [("compact", 2, "2 partitions"), ("delete", 1, "policy=delete"), ("compact,delete", 1, "policy=compact,delete")],
)
async def test_a_state_topic_that_would_lose_order_or_facts_is_refused(kafka, prefix, policy, partitions, message):
    await create_topic(kafka, prefix + "state", {"cleanup.policy": policy}, partitions)
    with pytest.raises(BadInput, match=f"{prefix}state has .*{message}"):
        await connect(kafka.address, prefix)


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
        KafkaBus(servers, "p.")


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
                await producer.send_and_wait(prefix + "nominations", value, b"key")
        await kafka_bus.send("nominations", nominations("fine"))
        await until(lambda: items)
    assert [item.workload for item in items] == ["fine"]
    [message] = caplog.messages
    assert f"{prefix}nominations, partition 0, offset 0" in message
