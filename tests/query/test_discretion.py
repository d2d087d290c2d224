"""What Moorage writes in one namespace describes the work of another by queue and count only."""

import msgspec
import pytest

from moorage.config import load_settings
from moorage.events.writes import SetStatus
from moorage.model.meta import Ref
from tests.pipeline.world import World
from tests.policies.support import configuration, use
from tests.simulator.support import (
    claim,
    flavor,
    job,
    manifest,
    mounting,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    storage_class,
    volume,
    write,
)

# It is in the name of the other namespace and of everything in it, and in their labels and uids.
SECRET = "zanzibar"
THEIRS = {"namespace": f"{SECRET}-ns", "labels": {"project": f"{SECRET}-label", "user": "ann"}}
SLOW = {"terminationGracePeriodSeconds": 40}
WITHIN = {"withinClusterQueue": "LowerPriority"}
REPELS = {"labelSelector": {}, "namespaceSelector": {}, "topologyKey": "kubernetes.io/hostname"}


def shared(cpu=4, **spec):
    """A ClusterQueue with a LocalQueue in each namespace."""
    theirs = queues("q", {"f": {"cpu": cpu}}, namespace=THEIRS["namespace"])[1]
    return [*queues("q", {"f": {"cpu": cpu}}, **spec), theirs]


def their_job(name="job", **options):
    return job(
        f"{SECRET}-{name}", "q", **THEIRS, meta={"uid": f"{SECRET}-{name}-uid"}, spec={"suspend": True}, **options
    )


def their_pod(cpu=4, **options):
    return pod(f"{SECRET}-pod", cpu, **THEIRS, meta={"uid": f"{SECRET}-pod-uid"}, **options)


def mine(**options):
    """A Job, a pod group and a pod that ask for the same."""
    late = {"submit": "10s", **options}
    return [
        job("job", "q", cpu=4, **late),
        *pod_group("group", "q", 2, 2, **late),
        *pod_group("one", "q", 1, 4, **late),
    ]


def filtered(name, **args):
    return [*shared(8, policies={"admissionFilters": [use(name, **args)]}), their_job(), *mine(labels={"user": "ann"})]


# By what the tenant must be told, so that a scene cannot pass by saying nothing.
SCENES = {
    "insufficient unused quota": [*shared(), their_job(cpu=4), *mine()],
    "Insufficient cpu": [*shared(99), their_job(cpu=8), *mine(), pod("plain", submit="10s")],
    "behind others in the StrictFIFO": [*shared(queueingStrategy="StrictFIFO"), their_job(cpu=5), *mine()],
    "held for the head of StrictFIFO ClusterQueue q": [
        *shared(queueingStrategy="StrictFIFO", cohortName="all"),
        *queues("own", {"f": {"cpu": 0}}, cohortName="all"),
        their_job("runs", cpu=2),
        their_job("head", cpu=4),
        job("job", "own", cpu=2, submit="10s"),
    ],
    "waits for the work that it preempted": [
        *shared(preemption=WITHIN),
        their_job(cpu=4, template=SLOW),
        *mine(priority_class="high", runtime="1m"),
    ],
    "protect": [
        *shared(preemption=WITHIN, policies={"victimOrder": use("MinimumRuntime", duration="1h")}),
        their_job(cpu=4),
        *mine(priority_class="high"),
    ],
    "nominatedNode": [their_pod(8, spec=SLOW), pod("plain", 8, priority=9, submit="10s")],
    "existing pods anti-affinity": [
        *shared(),
        their_pod(
            1, spec={"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [REPELS]}}}
        ),
        *mine(),
        pod("plain", submit="10s"),
    ],
    "find available persistent volumes": [
        *shared(),
        storage_class("local", provisioner="kubernetes.io/no-provisioner", wait=True),
        volume("disk", "local"),
        claim(f"{SECRET}-claim", "local", **THEIRS),
        their_pod(1, spec=mounting(f"{SECRET}-claim")),
        claim("data", "local"),
        job("job", "q", template=mounting("data"), submit="10s"),
        pod("plain", spec=mounting("data"), submit="10s"),
    ],
    "user=ann has reached its limit of 1": filtered("MaxRunningPerLabel", label="user", max=1),
    "less than 50% of the cluster's cpu": filtered("ClusterHeadroom", percent=50),
    "1 ahead: [hidden]/[hidden] of ann, for [hidden].": filtered("Gossips"),
    "Blurts failed: see the status of ClusterQueue q": filtered("Blurts"),
}


def written(tmp_path, *objects):
    """Every write, as text, by the namespace of the object that it is for."""
    config = write(tmp_path / "config.json", configuration(policyModules=["tests.policies.odd"]))
    cluster = node("n", 8), flavor("f"), priority_class("high", 9), manifest("v1", "Namespace", THEIRS["namespace"])
    world = World(*cluster, *objects, policies=load_settings([config], live=False).policies)

    async def script(world):
        world.start()
        await world.loop.rest(900)

    world.run(script)
    found = {}
    for each in world.writes:
        # A write to a node has only the node's name.
        namespaces = (field.namespace for field in msgspec.structs.astuple(each) if isinstance(field, Ref))
        found.setdefault(next(namespaces, ""), []).append(each)
    return found


def text_of(writes):
    return msgspec.json.encode(writes).decode()


@pytest.mark.parametrize("told", SCENES)
def test_nothing_of_another_namespace_is_written_on_a_tenants_objects(told, tmp_path):
    writes = written(tmp_path, *SCENES[told])
    assert SECRET in text_of(writes[THEIRS["namespace"]])
    assert told in text_of(writes["default"])
    assert SECRET not in text_of(writes["default"])


def test_only_a_victim_is_told_who_preempted_it(tmp_path):
    work = job("victim", "q", cpu=2), pod_group("victims", "q", 2), job("bystander", "q", cpu=4, submit="1s")
    writes = written(tmp_path, shared(preemption=WITHIN), *work, their_job(cpu=4, priority_class="high", submit="10s"))
    naming = [text_of(each) for each in writes["default"] if SECRET in text_of(each)]
    assert naming
    assert all(f"Preempted by {SECRET}-ns/{SECRET}-job" in each and '"name":"victim' in each for each in naming)
    assert any(isinstance(each, SetStatus) for each in writes["default"])


def test_the_cluster_queue_has_the_whole_error_of_a_filter(tmp_path):
    assert f"LookupError: {SECRET}-job" in text_of(written(tmp_path, *filtered("Blurts"))[""])
