"""Prints each eviction. Usage: python audit_consumer.py HOST:PORT [TOPIC]. It needs only aiokafka[lz4]."""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(servers: str, topic: str = "moorage.audit") -> None:
    highest: dict[int, str] = {}  # Ids rise within a partition, so one that does not is a repeat.
    async with AIOKafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest") as consumer:
        async for record in consumer:
            event = json.loads(record.value)
            if event["type"] == "dev.moorage.evicted" and event["id"] > highest.get(record.partition, ""):
                highest[record.partition] = event["id"]
                print(event["time"], event["subject"], event["data"]["message"], flush=True)


asyncio.run(main(*sys.argv[1:]))
