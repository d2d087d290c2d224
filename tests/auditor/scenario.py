"""A history made on a real API server and real Kafka, with borrowing, preemption and crashes.

Queues a and b each have 2 cores of the flavor `reserved`, which costs 2 and later 3. Queue a has quota in `spot` too,
which costs 0.5, but the one spot node has a single core.
"""

import asyncio
import json
import os
import signal
from pathlib import Path

from tests.bus.helpers import namespace, open_transaction
from tests.live.objects import manifest, node
from tests.live.team import POOL, Team, pod_spec
from tests.query.support import moorage
from tests.rig.checks import QUEUE_LABEL
from tests.rig.moorage import SERVICES

# In whatever a user may write that does not bear on scheduling.
PLANTED = "planted-s3cret"
ABORTED = "never-committed"


def metadata(name, **labels):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": f'{{"x": "{PLANTED}"}}', "note": PLANTED}
    return {"name": name, "labels": labels, "annotations": annotations}


def planted_spec(cpu):
    spec = pod_spec(cpu, schedulerName="moorage", volumes=[{"name": "v", "secret": {"secretName": PLANTED}}])
    secrets = {"command": [PLANTED], "args": [PLANTED], "env": [{"name": "TOKEN", "value": PLANTED}]}
    return spec | {"containers": [spec["containers"][0] | secrets]}


def planted(obj):
    return obj | {"metadata": metadata(obj["metadata"]["name"], **obj["metadata"]["labels"])}


class Commands:
    """Runs the commands that read the bus."""

    def __init__(self, kafka, prefix, folder):
        self.kafka, self.prefix = kafka, prefix
        config = folder / "config.json"
        config.write_text(json.dumps({"apiVersion": "moorage.dev/v1", "kind": "Configuration", "topicPrefix": prefix}))
        self._options = f"--bus=kafka://{kafka.address}", f"--config={config}"

    def moorage(self, *arguments):
        return moorage(*arguments, *self._options)

    def events(self, *arguments):
        return [json.loads(line) for line in self.moorage("audit", "-o", "json", *arguments).stdout.splitlines()]

    def usage(self, *arguments):
        return json.loads(self.moorage("usage", "--from=2d", "-o", "json", *arguments).stdout)


class Scenario(Commands):
    def play(self, cluster):
        self.cluster, on_kafka = cluster, {"kafka": self.kafka.address, "prefix": self.prefix}
        cluster.install_crds()
        _, auditor, accountant = cluster.start(SERVICES, ["auditor"], ["accountant"], **on_kafka)
        cluster.plane.start_controllers("job")
        a, b = self._set_up()

        # It passes over spot, and borrows all that b has.
        self._submit(a, "train", pods=2)
        a.wait_running("train")
        accountant.wait_deciding()
        self._wait_counted(lambda: self.usage()["usage"])

        auditor.kill()
        cluster.api.delete("Lease", "moorage-auditor", "kube-system")
        self._submit(b, "urgent", pods=1)
        a.wait_waiting("train", "quota")
        b.wait_running("urgent")
        asyncio.run(self._abort_a_transaction())
        cluster.start(["auditor"], **on_kafka)
        self.waiting = json.loads(self.moorage("explain", "job/train", "-n", "a", "-o", "json").stdout)
        self.queues = json.loads(self.moorage("get", "queues", "-o", "json").stdout)
        cluster.api.patch("ResourceFlavor", "reserved", {"spec": {"costPerHour": {"cpu": 3}}})
        cluster.wait(lambda: len(self._changes_to("reserved")) == 2, "the new price to be audited", pause=0.5)

        workers = [
            int(pid)
            for each in Path(f"/proc/{accountant.pid}/task").glob("*/children")
            for pid in each.read_text().split()
        ]
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
        accountant.kill()
        [first] = cluster.start(["accountant"], **on_kafka)
        b.finish("urgent")
        a.wait_running("train")
        a.kubelet.set_phase(a.pods("train")[0], "Succeeded")
        a.wait_status(pending=0, admitted=1, usage={"reserved": 2})
        first.wait_deciding()
        # Plain `moorage run` brings a second accountant, and a standby for each leader.
        [second] = cluster.start(history=True, **on_kafka)
        self.accountants = first, second
        a.finish("train")
        a.api.delete("Job", "train", "a")
        a.create(planted(manifest("v1", "Pod", "notebook", {QUEUE_LABEL: "a"}, spec=planted_spec(1))))
        expected = {"auditor": "standing by", "accountant": "deciding"}
        cluster.wait(lambda: expected.items() <= second.status().items(), "the second accountant", pause=0.3)
        self._wait_counted(lambda: self.events("pod/notebook", "-n", "a", "--type=bound"))

    def _set_up(self):
        cluster = self.cluster
        for name, cpu, price in (("spot", 1, "500m"), ("reserved", 4, 2)):
            spec = {"nodeLabels": {POOL: name}, "costPerHour": {"cpu": price}}
            flavor = manifest("moorage.dev/v1", "ResourceFlavor", name, spec=spec)
            cluster.create(planted(flavor), planted(node(name, cpu, {POOL: name})))
        container = {"name": "main", "env": [{"name": "TOKEN", "value": PLANTED}]}
        spec = {"podSpec": {"containers": [container]}, "percentageOfNodesToScore": 50}
        cluster.create(planted(manifest("moorage.dev/v1", "PlacementProfile", "tokens", spec=spec)))
        a, b = Team(cluster, "a"), Team(cluster, "b")
        a.add_queues({"spot": 4, "reserved": 2}, cohortName="all")
        b.add_queues({"reserved": 2}, cohortName="all", preemption={"reclaimWithinCohort": "Any"})
        a.wait_active()
        b.wait_active()
        return a, b

    def _submit(self, team, name, pods):
        template = {"metadata": metadata(""), "spec": planted_spec(2)}
        spec = {"suspend": True, "parallelism": pods, "completions": pods, "template": template}
        team.create(planted(manifest("batch/v1", "Job", name, {QUEUE_LABEL: team.name}, spec=spec)))

    def _changes_to(self, flavor):
        return [each for each in self.events("--type=changed") if each["subject"] == f"resourceflavor/{flavor}"]

    def _wait_counted(self, condition):
        self.cluster.wait(condition, "the events to be published", pause=0.5)
        self.cluster.wait(lambda: not any(self.usage()["behind"].values()), "all to be counted", pause=0.5)

    async def _abort_a_transaction(self):
        async with open_transaction(self.kafka, self.prefix, "bystander", namespace(ABORTED)) as producer:
            await producer.abort_transaction()
