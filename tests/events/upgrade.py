"""`python -m tests.events.upgrade OLD` upgrades a busy cluster from the `moorage` program OLD to this one.

It follows docs/operations.md, on real Kafka and Kubernetes. It is not part of the suite, because it needs an earlier
release installed.
"""

import json
import sys
from pathlib import Path

from tests.auditor.scenario import Commands
from tests.live.cluster import Cluster
from tests.live.team import STAMP, Team, annotation
from tests.rig import reaper
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import PROGRAM
from tests.rig.process import run, stop_all
from tests.rig.webhook import install_webhook, wait_answering

STEPS = (["accountant", "webhook", "scorer", "flavor-assigner", "queue-manager"], ["auditor"], ["watcher", "binder"])


class Upgrade:
    def __init__(self, cluster, broker, old):
        self.cluster, self.old = cluster, old
        self.bus = f"--bus=kafka://{broker.address}"
        self.commands = Commands(broker, "moorage.", reaper.scratch_directory())
        self.options = {"kafka": broker.address, "configuration": {"webhook": install_webhook(cluster.plane)}}
        self.processes = {}

    def start(self, services, program):
        started = self.cluster.start(*([each] for each in services), program=program, **self.options)
        self.processes |= zip(services, started, strict=True)

    def wait_deciding(self):
        for process in self.processes.values():
            process.wait_deciding(240)
        wait_answering(self.cluster.plane)

    def fill(self):
        """With the old release: a Job has finished, three workloads fill the quota, and a Job waits."""
        cluster = self.cluster
        cluster.plane.kubectl("apply", "--server-side", "-f", "-", input=run([self.old, "crds"]))
        cluster.plane.start_controllers("job")
        self.start([service for step in STEPS for service in step], self.old)
        self.wait_deciding()
        self.team = team = Team(cluster, "research")
        team.add_flavor("owned", costPerHour={"cpu": 2})
        cluster.create(*team.nodes("owned", 2, cpu=8))
        team.add_queues({"owned": 6}, preemption={"withinClusterQueue": "LowerPriority"})
        for name, value in (("low", -1), ("high", 1)):
            meta = {"name": name}
            team.create(
                {"apiVersion": "moorage.dev/v1", "kind": "WorkloadPriorityClass", "metadata": meta, "value": value}
            )
        team.wait_active()
        team.submit("finished")
        team.wait_running("finished")
        team.finish("finished")
        for job, priority in (("running", None), ("victim", "low")):
            team.submit(job, priority_class=priority)
            team.wait_running(job)
        for member in ("group-0", "group-1"):
            team.add_member(member, "group", 2, tolerations=[{"key": "example.com/own", "operator": "Exists"}])
        team.wait_status(pending=0, admitted=3, usage={"owned": 6})
        team.submit("waiting", priority_class="low")
        team.wait_waiting("waiting", "quota")
        team.wait(lambda: [each["status"]["phase"] for each in team.pods()].count("Running") == 6, "six pods to run")
        cluster.wait(
            lambda: any("waiting" in each["subject"] for each in self.old_events()), "its audit event", pause=1
        )

    def old_events(self):
        return [json.loads(line) for line in run([self.old, "audit", "-A", "-o", "json", self.bus]).splitlines()]

    def work(self):
        """All that an eviction, a restart or a second admission would change."""
        jobs = [self.team.get("Job", name) for name in ("finished", "running", "victim", "waiting")]
        pods = [(each["metadata"]["uid"], each["spec"], each["status"]["phase"]) for each in self.team.pods()]
        ending = [each for each in self.team.pods() if "deletionTimestamp" in each["metadata"]]
        admitted = [json.loads(annotation(job, STAMP) or "{}").get("at") for job in jobs]
        return [(job["spec"], job["status"]) for job in jobs], admitted, pods, ending

    def hours(self):
        self.cluster.wait(lambda: not any(self.commands.usage()["behind"].values()), "all to be counted", pause=1)
        [row] = self.commands.usage()["usage"]
        return float(row["hours"]["cpu"])

    def play(self):
        self.fill()
        cluster, team, commands = self.cluster, self.team, self.commands
        work, events, hours = self.work(), self.old_events(), self.hours()

        cluster.install_crds()
        for step in STEPS:
            stop_all([self.processes[service] for service in step], 30)
            self.start(step, PROGRAM)
            for service in step:
                self.processes[service].wait_deciding(240)
            assert self.work() == work, step
        self.wait_deciding()
        team.stays(self.work)
        assert self.work() == work
        team.wait_status(pending=1, admitted=3, usage={"owned": 6})

        # Work that the old release admitted can finish and be preempted, and work that it queued can start.
        team.finish("running")
        team.wait_running("waiting")
        team.submit("urgent", pods=4, priority_class="high")
        team.wait_running("urgent")
        team.wait_waiting("victim", "quota")
        team.wait_status(pending=2, admitted=2, usage={"owned": 6})

        cluster.wait(lambda: len(commands.events("job/urgent", "-n", team.name, "--type=bound")) == 4, "the audit")
        later = commands.events("-A")
        assert [(each["id"], each["type"], each["time"]) for each in later[: len(events)]] == [
            (each["id"], each["type"], each["time"]) for each in events
        ]
        assert not commands.events("--type=gap")
        admitted = sorted(each["data"]["workload"]["name"] for each in commands.events("-A", "--type=admitted"))
        assert admitted == ["finished", "group", "running", "urgent", "victim", "waiting"], admitted
        arrivals = [each for each in later[len(events) :] if each["type"].endswith((".submitted", ".updated"))]
        arrived = [each["data"]["workload"]["name"] for each in arrivals if each["subject"].startswith(team.name)]
        assert arrived == ["urgent"], arrived
        assert self.hours() > hours > 0
        print(f"Upgraded. {len(events)} audit events were kept, and {len(later) - len(events)} followed them.")


if __name__ == "__main__":
    with Kafka() as broker, ControlPlane() as plane:
        cluster = Cluster(plane, reaper.scratch_directory())
        try:
            Upgrade(cluster, broker, Path(sys.argv[1])).play()
        finally:
            cluster.stop()
