from datetime import timedelta

import pytest

from moorage.config.settings import Settings
from moorage.model.cluster import Node, PodDisruptionBudget
from moorage.model.controllers import Job, ReplicaSet
from moorage.model.errors import BadInput
from moorage.model.pods import Pod
from moorage.model.storage import PersistentVolumeClaim
from moorage.simulator.assembly import starting_objects
from tests.simulator.support import (
    claim,
    claim_spec,
    controller,
    deployment,
    manifest,
    node,
    owned_by,
    pod,
    pod_spec,
    storage_class,
)
from tests.whatif.support import timed

HASHED = {"app": "web", "pod-template-hash": "abc"}
INDEX = "batch.kubernetes.io/job-completion-index"


def dumped_replica_set(replicas):
    dumped = controller("ReplicaSet", "web-abc", {"replicas": replicas}, meta=owned_by("Deployment", "web"))
    dumped["spec"]["selector"]["matchLabels"] = dumped["spec"]["template"]["metadata"]["labels"] = HASHED
    return dumped


def dumped_pod(name, **options):
    return pod(name, on="n", labels=HASHED, meta=owned_by("ReplicaSet", "web-abc"), **options)


def cron_job(schedule="*/10 * * * *", runtime=None, **spec):
    job = {"spec": controller("Job", "j", template=pod_spec(nodeName="n"))["spec"]}
    return manifest(
        "batch/v1", "CronJob", "c", runtime=runtime, spec={"schedule": schedule, "jobTemplate": job, **spec}
    )


def minutes(bench):
    """When each Job was created."""
    return [(job.metadata.creation_timestamp - bench.start) / timedelta(minutes=1) for job in bench.store.all(Job)]


def test_a_deployment_makes_its_pods_through_a_replica_set(cluster):
    bench = cluster(deployment("web", 3))
    (replicas,) = bench.store.all(ReplicaSet)
    labels = replicas.spec.selector.match_labels
    assert replicas.metadata.name == f"web-{labels['pod-template-hash']}"
    pods = bench.store.all(Pod)
    assert [(each.metadata.controller.uid, each.metadata.labels) for each in pods] == [
        (replicas.metadata.uid, labels)
    ] * 3


@pytest.mark.parametrize("with_replica_set", [True, False])
@pytest.mark.parametrize(("replicas", "made"), [(2, 0), (5, 3)])
def test_a_dump_gets_only_the_pods_that_it_lacks(cluster, with_replica_set, replicas, made):
    dump = [dumped_pod("a"), dumped_pod("b"), dumped_pod("evicted", status={"phase": "Failed"})]
    bench = cluster(deployment("web", replicas), [dumped_replica_set(2)] * with_replica_set, dump)
    assert bench.names(ReplicaSet) == ["web-abc"]
    assert [bench.pod(name).metadata.labels for name in bench.pending()] == [HASHED] * made


@pytest.mark.parametrize("kind", ["ReplicaSet", "ReplicationController"])
def test_pods_without_an_owner_are_adopted_by_a_matching_selector(cluster, kind):
    bench = cluster(controller(kind, "web", {"replicas": 2}), pod("mine", labels={"app": "web"}), pod("other"))
    owners = [each.metadata.controller and each.metadata.controller.name for each in bench.store.all(Pod)]
    assert owners == ["web", None, "web"]


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "ReplicationController", "Job"])
def test_a_deleted_pod_is_replaced_once_and_while_it_still_terminates(cluster, kind):
    bench = cluster(controller(kind, "c"))
    (first,) = bench.names()
    bench.bind(first)
    bench.delete(first)
    (second,) = bench.pending()
    assert bench.names() == [first, second]
    bench.advance()
    assert bench.names() == [second]


def test_a_stateful_set_makes_each_pod_when_the_one_before_it_runs(cluster):
    bench = cluster(controller("StatefulSet", "db", {"replicas": 3, "ordinals": {"start": 5}}))
    for name in ("db-5", "db-6", "db-7"):
        assert bench.pending() == [name]
        bench.bind(name)
    assert bench.pending() == []


def test_a_stateful_sets_pod_comes_back_under_its_name_with_its_claim(cluster):
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    spec = {"replicas": 2, "podManagementPolicy": "Parallel", "volumeClaimTemplates": templates}
    bench = cluster(controller("StatefulSet", "db", spec))
    bench.bind("db-0", "db-1")
    claims = bench.store.all(PersistentVolumeClaim)
    assert bench.names(PersistentVolumeClaim) == ["data-db-0", "data-db-1"]
    bench.delete("db-0")
    assert bench.pending() == []
    bench.advance()
    assert bench.pending() == ["db-0"]
    assert bench.pod("db-0").spec.volumes[0].persistent_volume_claim.claim_name == "data-db-0"
    assert bench.store.all(PersistentVolumeClaim) == claims


def test_a_daemon_set_has_one_pod_for_each_node_that_it_selects_and_tolerates(cluster):
    linux = {"os": "linux"}
    bench = cluster(
        controller("DaemonSet", "agent", template=pod_spec(nodeSelector=linux)),
        pod("agent-old", on="covered", meta=owned_by("DaemonSet", "agent")),
        node("covered", labels=linux),
        node("other-os"),
        node("tainted", labels=linux, spec={"taints": [{"key": "mine", "effect": "NoSchedule"}]}),
        node("cordoned", labels=linux, spec={"unschedulable": True}),
        node("late", labels=linux, submit="1m"),
    )

    def targets():
        required = [bench.pod(name).spec.affinity.node_affinity.required for name in bench.pending()]
        return [selector.node_selector_terms[0].match_fields[0].values[0] for selector in required]

    assert targets() == ["cordoned"]
    bench.delete("agent-old")
    bench.advance()
    assert targets() == ["cordoned", "covered", "late"]


@pytest.mark.parametrize(
    ("spec", "status", "waves"),
    [
        ({"parallelism": 2, "completions": 5}, None, [2, 2, 1]),
        ({"parallelism": 3}, None, [3]),
        ({"parallelism": 2, "completions": 5}, {"succeeded": 4}, [1]),
        ({"suspend": True}, None, []),
        ({"parallelism": 0}, None, []),
        ({}, {"conditions": [{"type": "Failed", "status": "True"}]}, []),
    ],
)
def test_a_job_runs_what_is_left_of_its_completions_at_its_parallelism(cluster, spec, status, waves):
    bench, seen = cluster(controller("Job", "j", spec, runtime="10s", status=status)), []
    while pending := bench.pending():
        seen.append(len(pending))
        bench.bind(*pending)
        bench.advance()
    assert seen == waves


def test_an_indexed_job_skips_indexes_that_are_done_and_repeats_one_that_was_lost(cluster):
    spec = {"completionMode": "Indexed", "completions": 6, "parallelism": 2}
    bench = cluster(controller("Job", "j", spec, runtime="1m", status={"succeeded": 3, "completedIndexes": "0,2-3"}))

    def pending_indexes():
        return [bench.pod(name).metadata.labels[INDEX] for name in bench.pending()]

    assert pending_indexes() == ["1", "4"]
    bench.delete(bench.pending()[0])
    assert pending_indexes() == ["4", "1"]
    bench.bind(*bench.pending())
    bench.advance()
    assert pending_indexes() == ["5"]


def test_a_job_past_its_deadline_loses_its_pods(cluster):
    bench = cluster(controller("Job", "j", {"parallelism": 2, "activeDeadlineSeconds": 100}))
    bench.bind(bench.pending()[0])
    assert bench.advance() == 130
    assert bench.names() == []


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
def test_a_cron_job_goes_on_after_one_of_its_jobs_is_deleted(cluster, policy):
    cron = cron_job(runtime="1m", concurrencyPolicy=policy)
    running = controller("Job", "earlier", meta=owned_by("CronJob", "c") | timed(delete="5m"))
    bench = cluster(cron, running, repeat_cron_jobs=True)
    bench.advance(24 * 60)
    assert "earlier" not in bench.names(Job)
    assert minutes(bench) == [10, 20]


def test_a_cron_job_fires_once_when_the_simulation_has_no_end(cluster):
    bench = cluster(cron_job(runtime="1m"))
    assert bench.advance() == 60
    assert minutes(bench) == [0]


@pytest.mark.parametrize(
    ("spec", "fired", "running"),
    [
        ({}, [10, 20, 30, 40], 2),
        ({"concurrencyPolicy": "Forbid"}, [10, 25, 40], 1),
        ({"concurrencyPolicy": "Replace"}, [10, 20, 30, 40], 1),
        ({"suspend": True}, [], 0),
        ({"schedule": "0 6 * * *", "timeZone": "Asia/Kolkata"}, [30], 1),
        ({"schedule": "0 0 30 2 *"}, [], 0),
    ],
)
def test_a_cron_job_follows_its_schedule_and_its_concurrency_policy(cluster, spec, fired, running):
    bench = cluster(cron_job(runtime="15m", **spec), repeat_cron_jobs=True)
    bench.advance(44 * 60)
    assert minutes(bench) == fired
    assert sum(each.status.phase == "Running" for each in bench.store.all(Pod)) == running


@pytest.mark.parametrize(
    ("field", "value"), [("schedule", "61 * * * *"), ("schedule", "* * * * * *"), ("timeZone", "Mars/Olympus")]
)
def test_a_cron_job_that_cannot_be_read_is_refused_by_field(cluster, field, value):
    with pytest.raises(BadInput, match=rf"cluster.json, CronJob default/c: spec.{field}"):
        cluster(cron_job(**{field: value}))


@pytest.mark.parametrize(
    ("spec", "status", "allowed"),
    [
        ({"minAvailable": 2}, None, [0, 2, 1]),
        ({"minAvailable": "60%"}, None, [0, 1, 0]),
        ({"maxUnavailable": 1}, None, [0, 1, 0]),
        ({"maxUnavailable": "30%"}, None, [0, 2, 1]),
        ({"minAvailable": 2}, {"disruptionsAllowed": 7}, [7, 7, 7]),
    ],
)
def test_a_budget_without_a_status_follows_its_pods(cluster, spec, status, allowed):
    spec = spec | {"selector": {"matchLabels": {"app": "web"}}}
    budget = manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec, status=status)
    bench, seen = cluster(deployment("web", 4), budget, pod("unrelated", on="n")), []
    for step in (lambda: None, lambda: bench.bind(*bench.pending()), lambda: bench.delete(bench.names()[0])):
        step()
        seen.append(bench.get(PodDisruptionBudget, "b").status.disruptions_allowed)
    assert seen == allowed


@pytest.mark.parametrize(("before", "after", "allowed"), [("web", "db", 0), ("db", "web", 1)])
def test_a_budget_follows_a_pod_whose_labels_change(cluster, before, after, allowed):
    spec = {"minAvailable": 0, "selector": {"matchLabels": {"app": "web"}}}
    versions = (
        pod("p", on="n", labels={"app": before}),
        pod("p", on="n", labels={"app": after}, meta=timed(update="1m")),
    )
    bench = cluster(manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec), *versions)
    bench.advance()
    assert bench.get(PodDisruptionBudget, "b").status.disruptions_allowed == allowed


def test_starting_objects_have_everything_submitted_and_no_time_passed(manifests):
    status = {"phase": "Pending", "nominatedNodeName": "n"}
    objects = starting_objects(
        manifests(
            node("n", submit="1h"),
            pod("nominated", status=status, submit="2h"),
            pod("done-soon", on="n", runtime="0s"),
            deployment("web", 2),
            storage_class("fast"),
            claim("data", "fast"),
        ),
        Settings(),
    )
    pods = [item for item in objects if isinstance(item, Pod)]
    assert [(each.status.phase, each.status.nominated_node_name) for each in pods] == [
        ("Pending", "n"),
        *[("Pending", "")] * 3,
    ]
    assert [item.metadata.name for item in objects if isinstance(item, Node)] == ["n"]
    assert [item.status.phase for item in objects if isinstance(item, PersistentVolumeClaim)] == ["Bound"]
