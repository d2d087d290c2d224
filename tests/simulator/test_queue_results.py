"""What a simulation reports of workloads and of ClusterQueues."""

from tests.simulator.support import (
    by_name,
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

KUEUE = "kueue.x-k8s.io"
TEAMS = [
    node("n", 16),
    flavor("f"),
    *queues("lender", {"f": {"cpu": 2}}, cohortName="all", preemption={"reclaimWithinCohort": "Any"}),
    *queues("borrower", {"f": {"cpu": 2}}, cohortName="all", preemption={"withinClusterQueue": "LowerPriority"}),
]
RECLAIMED = [job("big", "borrower", 4, runtime="1h"), job("own", "lender", 2, submit="30m", runtime="1770s")]


def fields(entries, *names):
    return [tuple(entry[name] for name in names) for entry in entries]


def test_jobs_groups_and_single_pods_are_workloads_and_their_pods_are_not():
    work = job("job", "lender", 2), pod_group("group", "borrower", 2), pod("single", queue="lender"), job("plain", None)
    workloads = simulate(TEAMS, *work)["workloads"]
    assert fields(workloads, "name", "clusterQueue", "state", "count", "flavors") == [
        ("job", "lender", "Admitted", 2, {"cpu": "f"}),
        ("group", "borrower", "Admitted", 2, {"cpu": "f"}),
        ("single", "lender", "Pending", 0, {}),
    ]


def test_a_waiting_job_has_no_pods_and_says_why_it_waits():
    result = simulate(TEAMS, job("large", "lender", 5), job("lost", "nowhere"))
    large, lost = result["workloads"]
    assert result["pods"] == []
    assert "5 cpu" in large["message"]
    assert (lost["state"], lost["clusterQueue"]) == ("Pending", "")
    assert "nowhere" in lost["message"]


def test_a_count_is_that_of_the_admission_even_after_pods_have_finished():
    group = [*pod_group("g", "lender", 1, size=2, runtime="1m"), *pod_group("g", "lender", 1, size=2, first=1)]
    workloads = simulate(TEAMS, group, job("j", "borrower", 2, spec={"completions": 3}, runtime="1m"))["workloads"]
    assert fields(workloads, "state", "count", "admittedAt") == [("Admitted", 2, 0), ("Finished", 2, 0)]


def test_an_evicted_jobs_pods_are_preempted_and_its_preemptor_is_admitted_once_they_have_left():
    result = simulate(TEAMS, RECLAIMED)
    assert fields(result["workloads"], "state", "admittedAt", "evictions") == [
        ("Finished", 3600, 1),
        ("Finished", 1830, 0),
    ]
    assert [each["state"] for each in result["pods"]] == ["Preempted"] * 4 + ["Succeeded"] * 6
    assert "own" in result["pods"][0]["message"]
    assert fields(simulate(TEAMS, RECLAIMED, until="1810s")["workloads"], "state") == [("Pending",), ("Pending",)]


def test_an_eviction_that_takes_no_time_is_counted():
    hasty = job("low", "borrower", 4, template={"terminationGracePeriodSeconds": 0})
    urgent = job("urgent", "borrower", priority_class="high", submit="1m", runtime="0s")
    workloads = simulate(TEAMS, priority_class("high", 1), hasty, urgent)["workloads"]
    assert fields(workloads, "state", "admittedAt", "evictions") == [("Admitted", 60, 1), ("Finished", 60, 0)]


def test_use_and_borrowing_are_measured_over_time():
    summary = simulate(TEAMS, RECLAIMED)["summary"]
    assert summary["simulatedSeconds"] == 7200
    borrower, lender = summary["queues"]["borrower"], summary["queues"]["lender"]
    quota = {"flavor": "f", "resource": "cpu", "nominal": 2}
    held = 1830 + 3600
    used = {"utilisation": round(4 * held / 7200 / 2, 4), "peakBorrowed": 2, "borrowedHours": round(2 * held / 3600, 3)}
    assert borrower["quotas"] == [quota | used]
    assert lender["quotas"] == [quota | {"utilisation": round(1770 / 7200, 4), "peakBorrowed": 0, "borrowedHours": 0}]
    assert (borrower["evictions"], lender["evictions"]) == ({"Preempted": 1}, {})
    assert (borrower["waitSeconds"]["longest"], lender["waitSeconds"]["longest"]) == (0, 30)


def test_waits_count_from_arrival_and_leave_out_what_was_never_admitted():
    work = job("j", "lender", cpu=4, copies=21, submit="1h", runtime="10s"), job("never", "lender", cpu=5)
    result = simulate(TEAMS, *work)["summary"]["queues"]
    assert result["lender"]["waitSeconds"] == {"median": 100, "p95": 190, "longest": 200}
    assert result["lender"]["workloads"] == {"Pending": 1, "Admitted": 0, "Finished": 21}
    assert result["borrower"]["waitSeconds"] is None


def kueue_dump():
    """Kueue has started `running` on the second flavor, and `waiting` fits neither beside it."""

    def dumped(name, **metadata):
        return {"uid": f"uid-{name}", "creationTimestamp": "2025-06-01T00:00:00Z", **metadata}

    selector, labels = {"nodeSelector": {"pool": "spot"}}, {f"{KUEUE}/queue-name": "team"}
    status = {"startTime": "2025-06-01T00:00:05Z", "active": 2, "ready": 2}
    own = [flavor(pool, nodeLabels={"pool": pool}) for pool in ("reserved", "spot")]
    own += queues("team", {"reserved": {"cpu": 2}, "spot": {"cpu": 4}})
    pods = {"on": "spot", "spec": selector, "status": {"phase": "Running"}}
    workload = {"queueName": "team", "podSets": [{"name": "main", "count": 2, "template": {}}]}
    return [
        *(node(pool, 8, labels={"pool": pool}) for pool in ("reserved", "spot")),
        *(item | {"apiVersion": f"{KUEUE}/v1beta2"} for item in own),
        job("waiting", None, 3, labels=labels, spec={"suspend": True}, meta=dumped("waiting")),
        job("running", None, 2, labels=labels, template=selector, status=status, meta=dumped("running")),
        *(pod(name, meta=dumped(name, **owned_by("Job", "running")), **pods) for name in ("running-a", "running-b")),
        manifest(f"{KUEUE}/v1beta2", "Workload", "job-running-1a2b3", spec=workload, meta=owned_by("Job", "running")),
    ]


def test_jobs_that_kueue_started_are_adopted_in_place_and_charged():
    result = simulate(kueue_dump())
    assert fields(result["pods"], "name", "state") == [("running-a", "Running"), ("running-b", "Running")]
    assert fields(result["workloads"], "name", "state", "flavors", "count") == [
        ("waiting", "Pending", {}, 0),
        ("running", "Admitted", {"cpu": "spot"}, 2),
    ]
    team = result["summary"]["queues"]["team"]
    assert fields(team["quotas"], "flavor", "utilisation") == [("reserved", 0), ("spot", 0.5)]
    assert team["waitSeconds"] is None


def test_what_waited_in_kueue_starts_when_the_adopted_job_ends():
    result = simulate(kueue_dump(), default_runtime="1h")
    waiting = by_name(result["workloads"])["waiting"]
    assert (waiting["state"], waiting["admittedAt"], waiting["flavors"]) == ("Finished", 3600, {"cpu": "spot"})
    assert fields(result["pods"], "node", "state") == [("spot", "Succeeded")] * 5
