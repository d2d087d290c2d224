"""What an operator, or an accident, does to topics behind Moorage's back."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.coordination import FindCoordinatorRequest


class Topics:
    """Those under one prefix, which names leave out. Each call blocks, and has a client of its own."""

    def __init__(self, kafka: str, prefix: str) -> None:
        self._servers = kafka
        self._prefix = prefix

    def names(self) -> list[str]:
        topics = self._administer(lambda admin: admin.list_topics())
        return [topic.removeprefix(self._prefix) for topic in topics if topic.startswith(self._prefix)]

    def partitions(self, name: str) -> list[dict]:
        """Each with its "leader" and its "isr"."""
        return self._administer(lambda admin: admin.describe_topics([self._prefix + name]))[0]["partitions"]

    def coordinator(self, name: str, *, of_group: bool = False) -> int:
        """The node that coordinates this transactional id, or this group."""
        request = FindCoordinatorRequest(self._prefix + name, 0 if of_group else 1)
        return self._administer(lambda admin: admin._send_request(request)).coordinator_id

    def delete(self, *names: str) -> None:
        self._administer(lambda admin: admin.delete_topics([self._prefix + name for name in names]))

    def configure(self, name: str, settings: dict[str, str]) -> None:
        """Replaces all of the topic's settings."""
        resource = ConfigResource(ConfigResourceType.TOPIC, self._prefix + name, settings)
        [answer] = self._administer(lambda admin: admin.alter_configs([resource]))
        assert answer.resources[0][0] == 0, answer

    def write(self, name: str, *values: bytes | None, **headers: bytes) -> int:
        """To every partition. Returns the last offset."""

        async def write() -> int:
            topic = self._prefix + name
            async with AIOKafkaProducer(bootstrap_servers=self._servers) as producer:
                for partition in await producer.partitions_for(topic):
                    for value in values:
                        sent = await producer.send_and_wait(
                            topic, value, b"stray", partition, headers=[*headers.items()]
                        )
            return sent.offset

        return asyncio.run(write())

    def read(self, name: str) -> list[ConsumerRecord]:
        """All that the first partition holds, uncommitted records included."""

        async def read() -> list[ConsumerRecord]:
            partition, records = TopicPartition(self._prefix + name, 0), []
            consumer = AIOKafkaConsumer(bootstrap_servers=self._servers, auto_offset_reset="earliest")
            consumer.assign([partition])
            async with consumer:
                end = (await consumer.end_offsets([partition]))[partition]
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(timeout_ms=100)).get(partition, ())
            return records

        return asyncio.run(read())

    def _administer(self, call):
        async def administer():
            admin = AIOKafkaAdminClient(bootstrap_servers=self._servers)
            try:
                await admin.start()
                return await call(admin)
            finally:
                await admin.close()

        return asyncio.run(administer())
