"""Volume claims that wait for their first consumer, for pods in no queue and for gangs."""

import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from moorage.binder.core import Binder
from moorage.events.writes import ReserveVolume, SelectNode
from moorage.model.cluster import Node
from moorage.model.storage import PersistentVolumeClaim
from tests.auditor.support import name_of
from tests.estimates.support import statuses
from tests.pipeline.world import scenario
from tests.query.support import parsed
from tests.simulator.support import (
    ZONE,
    by_name,
    claim,
    claim_spec,
    flavor,
    job,
    manifest,
    mounting,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    simulate,
    storage_class,
    volume,
)
from tests.whatif.support import audited, exported

LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner", wait=True)
DYNAMIC = storage_class("dynamic", wait=True)
DRIVER = "disk.example.com"
HOSTNAME = "kubernetes.io/hostname"
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
MANY = {"accessModes": ["ReadWriteMany"]}


def local_volume(name, on, size="1Gi", spec=None, **options):
    """`on` has the names of the nodes that reach it, with spaces between them."""
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": on.split()}]}
    reach = {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return volume(name, "local", size, spec=reach | (spec or {}), **options)


def queue(cpu=100):
    preempting = queues("q", {"f": {"cpu": cpu}}, preemption={"withinClusterQueue": "LowerPriority"})
    return [flavor("f"), priority_class("high", 10), *preempting]


def scratch(storage_class, size="1Gi", count=1, **fields):
    """For a Job's `template` or a pod's `spec`."""
    source = {"volumeClaimTemplate": {"spec": claim_spec(storage_class, size, **fields)}}
    return {"volumes": [{"name": f"scratch{index}", "ephemeral": source} for index in range(count)]}


def allowing(key, *values, **options):
    terms = [{"matchLabelExpressions": [{"key": key, "values": list(values)}]}]
    return storage_class("dynamic", wait=True, allowedTopologies=terms, **options)


def capacity(**sizes):
    """The driver's capacity, by node."""
    made = [manifest("storage.k8s.io/v1", "CSIDriver", DRIVER, spec={"storageCapacity": True})]
    for name, size in sizes.items():
        fields = {"storageClassName": "dynamic", "nodeTopology": {"matchLabels": {HOSTNAME: name}}, "capacity": size}
        made.append(manifest("storage.k8s.io/v1", "CSIStorageCapacity", name, **fields))
    return made


def attach_limit(name, count):
    drivers = [{"name": DRIVER, "nodeID": name, "allocatable": {"count": count}}]
    return manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


def taking(name, at):
    """A volume claim that names a volume, and so gets it with no scheduler's help."""
    return claim("taker", "local", spec={"volumeName": name}, submit=at)


def nodes_of(result, name):
    running = (each for each in result["pods"] if each["state"] == "Running")
    return sorted(each["node"] for each in running if each["name"].startswith(name))


def outcome(result, name):
    """Its state, when it was last admitted, and how often it was evicted."""
    workload = by_name(result["workloads"])[name]
    return workload["state"], workload["admittedAt"], workload["evictions"]


def test_pods_that_arrive_together_never_get_the_same_volume():
    pods = [[claim(f"c{i}", "local"), pod(f"p{i}", spec=mounting(f"c{i}"))] for i in range(4)]
    volumes = local_volume("v1", "a"), local_volume("v2", "a"), local_volume("v3", "b")
    result = simulate(node("a"), node("b"), node("c"), LOCAL, *volumes, *pods)
    assert Counter(each["node"] for each in result["pods"]) == {"a": 2, "b": 1, None: 1}
    assert "3 node(s) didn't find available persistent volumes to bind" in by_name(result["pods"])["p3"]["message"]


def test_a_pod_with_two_volume_claims_needs_a_node_with_a_volume_for_each():
    volumes = local_volume("only", "a", "9Gi"), local_volume("small", "b"), local_volume("large", "b", "9Gi")
    claims = claim("logs", "local"), claim("data", "local", "5Gi")
    result = simulate(node("a", 64), node("b"), LOCAL, *volumes, *claims, pod("p", spec=mounting("data", "logs")))
    assert result["pods"][0]["node"] == "b"


def test_pods_that_share_a_new_volume_claim_go_where_its_volume_is_made():
    nodes = [node(f"n{i}", zone=f"z{i}") for i in range(3)]
    result = simulate(nodes, storage_class("s", wait=True), claim("c", "s"), pod("p", spec=mounting("c"), copies=3))
    assert [each["state"] for each in result["pods"]] == ["Running"] * 3
    assert len({each["node"] for each in result["pods"]}) == 1


@pytest.mark.parametrize(
    ("name", "reason"), [("gone", 'StorageClass "gone" does not exist'), (None, "it has no StorageClass")]
)
def test_nobody_is_evicted_for_a_job_whose_class_is_missing_until_it_appears(name, reason):
    urgent = job("urgent", "q", 2, priority_class="high", template=scratch(name), submit="1m")
    late = storage_class("gone", wait=True, submit="1h", meta=DEFAULT)
    objects = node("a"), queue(2), job("old", "q", 2), urgent, late

    before, after = simulate(*objects, until="30m"), simulate(*objects)

    assert f'ephemeral volume "scratch0": {reason}' in by_name(before["workloads"])["urgent"]["message"]
    assert outcome(before, "old") == ("Admitted", 0, 0)
    assert (outcome(after, "urgent"), nodes_of(after, "urgent")) == (("Admitted", 3630, 0), ["a", "a"])


def test_a_template_with_no_class_gets_the_default_of_its_day():
    newer = storage_class("local", provisioner="kubernetes.io/no-provisioner", wait=True, submit="1h", meta=DEFAULT)
    classes = allowing(ZONE, "x", meta=DEFAULT), newer
    jobs = job("early", "q", template=scratch(None)), job("late", "q", template=scratch(None), submit="2h")
    result = simulate(node("a", zone="x"), node("b", zone="y"), queue(), *classes, local_volume("v", "b"), *jobs)
    assert (nodes_of(result, "early"), nodes_of(result, "late")) == (["a"], ["b"])


def test_a_class_that_binds_immediately_is_no_obstacle():
    result = simulate(node("a"), node("b"), queue(), storage_class("now"), job("j", "q", 2, 4, template=scratch("now")))
    assert (outcome(result, "j"), nodes_of(result, "j")) == (("Admitted", 0, 0), ["a", "b"])


@pytest.mark.parametrize("classes", [[], [storage_class("local", provisioner="kubernetes.io/no-provisioner")]])
def test_volumes_that_bind_at_once_with_no_provisioner_must_exist_for_every_pod(classes):
    volumes = local_volume("v1", "a"), local_volume("v2", "b", submit="1h")
    result = simulate(node("a"), node("b"), queue(), classes, *volumes, job("j", "q", 2, template=scratch("local")))
    assert (outcome(result, "j"), nodes_of(result, "j")) == (("Admitted", 3600, 0), ["a", "b"])


@pytest.mark.parametrize(
    ("storage", "template"),
    [
        ([LOCAL, local_volume("v1", "a"), local_volume("v2", "b", "5Gi")], scratch("local", "2Gi")),
        ([LOCAL, *(local_volume(f"v{i}", on) for i, on in enumerate("abb"))], scratch("local", count=2)),
        (
            [LOCAL, local_volume("v1", "a"), local_volume("v2", "b", labels={"fast": "yes"})],
            scratch("local", selector={"matchLabels": {"fast": "yes"}}),
        ),
        ([LOCAL, local_volume("v1", "a"), local_volume("v2", "b")], scratch("local", volumeName="v2")),
        ([allowing(HOSTNAME, "b")], scratch("dynamic")),
        ([DYNAMIC, *capacity(a="1Gi", b="5Gi")], scratch("dynamic", "2Gi")),
        ([DYNAMIC, attach_limit("a", 1)], scratch("dynamic", count=2)),
    ],
    ids=["size", "two volumes", "selector", "named volume", "topology", "capacity", "attachments"],
)
def test_a_job_preempts_on_the_node_that_can_have_its_volumes(storage, template):
    old = job("old", "q", cpu=4, template={"nodeSelector": {HOSTNAME: "b"}})
    urgent = job("urgent", "q", priority_class="high", template=template, submit="1m")
    result = simulate(node("a"), node("b"), queue(), storage, old, urgent)
    assert (outcome(result, "urgent"), nodes_of(result, "urgent")) == (("Admitted", 90, 0), ["b"])


def test_each_pod_of_a_job_needs_an_attachment_of_its_own():
    limits = attach_limit("a", 2), attach_limit("b", 1)
    jobs = [job(name, "q", pods, template=scratch("dynamic")) for name, pods in (("four", 4), ("three", 3))]
    result = simulate(node("a", 64), node("b"), queue(), DYNAMIC, *limits, jobs)
    assert (outcome(result, "four"), nodes_of(result, "three")) == (("Pending", None, 0), ["a", "a", "b"])
    assert "exceed max volume count" in by_name(result["workloads"])["four"]["message"]


def test_jobs_that_arrive_together_never_get_the_same_volume():
    volumes = [local_volume(f"v{i}", on) for i, on in enumerate("aabbb")]
    jobs = [job(f"j{i}", "q", 2, template=scratch("local")) for i in range(3)]
    result = simulate(node("a"), node("b"), node("c", 64), queue(), LOCAL, volumes, jobs)
    assert [outcome(result, f"j{i}") for i in range(3)] == [("Admitted", 0, 0)] * 2 + [("Pending", None, 0)]
    assert len(nodes_of(result, "j")) == 4


def test_a_pod_leaves_the_volume_that_reaches_further_to_the_rest_of_its_gang():
    volumes = local_volume("wide", "a b"), local_volume("narrow", "a", "2Gi")
    # The larger node scores higher, so it is given a pod first.
    result = simulate(node("a", 7), node("b"), queue(), LOCAL, *volumes, job("j", "q", 2, 4, template=scratch("local")))
    assert by_name(result["workloads"])["j"]["admittedAt"] == 0
    assert nodes_of(result, "j") == ["a", "b"]


def reserving(kind, template):
    """A gang of two that is reserved from 60 s until its victim has left, at 90 s. The nodes have room to spare."""
    options = {"priority_class": "high", "submit": "1m"}
    if kind == "job":
        gang = job("urgent", "q", 2, template=template, **options)
    else:
        gang = pod_group("urgent", "q", 2, spec=template, **options)
    other = queues("other", {"f": {"cpu": 9}})
    return [node("a"), node("b"), *queue(2), *other, job("old", "q", 2), *([gang] if kind == "job" else gang)]


def rival(queued, template):
    return (
        job("rival", "other", template=template, submit="70s") if queued else pod("rival", spec=template, submit="70s")
    )


@pytest.mark.parametrize("kind", ["job", "group"])
@pytest.mark.parametrize("queued", [True, False])
class TestAReservation:
    def test_keeps_its_volumes(self, kind, queued):
        volumes = local_volume("v1", "a"), local_volume("v2", "b")
        result = simulate(reserving(kind, scratch("local")), LOCAL, *volumes, rival(queued, scratch("local")))
        assert (outcome(result, "urgent"), nodes_of(result, "urgent")) == (("Admitted", 90, 0), ["a", "b"])
        assert nodes_of(result, "rival") == []

    def test_keeps_its_attachments(self, kind, queued):
        limits = attach_limit("a", 1), attach_limit("b", 1)
        result = simulate(reserving(kind, scratch("dynamic")), DYNAMIC, *limits, rival(queued, scratch("dynamic")))
        assert (nodes_of(result, "urgent"), nodes_of(result, "rival")) == (["a", "b"], [])

    def test_gives_up_a_volume_once_its_pod_has_taken_a_smaller_one(self, kind, queued):
        volumes = local_volume("v1", "a", "9Gi"), local_volume("v2", "b"), local_volume("new", "a", submit="80s")
        result = simulate(reserving(kind, scratch("local")), LOCAL, *volumes, rival(queued, scratch("local", "5Gi")))
        assert (nodes_of(result, "urgent"), nodes_of(result, "rival")) == (["a", "b"], ["a"])


def test_a_slot_whose_volume_is_taken_takes_another_and_leaves_its_neighbours_alone():
    volumes = local_volume("v1", "a"), local_volume("v2", "b"), taking("v1", "70s")
    spare = local_volume("spare", "b", "2Gi", submit="80s")
    result = simulate(reserving("job", scratch("local")), LOCAL, *volumes, spare)
    assert (outcome(result, "urgent"), nodes_of(result, "urgent")) == (("Admitted", 90, 0), ["b", "b"])


def test_a_job_that_lost_a_volume_before_its_pods_came_starts_again_when_there_is_another():
    volumes = local_volume("v1", "a"), local_volume("v2", "b"), taking("v1", "70s")
    result = simulate(reserving("job", scratch("local")), LOCAL, *volumes, local_volume("v3", "a", submit="1h"))
    assert (outcome(result, "urgent"), nodes_of(result, "urgent")) == (("Admitted", 3630, 1), ["a", "b"])


@pytest.mark.parametrize("name", ["dynamic", "local"])
def test_an_evicted_job_starts_again_with_new_volumes(name):
    wiped = {"annotations": {"pv.kubernetes.io/provisioned-by": "local-volume-provisioner"}}
    storage = DYNAMIC, LOCAL, local_volume("v1", "a", meta=wiped), local_volume("v2", "a", meta=wiped)
    urgent = job("urgent", "q", 2, priority_class="high", submit="1m", runtime="1h")
    result = simulate(
        node("a"), queue(2), *storage, attach_limit("a", 2), job("j", "q", 2, template=scratch(name)), urgent
    )
    assert (outcome(result, "j"), nodes_of(result, "j")) == (("Admitted", 3690, 1), ["a", "a"])


def test_a_pod_group_evicts_nobody_until_its_ephemeral_volume_claims_are_made():
    group = pod_group("g", "q", 2, priority_class="high", spec=scratch("dynamic"), submit="1m")

    @scenario(node("a"), queue(2), DYNAMIC, job("old", "q", 2), group)
    async def _(world):
        world.start()
        await asyncio.sleep(30)
        world.kill()
        await asyncio.sleep(40)
        made = world.store.get(PersistentVolumeClaim, ("default", "g-1-scratch0"))
        world.store.remove(made)
        world.start()
        await world.settle()
        assert [name[:3] for name in world.nodes_by_pod()] == ["old", "old"]
        [listed] = statuses(world)[-1]["pending"]
        assert ("estimatedStart" in listed, "g-1-scratch0" in listed["whyNoEstimate"]) == (False, True)

        world.store.create(made)
        await world.settle()
        assert world.nodes_by_pod() == {"g-0": "a", "g-1": "a"}


def sharing(kind="job", pods=2, cpu=4):
    template = mounting("shared")
    return (
        [job("j", "q", pods, cpu, template=template)]
        if kind == "job"
        else pod_group("j", "q", pods, cpu, spec=template)
    )


@pytest.mark.parametrize("kind", ["job", "group"])
@pytest.mark.parametrize("mode", ["ReadWriteMany", "ReadOnlyMany"])
def test_a_gang_spreads_over_the_zone_of_its_new_shared_volume(kind, mode):
    nodes = node("a", zone="x"), node("b", zone="x"), node("c", zone="x")
    result = simulate(
        *nodes, queue(), DYNAMIC, claim("shared", "dynamic", spec={"accessModes": [mode]}), sharing(kind, 3)
    )
    assert (outcome(result, "j"), nodes_of(result, "j")) == (("Admitted", 0, 0), ["a", "b", "c"])


@pytest.mark.parametrize(
    ("storage", "runs"),
    [(DYNAMIC, False), (allowing(ZONE, "x", "y"), False), (allowing("region", "r"), True)],
    ids=["any zone", "either zone", "region"],
)
def test_a_new_shared_volume_reaches_one_domain(storage, runs):
    nodes = node("a", zone="x", labels={"region": "r"}), node("b", zone="y", labels={"region": "r"})
    result = simulate(*nodes, queue(), storage, claim("shared", "dynamic", spec=MANY), sharing())
    assert (outcome(result, "j")[1:], nodes_of(result, "j")) == (((0, 0), ["a", "b"]) if runs else ((None, 0), []))


def test_a_gang_takes_the_existing_volume_that_reaches_all_its_pods():
    volumes = [local_volume(on, on, spec=MANY) for on in "abc"] + [local_volume("wide", "a b c", "9Gi", spec=MANY)]
    result = simulate(
        [node(name) for name in "abc"], queue(), LOCAL, volumes, claim("shared", "local", spec=MANY), sharing()
    )
    assert (outcome(result, "j"), len(set(nodes_of(result, "j")))) == (("Admitted", 0, 0), 2)


def test_a_volume_that_turns_up_for_one_node_does_not_split_a_reserved_gang():
    volumes = (
        local_volume("wide", "a b", "9Gi", spec=MANY),
        *(local_volume(on, on, spec=MANY, submit="70s") for on in "ab"),
    )
    spread = {"topologyKey": HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"job-name": "urgent"}}
    gang = reserving("job", mounting("shared") | {"topologySpreadConstraints": [spread]})
    result = simulate(gang, LOCAL, *volumes, claim("shared", "local", spec=MANY))
    assert (outcome(result, "urgent"), nodes_of(result, "urgent")) == (("Admitted", 90, 0), ["a", "b"])


@pytest.mark.parametrize(("cpu", "nodes"), [(2, 1), (4, 0)])
def test_a_new_volume_for_one_node_keeps_its_gang_on_one_node(cpu, nodes):
    result = simulate(
        node("a", zone="x"), node("b", zone="x"), queue(), DYNAMIC, claim("shared", "dynamic"), sharing(cpu=cpu)
    )
    assert list(Counter(nodes_of(result, "j")).values()) == [2] * nodes
    assert outcome(result, "j")[2] == 0


def test_pods_in_no_queue_wait_for_a_shared_volume_before_they_use_another_node():
    @scenario(
        node("a"),
        node("b"),
        DYNAMIC,
        claim("shared", "dynamic", spec=MANY),
        pod("p", 4, spec=mounting("shared"), copies=2),
    )
    async def _(world):
        world.refuse = lambda write: 429 if isinstance(write, SelectNode) else 0
        world.start()
        await asyncio.sleep(1)
        assert len(world.state.placements) == 1
        world.refuse = lambda write: 0
        await world.settle()
        assert sorted(world.nodes_by_pod().values()) == ["a", "b"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["dynamic", "local"])
def test_a_shared_volume_claim_takes_one_write(name, seed):
    storage = (
        DYNAMIC,
        *capacity(c="1Gi"),
        LOCAL,
        local_volume("v", "a b c", spec=MANY),
        claim("shared", name, spec=MANY),
    )

    @scenario([node(each) for each in "abc"], queue(), *storage, sharing(pods=3), seed=seed, max_lag=0.05)
    async def _(world):
        world.start()
        await world.settle()
        [write] = [each for each in world.writes if isinstance(each, SelectNode | ReserveVolume)]
        assert (write.node if name == "dynamic" else write.volume.name) == ("c" if name == "dynamic" else "v")
        assert sorted(world.nodes_by_pod().values()) == ["a", "b", "c"]


def test_another_pod_selects_the_node_if_the_first_goes():
    @scenario(node("a"), node("b"), queue(), DYNAMIC, claim("shared", "dynamic", spec=MANY), sharing("group"))
    async def _(world):
        refused = []
        world.refuse = lambda write: 429 if isinstance(write, SelectNode) and not refused.append(write) else 0
        world.start()
        await asyncio.sleep(0.2)
        placed = {each.node: world.state.pods[uid].name for uid, each in world.state.placements.items()}
        world.store.remove(world.pod(placed.pop(refused[0].node)))
        world.refuse = lambda write: 0
        await asyncio.sleep(1)
        assert world.nodes_by_pod() == {name: on for on, name in placed.items()}


def test_a_pod_that_cannot_reach_the_shared_volume_after_all_is_placed_again():
    nodes = [node(name, zone="x") for name in "abc"]

    @scenario(nodes, queue(), DYNAMIC, claim("shared", "dynamic", spec=MANY), sharing("group"))
    async def _(world):
        refused = []
        world.refuse = lambda write: 429 if isinstance(write, SelectNode) and not refused.append(write) else 0
        world.start()
        await asyncio.sleep(0.2)
        [other] = {each.node for each in world.state.placements.values()} - {refused[0].node}
        moved = world.store.get(Node, ("", other))
        world.store.update(moved, replace(moved.metadata, labels=moved.metadata.labels | {ZONE: "y"}))
        world.refuse = lambda write: 0
        await world.settle()
        assert set(world.nodes_by_pod().values()) == {"a", "b", "c"} - {other}


@pytest.mark.parametrize("seed", range(8))
def test_no_disk_is_promised_twice_under_faults(seed):
    volumes = [local_volume(f"v{i}", on) for i, on in enumerate("aabbcc")]
    work = [job(f"j{i}", "q", 2, template=scratch("local")) for i in range(3)]
    work += [pod(f"p{i}", spec=scratch("local")) for i in range(2)]

    @scenario(
        [node(each) for each in "abc"],
        queue(),
        LOCAL,
        volumes,
        work,
        seed=seed,
        scorers=2,
        max_lag=0.2,
        fault_rate=0.05,
    )
    async def _(world):
        world.start()
        await asyncio.sleep(world.random.uniform(0.5, 2.5))
        world.start(Binder)
        await world.settle()
        bound = Counter(name.partition("-")[0] for name in world.nodes_by_pod())
        gangs = [count for name, count in bound.items() if name.startswith("j")]
        assert gangs == [2] * len(world.state.admissions)
        assert bound.total() >= 5
        assert not [each for each in world.state.attempts.values() if each.false_starts]


def test_explain_names_the_missing_class_and_admits_a_gang_that_shares_a_volume():
    storage = DYNAMIC, claim("shared", "dynamic", spec=MANY)
    objects = node("a"), node("b"), queue(), *storage, sharing(), job("lost", "q", template=scratch("gone"))
    reports = by_name(parsed("explain", *objects)["workloads"])
    assert 'StorageClass "gone" does not exist' in reports["lost"]["message"]
    assert (reports["lost"]["admission"], reports["j"]["admission"]["pods"]) == (None, 2)


def test_history_has_the_templates_and_an_export_says_that_it_leaves_them_out():
    events = audited(node("a"), queue(), DYNAMIC, job("j", "q", template=scratch("dynamic", "2Gi"), runtime="1h"))

    [[use]] = [event.data.request.shape.volume_claims for event in events if name_of(event) == "submitted"]
    assert (use.template.storage_class, use.template.size) == ("dynamic", 2 * 2**30)
    export = exported(events)
    assert export.losses == {"volumes are not in history, so these are exported without theirs": ["Job default/j"]}
    assert outcome(simulate(export.documents), "j") == ("Finished", 0, 0)
