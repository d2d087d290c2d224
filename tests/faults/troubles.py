"""What goes wrong in a workload's life on a real cluster. Each seed has some of these, beside its faults."""

from msgspec.structs import replace

from moorage.model.cluster import DOWN_TAINTS, Node
from moorage.model.controllers import Job
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Condition, Pod, PodStatus
from moorage.model.taints import Taint
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.nodes import OUT_OF_SERVICE
from moorage.simulator.cluster.pods import active
from moorage.simulator.cluster.revisions import delete_orphaning
from moorage.simulator.cluster.store import key_of
from tests.faults.checks.plain import GROUP, LONGEST_GRACE, QUEUE, STAMP
from tests.simulator.support import resource_quota

DYING_NODES, LONG_GRACE, HANGING_PODS = "dying nodes", "long grace periods", "pods that hang"
FAILED_INDEXES, RESIZES, ORPHANS, UNRULY_TENANT = "failed indexes", "resizes", "orphans", "an unruly tenant"
RESOURCE_QUOTA = "a ResourceQuota"
BACKFILL = "Backfill queues"
TROUBLES = DYING_NODES, LONG_GRACE, HANGING_PODS, FAILED_INDEXES, RESIZES, ORPHANS, UNRULY_TENANT
# How many seconds a pod stays after its grace period, as it would for a finalizer or a process that cannot be killed.
HANGS = "example.com/hangs"


class HangingKubelet(kubelet.Kubelet):
    def _remove(self, deleted):
        seconds = deleted.metadata.annotations.get(HANGS, "0")
        if seconds == "0":
            super()._remove(deleted)
        elif seconds != "for ever":
            self._agenda.after(int(seconds), super()._remove, deleted)


def work_in(objects):
    """The Jobs and pods among these manifests and lists of manifests."""
    flat = (each for group in objects for each in (group if isinstance(group, list) else [group]))
    return [each for each in flat if each["kind"] in ("Job", "Pod")]


def template_of(manifest):
    return manifest["spec"]["template"] if manifest["kind"] == "Job" else manifest


def prepare(objects, random, troubles, pace):
    """Makes the work prone to these troubles, and `pace` times as slow to come and to finish."""
    for manifest in work_in(objects):
        template, timing = template_of(manifest), manifest["metadata"]["annotations"]
        for key in timing.keys() & {"moorage.dev/simulate-submit", "moorage.dev/simulate-runtime"}:
            timing[key] = f"{int(timing[key][:-1]) * pace}s"
        if DYING_NODES in troubles and random.random() < 0.8:
            brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": random.choice([0, 2, 10])}
            template["spec"]["tolerations"] = [brief | {"key": key} for key in DOWN_TAINTS]
        if LONG_GRACE in troubles and random.random() < 0.6:
            template["spec"]["terminationGracePeriodSeconds"] = random.choice([20, 70, LONGEST_GRACE, 400])
        if HANGING_PODS in troubles and random.random() < 0.4:
            annotations = template.setdefault("metadata", {}).setdefault("annotations", {})
            annotations[HANGS] = random.choice(["20", "70", "500", "for ever"])
        if manifest["kind"] != "Job":
            continue
        if FAILED_INDEXES in troubles and random.random() < 0.7:
            manifest["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": random.choice([0, 0, 1])}
        if {DYING_NODES, LONG_GRACE, HANGING_PODS} & set(troubles) and random.random() < 0.25:
            manifest["spec"]["podReplacementPolicy"] = "Failed"


def limit_jobs(objects, random):
    """Adds a ResourceQuota that only the Jobs' pods are in the scope of, so that every other pod can be made."""
    for manifest in (each for each in work_in(objects) if each["kind"] == "Job"):
        manifest["spec"]["template"]["spec"]["activeDeadlineSeconds"] = 10**9
    objects.append(resource_quota({random.choice(["pods", "cpu"]): random.randint(2, 6)}, scopes=["Terminating"]))


def use_backfill(objects, random, pace):
    """Most queues reserve, and most work has a limit, which a little of it overruns."""
    flat = [each for group in objects for each in (group if isinstance(group, list) else [group])]
    # A LeaderWorkerSet's replica never ends, so with a limit it would be stopped and started for ever.
    serves = any(each["kind"] == "LeaderWorkerSet" for each in flat)
    for queue in (each for each in flat if each["kind"] == "ClusterQueue" and random.random() < 0.8):
        queue["spec"]["queueingStrategy"] = "Backfill"
        queue["spec"] |= {"defaultExecTime": f"{60 * pace}s"} if random.random() < 0.3 and not serves else {}
    for manifest in (each for each in flat if each["kind"] in ("Job", "JobSet") and random.random() < 0.8):
        manifest["metadata"]["labels"]["moorage.dev/max-exec-time-seconds"] = str(random.choice([5, 12, 30, 90]) * pace)


def with_cpu(spec, cpu):
    (container,) = spec.containers
    resources = replace(container.resources, requests=container.resources.requests | {"cpu": cpu})
    return replace(spec, containers=(replace(container, resources=resources),))


def owned_by(pod, job):
    return bool(pod.metadata.controller) and pod.metadata.controller.uid == job.metadata.uid


def orphan_pods(job, store, agenda):
    delete_orphaning(job, [pod for pod in store.all(Pod) if owned_by(pod, job)], store, agenda)


def _runs(pod):
    return active(pod) and pod.status.phase == "Running"


class Troubles:
    def __init__(self, cluster, random):
        self._store, self._agenda, self._random = cluster.store, cluster.agenda, random
        self._replaced = set()

    def changes(self, troubles):
        """As `Changes` takes them."""
        deleted = {"running pod deleted": (self._running, lambda pod: kubelet.delete(pod, self._store, self._agenda))}
        replaced = {"member of a group replaced": (self._lost_members, self._replace)}
        by_trouble = {
            DYING_NODES: {"node died": (self._working_nodes, self._kill)} | replaced,
            LONG_GRACE: deleted | replaced,
            HANGING_PODS: deleted | replaced,
            FAILED_INDEXES: {"pod of an index failed": (self._running_in_jobs, self._fail)},
            RESIZES: {"pod resized": (self._running, self._resize)},
            ORPHANS: {
                "Job deleted with its pods orphaned": (
                    lambda: [job for job in self._store.all(Job) if job.status.active],
                    lambda job: orphan_pods(job, self._store, self._agenda),
                ),
                "pod lost its owner or its queue labels": (self._running, self._disown),
            },
        }
        return {name: change for each in troubles for name, change in by_trouble.get(each, {}).items()}

    def _running(self):
        """Those that were admitted through a queue, if there are any."""
        pods = list(filter(_runs, self._store.all(Pod)))
        return [pod for pod in pods if STAMP in pod.metadata.annotations] or pods

    def _running_in_jobs(self):
        return [pod for pod in self._running() if pod.metadata.controller]

    def _working_nodes(self):
        """Each as often as it has pods running."""
        nodes = (self._store.get(Node, ("", pod.spec.node_name)) for pod in self._running())
        return [node for node in nodes if node and not node.down]

    def _lost_members(self):
        members = (pod for pod in self._store.all(Pod) if GROUP in pod.metadata.labels)
        lost = (pod for pod in members if pod.metadata.deletion_timestamp or pod.status.phase == "Failed")
        return [pod for pod in lost if pod.metadata.uid not in self._replaced]

    def _kill(self, node):
        ready = Condition("Ready", self._random.choice(["Unknown", "False"]))
        self._store.update(node, status=replace(node.status, conditions=(ready,)))
        if ending := self._random.choice([None, None, self._revive, self._revive, self._retire, self._store.remove]):
            self._agenda.after(self._random.choice([3, 20, 50, 100, 500]), self._end, (key_of(node), ending))

    def _end(self, death):
        key, ending = death
        if node := self._store.get(Node, key):
            ending(node)

    def _revive(self, node):
        self._store.update(node, spec=replace(node.spec, taints=()), status=replace(node.status, conditions=()))

    def _retire(self, node):
        taints = (*node.spec.taints, Taint(OUT_OF_SERVICE, "NoExecute"))
        self._store.update(node, spec=replace(node.spec, taints=taints))

    def _replace(self, pod):
        """As the operator that made the group would."""
        self._replaced.add(pod.metadata.uid)
        own = pod.metadata
        annotations = {key: text for key, text in own.annotations.items() if not key.endswith(("admission", "attempt"))}
        metadata = ObjectMeta(f"{own.name}r", namespace=own.namespace, labels=own.labels, annotations=annotations)
        self._store.create(Pod(metadata=metadata, spec=replace(pod.spec, node_name=""), status=PodStatus()))

    def _fail(self, pod):
        self._store.update(pod, status=replace(pod.status, phase="Failed"))

    def _resize(self, pod):
        self._store.update(pod, spec=with_cpu(pod.spec, self._random.randint(1, 4)))

    def _disown(self, pod):
        labels = {key: value for key, value in pod.metadata.labels.items() if key not in (QUEUE, GROUP)}
        self._store.update(pod, replace(pod.metadata, labels=labels, owner_references=()))
