"""Quota and nodes, decided together."""

from collections import Counter

import pytest

from tests.simulator.support import (
    GPU,
    by_name,
    controller,
    flavor,
    job,
    manifest,
    node,
    owned_by,
    pod,
    pod_group,
    priority_class,
    queues,
    simulate,
)

CLASSES = [priority_class("low", 1), priority_class("high", 10)]
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def pool(name, nodes, cpu=4, gpus=None, **spec):
    return [
        node(name, cpu, gpus=gpus, labels={"pool": name}, copies=nodes),
        flavor(name, nodeLabels={"pool": name}, **spec),
    ]


def workloads(*objects, **options):
    return by_name(simulate(*objects, **options)["workloads"])


def running(result):
    return Counter(each["node"] for each in result["pods"] if each["state"] == "Running")


# Four 8-GPU nodes, each half taken by work that the Job could not usefully evict.
GAPS = [*pool("a", 4, 64, gpus=8), *[pod(f"half-{i}", 0, gpus=4, on=f"a-{i}") for i in range(4)]]


def test_a_job_with_quota_but_only_small_gaps_takes_no_quota_evicts_nobody_and_says_why():
    quota = queues("q", {"a": {"cpu": 100, GPU: 16}}, **PREEMPTING)
    small = job("small", "q", 4, gpus=4, submit="1m", priority_class="low")
    result = simulate(GAPS, CLASSES, quota, job("big", "q", 2, gpus=8, priority_class="high"), small)
    big, small = (by_name(result["workloads"])[name] for name in ("big", "small"))
    assert (big["state"], small["state"], small["evictions"]) == ("Pending", "Admitted", 0)
    assert big["message"].startswith("flavor a: 0/4 nodes are available: 4 Insufficient nvidia.com/gpu.")
    assert {each["state"] for each in result["pods"]} == {"Running"}


def test_given_a_second_flavor_with_room_it_starts_there():
    quota = queues("q", {"a": {"cpu": 100, GPU: 16}, "b": {"cpu": 100, GPU: 16}})
    result = simulate(GAPS, pool("b", 2, 64, gpus=8), quota, job("big", "q", 2, gpus=8))
    assert result["workloads"][0]["flavors"] == {"cpu": "b", GPU: "b"}
    assert {each["node"] for each in result["pods"] if each["name"].startswith("big")} == {"b-0", "b-1"}


def test_two_gangs_that_cannot_both_fit_do_not_each_take_half():
    result = simulate(pool("a", 4, 1), queues("q", {"a": {"cpu": 9}}), job("one", "q", 3), job("two", "q", 3))
    assert [each["state"] for each in result["workloads"]] == ["Admitted", "Pending"]
    assert "only 1 of 3 pods fit" in result["workloads"][1]["message"]


def test_a_gang_starts_once_the_last_of_its_room_is_free():
    busy = [pod(f"p{i}", on=f"a-{i}", runtime=f"{i + 1}m") for i in range(3)]
    assert workloads(pool("a", 3, 1), busy, queues("q", {"a": {"cpu": 9}}), job("j", "q", 3))["j"]["admittedAt"] == 180


def test_a_slot_is_kept_between_one_pod_of_a_job_and_the_next():
    serial = job("serial", "q", spec={"completions": 3}, runtime="1m")
    cluster = pool("a", 1, 1), queues("q", {"a": {"cpu": 1}}), serial, pod("rival", submit="1s")
    assert by_name(simulate(*cluster, until="179s")["pods"])["rival"]["state"] == "Pending"
    assert by_name(simulate(*cluster, until="180s")["pods"])["rival"]["state"] == "Running"


def test_quota_is_given_back_as_a_jobs_last_pods_finish():
    tail = job("tail", "q", 3, spec={"completions": 4}, runtime="1m")
    result = workloads(pool("a", 1), queues("q", {"a": {"cpu": 3}}), tail, job("next", "q", 2, submit="1s"))
    assert (result["tail"]["state"], result["next"]["admittedAt"]) == ("Finished", 60)


def test_partial_admission_shrinks_to_the_quota_and_to_the_nodes():
    elastic = job("j", "q", 10, min_pods=2)
    assert workloads(pool("a", 9, 1), queues("q", {"a": {"cpu": 6}}), elastic)["j"]["count"] == 6
    result = simulate(pool("a", 4, 1), queues("q", {"a": {"cpu": 6}}), elastic)
    assert (result["workloads"][0]["count"], len(result["pods"]), len(running(result))) == (4, 4, 4)


@pytest.mark.parametrize(("nodes", "count", "low"), [(4, 4, "Pending"), (3, 3, "Pending")])
def test_a_job_shrinks_and_preempts_at_once(nodes, count, low):
    jobs = job("low", "q"), job("j", "q", 4, min_pods=1, priority_class="high", submit="1m")
    result = workloads(pool("a", nodes, 1), queues("q", {"a": {"cpu": 4}}, **PREEMPTING), CLASSES, *jobs)
    assert (result["j"]["count"], result["low"]["state"]) == (count, low)


def test_a_pod_group_of_mixed_shapes_waits_for_all_its_members_and_then_starts_whole():
    group = pod_group("g", "q", 2, size=3), pod_group("g", "q", 1, cpu=4, size=3, first=2, submit="1m")
    cluster = pool("a", 2), queues("q", {"a": {"cpu": 6}}), *group
    early = simulate(*cluster, until="59s")
    assert {each["message"] for each in early["pods"]} == {"pod group g is waiting for all its 3 pods"}
    assert sorted(running(simulate(*cluster)).values()) == [1, 2]


def test_a_spare_member_waits_and_a_succeeded_one_gives_back_its_quota():
    group = pod_group("g", "q", 1, size=2, runtime="1m"), pod_group("g", "q", 2, size=2, first=1)
    result = simulate(pool("a", 1), queues("q", {"a": {"cpu": 2}}), *group, job("next", "q", submit="1s"))
    assert [by_name(result["pods"])[f"g-{i}"]["state"] for i in range(3)] == ["Succeeded", "Running", "Pending"]
    assert by_name(result["workloads"])["next"]["admittedAt"] == 60


def test_a_pod_gets_its_flavors_tolerations():
    taint = {"key": "spot", "effect": "NoExecute"}
    cluster = node("n", spec={"taints": [taint]}), flavor("f", tolerations=[taint | {"operator": "Exists"}])
    assert running(simulate(*cluster, queues("q", {"f": {"cpu": 2}}), pod("p", queue="q"), job("j", "q"))) == {"n": 2}


def test_a_limit_range_is_planned_for():
    limits = manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": 3}}]})
    result = workloads(pool("a", 1), limits, queues("q", {"a": {"cpu": 9}}), job("j", "q", 2, cpu=None))
    assert "only 1 of 2 pods fit" in result["j"]["message"]


def test_a_victim_stays_charged_until_its_pods_have_left_and_what_it_frees_is_kept():
    jobs = [
        job("low", "q", 2, priority_class="low", template={"terminationGracePeriodSeconds": 45}),
        job("high", "q", 2, priority_class="high", submit="1m", runtime="10m"),
        pod("opportunist", submit="70s"),
    ]
    cluster = pool("a", 1, 2), CLASSES, queues("q", {"a": {"cpu": 2}}, **PREEMPTING), jobs
    result = simulate(*cluster, until="5m")
    assert by_name(result["workloads"])["high"]["admittedAt"] == 105
    assert by_name(result["pods"])["opportunist"]["state"] == "Pending"


def test_a_preempted_job_starts_again_on_another_flavor():
    quota = queues("q", {"a": {"cpu": 2}, "b": {"cpu": 2}}, **PREEMPTING)
    choosy = job("high", "q", 2, priority_class="high", submit="1m", template={"nodeSelector": {"pool": "a"}})
    result = simulate(pool("a", 1), pool("b", 1), CLASSES, quota, job("low", "q", 2, priority_class="low"), choosy)
    low = by_name(result["workloads"])["low"]
    assert (low["state"], low["evictions"], low["flavors"]) == ("Admitted", 1, {"cpu": "b"})
    assert running(result) == {"a-0": 2, "b-0": 2}


def test_with_quota_to_spare_it_evicts_for_nodes_only_where_policy_allows():
    jobs = job("low", "q", 4, priority_class="low"), job("high", "q", 2, priority_class="high", submit="1m")
    allowed = workloads(pool("a", 1), CLASSES, queues("q", {"a": {"cpu": 99}}, **PREEMPTING), *jobs)
    assert (allowed["high"]["state"], allowed["low"]["state"], allowed["low"]["evictions"]) == (
        "Admitted",
        "Pending",
        1,
    )
    never = workloads(pool("a", 1), CLASSES, queues("q", {"a": {"cpu": 99}}), *jobs)
    assert (never["high"]["state"], never["low"]["evictions"]) == ("Pending", 0)


def test_a_pod_in_no_queue_evicts_a_job_whole():
    result = simulate(
        pool("a", 2, 1), queues("q", {"a": {"cpu": 2}}), job("j", "q", 2), pod("p", priority=9, submit="1m")
    )
    assert Counter(each["state"] for each in result["pods"]) == {"Preempted": 2, "Running": 1}
    assert result["workloads"][0]["state"] == "Pending"


def test_a_strict_fifo_head_blocks_its_queue_even_when_it_lacks_only_nodes():
    jobs = job("head", "q", cpu=8), job("small", "q")
    strict = workloads(pool("a", 1), queues("q", {"a": {"cpu": 99}}, queueingStrategy="StrictFIFO"), *jobs)
    assert (strict["small"]["state"], "StrictFIFO" in strict["small"]["message"]) == ("Pending", True)
    assert workloads(pool("a", 1), queues("q", {"a": {"cpu": 99}}), *jobs)["small"]["state"] == "Admitted"


def test_on_an_autoscaled_flavor_pods_are_made_and_bind_together_when_nodes_come():
    late = [node(f"new-{i}", 1, labels={"pool": "a"}, submit=f"{i + 1}m") for i in range(2)]
    cluster = (
        node("other"),
        flavor("a", nodeLabels={"pool": "a"}, autoscaled=True),
        queues("q", {"a": {"cpu": 2}}),
        late,
    )
    waiting = simulate(*cluster, job("j", "q", 2), until="90s")
    assert [(each["state"], each["message"][:3]) for each in waiting["pods"]] == [("Pending", "0/2")] * 2
    assert running(simulate(*cluster, job("j", "q", 2))) == {"new-0": 1, "new-1": 1}


def test_after_the_provisioning_timeout_the_next_flavor_is_tried():
    never = flavor("a", nodeLabels={"pool": "a"}, autoscaled=True, provisioningTimeout="5m")
    result = workloads(never, pool("b", 1), queues("q", {"a": {"cpu": 2}, "b": {"cpu": 2}}), job("j", "q", 2))["j"]
    assert (result["flavors"], result["admittedAt"], result["evictions"]) == ({"cpu": "b"}, 300, 1)


def test_a_job_that_runs_too_long_is_put_on_hold():
    slow = job(
        "slow", "q", labels={"moorage.dev/max-exec-time-seconds": "600"}, template={"terminationGracePeriodSeconds": 0}
    )
    result = workloads(pool("a", 1), queues("q", {"a": {"cpu": 1}}), slow, job("next", "q"))
    assert (result["slow"]["state"], result["next"]["admittedAt"]) == ("Pending", 600)
    assert "maximum of 600 seconds; it is on hold" in result["slow"]["message"]


def test_a_pod_group_too_varied_or_too_large_for_a_record_is_refused_and_others_go_on():
    varied = [pod_group("varied", "q", 1, cpu=f"{1 + i}m", size=33, first=i) for i in range(33)]
    # Each pod is within the limits on one pod.
    domain = ".".join(["d" * 60] * 4)
    wordy = {"tolerations": [{"key": f"{domain}/k{i}", "value": "v" * 60} for i in range(250)]}
    large = [pod_group("large", "q", 1, cpu=f"{1 + i}m", size=12, first=i, spec=wordy) for i in range(12)]
    result = workloads(pool("a", 1), queues("q", {"a": {"cpu": 9}}), *varied, *large, job("j", "q"))
    assert "over 32 shapes" in result["varied"]["message"]
    assert "over 768 KiB" in result["large"]["message"]
    assert result["j"]["state"] == "Admitted"


def test_another_operators_pods_become_a_pod_group_by_the_labels_on_its_templates():
    owned = owned_by("RayCluster", "train-7")
    head, workers = (
        pod_group("train-7", "q", 1, size=3, meta=owned),
        pod_group("train-7", "q", 2, 3, size=3, first=1, meta=owned),
    )
    short = simulate(pool("a", 2), queues("q", {"a": {"cpu": 6}}), head, workers)
    assert ([each["name"] for each in short["workloads"]], running(short)) == (["train-7"], {})
    assert sum(running(simulate(pool("a", 2), queues("q", {"a": {"cpu": 7}}), head, workers)).values()) == 3


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_each_replica_in_a_queue_is_a_workload_of_its_own(kind):
    replicas = controller(kind, "web", {"replicas": 3}, labels={"moorage.dev/queue-name": "q"})
    result = simulate(pool("a", 1), queues("q", {"a": {"cpu": 2}}), replicas)
    assert [each["state"] for each in result["workloads"]] == ["Admitted", "Admitted", "Pending"]


def test_a_job_waits_for_its_priority_class():
    cluster = pool("a", 1), queues("q", {"a": {"cpu": 1}}), job("j", "q", priority_class="late")
    assert workloads(*cluster)["j"]["message"] == "WorkloadPriorityClass late does not exist"
    assert (
        workloads(*cluster, manifest("moorage.dev/v1", "WorkloadPriorityClass", "late", value=1, submit="1m"))["j"][
            "admittedAt"
        ]
        == 60
    )


def test_a_pod_group_starts_whole_even_if_its_pods_have_a_jobs_minimum_parallelism():
    meta = {"annotations": {"moorage.dev/job-min-parallelism": "2"}}
    group = pod_group("g", "q", 3, size=4, meta=meta) + pod_group("g", "q", 1, 2, size=4, first=3, meta=meta)
    assert workloads(pool("a", 2), queues("q", {"a": {"cpu": 8}}), group)["g"]["count"] == 4
