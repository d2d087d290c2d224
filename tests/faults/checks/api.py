"""What really happens in the cluster, as each write lands. The log may be stale or lost, and this must hold anyway."""

import json
from collections import Counter, defaultdict

from tests.faults.checks.plain import amount, tenants_of
from tests.faults.checks.violation import require
from tests.oracle.quota import Tree, charged

_QUEUE, _GROUP, _STAMP = (f"moorage.dev/{key}" for key in ("queue-name", "pod-group-name", "admission"))


def requests(pod):
    return _amounts(pod["spec"]["containers"][0]["resources"]["requests"])


def _amounts(quantities):
    return Counter({resource: amount(resource, quantity) for resource, quantity in quantities.items()})


def is_running(pod):
    return pod.get("status", {}).get("phase") == "Running"


class Api:
    def __init__(self, log):
        # By kind and uid.
        self.objects = defaultdict(dict)
        # Whose write is being applied: the "binder", an "orphan", or None for anybody else.
        self.writer = None
        self._log = log
        # Nodes and quota shrink under running work, so it is held to the most that each has ever had.
        self._capacity = defaultdict(Counter)
        self._queues, self._cohorts = {}, {}
        self._pools = {}
        # The pods that the binder answers for: not another scheduler's, nor those that a lost decision started.
        self._bound = set()
        self._orphans = set()

    def changed(self, kind, item, gone):
        """Yields the name of what the binder did, if anything."""
        uid, name = item["metadata"]["uid"], item["metadata"]["name"]
        old = self.objects[kind].pop(uid) if gone else self.objects[kind].get(uid)
        if not gone:
            self.objects[kind][uid] = item
        if kind == "Node":
            self._capacity[name] |= _amounts(item["status"]["allocatable"])
            self._pools[name] = item["metadata"]["labels"]["pool"]
        elif kind == "Cohort":
            self._cohorts[name] = item.get("spec", {})
        elif kind == "ClusterQueue":
            self._queues[name] = _most_generous(item["spec"], self._queues.get(name, item["spec"]))
        elif self.writer and kind == "Job":
            yield from self._job_written(old, item)
        elif self.writer:
            yield from self._pod_written(old, item, gone)

    def workload_of(self, pod):
        """Its id and its queue, or nothing."""
        metadata = pod["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            job = self.objects["Job"].get(owner["uid"])
            return job and (owner["uid"], job["metadata"]["labels"][_QUEUE])
        labels = metadata.get("labels", {})
        id = f"group/default/{labels[_GROUP]}" if _GROUP in labels else metadata["uid"]
        return (id, labels[_QUEUE]) if _QUEUE in labels else None

    def _job_written(self, old, new):
        uid, was, now = new["metadata"]["uid"], old["spec"].get("suspend"), new["spec"].get("suspend")
        if was and not now:
            self._orphans = self._orphans | {uid} if self.writer == "orphan" else self._orphans - {uid}
            yield "Job started"
        pods = (pod for pod in self.objects["Pod"].values() if is_running(pod))
        if now and not was and any((self.workload_of(pod) or "?")[0] == uid for pod in pods):
            at = json.loads(old["metadata"]["annotations"][_STAMP])["at"]
            require((uid, at) in self._log.evicted, "undisturbed", f"Job {new['metadata']['name']} is suspended")
            yield "running Job suspended"

    def _pod_written(self, old, new, gone):
        uid, name = new["metadata"]["uid"], new["metadata"]["name"]
        if gone or "deletionTimestamp" in new["metadata"].keys() - old["metadata"].keys():
            require(uid in self._log.evicted, "undisturbed", f"pod {name} is deleted")
        elif "nodeName" in new["spec"].keys() - old["spec"].keys():
            yield "pod bound" if self.writer == "binder" else "pod bound by a lost decision"
            workload = self.workload_of(new)
            if self.writer == "binder":
                self._bound.add(uid)
                self._check_binding(new, workload)
            elif workload:
                self._orphans.add(workload[0])

    def _check_binding(self, pod, workload):
        uid, name, node, facts = (
            pod["metadata"]["uid"],
            pod["metadata"]["name"],
            pod["spec"]["nodeName"],
            self._log.facts,
        )
        require(facts["placement"].get(uid, {}).get("node") == node, "log first", f"{name} is not placed on {node}")
        ours = [each for id, each in self.objects["Pod"].items() if id in self._bound and is_running(each)]
        here = [each for each in ours if each["spec"]["nodeName"] == node]
        require(sum(map(requests, here), Counter()) <= self._capacity[node], "room", f"{name} overfills {node}")
        apps = Counter(each["metadata"].get("labels", {}).get("app") for each in here)
        require(apps["alone"] <= 1 and apps["port"] <= 1, "constraints", f"{name} meets its like on {node}")
        if workload:
            require(workload[0] in facts["admission"], "admission", f"{name} is bound, and is not admitted")
        if workload and workload[0] not in self._orphans:
            used = Counter()
            for other in ours:
                if other is not pod and (its := self.workload_of(other)) and its[0] not in self._orphans:
                    used.update(charged(its[1], self._charge(other)))
            short = Tree(tenants_of(self._queues | self._cohorts)).short(workload[1], self._charge(pod), used)
            require(not short, "quota", f"{name} runs beyond the limits of {workload[1]}")

    def _charge(self, pod):
        """By flavor and resource. A node's pool is its flavor."""
        return {(self._pools[pod["spec"]["nodeName"]], resource): each for resource, each in requests(pod).items()}


def _most_generous(spec, other):
    spec = json.loads(json.dumps(spec))
    for flavor, same in zip(spec["resourceGroups"][0]["flavors"], other["resourceGroups"][0]["flavors"], strict=True):
        for quota, old in zip(flavor["resources"], same["resources"], strict=True):
            quota["nominalQuota"] = max(int(quota.get("nominalQuota", 0)), int(old.get("nominalQuota", 0)))
    return spec
