"""JobSets and LeaderWorkerSets in the fault simulation. They are made from its Jobs, so they have the same troubles."""

from copy import deepcopy

from msgspec.structs import replace

from moorage.model.adapters import built_in_adapters
from moorage.model.names import HOLD
from moorage.model.pods import Pod
from moorage.simulator.cluster import kubelet
from tests.faults.troubles import owned_by, work_in

OPERATORS = "operators' kinds"
JOB_SET, LEADER_WORKER_SET = KINDS = [
    each.object_kind for each in built_in_adapters() if each.kind in ("JobSet", "LeaderWorkerSet")
]


def hand_to_operators(objects, random):
    """Turns most of the Jobs into one or the other, but none of the unruly tenant's."""
    for job in work_in(objects):
        if job["kind"] == "Job" and "namespace" not in job["metadata"] and random.random() < 0.8:
            job["metadata"]["annotations"].pop("moorage.dev/job-min-parallelism", None)
            kind, make = random.choice([(JOB_SET, _job_set), (JOB_SET, _job_set), (LEADER_WORKER_SET, _replicas)])
            job |= {"apiVersion": kind.api_version, "kind": kind.__name__, "spec": make(job["spec"], random)}


def _small(template):
    """So that the whole still has a fair chance of quota."""
    template = deepcopy(template)
    template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 1}}
    return template


def _job_set(spec, random):
    """The second pod set mostly comes late, once the first runs or has succeeded."""
    first = {"template": _small(spec["template"])}
    second = {"template": spec["template"], "parallelism": min(spec["parallelism"], random.randint(1, 2))}
    status = random.choice([None, "Ready", "Ready", "Complete"])
    late = {"dependsOn": [{"name": "first", "status": status}]} if status else {}
    jobs = [{"name": "first", "template": {"spec": first}}, {"name": "second", "template": {"spec": second}, **late}]
    return {"replicatedJobs": jobs}


def _replicas(spec, random):
    templates = {"leaderTemplate": _small(spec["template"]), "workerTemplate": spec["template"], "size": 2}
    policy = random.choice(["LeaderCreated", "LeaderReady"])
    return {"replicas": random.randint(1, 2), "startupPolicy": policy, "leaderWorkerTemplate": templates}


class Owners:
    def __init__(self, cluster, random):
        self._store, self._agenda, self._random = cluster.store, cluster.agenda, random

    def changes(self):
        """As `Changes` takes them."""
        return {
            "operator's object deleted": (self._all, self._delete),
            "operator's object held or released": (self._all, self._hold),
            "LeaderWorkerSet scaled": (lambda: self._store.all(LEADER_WORKER_SET), self._scale),
        }

    def _all(self):
        return [item for kind in KINDS for item in self._store.all(kind)]

    def _delete(self, item):
        self._store.remove(item)
        for pod in self._store.all(Pod):
            if owned_by(pod, item):
                kubelet.delete(pod, self._store, self._agenda)

    def _hold(self, item):
        annotations = dict(item.metadata.annotations)
        if not annotations.pop(HOLD, None):
            annotations[HOLD] = "true"
        self._store.update(item, replace(item.metadata, annotations=annotations))

    def _scale(self, item):
        self._store.update(item, spec=item.spec | {"replicas": self._random.randint(0, 2)})
