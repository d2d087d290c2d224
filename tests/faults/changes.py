"""What people and other controllers do to a cluster while Moorage is deciding."""

from functools import partial

from msgspec.structs import replace

from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.meta import ObjectMeta
from moorage.model.names import HOLD
from moorage.model.pods import Container, Pod, PodSpec, Resources
from moorage.model.queues import ClusterQueue
from moorage.model.taints import Taint
from moorage.simulator.cluster import kubelet
from tests.faults.clusters import UNITS
from tests.faults.troubles import owned_by


def make_one(changes, random):
    """Returns its name, or nothing if there was nothing to change."""
    name, (candidates, change) = random.choice(list(changes.items()))
    items = candidates()
    return items and change(random.choice(items)) is not False and name


class Changes:
    def __init__(self, cluster, random):
        self._store, self._agenda, self._random = cluster.store, cluster.agenda, random

    def changes(self):
        """By name: how to list what it can befall, and what happens to one of those."""
        by_kind = {
            "node deleted": (Node, self._store.remove),
            "node cordoned or uncordoned": (Node, lambda n: self._edit(n, unschedulable=not n.spec.unschedulable)),
            "node tainted or untainted": (Node, self._taint),
            "node resized": (Node, self._resize),
            "pod bound by another scheduler": (Node, self._intrude),
            "pod deleted": (Pod, lambda pod: kubelet.delete(pod, self._store, self._agenda)),
            "pod failed": (Pod, self._fail),
            "pod annotated": (Pod, lambda pod: self._annotate(pod, "example.com/note")),
            "Job deleted": (Job, self._delete_with_pods),
            "Job held or released": (Job, lambda job: self._annotate(job, HOLD)),
            "quota changed": (ClusterQueue, self._change_quota),
            "queue stopped or resumed": (ClusterQueue, self._stop),
        }
        return {name: (partial(self._store.all, kind), change) for name, (kind, change) in by_kind.items()}

    def _edit(self, item, **fields):
        self._store.update(item, spec=replace(item.spec, **fields))

    def _annotate(self, item, key):
        annotations = dict(item.metadata.annotations)
        if not annotations.pop(key, None):
            annotations[key] = "true"
        self._store.update(item, replace(item.metadata, annotations=annotations))

    def _delete_with_pods(self, item):
        self._store.remove(item)
        self._agenda.after(self._random.uniform(0, 3), self._collect, item)

    def _collect(self, gone):
        for pod in self._store.all(Pod):
            if owned_by(pod, gone):
                kubelet.delete(pod, self._store, self._agenda)

    def _taint(self, node):
        if node.down:
            return False
        return self._edit(
            node, taints=() if node.spec.taints else (Taint(key="example.com/busy", effect="NoSchedule"),)
        )

    def _resize(self, node):
        resource = self._random.choice(list(UNITS))
        allocatable = node.status.allocatable | {resource: UNITS[resource] * self._random.randint(1, 6)}
        self._store.update(node, status=replace(node.status, allocatable=allocatable))

    def _intrude(self, node):
        metadata = ObjectMeta(generate_name="intruder-", namespace="default")
        container = Container(name="main", image="app", resources=Resources({"cpu": 1}))
        self._store.create(Pod(metadata=metadata, spec=PodSpec(containers=(container,), node_name=node.metadata.name)))

    def _fail(self, pod):
        if pod.status.phase != "Running" or kubelet.is_silent(pod.spec.node_name, self._store):
            return False
        return self._store.update(pod, status=replace(pod.status, phase="Failed"))

    def _change_quota(self, queue):
        (group,) = queue.spec.resource_groups
        flavors = list(group.flavors)
        index = self._random.randrange(len(flavors))
        quotas = list(flavors[index].resources)
        quota = self._random.choice(quotas)
        nominal = max(int(quota.lending_limit or 0), UNITS[quota.name] * self._random.randint(0, 6))
        quotas[quotas.index(quota)] = replace(quota, nominal_quota=nominal)
        flavors[index] = replace(flavors[index], resources=tuple(quotas))
        self._edit(queue, resource_groups=(replace(group, flavors=tuple(flavors)),))

    def _stop(self, queue):
        stopped = queue.spec.stop_policy != "None"
        self._edit(queue, stop_policy="None" if stopped else self._random.choice(["Hold", "HoldAndDrain"]))
