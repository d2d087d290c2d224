"""A tenant who has the `edit` role in one namespace, and uses it to get more than its share or to upset others."""

from copy import deepcopy
from itertools import count

from msgspec.structs import replace

from moorage.model.affinity import Affinity, PodAffinity, PodAffinityTerm
from moorage.model.controllers import Job, JobStatus
from moorage.model.meta import ObjectMeta, OwnerReference
from moorage.model.names import ADMISSION, ATTEMPT, HOLD, WAITING
from moorage.model.pods import Container, Pod, PodSpec, Resources
from moorage.model.selectors import LabelSelector
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.pods import active
from moorage.simulator.controllers import base
from tests.faults.checks.plain import GROUP, QUEUE
from tests.faults.troubles import orphan_pods, owned_by, template_of, with_cpu, work_in
from tests.simulator.support import manifest

NAMESPACE = "unruly"
_GATE = {"name": "example.com/gate"}


_SMALL = PodSpec((Container("main", "app", Resources({"cpu": 1})),), termination_grace_period_seconds=1)
_TERMS = tuple(PodAffinityTerm(topology_key=f"key-{each}", label_selector=LabelSelector()) for each in range(1000))
_MADE_UP = Resources({"cpu": 1} | {f"example.com/r{each}": 1 for each in range(1000)})
# Each has the owner references and the spec of a pod.
_HUGE = [
    ((OwnerReference("Job", "made-up", "batch/v1", "u" * 1_100_000, True),), _SMALL),
    ((), replace(_SMALL, affinity=Affinity(pod_anti_affinity=PodAffinity(required=_TERMS)))),
    ((), replace(_SMALL, containers=(Container("main", "app", _MADE_UP),))),
]


def move_in(objects, random):
    """Gives the tenant a LocalQueue in every ClusterQueue, and a share of the queued work, some of it ill made."""
    queued = [each for each in work_in(objects) if QUEUE in each["metadata"]["labels"]]
    for queue in dict.fromkeys(each["metadata"]["labels"][QUEUE] for each in queued):
        objects.append(
            manifest("moorage.dev/v1", "LocalQueue", queue, namespace=NAMESPACE, spec={"clusterQueue": queue})
        )
    habits = {}
    for each in queued:
        workload = each["metadata"]["labels"].get(GROUP, each["metadata"]["name"])
        habit = habits.setdefault(workload, random.choice([*[None] * 6, "plain", "plain", "grace", "gate"]))
        if habit:
            each["metadata"]["namespace"] = NAMESPACE
        if habit == "grace":
            template_of(each)["spec"]["terminationGracePeriodSeconds"] = random.choice([10**6, 2**62])
        elif habit == "gate":
            template_of(each)["spec"]["schedulingGates"] = [deepcopy(_GATE)]


class UnrulyTenant:
    def __init__(self, cluster, random):
        self._store, self._agenda, self._random = cluster.store, cluster.agenda, random
        self._names = (f"u{number}" for number in count())

    def changes(self):
        """As `Changes` takes them."""
        return {
            "owner reference forged": (self._forgeries, self._forge),
            "larger pod made by hand for a Job": (self._started_jobs, self._make_larger_pod),
            "Job orphaned and made again": (self._started_jobs, self._orphan_and_repeat),
            "replacements deleted again and again": (self._started_jobs, lambda job: self._delete_newest((job, 3))),
            "pod made with huge fields": (lambda: _HUGE if self._random.random() < 0.3 else (), self._make_huge_pod),
            "gates removed": (lambda: [pod for pod in self._own(Pod) if pod.spec.scheduling_gates], self._ungate),
        }

    def _own(self, kind):
        return [each for each in self._store.all(kind) if each.metadata.namespace == NAMESPACE]

    def _started_jobs(self):
        return [job for job in self._own(Job) if job.status.active]

    def _forgeries(self):
        """The kind, name and uid of each owner that would not be the pod's own, if it were to name it."""
        found = []
        for item in (*self._store.all(Job), *self._store.all(Pod)):
            metadata = item.metadata
            if group := metadata.labels.get(GROUP):
                found.append(("Job", "made-up", f"group/{metadata.namespace}/{group}"))
            elif isinstance(item, Job) and metadata.namespace == NAMESPACE:
                found.append(("Workflow", metadata.name, metadata.uid))
            elif QUEUE in metadata.labels:
                found.append(("Job", "made-up", metadata.uid))
        return found

    def _forge(self, owner):
        kind, name, uid = owner
        metadata = ObjectMeta(
            next(self._names),
            namespace=NAMESPACE,
            annotations=self._random.choice([{}, {HOLD: "true"}]),
            owner_references=(OwnerReference(kind, name, "batch/v1", uid, True),),
        )
        self._store.create(Pod(metadata=metadata, spec=_SMALL))

    def _make_huge_pod(self, fields):
        """It is left to Moorage, or names its node."""
        (owners, spec), node = fields, self._random.choice(["", "n0", "n1"])
        metadata = ObjectMeta(next(self._names), namespace=NAMESPACE, owner_references=owners)
        self._store.create(Pod(metadata=metadata, spec=replace(spec, node_name=node)))

    def _pods_of(self, job):
        return [pod for pod in self._own(Pod) if owned_by(pod, job) and active(pod) and pod.metadata.labels]

    def _make_larger_pod(self, job):
        """It then deletes one of the Job's own, so that there is a slot to take."""
        real = self._random.choice(self._pods_of(job))
        node = self._random.choice(["", "", real.spec.node_name])
        metadata = ObjectMeta(
            next(self._names), namespace=NAMESPACE, labels=real.metadata.labels, owner_references=base.owned_by(job)
        )
        spec = with_cpu(replace(real.spec, node_name=node), int(real.spec.containers[0].resources.requests["cpu"]) + 1)
        self._store.create(Pod(metadata=metadata, spec=spec))
        kubelet.delete(real, self._store, self._agenda)

    def _orphan_and_repeat(self, job):
        orphan_pods(job, self._store, self._agenda)
        own = job.metadata
        annotations = {key: text for key, text in own.annotations.items() if key not in (ADMISSION, ATTEMPT, WAITING)}
        metadata = ObjectMeta(own.name, namespace=NAMESPACE, labels=own.labels, annotations=annotations)
        self._store.create(Job(metadata=metadata, spec=job.spec, status=JobStatus()))

    def _delete_newest(self, turn):
        job, times = turn
        if bound := [pod for pod in self._pods_of(job) if pod.spec.node_name]:
            kubelet.delete(bound[-1], self._store, self._agenda)
        if times:
            self._agenda.after(self._random.uniform(0.5, 3), self._delete_newest, (job, times - 1))

    def _ungate(self, first):
        """Those of the pod's whole workload."""
        for pod in self._own(Pod):
            if pod.spec.scheduling_gates and _workload(pod) == _workload(first):
                self._store.update(pod, spec=replace(pod.spec, scheduling_gates=()))


def _workload(pod):
    return pod.metadata.controller or pod.metadata.labels.get(GROUP) or pod.metadata.uid
