"""One Backfill queue: who gets the reservation, when it is for, and who may go first."""

import pytest

from moorage.events.reservations import Reservation
from tests.backfill.support import cluster, messages, nodes, queue, starts, work
from tests.simulator.support import (
    GPU,
    by_name,
    controller,
    deployment,
    dies,
    flavor,
    logged,
    manifest,
    node,
    pod,
    priority_class,
    queues,
    simulate,
)

RUNNING = work("running", 8, 100, 101)
HEAD = work("head", 8, 60, at=1, pods=2)
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def promises(*objects, **options):
    """The minute that each record of a reservation is for."""
    facts = [record.fact for _, _, record in logged(*objects, **options) if isinstance(record.fact, Reservation)]
    return [each.at and round((each.at - 1704067200) / 60) for each in facts]


@pytest.mark.parametrize(
    ("other", "start"),
    [
        (work("other", 1, 5, 6, at=2), 2),
        (work("other", 1, 5, 98, at=2), 2),
        (work("other", 1, 5, 100, at=2), 160),
        (work("other", 1, 5, 98, at=2, grace=2), 160),
        (work("other", 1, 5, at=2), 160),
        (work("other", 1, 5, at=2, spec={"activeDeadlineSeconds": 600}), 2),
        (work("other", 1, 5, 500, at=2, spec={"activeDeadlineSeconds": 600}), 2),
    ],
    ids=["short", "just in time", "too long", "slow to stop", "no limit", "deadline", "both"],
)
def test_other_work_goes_first_only_if_it_will_be_gone_in_time(other, start):
    assert starts(cluster(2), RUNNING, HEAD, other) == {"running": 0, "head": 100, "other": start}


def test_twins_that_differ_only_in_their_limits_get_different_answers():
    twins = [work(f"twin{limit}", 1, 5, limit, at=2) for limit in (500, 10, 400, 20)]
    found = starts(cluster(2), RUNNING, HEAD, twins)
    assert [found[f"twin{limit}"] for limit in (10, 20, 400, 500)] == [2, 2, 160, 160]


def test_long_work_may_have_the_room_that_the_head_does_not_need():
    head = work("head", 6, 60, at=1, pods=2)
    found = starts(cluster(2), RUNNING, head, work("beside", 2, 500, at=2), work("over", 1, 500, at=3))
    assert found == {"running": 0, "head": 100, "beside": 2, "over": 100}


def test_quota_is_reserved_as_well_as_nodes():
    objects = nodes(9), flavor("f"), queue("q", 16)
    assert starts(*objects, RUNNING, HEAD, work("other", 1, 500, at=2)) == {"running": 0, "head": 100, "other": 160}


def test_nodes_are_reserved_as_well_as_quota():
    objects = nodes(2), flavor("f"), queue("q", 100)
    assert starts(*objects, RUNNING, HEAD, work("other", 1, 500, at=2)) == {"running": 0, "head": 100, "other": 160}


def test_the_next_blocked_workload_reserves_before_anything_behind_it_starts():
    running = work("running", 8, 100, 101, pods=3)
    first, second = work("first", 8, 60, 61, at=1, pods=2), work("second", 8, 60, at=2, pods=3)
    found = starts(cluster(3), running, first, second, work("long", 1, 500, at=3))
    assert found == {"running": 0, "first": 100, "second": 160, "long": 220}


def test_an_early_end_brings_the_reservation_forward_onto_other_nodes():
    running = work("a", 8, 100, 101), work("b", 8, 200, 201), work("c", 8, 10, 300)
    head = work("head", 8, 60, at=1, pods=2)
    assert promises(cluster(3), *running, head) == [201, 101]
    assert starts(cluster(3), *running, head, work("long", 8, 500, at=2))["head"] == 100


def test_work_that_overruns_is_stopped_and_the_head_waits_only_for_its_grace_period():
    scene = cluster(2), work("running", 8, 999, 100, grace=5), HEAD, work("late", 1, 1, 2, at=104)
    assert promises(*scene)[0] == 105
    assert starts(*scene) == {"running": 0, "head": 105, "late": 165}


def test_a_limit_counts_what_was_run_before_a_preemption():
    victim = work("victim", 8, 999, 100, pods=2)
    urgent = work("urgent", 8, 10, 11, at=60, pods=2, priority_class="high")
    head = work("head", 8, 60, at=80, pods=3)
    assert promises(cluster(3, **PREEMPTS), priority_class("high", 1), victim, urgent, head)[-1] == 110


@pytest.mark.parametrize(
    "never",
    [work("never", 8, 1, pods=3), work("never", 9, 1), work("never", 1, 1, template={"nodeSelector": {"no": "such"}})],
    ids=["quota", "node size", "selector"],
)
def test_nothing_is_reserved_for_work_that_could_never_fit_and_the_next_is_not_starved(never):
    found = starts(cluster(2), RUNNING, never, HEAD, work("long", 1, 500, at=2))
    assert found == {"running": 0, "never": None, "head": 100, "long": 160}


def test_a_daemon_sets_room_is_never_counted_on():
    daemons = controller("DaemonSet", "agent", template={"containers": [pod("", gpus=1)["spec"]["containers"][0]]})
    found = starts(cluster(2), daemons, work("head", 8, 1, at=1), work("long", 7, 500, at=2))
    assert found == {"head": None, "long": 2}


def test_a_workload_that_can_shrink_reserves_its_least():
    head = work("head", 8, 60, at=1, pods=9, min_pods=2)
    assert starts(cluster(2), RUNNING, head, work("long", 1, 500, at=2))["head"] == 100


def test_a_new_node_lets_work_reserve_that_could_never_fit_before():
    objects = nodes(1), node("late", 64, gpus=8, submit="5m"), flavor("f"), queue("q", 16)
    assert starts(*objects, RUNNING, HEAD, work("long", 1, 500, at=6))["head"] == 100


def test_a_reservation_moves_off_a_node_that_dies():
    objects = [node(name, 64, gpus=8) for name in "abc"], flavor("f"), queue("q", 24)
    on = {name: {"nodeSelector": {"kubernetes.io/hostname": name}} for name in "abc"}
    running = work("a", 8, 100, 101, template=on["a"]), work("b", 8, 200, 201, template=on["b"])
    scene = *objects, dies("c", "10m", cpu=64, gpus=8), *running, HEAD, work("long", 1, 500, at=20)
    assert promises(*scene)[:2] == [101, 201]
    assert starts(*scene)["head"] == 200


def test_a_higher_priority_waits_for_the_reservation_unless_it_could_preempt_the_holder():
    scene = priority_class("high", 1), work("running", 8, 100, 101, priority_class="high"), HEAD
    urgent = work("urgent", 1, 200, at=2, priority_class="high")
    assert starts(cluster(2), *scene, urgent) == {"running": 0, "head": 100, "urgent": 160}
    assert starts(cluster(2, **PREEMPTS), *scene, urgent) == {"running": 0, "head": 202, "urgent": 2}


def test_blocked_work_that_could_preempt_the_holder_takes_the_reservation_over():
    high = {"priority_class": "high"}
    running = work("a", 8, 100, 101, **high), work("b", 8, 200, 201, **high)
    scene = cluster(3, **PREEMPTS), priority_class("high", 1), *running, HEAD
    urgent = work("urgent", 8, 10, at=2, pods=3, **high)
    assert promises(*scene, urgent)[:2] == [101, 201]


def test_a_preemptor_does_not_take_the_room_that_its_victim_was_to_leave_to_the_head():
    classes = priority_class("middle", 1), priority_class("high", 2)
    low, high = work("low", 8, 50, 51), work("high", 8, 100, 101, priority_class="high")
    head = work("head", 8, 60, at=1, pods=2, priority_class="high")
    middle = work("middle", 8, 500, at=2, priority_class="middle")
    found = starts(cluster(2, **PREEMPTS), *classes, low, high, head, middle)
    assert (found["head"], found["middle"]) == (100, 160)


def test_a_preemptor_uses_the_part_of_its_victims_room_that_the_head_does_not_need():
    objects = (
        nodes(2),
        flavor("f"),
        queue("q", 8),
        queue("b", 8, "BestEffortFIFO", **PREEMPTS),
        priority_class("high", 1),
    )
    running = work("whole", 8, 50, 51, queue="b"), [pod(name, gpus=4, on="n1") for name in "xy"]
    urgent = work("urgent", 4, None, at=2, pods=2, queue="b", priority_class="high", template={"priority": 5})
    result = simulate(*objects, *running, work("head", 4, 60, at=1), urgent, until="5m")
    on_nodes = {
        each["name"].partition("-")[0] + "@" + each["node"] for each in result["pods"] if each["state"] == "Running"
    }
    assert on_nodes - {"x@n1", "y@n1"} == {"urgent@n0", "urgent@n1", "head@n0"}
    assert len(on_nodes) == 4, "only one of the two pods on n1 is evicted"


def test_pods_in_no_queue_keep_off_too_unless_they_end_in_time_or_could_preempt():
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
    pods = [
        pod("long", gpus=1, submit="2m", runtime="5m"),
        pod("short", gpus=1, submit="2m", spec={"activeDeadlineSeconds": 300}),
        pod("urgent", gpus=1, submit="2m", runtime="5m", spec={"priorityClassName": "urgent"}),
        pod("no-gpu", submit="2m", runtime="5m"),
    ]
    found = by_name(simulate(cluster(2), urgent, RUNNING, HEAD, pods, until="30m")["pods"])
    states = {name: found[name]["state"] for name in ("long", "short", "urgent", "no-gpu")}
    assert states == {"long": "Pending", "short": "Failed", "urgent": "Succeeded", "no-gpu": "Succeeded"}
    assert "reserved for the first blocked workload of ClusterQueue q" in found["long"]["message"]


@pytest.mark.parametrize("repelled_by", ["head", "other", "port"])
def test_long_work_that_would_repel_the_head_keeps_off_its_nodes(repelled_by):
    def avoiding(name):
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}}
        return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}

    head = work("head", 6, 60, at=1, pods=2, template=avoiding("other") if repelled_by == "head" else {})
    other = work("other", 1, 500, at=2, template=avoiding("head") if repelled_by == "other" else {})
    for each in head, other:
        each["spec"]["template"]["metadata"] = {"labels": {"app": each["metadata"]["name"]}}
    for each in (head, other) if repelled_by == "port" else ():
        each["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    assert starts(cluster(2), RUNNING, head, other) == {"running": 0, "head": 100, "other": 160}


def test_a_gang_reserves_one_rack_and_leaves_the_others_to_long_work():
    racks = [node(f"{rack}{i}", 64, gpus=8, labels={"rack": rack}) for rack in "ab" for i in range(2)]
    topology = manifest("moorage.dev/v1", "Topology", "t", spec={"levels": [{"nodeLabel": "rack"}]})
    objects = racks, topology, flavor("f", topologyName="t", nodeLabels={"gpu": "yes"}), queue("q", 32)
    for each in racks:
        each["metadata"]["labels"]["gpu"] = "yes"
    running = [
        work(rack, 8, end, end + 1, template={"nodeSelector": {"rack": rack}}) for rack, end in (("a", 200), ("b", 100))
    ]
    head = work("head", 8, 60, at=1, pods=2)
    head["spec"]["template"]["metadata"] = {"annotations": {"moorage.dev/podset-required-topology": "rack"}}
    found = starts(*objects, running, head, work("first", 8, 500, at=2), work("second", 8, 500, at=3))
    assert found == {"a": 0, "b": 0, "head": 100, "first": 2, "second": 160}


def test_the_flavor_that_is_free_soonest_is_reserved():
    pools = [node(name, 64, gpus=8, labels={"pool": name}) for name in "ab"]
    flavors = [flavor(name, nodeLabels={"pool": name}) for name in "ab"]
    both = queues("q", {"a": {GPU: 8}, "b": {GPU: 8}}, queueingStrategy="Backfill")
    running = [
        work(pool, 4, end, end + 1, template={"nodeSelector": {"pool": pool}}) for pool, end in (("a", 200), ("b", 100))
    ]
    found = starts(
        pools, flavors, both, running, work("head", 8, 60, at=1), [work(name, 4, 500, at=2) for name in "xy"]
    )
    assert found == {"a": 0, "b": 0, "head": 100, "x": 2, "y": 160}


def test_with_no_limits_the_head_starts_once_the_work_that_it_found_has_ended():
    small = [work(f"small{index}", 1, 90, at=60 * index) for index in range(1, 8)]
    assert starts(cluster(2), small, work("head", 8, 60, at=70, pods=2))["head"] == 150


def test_with_no_limits_the_nodes_that_can_empty_are_reserved():
    server = deployment(
        "server", 1, template={"nodeSelector": {"kubernetes.io/hostname": "n0"}, **pod("", gpus=1)["spec"]}
    )
    jobs = [
        work(f"j{index}", 1, 30 + index, template={"nodeSelector": {"kubernetes.io/hostname": "n1"}})
        for index in range(3)
    ]
    later = [work(f"later{index}", 7, 500, at=2) for index in range(2)]
    found = starts(cluster(2), server, jobs, work("head", 8, 60, at=1), later)
    assert (found["head"], found["later0"], found["later1"]) == (32, 2, 92)


def test_a_reservation_with_no_time_gives_way_after_a_day_and_is_then_twice_as_patient():
    day = 24 * 60
    scene = (
        cluster(2),
        work("endless", 8, 3 * day),
        HEAD,
        work("first", 1, 5, at=2),
        work("second", 1, 5, at=2 * day + 9),
    )
    assert starts(*scene) == {"endless": 0, "head": 3 * day, "first": day + 1, "second": 3 * day + 60}
    assert messages(*scene, until="1h")["head"].endswith(
        "until at least 2024-01-02T00:01:00Z. Its start is unknown, since it waits for work that has no limit"
    )
    assert "it has given up its reserved room until 2024-01-03T00:01" in messages(*scene, until="30h")["head"]
    brief = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "backfillPatience": "10m"}
    assert starts(*scene, config=brief, until="1h")["first"] == 11


def test_blocked_workloads_do_not_take_turns_at_keeping_the_room_idle():
    heads = [work(f"head{pods}", 8, 60, at=1, pods=pods) for pods in (3, 2)]
    scene = cluster(3), work("endless", 8, None, pods=2), heads, work("small", 1, 5, at=2)
    assert starts(*scene) == {"endless": 0, "head3": None, "head2": None, "small": 24 * 60 + 1}


def test_a_simulation_comes_to_rest_beside_a_reservation_that_will_never_be_met():
    assert starts(cluster(2), work("endless", 8, None), HEAD) == {"endless": 0, "head": None}


def test_all_are_told_why_they_wait():
    told = messages(cluster(2), RUNNING, HEAD, work("long", 1, 5, 600, at=2), work("unlimited", 1, 5, at=2), until="1h")
    assert told["head"].endswith(
        "; room is reserved for it, and it starts by 2024-01-01T01:41:00Z if running work keeps to its limits"
    )
    reserved = "the room that it could have is reserved for the first blocked workload of ClusterQueue q"
    assert told["long"] == f"{reserved}, and it may take 10h to run and stop, which is too long to go first"
    assert told["unlimited"] == f"{reserved}, and only work with a limit on its run time may use it meanwhile"


def test_a_holder_that_is_deleted_frees_the_room_at_once():
    head = work("head", 8, 60, at=1, pods=2, meta={"annotations": {"moorage.dev/simulate-delete": "30m"}})
    assert starts(cluster(2), RUNNING, head, work("long", 1, 500, at=2))["long"] == 30
