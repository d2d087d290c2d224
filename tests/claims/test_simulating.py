"""`moorage simulate` makes, allocates and frees resource claims, and says what each pod had."""

from itertools import chain

from typer.testing import CliRunner

from moorage.cli.main import app
from tests.claims import objects as claims
from tests.claims.objects import DRIVER, FINALIZER, asking, making, using, wanting
from tests.claims.support import QUOTA, devices_by_pod, gpu_nodes, mapped
from tests.simulator.support import (
    GPU,
    by_name,
    dies,
    flavor,
    job,
    node,
    pod,
    priority_class,
    queues,
    resource_quota,
    simulate,
    write,
)
from tests.whatif.support import timed

QUEUE = [flavor("f"), queues("q", {"f": {"cpu": 99, QUOTA: 99}}, preemption={"withinClusterQueue": "LowerPriority"})]
CONFIG = mapped(claims.mapping())


def test_each_pod_has_its_devices_even_once_it_has_finished():
    pods = pod("first", spec=making("one"), runtime="1h"), pod("second", spec=making("one"), submit="1m"), pod("plain")
    result = by_name(simulate(gpu_nodes(1), *pods)["pods"])

    device = {"request": "gpu", "driver": DRIVER, "pool": "n0", "device": "gpu-0"}
    assert {name: (each["state"], each["devices"]) for name, each in result.items()} == {
        "first": ("Succeeded", [device]),
        "second": ("Running", [device]),
        "plain": ("Running", []),
    }


def test_a_share_says_what_it_takes_and_the_table_shows_it(tmp_path):
    quarter = claims.template("quarter", asking(wanting(memory="10Gi")))
    objects = gpu_nodes([claims.gpu(0, shared=True)]), quarter, pod("p", spec=making("quarter"), copies=5)

    taken = [[one["consumedCapacity"] for one in each["devices"]] for each in simulate(*objects)["pods"]]
    table = CliRunner().invoke(app, ["simulate", write(tmp_path / "cluster.json", *objects)]).stdout

    assert taken == [[{"memory": "10Gi"}]] * 4 + [[]]
    assert table.count("gpu-0 (memory 10Gi)") == 4


def test_a_pod_waits_for_its_template_or_its_claim_to_be_made():
    late = claims.template("late", submit="1h"), claims.claim("later", submit="2h")
    objects = gpu_nodes(2), *late, pod("a", spec=making("late")), pod("b", spec=using("later"))

    assert [list(devices_by_pod(simulate(*objects, until=end))) for end in ("30m", "90m", "3h")] == [
        [],
        ["a"],
        ["a", "b"],
    ]


def test_a_shared_claim_is_freed_with_its_last_pod():
    sharing = pod("a", spec=using("c"), runtime="1h"), pod("b", spec=using("c"), runtime="2h")
    objects = gpu_nodes(1), claims.claim("c"), *sharing, pod("next", spec=making("one"), submit="1m")

    assert devices_by_pod(simulate(*objects, until="90m")) == {"b": ["n0/gpu-0"]}
    assert devices_by_pod(simulate(*objects)) == {"next": ["n0/gpu-0"]}


def test_a_claim_that_is_deleted_lasts_while_it_is_used_and_takes_no_more_pods():
    pods = pod("a", spec=using("c"), runtime="2h"), pod("late", spec=using("c"), submit="90m")
    objects = gpu_nodes(1), claims.claim("c", meta=timed(delete="1h")), *pods, pod("b", spec=making("one"), submit="1m")

    assert devices_by_pod(simulate(*objects, until="100m")) == {"a": ["n0/gpu-0"]}
    assert devices_by_pod(simulate(*objects)) == {"b": ["n0/gpu-0"]}


def test_a_running_pod_that_is_written_by_hand_frees_its_claim():
    status = {"allocation": claims.allocation("n0", 0), "reservedFor": [claims.consumer("old", "made-up")]}
    held = claims.claim("c", status=status, meta={"finalizers": [FINALIZER]})
    objects = gpu_nodes(1), held, pod("old", on="n0", spec=using("c"), runtime="1h"), pod("new", spec=making("one"))

    assert devices_by_pod(simulate(*objects, until="30m")) == {"old": ["n0/gpu-0"]}
    assert devices_by_pod(simulate(*objects)) == {"new": ["n0/gpu-0"]}


def test_a_claim_whose_pod_is_not_in_the_input_keeps_its_device():
    status = {"allocation": claims.allocation("n0", 0), "reservedFor": [claims.consumer("elsewhere", "uid")]}
    held = claims.claim("c", status=status, meta={"finalizers": [FINALIZER]})

    assert devices_by_pod(simulate(gpu_nodes(2), held, pod("p", spec=making("one"), copies=2))) == {"p-0": ["n0/gpu-1"]}


def test_an_allocation_that_nobody_uses_is_kept_unless_it_keeps_its_pod_off_every_node():
    def placed(*more, spec=using("c"), made=pod):  # noqa: B008
        idle = claims.claim("c", status={"allocation": claims.allocation("n0", 1)})
        work = made("p", spec=spec) if made is pod else job("p", "q", template=spec)
        return list(devices_by_pod(simulate(gpu_nodes(2, 1), QUEUE, idle, *more, work, config=CONFIG)).values())

    assert placed() == [["n0/gpu-1"]]
    assert placed(pod("full", 16, on="n0")) == placed(pod("full", 16, on="n0"), made=job) == [[], ["n1/gpu-0"]]


def test_a_gang_gets_no_quota_while_its_devices_are_taken_and_none_is_taken_from_it():
    objects = gpu_nodes(2, 2), QUEUE, pod("squatter", spec=making("one"), runtime="1h")
    result = simulate(*objects, job("gang", "q", 4, template=making("one"), submit="1m"), config=CONFIG)

    assert [(each["admittedAt"], each["evictions"]) for each in result["workloads"]] == [(3600, 0)]
    assert sorted(chain(*devices_by_pod(result).values())) == ["n0/gpu-0", "n0/gpu-1", "n1/gpu-0", "n1/gpu-1"]


def test_the_next_pod_of_a_job_gets_its_slots_device_before_a_pod_that_has_waited():
    serial = job("serial", "q", template=making("one"), spec={"completions": 3}, runtime="1h")
    result = simulate(gpu_nodes(1), QUEUE, serial, pod("rival", spec=making("one"), submit="1m"), config=CONFIG)

    assert by_name(result["workloads"])["serial"]["finishedAt"] == 3 * 3600
    assert devices_by_pod(result) == {"rival": ["n0/gpu-0"]}


def test_a_preemptor_does_not_wait_for_ever_for_a_victim_whose_node_dies():
    slow = making("one") | {"terminationGracePeriodSeconds": 600}
    low, high = job("low", "q", template=slow), job("high", "q", template=slow, priority_class="high", submit="1m")
    spare = node("n1", submit="5m"), claims.slice_of("n1", 1, submit="5m")
    result = simulate(
        gpu_nodes(1), *spare, dies("n0", "2m", cpu=16), QUEUE, priority_class("high", 9), low, high, config=CONFIG
    )

    assert [devices for name, devices in devices_by_pod(result).items() if name.startswith("high")] == [["n1/gpu-0"]]


def test_a_started_job_whose_claims_cannot_be_made_gives_its_quota_back_once():
    """Its template is deleted while it waits for its victim, and is made again later."""
    templates = claims.template("t", meta=timed(delete="10m")), claims.template("t", meta=timed(update="5h"))
    slow = making("t") | {"terminationGracePeriodSeconds": 1200}
    low, high = job("low", "q", template=slow), job("high", "q", template=slow, priority_class="high", submit="1m")
    objects = gpu_nodes(1), QUEUE, priority_class("high", 9), *templates, low, high

    waiting = by_name(simulate(*objects, config=CONFIG, until="4h")["workloads"])["high"]
    started = by_name(simulate(*objects, config=CONFIG)["workloads"])["high"]

    assert (waiting["state"], waiting["evictions"]) == ("Pending", 1)
    assert (started["state"], started["evictions"], started["admittedAt"]) == ("Admitted", 1, 5 * 3600)


def test_extended_resources_are_served_by_a_claim_that_goes_with_its_pod():
    backed = node("n0"), claims.slice_of("n0", 2), claims.device_class(extendedResourceName=GPU)
    result = simulate(*backed, pod("a", gpus=2, runtime="1h"), pod("b", gpus=1, submit="1m"))

    assert [(each["state"], len(each["devices"])) for each in result["pods"]] == [("Succeeded", 2), ("Running", 1)]


def test_a_resource_quota_on_claims_stops_a_job_before_it_takes_quota():
    def outcome(hard):
        first, second = (job(name, "q", 2, template=making("one"), runtime="1h") for name in ("first", "second"))
        objects = gpu_nodes(8), QUEUE, resource_quota(hard), first, second
        told = by_name(simulate(*objects, config=CONFIG, until="30m")["workloads"])["second"]["message"]
        return told, [
            (each["admittedAt"], each["evictions"]) for each in simulate(*objects, config=CONFIG)["workloads"]
        ]

    for name in ("count/resourceclaims.resource.k8s.io", "gpu.deviceclass.resource.k8s.io/devices"):
        told, admissions = outcome({name: 3})
        assert f"ResourceQuota default/limits stops it: the 2 pods need 2 of {name}" in told
        assert admissions == [(0, 0), (3600, 0)]


def test_a_resource_quota_holds_back_the_claims_of_pods_in_no_queue():
    limit = resource_quota({"gpu.deviceclass.resource.k8s.io/devices": 1})
    objects = gpu_nodes(2), limit, pod("a", spec=making("one"), runtime="1h"), pod("b", spec=making("one"))

    assert [list(devices_by_pod(simulate(*objects, until=end))) for end in ("30m", "2h")] == [["a"], ["b"]]
