"""Who is preempted, and when they come back."""

import pytest

from tests.policies.support import ODD, WITHIN, configuration, order, queue, starts, use, workloads
from tests.simulator.support import flavor, job, node, priority_class, simulate

STRICT = {"queueingStrategy": "StrictFIFO"}
HIGH = {"priority_class": "high"}


def evicted(*objects, **options):
    return [name for name, each in workloads(*objects, **options).items() if each["evictions"]]


@pytest.mark.parametrize("config", [None, configuration(fairSharing={})])
def test_least_work_lost_spares_the_large_newcomer_that_kueues_order_takes(config):
    jobs = job("small", "q"), job("large", "q", cpu=4, submit="1m"), job("urgent", "q", submit="3m", **HIGH)
    for policies, victim in (
        ({}, "large"),
        ({"victimOrder": use("LowestPriorityNewest")}, "large"),
        ({"victimOrder": use("LeastWorkLost")}, "small"),
    ):
        assert evicted(queue("q", 5, WITHIN, **policies), *jobs, config=config) == [victim]


@pytest.mark.parametrize(("quota", "nodes"), [(1, 9), (9, 1)], ids=["for quota", "for nodes"])
def test_a_preemptor_is_tried_again_when_the_minimum_runtime_is_up(quota, nodes):
    base = [node("n", nodes), flavor("a"), priority_class("high", 10)]
    jobs = job("low", "q"), job("urgent", "q", submit="1m", **HIGH)
    at_once = starts(queue("q", quota, WITHIN), *jobs, base=base)["urgent"]
    protected = queue("q", quota, WITHIN, victimOrder=use("MinimumRuntime", duration="10m"))
    assert starts(protected, *jobs, base=base)["urgent"] == at_once + 540
    assert (
        "protects work that it could preempt" in workloads(protected, *jobs, base=base, until="5m")["urgent"]["message"]
    )


@pytest.mark.parametrize("chooser", ["owner", "borrower"])
def test_either_queues_minimum_runtime_delays_a_reclaim(chooser):
    policies = {chooser: {"victimOrder": use("MinimumRuntime", duration="10m")}}
    spec = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    both = [queue(name, cpu, spec, **policies.get(name, {})) for name, cpu in (("owner", 1), ("borrower", 0))]
    assert 600 <= starts(*both, job("b", "borrower"), job("o", "owner", submit="1m"))["o"] < 660


def interruptions(*times):
    return [job(f"urgent{n}", "q", submit=time, runtime="10s", **HIGH) for n, time in enumerate(times)]


def test_the_backoff_doubles_and_then_the_job_is_put_on_hold():
    backoff = queue("q", 1, WITHIN, requeue=use("ExponentialBackoff", base="5m", max="1h", retries=2))
    low = job("low", "q")
    assert starts(queue("q", 1, WITHIN), low, interruptions("1m"))["low"] < 120
    assert starts(backoff, low, interruptions("1m"))["low"] == 360
    assert starts(backoff, low, interruptions("1m", "10m"))["low"] == 1200
    last = workloads(backoff, low, interruptions("1m", "10m", "30m"))["low"]
    assert (last["state"], last["evictions"]) == ("Pending", 3)
    assert "tried 3 times; it is on hold until the annotation moorage.dev/hold is removed" in last["message"]


def test_immediate_can_send_the_evicted_to_the_back():
    jobs = job("low", "q"), job("next", "q", submit="1s"), interruptions("30s")
    assert order(queue("q", 1, WITHIN), *jobs) == ["urgent0", "low", "next"]
    assert order(queue("q", 1, WITHIN, requeue=use("Immediate", toBack=True)), *jobs) == ["urgent0", "next", "low"]


def test_immediate_skips_the_backoff_after_pods_that_were_not_ready():
    config = configuration(waitForPodsReady={"timeout": "1m"})
    # Its pod is on hold, and so is never bound.
    stuck = job("j", "q")
    stuck["spec"]["template"]["metadata"] = {"annotations": {"moorage.dev/hold": "true"}}

    def evictions(made):
        return workloads(made, stuck, config=config, until="270s")["j"]["evictions"]

    assert (evictions(queue()), evictions(queue(requeue=use("Immediate")))) == (2, 4)


def test_a_strict_head_that_backs_off_after_its_refusal_lets_the_next_pass():
    jobs = job("running", "q", runtime="10m"), job("large", "q", cpu=2), job("small", "q", runtime="1m")
    assert starts(queue("q", 2, STRICT), *jobs) == {"running": 0, "large": 600, "small": None}
    backoff = queue("q", 2, STRICT, requeue=use("ExponentialBackoff", refusals=True))
    assert starts(backoff, *jobs) == {"running": 0, "large": 600, "small": 0}


def test_heads_that_keep_stepping_aside_come_to_rest():
    spec = STRICT | {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    both = [queue(name, 9, spec, requeue=use("Restless")) for name in "xy"]
    jobs = [job(f"{name}{cpu}", name, cpu=cpu) for name in "xy" for cpu in (2, 3)]
    result = simulate(node("n", 1), flavor("a"), *both, jobs, config=ODD)
    assert [each["state"] for each in result["workloads"]] == ["Pending"] * 4
