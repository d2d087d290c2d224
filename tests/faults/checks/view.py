"""What one moment of the log means: who takes up room and quota, and who is pending."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from tests.faults.checks.quota import Quotas


class Occupant(NamedTuple):
    """A pod that is on a node or placed there, or a slot that no pod has taken."""

    id: object
    node: str
    shape: dict
    # It is being evicted.
    leaving: bool = False
    # Its room is a reservation, which waits for victims to leave.
    reserved: bool = False


class PendingWorkload(NamedTuple):
    id: str
    name: str
    shape: dict
    count: int = 1
    # The fewest pods that it can start with.
    least: int = 1
    queue: str = ""
    # Lower goes first.
    order_key: tuple = ()


def is_over(pod):
    return pod.get("phase") in ("Succeeded", "Failed") or (pod["shape"].get("terminating") and "node" not in pod)


def is_reservation(admission):
    return "waitsForWorkloads" in admission or "waitsForPods" in admission


def priority(shape):
    return shape.get("priority", 0)


def usage(admissions):
    """Millicores by ClusterQueue and flavor."""
    used = Counter()
    for admission in admissions:
        for grant in admission["grants"]:
            used[admission["clusterQueue"], grant["flavors"]["cpu"]] += grant["count"] * grant["charge"]["cpu"]
    return used


class View:
    def __init__(self, facts):
        self.facts = facts = defaultdict(dict, {tag: dict(table) for tag, table in facts.items()})
        self.nodes, self.pods, self.jobs = facts["node"], facts["pod"], facts["job"]
        self.placements, self.admissions, self.evictions = facts["placement"], facts["admission"], facts["eviction"]

    def without(self, ids):
        """As if these had not been placed or admitted."""
        view = View(self.facts)
        for id in ids:
            view.placements.pop(id, None)
            view.admissions.pop(id, None)
        return view

    def workload_of(self, pod):
        """None for a pod in no queue."""
        if (owner := pod.get("controller")) in self.jobs or owner in self.admissions:
            return owner
        if group := pod.get("terms", {}).get("group"):
            return f"group/{pod['shape']['namespace']}/{group}"
        return pod["id"] if "localQueue" in pod["shape"] else None

    def node_of(self, pod):
        if pod.get("phase") not in ("Succeeded", "Failed"):
            return pod.get("node") or self.placements.get(pod["id"], {}).get("node")
        return None

    def attempt(self, id):
        return self.facts["attempt"].get(id, {"number": 0})

    def queue(self, name):
        return self.facts["cluster-queue"].get(name, {"spec": {"stopPolicy": "missing"}})["spec"]

    def policy(self, queue, point):
        return self.queue(queue).get("policies", {}).get(point)

    def is_filtered_out(self, id, queue):
        """By MaxRunningPerLabel, which lets each team run one Job in the queue."""
        if not (self.policy(queue, "admissionFilters") and id in self.jobs):
            return False
        others = (other for other, each in self.admissions.items() if other != id and each["clusterQueue"] == queue)
        return any(
            self.jobs[id]["labels"]["team"] == self.jobs[job]["labels"]["team"] for job in others if job in self.jobs
        )

    def running(self, workload):
        return [p for p in self.members[workload] if p.get("phase") == "Running" and not p["shape"].get("terminating")]

    @cached_property
    def quotas(self):
        return Quotas(*({id: f["spec"] for id, f in self.facts[tag].items()} for tag in ("cluster-queue", "cohort")))

    @cached_property
    def members(self):
        members = defaultdict(list)
        for pod in self.pods.values():
            members[self.workload_of(pod)].append(pod)
        return members

    @cached_property
    def occupants(self):
        occupants = []
        for id, pod in self.pods.items():
            if node := self.node_of(pod):
                victims = [self.pods.get(uid) for uid in self.placements.get(id, {}).get("waitsFor", ())]
                reserved = "node" not in pod and any(victim and self.node_of(victim) == node for victim in victims)
                occupants.append(Occupant(id, node, pod["shape"], id in self.evictions, reserved))
        for id, admission in self.admissions.items():
            for slots in () if "evicted" in admission else admission.get("slots", ()):
                taken = Counter(map(self.node_of, self.members[id]))
                for node, count in (Counter(slots["nodes"]) - taken).items():
                    occupants += [
                        Occupant((id, node, i), node, slots["shape"], reserved=is_reservation(admission))
                        for i in range(count)
                    ]
        return occupants

    @cached_property
    def pending(self):
        """By id, those that could be started and are not backing off."""
        found = [
            PendingWorkload(pod["id"], pod["name"], pod["shape"]) for pod in self.members[None] if self._wants_node(pod)
        ]
        for id, job in self.jobs.items():
            if job.get("suspended") and not (job.get("held") or job.get("finished")):
                least = min(job.get("terms", {}).get("minCount", job["count"]), job["count"])
                found.append(self._queued(id, job, job["count"], least))
        for id, pods in self.members.items():
            living = sorted(filter(self._wants_node, pods), key=lambda pod: (pod["created"], pod["arrival"]))
            if id and id not in self.jobs and living:
                size = living[0].get("terms", {}).get("groupSize", 1) - sum(p.get("phase") == "Succeeded" for p in pods)
                if 0 < size <= len(living):
                    found.append(self._queued(id, living[0], size, size))
        return {each.id: each for each in found if each and not self.attempt(each.id).get("notBefore")}

    def pending_in(self, queue):
        return sorted((each for each in self.pending.values() if each.queue == queue), key=lambda each: each.order_key)

    def _wants_node(self, pod):
        return not (is_over(pod) or self.node_of(pod))

    def _queued(self, id, source, count, least):
        shape, named = source["shape"], source.get("terms", {}).get("priorityClass")
        local = self.facts["local-queue"].get(f"{shape['namespace']}/{shape.get('localQueue')}")
        value = self.facts["priority-class"].get(named, {}).get("value") if named else priority(shape)
        if id in self.admissions or any(map(self.node_of, self.members.get(id, ()))) or not local or value is None:
            return None
        queue, since = local["spec"]["clusterQueue"], self.attempt(id).get("queuedAt", source["created"])
        order = self.policy(queue, "queueOrder") or {}
        key = {"SortKeys": count, "Ageing": since - 5 * value}.get(order.get("name"), -value)
        return PendingWorkload(id, source["name"], shape, count, least, queue, (key, since, source["arrival"]))
