"""Judges a cluster from the API server's own objects. It shares no code with Moorage.

Each check returns what is wrong, in words, so `assert checks.overcommitted() == []` shows it. A check raises on an
object that it does not understand, and so never passes out of ignorance.
"""

import re
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache

from tests.rig.api import Api, ApiError

QUEUE_LABEL = "moorage.dev/queue-name"

_SCALES = {
    "": 1,
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": 1024**power for power, suffix in enumerate("KMGTPE", 1)},
}
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class Checks:
    """The cluster as it is now. `breaches` holds at any moment, and the rest once the scheduler has settled."""

    def __init__(self, api: Api, scheduler: str = "moorage") -> None:
        self._nodes = {node["metadata"]["name"]: node for node in api.list("Node")}
        self.pods = api.list("Pod")
        # By uid. Listed after the pods, so that each pod's Job is among them unless it has been deleted.
        self.jobs = {job["metadata"]["uid"]: job for job in api.list("Job")}
        pods = [pod for pod in self.pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]
        self.bound = [pod for pod in pods if "nodeName" in pod["spec"]]
        self.pending = [pod for pod in pods if _waits_for(scheduler, pod)]
        self._queues = {queue["metadata"]["name"]: queue for queue in _custom(api, "clusterqueues")}
        self._quotas = {name: _quota(queue) for name, queue in self._queues.items()}
        self._flavors = {each["metadata"]["name"]: each.get("spec", {}) for each in _custom(api, "resourceflavors")}
        self._routes = {_name(queue): queue["spec"]["clusterQueue"] for queue in _custom(api, "localqueues")}
        self._free = {name: _amounts(node["status"]["allocatable"]) for name, node in self._nodes.items()}
        self._charged = defaultdict[str, Counter](Counter)
        for pod in self.bound:
            wanted = requests(pod)
            self._free.get(pod["spec"]["nodeName"], Counter()).subtract(wanted)
            if queue := self._queue_of(pod):
                self._charged[queue].update(wanted)

    def problems(self) -> list[str]:
        return self.breaches() + self.stranded()

    def breaches(self) -> list[str]:
        return self.overcommitted() + self.over_quota()

    def overcommitted(self) -> list[str]:
        return [
            f"node {name} is short of {float(-left):g} {resource}"
            for name, free in self._free.items()
            for resource, left in free.items()
            if left < 0
        ]

    def over_quota(self) -> list[str]:
        return [
            f"ClusterQueue {queue} uses {float(charged[resource]):g} {resource} of {float(limit):g}"
            for queue, charged in self._charged.items()
            for resource, limit in self._quotas[queue].items()
            if charged[resource] > limit
        ]

    def stranded(self) -> list[str]:
        """Pending pods and suspended Jobs that have both the nodes and the quota to run now."""
        found = []
        for pod in self.pending:
            if nodes := self._room_for(pod, pod, 1):
                found.append(f"pod {_name(pod)} is pending but fits node {nodes}")
        for job in self.jobs.values():
            spec = job["spec"]
            waits = spec["suspend"] and self._queue_of(job)
            if waits and (nodes := self._room_for(job, spec["template"], spec["parallelism"])):
                found.append(f"Job {_name(job)} is suspended but fits nodes {nodes}")
        return found

    def _room_for(self, workload: dict, pod: dict, count: int) -> str | None:
        """The nodes that would take so many of this pod, if its queue would too."""
        spec, wanted = pod["spec"], requests(pod)
        ports = [port for container in spec["containers"] for port in container.get("ports", ())]
        if ports or spec.keys() & {"affinity", "topologySpreadConstraints", "volumes", "resourceClaims"}:
            raise NotImplementedError(f"cannot judge {_name(workload)} by resources, selectors and taints alone")
        if queue := self._queue_of(workload):
            charged = self._charged[queue]
            if any(charged[name] + count * wanted[name] > limit for name, limit in self._quotas[queue].items()):
                return None
            for group in self._queues[queue]["spec"].get("resourceGroups", ()):
                spec = _flavored(spec, self._flavors[group["flavors"][0]["name"]])
        nodes = []
        for name, free in self._free.items():
            times = min(free[resource] // need for resource, need in wanted.items() if need)
            if times > 0 and _accepts(self._nodes[name], spec):
                nodes += [name] * min(times, count)
                if len(nodes) >= count:
                    return ", ".join(nodes[:count])
        return None

    def _queue_of(self, item: dict) -> str | None:
        """A Job's pod is in its Job's queue."""
        metadata = self.jobs.get(owner_of(item), item)["metadata"]
        local = metadata.get("labels", {}).get(QUEUE_LABEL)
        return local and self._routes[f"{metadata['namespace']}/{local}"]


def owner_of(item: dict) -> str | None:
    return next((owner["uid"] for owner in item["metadata"].get("ownerReferences", ())), None)


@cache
def quantity(text: str | float) -> Fraction:
    number, suffix = re.fullmatch(r"([\d.]+(?:[eE][+-]?\d+)?)([A-Za-z]*)", str(text)).groups()
    return Fraction(number) * _SCALES[suffix]


def requests(pod: dict) -> Counter:
    """What the pod takes of a node, its place among the node's `pods` included."""
    spec = pod["spec"]
    running, peak = Counter(), Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            running += _requested(container)
        else:
            peak |= running + _requested(container)
    for container in spec["containers"]:
        running += _requested(container)
    return Counter({**(running | peak), **_requested(spec), "pods": 1}) + _amounts(spec.get("overhead", {}))


def _requested(holder: dict) -> Counter:
    return _amounts(holder.get("resources", {}).get("requests", {}))


def _amounts(written: dict) -> Counter:
    return Counter({resource: quantity(text) for resource, text in written.items()})


def _waits_for(scheduler: str, pod: dict) -> bool:
    spec = pod["spec"]
    left_alone = "nodeName" in spec or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
    return spec["schedulerName"] == scheduler and not left_alone


def _flavored(spec: dict, flavor: dict) -> dict:
    return {
        "nodeSelector": spec.get("nodeSelector", {}) | flavor.get("nodeLabels", {}),
        "tolerations": [*spec.get("tolerations", ()), *flavor.get("tolerations", ())],
    }


def _accepts(node: dict, spec: dict) -> bool:
    taints = [*node["spec"].get("taints", ()), *([_CORDON] if node["spec"].get("unschedulable") else ())]
    return spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items() and all(
        taint["effect"] == "PreferNoSchedule" or any(_tolerates(each, taint) for each in spec.get("tolerations", ()))
        for taint in taints
    )


def _tolerates(toleration: dict, taint: dict) -> bool:
    return all(toleration.get(field, taint[field]) == taint[field] for field in ("key", "effect")) and (
        toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value")
    )


def _quota(queue: dict) -> dict[str, Fraction]:
    groups = queue["spec"].get("resourceGroups", ())
    if queue["spec"].get("cohortName") or any(len(group["flavors"]) > 1 for group in groups):
        raise NotImplementedError(f"ClusterQueue {queue['metadata']['name']} borrows, or has a choice of flavors")
    return {
        each["name"]: quantity(each["nominalQuota"]) for group in groups for each in group["flavors"][0]["resources"]
    }


def _custom(api: Api, plural: str) -> list[dict]:
    try:
        return api.request("GET", f"/apis/moorage.dev/v1/{plural}")["items"]
    except ApiError as error:
        if error.status != 404:
            raise
        return []


def _name(item: dict) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"
