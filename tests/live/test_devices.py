"""Devices on the real API server, with the real claim controller. No driver or kubelet runs."""

import functools

import pytest

from tests.claims import objects as claims
from tests.claims.objects import DRIVER, FINALIZER, asking, making, using, wanting
from tests.live.cluster import Cluster
from tests.live.objects import GPU, HOSTNAME, manifest, node, pod
from tests.live.team import POOL, Team, pod_spec
from tests.rig.checks import QUEUE_LABEL
from tests.rig.device_checks import DeviceChecks, consumers_of, results_of
from tests.rig.kubernetes import DEVICE_FEATURES, ControlPlane

pytestmark = pytest.mark.server

QUOTA = "example.com/gpu"
SETTINGS = {"resources": {"deviceClassMappings": [claims.mapping(QUOTA)]}}
CONTROLLERS = "resourceclaim-controller", "job", "garbagecollector"
# The rig's client stores these with spaces, which the API server then compares as bytes.
OPAQUE = {"driver": DRIVER, "parameters": {"sharing": "timeSlicing", "interval": None}}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(DEVICE_FEATURES, log_dir=tmp_path_factory.mktemp("control-plane")) as plane:
        Cluster(plane, None).install_crds()
        plane.api.create(claims.device_class(extendedResourceName=GPU, config=[{"opaque": OPAQUE}]))
        plane.api.create(claims.template("one"))
        plane.api.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000))
        plane.start_controllers(*CONTROLLERS)
        yield plane


@pytest.fixture
def cluster(plane, tmp_path):
    cluster = Cluster(plane, tmp_path)
    yield cluster
    try:
        cluster.stop()
    finally:
        cluster.api.delete_all("ResourceSlice")
        for job in cluster.api.list("Job"):
            cluster.api.delete("Job", job["metadata"]["name"], job["metadata"]["namespace"])
        for namespace in {each["metadata"]["namespace"] for each in cluster.api.list("Pod")}:
            cluster.api.delete_all("Pod", namespace)
        cluster.empty()
        cluster.api.delete_all("ResourceClaim")
        cluster.api.delete_all("Lease", "kube-system")
        cluster.wait(lambda: not any(map(results_of, cluster.api.list("ResourceClaim"))), "every claim to be freed")


@pytest.fixture(params=["memory", "kafka"])
def bus(request):
    """Options for `Cluster.start`."""
    return request.getfixturevalue("on_kafka") if request.param == "kafka" else {}


def add_gpus(cluster, name, devices, **options):
    cluster.create(claims.slice_of(name, devices), node(name, 64, **options))


def submit(team, name, pods, template, labels=None):
    """As the webhook would leave the Job."""
    spec = pod_spec(cpu=0, schedulerName="moorage", **making(template))
    job = {"suspend": True, "parallelism": pods, "completions": pods, "template": {"spec": spec}}
    team.create(manifest("batch/v1", "Job", name, {QUEUE_LABEL: team.name, **(labels or {})}, spec=job))


def settled(cluster):
    """Waits until no device is allocated twice or for nobody, and every bound pod has its own."""

    def checks():
        found = DeviceChecks.of(cluster.api)
        assert found.given_twice(found.claims.values()) == []
        return not found.problems() and found

    return cluster.wait(checks, "the claims to match the pods", pause=0.2)


def devices_by_pod(checks):
    return {each["metadata"]["name"]: checks.devices_of(each) for each in checks.running.values()}


def test_a_queued_gang_starts_is_preempted_and_frees_its_devices(cluster, bus, prefix):
    name = prefix.rstrip(".")
    team = Team(cluster, name)
    team.add_flavor(name)
    team.add_queues({name: 4}, QUOTA, preemption={"withinClusterQueue": "LowerPriority"})
    team.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", name, value=100))
    team.create(claims.template("one"))
    team.create(claims.template("two", asking(wanting(2))))
    for index in range(2):
        add_gpus(cluster, f"n{index}", 2, labels={POOL: name})
    cluster.run(configuration=SETTINGS, **bus)

    submit(team, "low", 4, "one")
    assert team.wait_running("low") == ["n0", "n0", "n1", "n1"]
    assert len(set().union(*devices_by_pod(settled(cluster)).values())) == 4
    team.wait_status(pending=0, admitted=1, usage={name: 4})

    submit(team, "high", 1, "two", {"moorage.dev/priority-class": name})
    [on] = team.wait_running("high")
    team.wait_waiting("low", QUOTA)
    team.wait(lambda: not team.pods("low"), "the victim's pods to go")
    assert list(map(sorted, devices_by_pod(settled(cluster)).values())) == [[f"{on}/gpu-0", f"{on}/gpu-1"]]
    assert not team.events("high", "PodsDidNotFit")

    team.finish("high")
    team.wait_running("low")
    team.finish("low")
    team.wait(lambda: not cluster.api.list("ResourceClaim", name), "the generated claims to be deleted")


def test_four_pods_share_one_gpu(cluster, bus, prefix):
    quarter = prefix.rstrip(".")
    add_gpus(cluster, "n0", [claims.gpu(0, "40Gi", shared=True)])
    cluster.create(claims.template(quarter, asking(wanting(memory="10Gi"))))
    cluster.run(**bus)

    for index in range(4):
        cluster.create(pod(f"p{index}", **making(quarter)))
    cluster.wait_all_bound()
    cluster.create(pod("fifth", **making(quarter)))
    cluster.wait_refused("fifth", "cannot allocate all claims")

    shares = [each for claim in settled(cluster).claims.values() for each in results_of(claim)]
    assert [(each["device"], each["consumedCapacity"]) for each in shares] == [("gpu-0", {"memory": "10Gi"})] * 4
    assert len({each["shareID"] for each in shares}) == 4
    cluster.api.delete("Pod", "p0")
    assert cluster.wait_bound("fifth") == "n0"
    settled(cluster)


def test_a_kill_midway_leaves_no_device_allocated_twice_or_for_nobody(cluster, bus):
    def half_done():
        checks = DeviceChecks.of(cluster.api)
        return [each for each in checks.claims.values() if consumers_of(each) - checks.running.keys()]

    for index in range(3):
        add_gpus(cluster, f"n{index}", 4)
    cluster.api.create_all(pod(f"p{index}", **making("one")) for index in range(14))
    cluster.wait(lambda: len(cluster.api.list("ResourceClaim", "default")) == 14, "the claims to be made")
    [first] = cluster.run(brief_leases=True, scheduler={"clientConnection": {"qps": 8, "burst": 1}}, **bus)
    cluster.wait(lambda: len(half_done()) > 1, "claims to be allocated for pods that are not bound yet")
    first.kill()
    # One of those pods can no longer use its device, since its node is closed.
    closed = results_of(half_done()[-1])[0]["pool"]
    cluster.api.patch("Node", closed, {"spec": {"unschedulable": True}})
    left_there = sum(each["spec"].get("nodeName") == closed for each in cluster.api.list("Pod", "default"))

    cluster.run(**bus)
    cluster.wait(lambda: len(cluster.unbound()) == 6 - left_there, "the open nodes to fill")
    settled(cluster)
    cluster.api.patch("Node", closed, {"spec": {"unschedulable": False}})
    cluster.wait(lambda: len(cluster.unbound()) == 2, "every GPU to be used")
    assert len(set().union(*devices_by_pod(settled(cluster)).values())) == 12


def test_it_writes_what_kube_scheduler_writes(cluster):
    own = [{"requests": [f"gpu/{name}"], "opaque": OPAQUE | {"parameters": {"for": name}}} for name in "ab"]
    tolerant = wanting() | {"tolerations": [{"key": "hot", "operator": "Exists"}]}
    spec = asking(wanting(9), tolerant, config=[*own, {"opaque": OPAQUE}])
    add_gpus(cluster, "n0", 1)

    def written(scheduler):
        made, _ = cluster.create(
            claims.claim(scheduler, spec), pod(scheduler, schedulerName=scheduler, **using(scheduler))
        )
        cluster.wait_bound(scheduler)
        read = functools.partial(cluster.api.get, "ResourceClaim", made["metadata"]["name"])
        claim, uid = read(), cluster.api.get("Pod", scheduler)["metadata"]["uid"]
        assert claim["status"]["reservedFor"] == [claims.consumer(scheduler, uid)]
        cluster.api.delete("Pod", scheduler)
        cluster.wait(lambda: "finalizers" not in read()["metadata"], "the controller to free the claim")
        return claim["metadata"]["finalizers"], claim["status"]["allocation"]

    cluster.run()
    ours = written("moorage")
    # kube-scheduler copies them from 1.35 on. Without them, the pod of a tainted device would be evicted.
    assert ours[1]["devices"]["results"][0].pop("tolerations") == tolerant["tolerations"]
    peer = cluster.plane.start_scheduler()
    try:
        assert ours == written("default-scheduler")
    finally:
        peer.kill()
    assert ours[0] == [FINALIZER]
    assert [each["source"] for each in ours[1]["devices"]["config"]] == ["FromClass", "FromClaim", "FromClaim"]


def test_extended_resources_get_a_claim_of_their_own(cluster):
    def container(name, gpus):
        return {"name": name, "image": "none", "resources": {"limits": {GPU: gpus}}}

    add_gpus(cluster, "n0", 3)
    cluster.run()
    cluster.create(pod("p", containers=[container("a", 1), container("b", 2)], initContainers=[container("init", 2)]))
    cluster.wait_bound("p")

    made, checks = cluster.api.get("Pod", "p"), settled(cluster)
    [claim], mappings = checks.claims_of(made), made["status"]["extendedResourceClaimStatus"]["requestMappings"]
    requests = [each["request"] for each in results_of(claim)]
    assert {each["containerName"]: requests.count(each["requestName"]) for each in mappings} == {
        "init": 2,
        "a": 1,
        "b": 2,
    }
    assert claim["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]

    cluster.create(pod("next", containers=[container("a", 3)]))
    cluster.wait_refused("next")
    cluster.api.patch("Pod", "p", {"status": {"phase": "Succeeded"}}, subresource="status")
    cluster.wait_bound("next")
    settled(cluster)


def test_a_pod_preempts_for_a_device_and_waits_until_it_is_freed(cluster):
    add_gpus(cluster, "n0", 1)
    cluster.run()
    cluster.create(pod("low", **making("one")))
    cluster.wait_bound("low")

    cluster.create(pod("high", priorityClassName="high", **making("one")))
    cluster.wait(lambda: "deletionTimestamp" in cluster.api.get("Pod", "low")["metadata"], "the victim's deletion")
    cluster.stays(lambda: devices_by_pod(settled(cluster)))
    cluster.api.delete("Pod", "low")

    cluster.wait(lambda: settled(cluster) and cluster.node_of("high"), "the preemptor to be bound")
    assert devices_by_pod(settled(cluster)) == {"high": ["n0/gpu-0"]}


def test_many_pods_share_a_claim_and_the_257th_waits(cluster):
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "Exists"}]}
    reach = {"nodeName": None, "nodeSelector": {"nodeSelectorTerms": [term]}}
    cluster.create(
        claims.slice_of("fabric", 1, spec=reach), claims.claim("shared"), *(node(f"n{i}", 200) for i in "012")
    )
    cluster.api.create_all(pod(f"p{index}", **using("shared")) for index in range(257))
    cluster.run()

    cluster.wait(lambda: len(cluster.unbound()) == 1, "256 pods to be bound", pause=0.5)
    last = cluster.unbound()[0]["metadata"]["name"]
    cluster.wait_refused(last)
    status = cluster.api.get("ResourceClaim", "shared")["status"]
    assert (len(status["reservedFor"]), status["allocation"]["nodeSelector"]) == (256, reach["nodeSelector"])
    cluster.api.delete("Pod", next(each["name"] for each in status["reservedFor"]))
    cluster.wait_bound(last)


def test_it_keeps_off_what_another_scheduler_has_taken_and_warns(cluster):
    add_gpus(cluster, "n0", 2)
    peer = cluster.plane.start_scheduler()
    try:
        cluster.create(pod("theirs", schedulerName="default-scheduler", **making("one")))
        cluster.wait_bound("theirs")
    finally:
        peer.kill()
    [moorage] = cluster.run()

    cluster.create(pod("ours", **making("one")))
    cluster.wait_bound("ours")

    assert devices_by_pod(settled(cluster)) == {"theirs": ["n0/gpu-0"], "ours": ["n0/gpu-1"]}
    assert f"{DRIVER}/n0" in cluster.wait_event("n0", "PoolShared", "ResourceSlice")["note"]
    assert "another scheduler" in moorage.log
