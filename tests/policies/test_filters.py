"""Admission filters: who waits, and what lets them in."""

from tests.policies.support import ODD, queue, starts, use, workloads
from tests.simulator.support import flavor, job, node, pod, pod_group

PER_USER = [use("MaxRunningPerLabel", label="user", max=2)]
HEADROOM = [use("ClusterHeadroom", percent=25)]


def test_a_user_at_the_limit_waits_for_their_own_work_and_blocks_nobody():
    jobs = [
        job("ann", "q", labels={"user": "ann"}, copies=3, runtime="1m"),
        job("bob", "q", labels={"user": "bob"}, runtime="10s"),
        job("nobody", "q", copies=3),
    ]
    assert set(starts(queue(cpu=9), jobs).values()) == {0}
    times = starts(queue(cpu=9, admissionFilters=PER_USER), jobs)
    assert {name: time for name, time in times.items() if time != 0} == {"ann-2": 60}


def test_pods_and_groups_count_by_their_pods_labels():
    ann = {"labels": {"user": "ann"}}
    work = pod_group("g", "q", 3, **ann), pod("p", queue="q", copies=2, **ann)
    result = workloads(queue(cpu=9, admissionFilters=PER_USER), *work)
    assert [each["state"] for each in result.values()] == ["Admitted", "Admitted", "Pending"]
    assert result["p-1"]["message"] == "MaxRunningPerLabel: user=ann has reached its limit of 2 running"


def test_work_that_takes_no_quota_stops_counting_too():
    jobs = job("j", "q", cpu=None, labels={"user": "ann"}, copies=3, runtime="1m")
    assert starts(queue(admissionFilters=PER_USER), jobs)["j-2"] == 60


def test_headroom_counts_pods_in_no_queue_and_ends_when_they_leave():
    base = [
        node("n", 8),
        node("off", 8, spec={"unschedulable": True}),
        flavor("a"),
        pod("plain", 2, on="n", runtime="1m"),
    ]
    jobs = job("j", "q", cpu=2, copies=4)
    assert list(starts(queue(cpu=9), jobs, base=base).values()) == [0, 0, 0, 60]
    result = workloads(queue(cpu=9, admissionFilters=HEADROOM), jobs, base=base)
    assert [each["admittedAt"] for each in result.values()] == [0, 0, 60, None]
    assert result["j-3"]["message"] == "ClusterHeadroom: it would leave less than 25% of the cluster's cpu free"


def test_headroom_grows_with_a_new_node():
    base = [node("n", 4), node("late", 4, submit="1m"), flavor("a")]
    assert starts(queue(cpu=9, admissionFilters=HEADROOM), job("j", "q", cpu=4), base=base) == {"j": 60}


def test_a_refusal_covers_no_job_whose_own_labels_differ():
    jobs = job("a", "q"), job("b", "q", labels={"approved": "yes"}), job("c", "q")
    assert starts(queue(cpu=9, admissionFilters=[use("Approved")]), *jobs, config=ODD) == {"a": None, "b": 0, "c": None}
