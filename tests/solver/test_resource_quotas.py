"""A Job that a ResourceQuota would stop waits for it, without quota, and says why."""

import pytest

from moorage.events.admissions import Admission
from moorage.events.decisions import Refusal
from moorage.quota.namespaces.room import NamespaceRoom
from tests.simulator.support import (
    GPU,
    by_name,
    claim,
    claim_spec,
    flavor,
    job,
    logged,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    resource_quota,
    simulate,
    storage_class,
)

PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def cluster(cpu=100, **spec):
    """The ClusterQueue q, with a LocalQueue in each of the namespaces default and other."""
    return [
        node("n", cpu=200, memory="1Ti", gpus=16, pods=500),
        flavor("f"),
        *queues("q", {"f": {"cpu": cpu, "memory": "1Ti", GPU: 16}}, **spec),
        manifest("moorage.dev/v1", "LocalQueue", "q", namespace="other", spec={"clusterQueue": "q"}),
        priority_class("high", 100),
    ]


def run(*objects, **options):
    result = simulate(*objects, **options)
    assert result["summary"]["atRest"]
    assert result["podsNotMade"] == []
    return by_name(result["workloads"])


def starts(workloads):
    return {name: each["admittedAt"] for name, each in workloads.items()}


def evictions(workloads):
    return {name: each["evictions"] for name, each in workloads.items() if each["evictions"]}


def sized(requests=None, limits=None, **spec):
    return {"containers": [{"name": "a", "image": "a", "resources": {"requests": requests, "limits": limits}}], **spec}


def test_jobs_that_each_fit_alone_start_one_after_the_other():
    jobs = [job(name, "q", pods=4, runtime="10s") for name in "abc"]

    workloads = run(cluster(), resource_quota({"requests.cpu": 6}), jobs)

    assert starts(workloads) == {"a": 0, "b": 10, "c": 20}
    assert evictions(workloads) == {}


def test_jobs_of_two_cluster_queues_share_their_namespaces_room():
    jobs = job("a", "q", pods=4, runtime="10s"), job("b", "second", pods=4, runtime="10s")

    workloads = run(cluster(), queues("second", {"f": {"cpu": 9}}), resource_quota({"pods": 6}), *jobs)

    assert sorted(starts(workloads).values()) == [0, 10]
    assert evictions(workloads) == {}


@pytest.mark.parametrize(
    ("hard", "template", "said"),
    [
        ({"cpu": 3}, sized({"cpu": 1}), "2 of cpu, more than is left of its limit of 3"),
        ({"requests.memory": "3Gi"}, sized({"memory": "1Gi"}), "2Gi of requests.memory"),
        ({"limits.cpu": "1500m"}, sized({"cpu": "100m"}, {"cpu": "500m"}), "1 of limits.cpu"),
        ({f"requests.{GPU}": 3}, sized(limits={GPU: 1}), f"2 of requests.{GPU}"),
        ({"pods": 3}, sized(), "2 of pods"),
        ({"count/pods": 3}, sized(), "2 of count/pods"),
    ],
)
def test_the_message_names_the_quota_the_resource_and_the_amounts(hard, template, said):
    workloads = run(cluster(), resource_quota(hard), [job(name, "q", pods=2, template=template) for name in "ab"])

    assert starts(workloads) == {"a": 0, "b": None}
    assert f"ResourceQuota default/limits stops it: the 2 pods need {said}" in workloads["b"]["message"]


def test_a_finished_pod_counts_only_as_an_object():
    jobs = [job(name, "q", pods=2, runtime="10s") for name in "ab"]

    assert starts(run(cluster(), resource_quota({"pods": 3}), jobs)) == {"a": 0, "b": 10}
    assert starts(run(cluster(), resource_quota({"count/pods": 3}), jobs)) == {"a": 0, "b": None}


def test_pods_in_no_queue_take_room_and_give_it_back():
    workloads = run(cluster(), resource_quota({"cpu": 4}), pod("p", cpu=3, runtime="30s"), job("a", "q", pods=2))

    assert starts(workloads) == {"a": 30}


def test_a_job_that_could_never_pass_says_so_and_starts_when_the_limit_is_raised():
    small, large = resource_quota({"cpu": 3}), job("a", "q", pods=4)
    raised = resource_quota({"cpu": 4}, meta={"annotations": {"moorage.dev/simulate-update": "1m"}})
    deleted = resource_quota({"cpu": 3}, meta={"annotations": {"moorage.dev/simulate-delete": "2m"}})

    assert "need 4 of cpu, more than its whole limit of 3" in run(cluster(), small, large)["a"]["message"]
    assert starts(run(cluster(), small, raised, large)) == {"a": 60}
    assert starts(run(cluster(), deleted, large)) == {"a": 120}


def test_a_job_shrinks_to_the_room_that_is_left():
    workloads = run(cluster(), resource_quota({"cpu": 7}), job("a", "q", pods=4), job("b", "q", pods=8, min_pods=2))

    assert workloads["b"]["count"] == 3


def test_a_limit_that_the_quota_demands_may_come_from_a_limit_range():
    quota, jobs = resource_quota({"limits.memory": "3Gi"}), [job(name, "q", pods=2) for name in "ab"]
    defaults = {"limits": [{"type": "Container", "default": {"memory": "1Gi"}}]}

    without = run(cluster(), quota, jobs)
    defaulted = run(cluster(), quota, manifest("v1", "LimitRange", "defaults", spec=defaults), jobs)

    assert without["a"]["message"] == "ResourceQuota default/limits requires every container to specify limits.memory"
    assert starts(defaulted) == {"a": 0, "b": None}


def selector(name, operator, *values):
    return {"scopeSelector": {"matchExpressions": [{"scopeName": name, "operator": operator, "values": list(values)}]}}


ELSEWHERE = {"topologyKey": "zone", "labelSelector": {}, "namespaces": ["other"]}
TEMPLATES = {
    "plain": {},
    "deadline": {"activeDeadlineSeconds": 600},
    "best-effort": sized(),
    "critical": {"priorityClassName": "system-node-critical"},
    "affine": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ELSEWHERE]}}},
}


@pytest.mark.parametrize(
    ("scope", "stopped"),
    [
        ({"scopes": ["Terminating"]}, {"deadline"}),
        ({"scopes": ["BestEffort"]}, {"best-effort"}),
        ({"scopes": ["NotTerminating", "NotBestEffort"]}, {"plain", "critical", "affine"}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"affine"}),
        (selector("PriorityClass", "In", "system-node-critical"), {"critical"}),
        (selector("PriorityClass", "NotIn", "system-node-critical"), set(TEMPLATES) - {"critical"}),
        (selector("PriorityClass", "Exists"), {"critical"}),
        (selector("VolumeAttributesClass", "Exists"), set()),
    ],
)
def test_a_quota_applies_only_within_its_scopes(scope, stopped):
    jobs = [job(name, "q", template=template) for name, template in TEMPLATES.items()]

    workloads = run(cluster(), resource_quota({"pods": 0}, **scope), jobs)

    assert {name for name, each in workloads.items() if each["admittedAt"] is None} == stopped


@pytest.mark.parametrize(
    "hard", [{"persistentvolumeclaims": 4}, {"fast.storageclass.storage.k8s.io/requests.storage": "4Gi"}]
)
def test_ephemeral_volumes_count_beside_other_volume_claims(hard):
    scratch = {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("fast")}}}]}
    jobs = [job(name, "q", pods=2, template=scratch) for name in "ab"]

    workloads = run(cluster(), storage_class("fast", wait=True), claim("data", "fast"), resource_quota(hard), jobs)

    assert starts(workloads) == {"a": 0, "b": None}
    assert next(iter(hard)) in workloads["b"]["message"]


def test_in_a_strict_queue_a_stopped_job_blocks_its_own_namespaces_jobs_and_nothing_else():
    workloads = run(
        cluster(queueingStrategy="StrictFIFO"),
        resource_quota({"cpu": 6}),
        job("first", "q", pods=4, runtime="1m"),
        job("stopped", "q", pods=4, submit="1s"),
        job("small", "q", submit="2s"),
        job("theirs", "q", namespace="other", submit="3s"),
        pod_group("group", "q", 1, submit="4s"),
    )

    assert starts(workloads) == {"first": 0, "stopped": 60, "small": 60, "theirs": 3, "group": 4}


def test_a_stopped_head_says_what_stops_it_while_another_is_the_head():
    jobs = job("first", "q", pods=4), job("stopped", "q", pods=4), job("theirs", "q", pods=9, namespace="other")

    workloads = run(cluster(10, queueingStrategy="StrictFIFO"), resource_quota({"cpu": 6}), *jobs)

    assert "ResourceQuota default/limits" in workloads["stopped"]["message"]
    assert "ResourceQuota" not in workloads["theirs"]["message"]


def test_a_stopped_job_evicts_nobody():
    workloads = run(
        cluster(4, **PREEMPTS),
        resource_quota({"cpu": 5}),
        pod("p", cpu=2),
        job("theirs", "q", pods=4, namespace="other"),
        job("urgent", "q", pods=4, priority_class="high", submit="1s"),
    )

    assert starts(workloads) == {"theirs": 0, "urgent": None}
    assert evictions(workloads) == {}


@pytest.mark.parametrize("cpu", [100, 8], ids=["only the ResourceQuota is full", "the queue is full too"])
def test_an_urgent_job_preempts_just_enough_of_its_own_namespace(cpu):
    workloads = run(
        cluster(cpu, **PREEMPTS),
        resource_quota({"cpu": 6}),
        [job(f"low-{index}", "q", pods=2, submit=f"{index}s") for index in range(3)],
        job("theirs", "q", pods=2, namespace="other", submit="5s"),
        job("urgent", "q", pods=4, priority_class="high", submit="10s"),
    )

    assert workloads["urgent"]["state"] == "Admitted"
    assert evictions(workloads) == {"low-1": 1, "low-2": 1}


def test_nobody_is_preempted_for_a_resource_quota_unless_the_queue_allows_it():
    jobs = job("low", "q", pods=4, runtime="1m"), job("urgent", "q", pods=4, priority_class="high", submit="1s")

    assert starts(run(cluster(), resource_quota({"cpu": 6}), *jobs)) == {"low": 0, "urgent": 60}


def test_a_queue_reclaims_from_a_borrower_in_its_own_namespace():
    owner = queues("owner", {"f": {"cpu": 4}}, cohortName="c", preemption={"reclaimWithinCohort": "Any"})
    jobs = job("borrower", "q", pods=4), job("mine", "owner", pods=4, submit="1s")

    workloads = run(cluster(0, cohortName="c"), owner, resource_quota({"cpu": 4}), *jobs)

    assert workloads["mine"]["state"] == "Admitted"
    assert evictions(workloads) == {"borrower": 1}


def test_an_urgent_job_preempts_once_enough_of_the_room_is_in_lower_hands():
    workloads = run(
        cluster(**PREEMPTS),
        resource_quota({"cpu": 6}),
        [job(f"high-{index}", "q", pods=2, priority_class="high", runtime=f"{index}0s") for index in (1, 2)],
        job("low", "q", pods=2, copies=3),
        job("urgent", "q", pods=6, priority_class="high", submit="1s"),
    )

    assert workloads["urgent"]["state"] == "Admitted"


def test_the_room_goes_to_the_next_job_if_the_first_has_no_quota():
    workloads = run(
        cluster(5),
        resource_quota({"pods": 1}),
        job("first", "q", runtime="10s"),
        job("theirs", "q", cpu=2, namespace="other"),
        job("large", "q", cpu=4, submit="1s"),
        job("small", "q", cpu=2, submit="2s"),
    )

    assert starts(workloads) == {"first": 0, "theirs": 0, "large": None, "small": 10}


def test_a_job_whose_next_pod_is_refused_gives_its_quota_back_until_there_is_room():
    lowered = resource_quota({"cpu": 1}, meta={"annotations": {"moorage.dev/simulate-update": "5s"}})
    twice = job("twice", "q", runtime="10s", spec={"completions": 2})
    theirs = job("theirs", "q", namespace="other", runtime="10s", submit="1s")

    workloads = run(cluster(1), resource_quota({"cpu": 2}), lowered, pod("p", runtime="10m"), twice, theirs)

    assert starts(workloads) == {"twice": 600, "theirs": 15}
    assert evictions(workloads) == {"twice": 1}


def test_a_job_without_quota_does_not_hide_the_one_behind_it_from_later_work():
    workloads = run(
        cluster(3),
        resource_quota({"pods": 1}),
        job("first", "q", cpu=3, runtime="10s"),
        job("vast", "q", cpu=4, submit="1s"),
        job("next", "q", cpu=3, submit="2s"),
        job("theirs", "q", cpu=3, namespace="other", submit="3s"),
    )

    assert starts(workloads) == {"first": 0, "vast": None, "next": 10, "theirs": None}


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
@pytest.mark.parametrize("step", [0, 1], ids=["alike", "all different"])
def test_a_release_costs_a_look_at_few_of_the_waiting_jobs(monkeypatch, strategy, step):
    size, looks, wait = 80, [], NamespaceRoom.wait
    monkeypatch.setattr(NamespaceRoom, "wait", lambda self, workload: looks.append(1) or wait(self, workload))
    jobs = [job(f"j{index:02}", "q", cpu=f"{1000 + index * step}m", runtime="10s") for index in range(size)]

    log = logged(cluster(queueingStrategy=strategy), resource_quota({"cpu": "1500m"}), jobs)

    admitted = {record.fact.name: None for _, _, record in log if isinstance(record.fact, Admission)}
    assert list(admitted) == [each["metadata"]["name"] for each in jobs]
    assert sum(isinstance(record.fact, Refusal) for _, _, record in log) < 4 * size
    assert len(looks) < 16 * size


def test_the_order_of_tenants_decides_who_gets_the_room_and_pod_priority_does_not():
    tenants = [queues(name, {"f": {"cpu": cpu}}, cohortName="all") for name, cpu in (("owner", 8), ("borrower", 0))]
    borrows = job("borrows", "borrower", 2, template={"priority": 9}, runtime="1m", submit="10s")
    own = job("own", "owner", 1, runtime="1m", submit="10s")
    objects = node("n", 16), flavor("f"), *tenants, resource_quota({"pods": "2"}), borrows, own
    assert starts(run(*objects)) == {"own": 10, "borrows": 70}
