"""What the benchmark `commands` reads: manifests, and the history that a simulation of them leaves on Kafka."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from random import Random

from msgspec.structs import replace

from moorage.bus.kafka import Cluster
from moorage.bus.kafka.changelog import open_changelog
from moorage.bus.kafka.publisher import open_publisher
from moorage.events.records import Epoch, Synced
from moorage.query.snapshot import Snapshot
from moorage.simulator.assembly import DEFAULT_START
from tests.auditor.support import START, counted, folded, translated
from tests.benchmarks.clusters import node_manifest, unique_pod
from tests.benchmarks.logs import log_of, records_of
from tests.console.support import LIMIT, SETTINGS, USER
from tests.query.support import stamp
from tests.simulator.support import GPU, flavor, job, logged, manifest, node, pod, queues

# What each team has.
RACK, SERVERS, JOBS = 25, 100, 250
HOURS = 6


def different_pods(pods, nodes):
    return [*map(node_manifest, range(nodes)), *(unique_pod(f"pod-{index}", index) for index in range(pods))]


def campus(teams):
    """Each team's Jobs ask for several times its quota. They differ in size, limit and labels, as real ones do."""
    random, objects = Random(1), [flavor("gpu", costPerHour={GPU: "2"})]
    for index in range(teams):
        team, names = f"team-{index}", [f"node-{index}-{each}" for each in range(RACK)]
        objects += [manifest("v1", "Namespace", team), *(node(name, 96, "1Ti", gpus=8) for name in names)]
        quota = {"gpu": {"cpu": 2000, GPU: 8 * RACK}}
        objects += queues(team, quota, namespace=team, cohortName=f"cohort-{index // 4}")
        objects += (pod(f"server-{each}", on=names[each % RACK], namespace=team) for each in range(SERVERS))
        for each in range(JOBS):
            gpus, hours = random.choice((1, 2, 4, 8)), random.randint(2, 9)
            labels = {USER: f"user-{random.randrange(50)}", LIMIT: str(3600 * (hours + random.randint(1, 3)))}
            own = {"spec": {"suspend": True}, "template": {"schedulerName": "moorage"}, "runtime": f"{hours}h"}
            cpu = gpus * random.randint(4, 8)
            objects.append(job(f"run-{each}", team, cpu=cpu, gpus=gpus, namespace=team, labels=labels, **own))
    for each in objects:
        if each["kind"] == "Node":
            each["status"]["capacity"] = each["status"]["allocatable"]
    return objects


def for_kueue(objects):
    text = json.dumps([each for each in objects if each["kind"] != "ResourceFlavor"])
    text = text.replace("moorage.dev/v1", "kueue.x-k8s.io/v1beta2")
    for label in "queue-name", "max-exec-time-seconds":
        text = text.replace(f"moorage.dev/{label}", f"kueue.x-k8s.io/{label}")
    return json.loads(text)


def blocked_queues(count):
    """A running pod has half of each queue's quota and node, and the first Job that waits needs all."""
    objects = [flavor("f")]
    for index in range(count):
        name, limit = f"q{index}", {LIMIT: str(3600 + index)}
        objects += [node(f"node-{index}", 8), *queues(name, {"f": {"cpu": 8}}, queueingStrategy="Backfill")]
        meta = {"uid": name, "annotations": stamp(name, 4, queue=name, at=DEFAULT_START.timestamp())}
        objects.append(pod(f"runs-{index}", 4, on=f"node-{index}", queue=name, labels=limit, meta=meta))
        objects += (job(f"waits-{index}-{cpu}", name, cpu=cpu, labels=limit) for cpu in (8, 6, 2))
    return objects


class History:
    """The State, the events and the accountant's table after a simulation of `campus` that has just ended."""

    def __init__(self, teams):
        objects, start = campus(teams), datetime.now(UTC) - timedelta(hours=HOURS)
        # A simulation starts at the latest date in its input.
        objects[0]["metadata"]["creationTimestamp"] = f"{start:%Y-%m-%dT%H:%M:%SZ}"
        entries = logged(objects, until=f"{HOURS}h")
        log = [(offset, int(start.timestamp()) + at, record) for offset, at, record in entries]
        self.state, self.events = folded(log).state, translated(log)
        self.table = counted(self.events)
        self.state.end_replay()

    def snapshot(self):
        return Snapshot(self.state, [], SETTINGS, None, datetime.now(UTC).timestamp(), whole=True)

    def write_to(self, broker):
        asyncio.run(self._write(broker))

    async def _write(self, broker):
        facts = [each for each in records_of(self.state) if not isinstance(each.fact, Epoch | Synced)]
        cluster = Cluster(broker.address, "moorage.")
        async with log_of(broker, cluster.prefix, facts) as (_, _, offset), open_publisher(cluster) as publisher:
            for event in self.events:
                await publisher.send(event)
            await publisher.save(replace(START, offset=offset))
        async with open_changelog(cluster, 0) as changelog:
            # A reader takes rows only once their mark has followed them.
            await changelog.commit(dict(sorted(self.table.items(), key=lambda row: row[0].endswith(b"/mark"))))
