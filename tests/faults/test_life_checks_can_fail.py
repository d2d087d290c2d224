"""Each check of a workload's life, on a scene that passes as it is and fails with one safeguard taken out."""

import pytest
from msgspec.structs import replace

from moorage.binder.lifecycle import charging, overdue
from moorage.binder.lifecycle.adoption import Adoption
from moorage.binder.lifecycle.arriving_pods import ArrivingPods
from moorage.binder.lifecycle.charging import Charging
from moorage.binder.lifecycle.reservations import Reservations
from moorage.binder.sync.evictions import Evictions
from moorage.events.writes import DeletePod, PatchJob, Written
from moorage.model.cluster import Node
from moorage.model.meta import ObjectMeta, OwnerReference
from moorage.model.names import HOLD
from moorage.model.pods import Condition, Pod
from moorage.quota.cohort_tree import Queue
from moorage.simulator.cluster import kubelet
from moorage.state import lifecycle
from moorage.state.facts import Facts
from moorage.state.pods_in_slots import PodsInSlots
from moorage.watcher import pods, work
from tests.faults.kubernetes import Client
from tests.faults.scenes import broken_in_scene, restart
from tests.faults.troubles import HANGS, with_cpu
from tests.faults.unruly import NAMESPACE
from tests.simulator.support import flavor, job, manifest, node, pod, pod_group, priority_class, queues

FOR_EVER = {"terminationGracePeriodSeconds": 10**6}
HIGH = {"labels": {"moorage.dev/priority-class": "high"}, "submit": "10s"}


def cluster(quota, *workloads):
    nodes = [node(name, 8, 2**30, labels={"pool": "a"}) for name in ("n0", "n1")]
    queue = queues("q", {"a": {"cpu": quota}}, preemption={"withinClusterQueue": "LowerPriority"})
    other = manifest("moorage.dev/v1", "LocalQueue", "q", namespace=NAMESPACE, spec={"clusterQueue": "q"})
    return [nodes, flavor("a", nodeLabels={"pool": "a"}), priority_class("high", 9), queue, other, *workloads]


def newest(run):
    return [each for each in run.cluster.store.all(Pod) if each.spec.node_name][-1]


def resize(run):
    run.cluster.store.update(newest(run), spec=with_cpu(newest(run).spec, 3))


def disown(run):
    run.cluster.store.update(newest(run), replace(newest(run).metadata, owner_references=()))


def delete(run):
    kubelet.delete(newest(run), run.cluster.store, run.cluster.agenda)


def kill_its_node(run):
    dead = run.cluster.store.get(Node, ("", newest(run).spec.node_name))
    run.cluster.store.update(dead, status=replace(dead.status, conditions=(Condition("Ready", "Unknown"),)))


def swap_for_a_larger_pod(run):
    real = newest(run)
    metadata = ObjectMeta("larger", namespace="default", owner_references=real.metadata.owner_references)
    run.cluster.store.create(Pod(metadata=metadata, spec=with_cpu(replace(real.spec, node_name=""), 3)))
    run.cluster.store.remove(real)


def wipe_and_restart(run):
    run.broker.wipe()
    restart(run)


def forge(uid):
    def act(run):
        owners = (OwnerReference("Job", "made-up", "batch/v1", uid, True),)
        metadata = ObjectMeta("forged", namespace=NAMESPACE, annotations={HOLD: "true"}, owner_references=owners)
        run.cluster.store.create(Pod(metadata=metadata, spec=replace(newest(run).spec, node_name="")))

    return act


def naming_everybody(self, admission, uids, given_up=Reservations._given_up):
    return given_up(self, replace(admission, namespace="default"), uids)


def placing_no_replacement(self, workload, admission, now, place=ArrivingPods.place):
    return admission if admission.placed else place(self, workload, admission, now)


def without_the_victims_grace(facts, queueing, admission, deadline=lifecycle.victims_deadline):
    return deadline(facts, replace(queueing, max_victim_grace_period=1), admission)


def believing_any_owner(self, pod):
    return pod.controller if pod.controller in self.admissions else ""


ONE_JOB = cluster(2, job("j", "q"))
ENDLESS_JOB = cluster(2, job("j", "q", template=FOR_EVER))
LATE_REPLACING_JOB = cluster(2, job("j", "q", spec={"podReplacementPolicy": "Failed"}))
PREEMPTION = cluster(1, pod("victim", queue="q", spec=FOR_EVER), pod("preemptor", queue="q", **HIGH))
HANGING_VICTIM = cluster(
    1,
    pod("victim", queue="q", meta={"annotations": {HANGS: "for ever"}}),
    pod("preemptor", queue="q", namespace=NAMESPACE, **HIGH),
)
NO_OCCUPANTS = frozenset()
# By what goes wrong: the objects, the acts, what is patched, and the invariant that must then break.
CASES = {
    "a resize is free": (ONE_JOB, [resize], (Charging, "_beyond", lambda *_, **how: {}), "charged"),
    "an orphan is free": (ONE_JOB, [disown], (work, "with_membership", lambda state, pod, *_: pod), "charged"),
    "a predecessor's quota goes early": (
        PREEMPTION,
        [],
        (charging, "PodsInSlots", lambda facts, occupants, *rest: PodsInSlots(facts, NO_OCCUPANTS, *rest)),
        "charged",
    ),
    "a pod is stranded early": (ONE_JOB, [kill_its_node], (overdue, "STRANDED_AFTER", 0), "charged"),
    "no pod is stranded": (ONE_JOB, [kill_its_node], (overdue.OverduePods, "_mark", lambda *_: False), "blocks"),
    "a stranded pod keeps its quota": (
        LATE_REPLACING_JOB,
        [kill_its_node],
        (Charging, "_unreplaced", lambda *_: 0),
        "outlives",
    ),
    "a replacement waits": (ENDLESS_JOB, [delete], (ArrivingPods, "place", placing_no_replacement), "gang"),
    "predecessors pile up": (ENDLESS_JOB, [delete, delete], (charging, "successors", lambda *_: {}), "predecessors"),
    "a larger pod needs no quota": (ONE_JOB, [swap_for_a_larger_pod], (Queue, "short_of", lambda *_: []), "quota"),
    "a victim is forced out": (
        PREEMPTION,
        [],
        (Evictions, "_delete", lambda _, pod, *__: DeletePod(pod.ref, 0)),
        "grace",
    ),
    "a preemptor gives up early": (
        PREEMPTION,
        [],
        (lifecycle, "victims_deadline", without_the_victims_grace),
        "undisturbed",
    ),
    "a forged owner counts": (
        cluster(2, pod_group("g", "q", 2)),
        [forge("group/default/g")],
        (Facts, "owner_of", believing_any_owner),
        "undisturbed",
    ),
    "another tenant's pod is named": (HANGING_VICTIM, [], (Reservations, "_given_up", naming_everybody), "private"),
    "a huge owner goes on the log": (
        ONE_JOB,
        [forge("u" * 1_100_000)],
        (pods, "LONGEST_NAME", 2**30),
        "stalls",
    ),
}


@pytest.mark.parametrize(("objects", "acts", "removal", "invariant"), CASES.values(), ids=CASES)
def test_a_missing_safeguard_is_caught(monkeypatch, objects, acts, removal, invariant):
    assert broken_in_scene(monkeypatch.setattr, objects, acts) is None
    monkeypatch.setattr(*removal)
    assert broken_in_scene(monkeypatch.setattr, objects, acts) == invariant


def test_a_queue_that_a_late_write_leaves_over_its_quota_is_caught(monkeypatch):
    async def starting_late(self, write, send=Client.write):
        if not (isinstance(write, PatchJob) and write.suspend is False and not self._broker.losses):
            return await send(self, write)
        self._loop.spawn(self._land(write, 0, 35))
        return Written(write, 0, "timed out")

    monkeypatch.setattr(Client, "write", starting_late)
    scene = cluster(1, job("late", "q", runtime="90000s"), pod("next", queue="q", **HIGH)), [wipe_and_restart]
    assert broken_in_scene(monkeypatch.setattr, *scene) is None
    monkeypatch.setattr(Adoption, "_take_back", lambda *_: False)
    assert broken_in_scene(monkeypatch.setattr, *scene) == "quota"
