"""What really happens in the cluster, as each write lands. The log may be stale or lost, and this must hold anyway."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.faults.checks.plain import (
    GROUP,
    LONGEST_GRACE,
    QUEUE,
    REPLICA,
    STAMP,
    amount,
    tenants_of,
    without_predecessors,
)
from tests.faults.checks.violation import require
from tests.oracle.quota import Tree, charged


class Bound(NamedTuple):
    """A pod as it was when Moorage bound it, with the least that it has requested since."""

    requests: Counter
    # Its workload's id and queue, or nothing.
    workload: tuple | None
    # The write was decided on a part of the log that has been lost.
    late: bool


def offered(requests):
    """Without the resources that a tenant has made up, of which the log need keep only some."""
    return {resource: each for resource, each in requests.items() if not resource.startswith("example.com/")}


def requests(pod):
    return _amounts(offered(pod["spec"]["containers"][0]["resources"]["requests"]))


def _amounts(quantities):
    return Counter({resource: amount(resource, quantity) for resource, quantity in quantities.items()})


def workload_ids(job):
    """A LeaderWorkerSet is a workload for each replica."""
    uid = job["metadata"]["uid"]
    return [f"{uid}/{each}" for each in range(job["spec"]["replicas"])] if "replicas" in job["spec"] else [uid]


def is_running(pod):
    return pod.get("status", {}).get("phase") == "Running"


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


class Api:
    def __init__(self, log):
        # By kind and uid.
        self.objects = defaultdict(dict)
        # Of every Job and pod that there has been, by uid.
        self.namespaces = {}
        # Whose write is being applied: the "binder", a "late" one from before a loss of log, or None for anybody else.
        self.writer = None
        self._log = log
        # Nodes and quota shrink under running work, so it is held to the most that each has ever had.
        self._capacity = defaultdict(Counter)
        self._queues, self._cohorts = {}, {}
        self._pools = {}
        self._bound = {}
        # The workloads that a late write started. The binder cannot know of them at once.
        self._late = set()
        # The nodes that are down or gone, and the pods that have been terminating on such a node.
        self._down, self._lost = set(), set()

    def changed(self, kind, item, gone):
        """Yields the name of what the binder did, if anything."""
        uid, name = item["metadata"]["uid"], item["metadata"]["name"]
        old = self.objects[kind].pop(uid) if gone else self.objects[kind].get(uid)
        if not gone:
            self.objects[kind][uid] = item
        if kind in ("Job", "Pod"):
            self.namespaces[uid] = item["metadata"]["namespace"]
        if kind == "Pod" and is_terminating(item) and item["spec"].get("nodeName") in self._down:
            self._lost.add(uid)
        if kind == "Pod" and (bound := self._bound.get(uid)):
            # Room that a pod has given up may be given away, so to grow again is a resize like any other.
            self._bound[uid] = bound._replace(requests=bound.requests & requests(item))
        if kind == "Node":
            self._note_health(name, gone or "conditions" in item["status"])
            self._capacity[name] |= _amounts(item["status"]["allocatable"])
            self._pools[name] = item["metadata"]["labels"]["pool"]
        elif kind == "Cohort":
            self._cohorts[name] = item.get("spec", {})
        elif kind == "ClusterQueue":
            self._queues[name] = _most_generous(item["spec"], self._queues.get(name, item["spec"]))
        elif self.writer and kind == "Job":
            yield from self._job_written(old, item)
        elif self.writer and kind == "Pod":
            yield from self._pod_written(old, item, gone)

    def _note_health(self, node, down):
        self._down = self._down | {node} if down else self._down - {node}
        for uid, pod in self.objects["Pod"].items() if down else ():
            if is_terminating(pod) and pod["spec"].get("nodeName") == node:
                self._lost.add(uid)

    def workload_of(self, pod):
        """Its id and its queue, or nothing, by what the pod says now."""
        metadata = pod["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            job = self.objects["Job"].get(owner["uid"])
            if (
                job
                and owner["kind"] == job.get("kind", "Job")
                and job["metadata"]["namespace"] == metadata["namespace"]
            ):
                replica = metadata.get("labels", {}).get(REPLICA)
                return owner["uid"] + (f"/{replica}" if replica else ""), job["metadata"]["labels"][QUEUE]
        labels = metadata.get("labels", {})
        id = f"group/{metadata['namespace']}/{labels[GROUP]}" if GROUP in labels else metadata["uid"]
        return (id, labels[QUEUE]) if QUEUE in labels else None

    def held(self):
        """By workload and queue, what real pods hold on working nodes, however they got there or have changed."""
        pods = defaultdict(list)
        for uid, pod in self._working():
            workload = self._bound[uid].workload if uid in self._bound else self.workload_of(pod)
            # A pod that names a Job which has no quota is no more than a pod in no queue.
            if workload and (
                uid in self._bound or not self.objects["Job"][workload[0].partition("/")[0]]["spec"].get("suspend")
            ):
                pods[workload].append((requests(pod), is_terminating(pod)))
        return {workload: without_predecessors(each) for workload, each in pods.items()}

    def check_limits(self):
        """At rest no queue is beyond its limits by what Moorage has bound, even if a late write did that."""
        staying = [(uid, pod) for uid, pod in self._working() if uid in self._bound and not is_terminating(pod)]
        used = self._usage(staying)
        for (queue, key), each in used.items():
            others = used - Counter({(queue, key): each})
            require(not self._tree().short(queue, {key: each}, others), "quota", f"{queue} is left beyond its limits")

    def _working(self):
        """The pods that run on working nodes. One that was lost may have been stranded, and stays so."""
        pods = self.objects["Pod"].items()
        return [
            (uid, pod)
            for uid, pod in pods
            if is_running(pod) and pod["spec"]["nodeName"] not in self._down and uid not in self._lost
        ]

    def _job_written(self, old, new):
        uid, was, now = new["metadata"]["uid"], old["spec"].get("suspend"), new["spec"].get("suspend")
        if was and not now:
            self._late = self._late | {uid} if self.writer == "late" else self._late - {uid}
            yield "Job started"
        pods = (pod for pod in self.objects["Pod"].values() if is_running(pod) and not is_terminating(pod))
        if now and not was and any((self.workload_of(pod) or "?")[0] == uid for pod in pods):
            at = json.loads(old["metadata"]["annotations"][STAMP])["at"]
            require((uid, at) in self._log.evicted, "undisturbed", f"Job {new['metadata']['name']} is suspended")
            yield "running Job suspended"

    def _pod_written(self, old, new, gone):
        uid, name = new["metadata"]["uid"], new["metadata"]["name"]
        grace = 0 if gone else new["metadata"].get("deletionGracePeriodSeconds")
        if grace != old["metadata"].get("deletionGracePeriodSeconds"):
            require(uid in self._log.evicted, "undisturbed", f"pod {name} is deleted")
            own = old["spec"].get("terminationGracePeriodSeconds", 30)
            is_owed = is_running(old) and grace < min(own, LONGEST_GRACE)
            require(not is_owed, "grace", f"pod {name} is given {grace} of its {own} seconds")
            if is_running(old) and grace < own:
                yield "grace period cut"
        elif "nodeName" in new["spec"].keys() - old["spec"].keys():
            yield "pod bound" if self.writer == "binder" else "pod bound by a lost decision"
            workload = self.workload_of(new)
            self._bound[uid] = Bound(requests(new), workload, self.writer == "late")
            if self.writer == "binder":
                self._check_binding(new, workload)
                return
            if workload:
                self._late.add(workload[0])
            if self._is_overfilled(new["spec"]["nodeName"]):
                yield "node overfilled by a lost decision"

    def _is_overfilled(self, node):
        here = (pod for uid, pod in self._working() if uid in self._bound and pod["spec"]["nodeName"] == node)
        return not sum(map(self._size, here), Counter()) <= self._capacity[node]

    def _check_binding(self, pod, workload):
        uid, name, node = pod["metadata"]["uid"], pod["metadata"]["name"], pod["spec"]["nodeName"]
        facts = self._log.facts
        require(facts["placement"].get(uid, {}).get("node") == node, "log first", f"{name} is not placed on {node}")
        ours = [(id, each) for id, each in self._working() if id in self._bound and not self._bound[id].late]
        here = [each for _, each in ours if each["spec"]["nodeName"] == node]
        require(sum(map(self._size, here), Counter()) <= self._capacity[node], "room", f"{name} overfills {node}")
        apps = Counter((each["metadata"]["namespace"], each["metadata"].get("labels", {}).get("app")) for each in here)
        alike = [count for (_, app), count in apps.items() if app in ("alone", "port")]
        require(max(alike, default=0) <= 1, "constraints", f"{name} meets its like on {node}")
        if workload:
            require(workload[0] in facts["admission"], "admission", f"{name} is bound, and is not admitted")
        if workload and workload[0] not in self._late:
            known = [(id, each) for id, each in ours if (self._bound[id].workload or "?")[0] not in self._late]
            used = self._usage(known)
            # Only what this pod adds is judged, which is nothing if it takes over from a predecessor as large.
            added = used - self._usage([(id, each) for id, each in known if id != uid])
            short = self._tree().short(workload[1], {key: each for (_, key), each in added.items()}, used - added)
            require(not short, "quota", f"{name} runs beyond the limits of {workload[1]}")

    def _size(self, pod):
        """What the binder answers for. It has no say in a resize."""
        return self._bound[pod["metadata"]["uid"]].requests

    def _usage(self, pods):
        """By queue, flavor and resource. A node's pool is its flavor."""
        by_workload, used = defaultdict(list), Counter()
        for uid, pod in pods:
            if workload := self._bound[uid].workload:
                pool = self._pools[pod["spec"]["nodeName"]]
                charge = {(pool, resource): each for resource, each in self._size(pod).items()}
                by_workload[workload].append((charge, is_terminating(pod)))
        for (_, queue), each in by_workload.items():
            used.update(charged(queue, without_predecessors(each)))
        return used

    def _tree(self):
        return Tree(tenants_of(self._queues | self._cohorts))


def _most_generous(spec, other):
    spec = json.loads(json.dumps(spec))
    for flavor, same in zip(spec["resourceGroups"][0]["flavors"], other["resourceGroups"][0]["flavors"], strict=True):
        for quota, old in zip(flavor["resources"], same["resources"], strict=True):
            quota["nominalQuota"] = max(int(quota.get("nominalQuota", 0)), int(old.get("nominalQuota", 0)))
    return spec
