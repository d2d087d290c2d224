"""The summary's count of what was lost, and tables that list only what went wrong."""

from pathlib import Path

from tests import reports
from tests.backfill.support import cluster, work
from tests.query.support import moorage, rows
from tests.simulator.support import job, node, pod, priority_class, simulate, write

PREEMPTS = cluster(1, preemption={"withinClusterQueue": "LowerPriority"}), priority_class("high", 1)
URGENT = work("urgent", 8, 10, at=30, priority_class="high")
NEVER_STARTED = Path(next(iter(reports.__path__)), "never-started.yaml")


def test_work_that_never_started_is_counted_with_its_wait():
    lines = moorage("simulate", NEVER_STARTED, "--until", "72h").stdout.splitlines()
    assert lines[2] == "Never started: 1 workload, after waiting up to 71h59m."
    summary = simulate(cluster(1), work("large", 16, 5, at=1), work("fits", 8, 11))["summary"]
    assert summary["neverStarted"] == summary["queues"]["q"]["neverStarted"]
    assert summary["neverStarted"] == {"workloads": 1, "longestWaitSeconds": 600}


def test_an_evicted_pod_loses_its_gpus_time_until_it_has_left():
    summary = simulate(*PREEMPTS, work("low", 2, 60, pods=3, grace=10), URGENT)["summary"]
    assert summary["gpuHoursLost"] == summary["queues"]["q"]["gpuHoursLost"] == 6 * 40 / 60


def test_pods_that_had_finished_and_work_that_resumes_lose_nothing():
    partly_done = work("low", 4, 20, spec={"completions": 3})
    assert simulate(*PREEMPTS, partly_done, URGENT)["summary"]["gpuHoursLost"] == round(4 * 10 / 60, 3)
    resumes = work("low", 8, 60, meta={"annotations": {"moorage.dev/simulate-resume": "true"}})
    summary = simulate(*PREEMPTS, resumes, URGENT)["summary"]
    assert (summary["pods"]["Preempted"], summary["gpuHoursLost"]) == (1, 0)


def test_a_pod_in_no_queue_counts_in_the_total():
    low = pod("low", gpus=2, spec={"terminationGracePeriodSeconds": 0})
    assert (
        simulate(node("n", gpus=2), low, pod("high", gpus=2, priority=1, submit="3h"))["summary"]["gpuHoursLost"] == 6
    )


def test_a_large_cluster_gets_a_screen_or_two_unless_all_is_asked_for(tmp_path):
    good, bad = job("good", "q", cpu=None, copies=100), job("bad", "q", gpus=16, copies=30)
    path = write(tmp_path / "large.json", cluster(2), good, bad, pod("huge", 999))
    short, whole = (moorage("simulate", path, *more).stdout for more in ((), ("--all",)))
    assert (len(short.splitlines()) < 50, "job/good" in short, "good-" in short) == (True, False, False)
    assert "... and 10 more workloads" in short
    assert ["default", "huge", "Pending", "-", "[2]"] in rows(short)
    assert (whole.count("job/good"), whole.count("job/bad"), "--all" in whole) == (100, 30, False)
