"""What `moorage simulate` reports, with the real services in the loop."""

import pytest

from moorage.model.errors import BadInput
from moorage.queue_manager.core import QueueManager
from tests.simulator.support import (
    by_name,
    claim,
    controller,
    deployment,
    flavor,
    manifest,
    mounting,
    node,
    pod,
    pod_spec,
    queues,
    simulate,
    storage_class,
)

ONE_AT_A_TIME = [node("n"), flavor("spot"), *queues("team", {"spot": {"cpu": 1}})]


def states(entries):
    return [entry["state"] for entry in entries]


def test_a_result_has_every_pod_and_what_the_nodes_hold():
    result = simulate(node("n", 2, "1Gi"), pod("fits", "1500m", "1Mi"), pod("huge", 64, namespace="a"))
    fits, huge = result["pods"]
    assert fits == {
        "namespace": "default",
        "name": "fits",
        "node": "n",
        "state": "Running",
        "message": "",
        "devices": [],
    }
    assert (huge["namespace"], huge["node"], huge["state"]) == ("a", None, "Pending")
    assert huge["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert result["workloads"] == []
    assert result["summary"] == {
        "simulatedSeconds": 0,
        "atRest": True,
        "nodes": 1,
        "pods": {"Pending": 1, "Running": 1, "Succeeded": 0, "Preempted": 0},
        "workloads": {"Pending": 0, "Admitted": 0, "Finished": 0},
        "resources": {
            "cpu": {"requested": 1.5, "allocatable": 2},
            "memory": {"requested": 2**20, "allocatable": 2**30},
            "pods": {"requested": 1, "allocatable": 110},
        },
        "queues": {},
        "neverStarted": {"workloads": 0, "longestWaitSeconds": None},
        "gpuHoursLost": 0,
    }


def test_until_stops_the_clock_with_workloads_in_each_state():
    result = simulate(ONE_AT_A_TIME, pod("p", queue="team", runtime="1h", copies=3), pod("z", submit="2h"), until="90m")
    common = {"namespace": "default", "clusterQueue": "team", "evictions": 0, "kind": "Pod", "topology": []}
    common |= {"podSets": [{"name": "main", "count": 1, "requests": {"cpu": 1}}], "submittedAt": 0, "finishedAt": None}
    admitted = common | {"flavors": {"cpu": "spot"}, "count": 1, "message": ""}
    first, second, third = result["workloads"]
    assert first == admitted | {"name": "p-0", "state": "Finished", "admittedAt": 0, "finishedAt": 3600}
    assert second == admitted | {"name": "p-1", "state": "Admitted", "admittedAt": 3600}
    assert "quota" in third.pop("message")
    assert third == common | {"name": "p-2", "state": "Pending", "flavors": {}, "count": 0, "admittedAt": None}
    assert states(result["pods"]) == ["Succeeded", "Running", "Pending"]
    assert (result["summary"]["simulatedSeconds"], result["summary"]["atRest"]) == (5400, False)


def test_what_is_due_exactly_at_until_is_scheduled():
    assert states(simulate(node("n"), pod("p", submit="1h"), until="1h")["pods"]) == ["Running"]


def test_an_admission_is_reported_even_if_it_takes_no_time():
    (workload,) = simulate(ONE_AT_A_TIME, pod("p", queue="team", submit="5s", runtime="0s"))["workloads"]
    assert (workload["state"], workload["admittedAt"], workload["flavors"]) == ("Finished", 5, {"cpu": "spot"})


def test_the_default_runtime_drains_jobs_and_leaves_deployments_running():
    job = controller("Job", "batch", {"parallelism": 3, "completions": 3})
    result = simulate(node("n", 2), deployment("web", 1), job, default_runtime="1d")
    assert states(result["pods"]) == ["Running", "Succeeded", "Succeeded", "Succeeded"]
    assert (result["summary"]["simulatedSeconds"], result["summary"]["atRest"]) == (3 * 86400, True)


def test_a_preempted_pod_stays_in_the_result_beside_its_replacement():
    result = simulate(node("n", 1), deployment("web", 1), pod("urgent", priority=9, submit="1m", runtime="1m"))
    victim, urgent, replacement = result["pods"]
    assert [(each["state"], each["node"]) for each in (victim, urgent, replacement)] == [
        ("Preempted", "n"),
        ("Succeeded", "n"),
        ("Running", "n"),
    ]
    assert result["summary"]["simulatedSeconds"] == 60 + 30 + 60


def test_a_preemptor_waits_for_the_room_that_a_higher_victim_leaves_over_and_evicts_nothing():
    result = simulate(
        node("n", 6),
        pod("low", 2, on="n", priority=0),
        pod("high", 2, "10Gi", on="n", priority=10, spec={"terminationGracePeriodSeconds": 600}),
        pod("highest", 2, "10Gi", priority=20, submit="1m"),
        pod("middle", 2, priority=5, submit="2m"),
    )
    assert states(result["pods"]) == ["Running", "Preempted", "Running", "Running"]


def test_pods_that_a_dump_shows_as_failed_or_terminating_are_not_taken_for_successes():
    leaving = pod("leaving", on="n", meta={"deletionTimestamp": "2025-01-01T00:00:00Z"})
    result = simulate(node("n", 1), pod("failed", on="n", status={"phase": "Failed"}), leaving, pod("next"))
    assert states(result["pods"]) == ["Failed", "Deleted", "Running"]
    assert result["summary"]["simulatedSeconds"] == 30


def test_a_cron_job_fires_until_until_or_else_once():
    job = {"spec": controller("Job", "j", template=pod_spec())["spec"]}
    cron = manifest("batch/v1", "CronJob", "c", spec={"schedule": "@hourly", "jobTemplate": job}, runtime="1m")
    assert states(simulate(node("n"), cron)["pods"]) == ["Succeeded"]
    assert states(simulate(node("n"), cron, until="3h")["pods"]) == ["Succeeded", "Succeeded", "Running"]


def test_a_volume_made_for_the_first_pod_draws_the_second_to_its_zone():
    objects = [node("a", zone="a"), node("b", zone="b"), storage_class("fast", wait=True), claim("c", "fast")]
    pods = by_name(simulate(objects, pod("p", spec=mounting("c")), pod("q", spec=mounting("c"), submit="1s"))["pods"])
    assert pods["p"]["node"] is not None
    assert pods["q"]["node"] == pods["p"]["node"]


def test_bad_input_that_shows_only_later_still_ends_the_simulation():
    with pytest.raises(BadInput, match=r"Pod default/db-0: .*exists already"):
        simulate(node("n"), controller("StatefulSet", "db"), pod("db-0", submit="1m"))


def test_a_bug_in_a_service_fails_the_simulation(monkeypatch):
    monkeypatch.setattr(QueueManager, "step", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        simulate(node("n"), pod("p"))
