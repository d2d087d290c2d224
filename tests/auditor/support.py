"""Logs as lists of (offset, time, record), the events and totals that they make, and a plain Kafka client."""

from datetime import date
from fractions import Fraction

from aiokafka import AIOKafkaConsumer, TopicPartition

from moorage.accountant.billing import Books, decode_row
from moorage.accountant.statement import statement
from moorage.auditor.translation import Fold, Translator
from moorage.config.settings import Settings
from moorage.events.usage import Position

START = Position(log="l", audit="a", era=1)


def folded(log):
    fold = Fold(Settings().policies)
    for offset, _, record in log:
        fold.apply(offset, record)
    return fold


def translated(log, translator=None):
    translator = translator or Translator(folded([]), START)
    return [event for entry in log for event in translator.read(*entry)]


def name_of(event):
    return type(event).__name__.lower()


def counted(events, table=None):
    table = {} if table is None else table
    books = Books(table, 0)
    for offset, event in enumerate(events):
        books.count(offset, event)
    return table


def billed(table, by=("cluster_queue",), now=0, first=date.min, last=date.max):
    """Core-hours and cost, by the fields joined with /. `now` is in seconds."""
    lines = statement(map(decode_row, table.values()), by, first, last, int(now * 1000))
    return {"/".join(line.names): (line.hours.get("cpu", Fraction()), line.cost) for line in lines}


async def raw_records(kafka, topic):
    """Aborted ones too."""
    async with AIOKafkaConsumer(topic, bootstrap_servers=kafka.address, auto_offset_reset="earliest") as consumer:
        partitions = [TopicPartition(topic, index) for index in consumer.partitions_for_topic(topic)]
        ends, records = await consumer.end_offsets(partitions), []
        for partition, end in ends.items():
            while await consumer.position(partition) < end:
                records += (await consumer.getmany(partition, timeout_ms=100)).get(partition, [])
        return records
