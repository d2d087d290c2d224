"""A recorded log: every record of every topic, and the Kubernetes objects as they stood at its end."""

import gzip
import json
from pathlib import Path

import msgspec

from moorage.events.codec import FACTS
from moorage.events.topics import LAYOUTS
from tests.events.traffic import Raw


class Recording(msgspec.Struct):
    records: list[Raw]
    objects: list[dict]

    def on(self, topic):
        return [record for record in self.records if record.topic == topic]

    def missing(self):
        """The topics and the kinds of fact that it has no example of. Each kind of work has a topic of its own."""
        facts = {json.loads(record.value)["type"] for record in self.on("state") if record.value}
        return sorted((set(LAYOUTS) - {record.topic for record in self.records}) | (set(FACTS) - facts))


def path_of(version):
    return Path(__file__).with_name("logs") / f"format-{version}.json.gz"


def save(recording, version):
    path_of(version).parent.mkdir(exist_ok=True)
    path_of(version).write_bytes(gzip.compress(msgspec.json.encode(recording), mtime=0))


def load(version):
    return msgspec.json.decode(gzip.decompress(path_of(version).read_bytes()), type=Recording)
