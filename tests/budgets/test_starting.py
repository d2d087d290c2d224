"""When a budget lets work start, and what work that waits is told."""

import pytest

from tests.backfill.support import LIMIT, messages, starts, work
from tests.budgets.support import DAY, cluster, gpu_hours, local_queue, named, two_flavors, updated
from tests.simulator.support import GPU, by_name, logged, pod, pod_group, priority_class, simulate
from tests.whatif.support import timed

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def test_several_do_not_each_fit_the_same_balance():
    jobs = [work(name, 4, 59, 60) for name in "abc"]
    assert starts(cluster(gpu_hours(8)), jobs) == {"a": 0, "b": 0, "c": DAY}


def test_an_early_end_is_refunded():
    assert starts(cluster(gpu_hours(10)), work("a", 8, 15, 60), work("b", 8, 15, 60)) == {"a": 0, "b": 15}


def test_each_pod_that_finishes_is_refunded():
    early = work("a", 4, None, 60, pods=2, meta=timed(runtimes="15m,59m"))
    assert starts(cluster(gpu_hours(8)), early, work("b", 3, 10, 60)) == {"a": 0, "b": 15}


@pytest.mark.parametrize(
    ("period", "days", "date"), [("Day", 1, "01-02"), ("Week", 7, "01-08"), ("Month", 31, "02-01")]
)
def test_what_waits_says_when_the_budget_renews_and_wakes_then(period, days, date):
    scene = cluster(gpu_hours(8, period)), work("a", 8, 50, 60), work("b", 8, 50, 60)
    assert messages(*scene, until="2h")["b"] == (
        f"the budget of ClusterQueue q (8 hours of {GPU} a {period.lower()}) stops it: its limit of 1h comes to "
        f"8 hours of {GPU}, more than is left; the budget renews at 2024-{date}T00:00:00Z"
    )
    assert starts(*scene) == {"a": 0, "b": days * DAY}


def test_what_still_waits_after_a_renewal_is_told_of_the_next():
    told = messages(
        cluster(gpu_hours(8)), [work(name, 8, 50, 60 - index) for index, name in enumerate("abc")], until="26h"
    )
    assert told["c"].endswith("renews at 2024-01-03T00:00:00Z")


def test_work_with_no_limit_waits_and_is_told_why():
    assert (
        "it has no limit on its run time; give it the label"
        in messages(cluster(gpu_hours(8)), work("a", 1, 5), until="1h")["a"]
    )


def test_a_deadline_or_the_queue_s_default_is_a_limit():
    deadline = work("deadline", 4, 59, spec={"activeDeadlineSeconds": 3600})
    found = starts(
        cluster(gpu_hours(12), defaultExecTime="2h"), deadline, work("default", 4, 59), work("last", 1, 5, 5)
    )
    assert found == {"deadline": 0, "default": 0, "last": 59}


def test_work_that_takes_nothing_of_a_budget_needs_no_limit():
    scene = cluster(gpu_hours(0), resourceGroups=None)
    named(scene, "ClusterQueue")["spec"]["resourceGroups"] = [
        {
            "coveredResources": [GPU, "cpu"],
            "flavors": [{"name": "f", "resources": [{"name": n, "nominalQuota": 8} for n in (GPU, "cpu")]}],
        }
    ]
    assert starts(scene, pod("cpus", 1, queue="q", runtime="5m"), work("gpus", 1, 5, 5)) == {"cpus": 0, "gpus": None}


@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO", "Backfill"])
def test_work_that_could_never_be_covered_says_so_and_blocks_nobody(strategy):
    scene = (
        cluster(gpu_hours(7.5), queueingStrategy=strategy),
        work("vast", 8, 5, 60),
        work("endless", 1, 5),
        work("c", 1, 5, 5),
    )
    result = simulate(*scene)
    found = by_name(result["workloads"])
    assert found["vast"]["message"].endswith("so even the whole budget could never cover it")
    assert (found["c"]["admittedAt"], result["summary"]["atRest"]) == (0, True)


def test_a_run_across_the_period_s_end_commits_its_rest_in_the_next():
    late = work("late", 8, 119, 120, at=DAY - 60)
    found = starts(
        cluster(gpu_hours(16)), late, work("fits", 8, 59, 60, at=DAY - 30), work("over", 1, 5, 60, at=DAY - 20)
    )
    assert found == {"late": DAY - 60, "fits": DAY, "over": 2 * DAY}


def test_a_preempted_job_needs_only_what_is_left_of_its_limit():
    low = work("low", 8, 25, 60, meta=timed(resume="false"))
    high = work("high", 8, 14, 15, at=20, priority_class="high")
    assert starts(cluster(gpu_hours(10), count=1, **PREEMPTING), priority_class("high", 9), low, high) == {
        "low": 34,
        "high": 20,
    }


def test_nobody_is_evicted_for_work_that_its_budget_stops():
    high = work("high", 8, 5, 60, at=5, priority_class="high")
    found = by_name(
        simulate(
            cluster(gpu_hours(10), count=1, **PREEMPTING), priority_class("high", 9), work("low", 8, 50, 60), high
        )["workloads"]
    )
    assert (found["low"]["evictions"], round(found["high"]["admittedAt"] / 60)) == (0, DAY)


def test_a_job_that_can_shrink_gets_as_many_pods_as_are_covered():
    found = simulate(cluster(gpu_hours(5.5)), work("a", 1, 5, 60, pods=12, min_pods=2), until="1m")["workloads"][0]
    assert found["count"] == 5


def flavors_of(*scene, **options):
    found = by_name(simulate(*scene, **options)["workloads"])
    return {
        name: (each["flavors"].get(GPU), each["admittedAt"] and round(each["admittedAt"] / 60))
        for name, each in found.items()
    }


def test_another_flavor_is_used_when_one_flavor_s_budget_is_spent():
    jobs = work("first", 4, 59, 60), work("second", 4, 59, 60), work("endless", 1, 5)
    assert flavors_of(two_flavors(gpu_hours(4, flavor="a")), *jobs) == {
        "first": ("a", 0),
        "second": ("b", 0),
        "endless": ("b", 0),
    }


@pytest.mark.parametrize(("runs", "at"), [(10, 10), (59, DAY)])
def test_work_that_waits_for_one_flavor_s_quota_takes_the_other_once_that_is_covered(runs, at):
    scene = (
        two_flavors(gpu_hours(5, flavor="a")),
        work("first", 4, runs, 60),
        work("full", 8, None),
        work("next", 4, 5, 60),
    )
    assert flavors_of(*scene)["next"] == ("a", at)
    told = messages(*scene, until="5m")["next"]
    assert "flavor a: the budget of ClusterQueue q" in told
    assert "flavor b: insufficient unused quota" in told


def test_two_pod_sets_do_not_both_take_a_flavor_that_covers_one():
    labels = {LIMIT: "3600"}
    group = [
        pod_group("g", "q", 1, None, gpus=gpus, size=2, first=index, labels=labels, runtime="5m")
        for index, gpus in enumerate((3, 4))
    ]
    assert flavors_of(two_flavors(gpu_hours(4, flavor="a")), *group)["g"] == ("a,b", 0)


def test_money_buys_the_flavor_that_it_covers():
    scene = two_flavors({"cost": 10, "period": "Day"}, prices=(3, "500m"))
    assert flavors_of(scene, work("large", 8, 59, 60), work("small", 2, 59, 60), work("last", 1, 5, 60)) == {
        "large": ("b", 0),
        "small": ("a", 0),
        "last": ("a", DAY),
    }


def test_running_work_keeps_its_price_and_later_work_gets_the_new_one():
    scene = cluster({"cost": 12, "period": "Day"}, price=1)
    dearer = updated(named(scene, "ResourceFlavor"), 10, costPerHour={GPU: 2})
    jobs = work("old", 8, 59, 60), work("over", 3, 5, 60, at=20), work("fits", 2, 59, 60, at=20)
    assert starts(scene, dearer, *jobs) == {"old": 0, "fits": 20, "over": DAY}


def test_a_lower_price_lets_in_what_could_never_have_been_covered():
    scene = cluster({"cost": 12, "period": "Day"}, price=2)
    assert starts(scene, updated(named(scene, "ResourceFlavor"), 10, costPerHour={GPU: 1}), work("a", 8, 5, 60)) == {
        "a": 10
    }


def test_a_lowered_budget_stops_only_what_has_not_started_and_a_raised_one_wakes_it():
    scene = cluster(gpu_hours(100))
    edits = [updated(named(scene, "ClusterQueue"), at, budgets=[gpu_hours(hours)]) for at, hours in ((10, 4), (90, 9))]
    found = by_name(simulate(scene, edits, work("a", 8, 59, 60), work("b", 1, 5, 60, at=20))["workloads"])
    assert (found["a"]["evictions"], round(found["b"]["admittedAt"] / 60)) == (0, 90)


def test_the_first_budget_counts_running_work_from_its_start():
    scene = cluster()
    added = updated(named(scene, "ClusterQueue"), 30, budgets=[gpu_hours(8)])
    assert starts(scene, added, work("a", 8, 59, 60), work("b", 1, 5, 60, at=40)) == {"a": 0, "b": DAY}


def test_a_further_budget_finds_its_period_counted():
    scene = cluster(gpu_hours(1000, "Month"))
    added = updated(named(scene, "LocalQueue"), 90, budgets=[gpu_hours(8)])
    assert starts(scene, added, work("a", 8, 59, 60), work("b", 1, 5, 60, at=100)) == {"a": 0, "b": DAY}


def test_running_work_with_no_limit_commits_the_rest_of_each_period():
    scene = cluster()
    added = updated(named(scene, "ClusterQueue"), 30, budgets=[gpu_hours(30)])
    result = simulate(
        scene, added, work("endless", 1, None), work("over", 7, 5, 60, at=40), work("fits", 6, 59, 60, at=40)
    )
    found = by_name(result["workloads"])
    assert round(found["fits"]["admittedAt"] / 60) == 40
    assert found["over"]["message"].endswith("more than is left beside running work that has no limit on its run time")
    assert result["summary"]["atRest"]


def test_what_waited_for_work_with_no_limit_starts_at_the_renewal_after_that_ends():
    scene = cluster()
    added = updated(named(scene, "ClusterQueue"), 30, budgets=[gpu_hours(30)])
    assert starts(scene, added, work("endless", 1, DAY - 30), work("over", 7, 5, 60, at=40))["over"] == DAY


def test_pods_with_no_job_are_covered_like_any_work():
    one = pod("one", None, gpus=4, queue="q", spec={"activeDeadlineSeconds": 3600}, runtime="59m")
    group = pod_group("group", "q", 2, None, gpus=4, labels={LIMIT: "3600"}, runtime="5m", submit="1m")
    assert starts(cluster(gpu_hours(8)), one, group) == {"one": 0, "group": DAY}


def test_a_job_that_kubernetes_stops_at_its_deadline_is_not_evicted_too():
    job = work("a", 8, None, grace=5, spec={"activeDeadlineSeconds": 3600})
    assert simulate(cluster(gpu_hours(8)), job)["summary"]["queues"]["q"]["evictions"] == {}


def test_the_orphans_of_a_deleted_job_run_no_longer_than_was_covered():
    job = work("a", 8, None, 60, meta=timed(delete="5m", orphan="true"))
    found = simulate(cluster(gpu_hours(8)), job)
    assert found["summary"]["queues"]["q"]["evictions"] == {"MaximumExecutionTimeExceeded": 1}


def test_both_a_local_queue_s_budget_and_its_cluster_queue_s_must_cover_work():
    scene = cluster(gpu_hours(8)), local_queue("team", [gpu_hours(3)])
    jobs = (
        work("a", 2, 59, 60, queue="team"),
        work("b", 2, 59, 60, queue="team"),
        work("c", 6, 59, 60),
        work("d", 1, 59, 60, queue="team"),
    )
    assert starts(*scene, *jobs) == {"a": 0, "b": DAY, "c": 0, "d": DAY}


def test_a_strict_head_that_the_queue_s_budget_stops_keeps_its_turn():
    jobs = work("a", 4, 59, 60), work("head", 8, 5, 60), work("small", 1, 5, 5)
    assert starts(cluster(gpu_hours(9), queueingStrategy="StrictFIFO"), *jobs) == {"a": 0, "head": DAY, "small": DAY}


def test_a_local_queue_s_budget_stalls_no_other_local_queue_of_a_strict_queue():
    scene = cluster(queueingStrategy="StrictFIFO"), local_queue("team", [gpu_hours(9)])
    own = work("a", 4, 59, 60, queue="team"), work("head", 8, 5, 60, queue="team"), work("small", 1, 5, 5, queue="team")
    assert starts(*scene, *own, work("other", 1, 5, at=1)) == {"a": 0, "head": DAY, "small": DAY, "other": 1}


def test_nothing_is_reserved_for_work_that_its_budget_stops():
    scene = cluster(queueingStrategy="Backfill"), local_queue("team", [gpu_hours(20)])
    jobs = (
        work("a", 8, 59, 60, queue="team"),
        work("large", 8, 5, 60, pods=2, at=1, queue="team"),
        work("long", 8, 600, 601, at=2),
    )
    assert starts(*scene, *jobs) == {"a": 0, "large": DAY, "long": 2}
    assert not any(record.tag == "reservation" for _, _, record in logged(*scene, *jobs))


def test_backfill_does_not_spend_the_budget_that_a_reservation_needs():
    jobs = (
        work("a", 8, 59, 60),
        work("large", 8, 29, 30, pods=2, at=1),
        work("short", 8, 20, 30, at=2),
        work("tiny", 1, 5, 5, at=2),
    )
    assert starts(cluster(gpu_hours(17), queueingStrategy="Backfill"), *jobs) == {
        "a": 0,
        "large": 59,
        "short": DAY,
        "tiny": 2,
    }


def test_work_that_could_preempt_the_holder_may_take_its_budget_and_the_holder_then_loses_its_room():
    scene = cluster(gpu_hours(17), queueingStrategy="Backfill", **PREEMPTING), priority_class("high", 9)
    jobs = (
        work("a", 8, 59, 60),
        work("large", 8, 29, 30, pods=2, at=1),
        work("high", 4, 29, 30, at=2, priority_class="high"),
    )
    assert starts(*scene, *jobs, work("long", 1, 100, 120, at=3)) == {"a": 0, "large": DAY, "high": 2, "long": 3}


def remade(first, at, **spec):
    gone = first | {"metadata": first["metadata"] | timed(delete=f"{at}m")}
    return gone, updated(local_queue("team"), at + 1, **spec)


@pytest.mark.parametrize("spec", [{}, {"budgets": [gpu_hours(8)]}, {"clusterQueue": "other"}])
def test_remaking_a_local_queue_neither_lifts_nor_resets_its_budget(spec):
    other = named(cluster(), "ClusterQueue")
    other["metadata"]["name"] = "other"
    jobs = work("a", 8, 59, 60, queue="team"), work("b", 8, 5, 60, queue="team", at=80)
    assert starts(cluster(), other, *remade(local_queue("team", [gpu_hours(8)]), 70, **spec), *jobs) == {
        "a": 0,
        "b": DAY,
    }


def test_a_budget_is_lifted_by_taking_it_out_or_by_an_empty_list():
    jobs = work("a", 8, 59, 60, queue="team"), work("b", 8, 5, queue="team", at=60)
    first = local_queue("team", [gpu_hours(8)])
    assert starts(cluster(), first, updated(local_queue("team"), 70), *jobs)["b"] == 70
    assert starts(cluster(), *remade(first, 70, budgets=[]), *jobs)["b"] == 71


def refusals_among(count, scene, gpus):
    """Jobs that all differ, and that each end early."""
    jobs = [work(f"j{index}", gpus(index), 1, 600 + index) for index in range(count)]
    return sum(record.tag == "refusal" for _, _, record in logged(*scene, jobs))


@pytest.mark.parametrize("scene", [cluster(gpu_hours(20)), two_flavors(gpu_hours(1, flavor="a"))])
def test_a_refund_wakes_few_however_many_wait(scene):
    few, many = (refusals_among(count, scene, lambda _: 1 if len(scene) == 5 else 8) for count in (20, 80))
    assert many < 5 * few


def test_a_cluster_with_no_budget_keeps_no_accounts():
    assert not {record.tag for _, _, record in logged(cluster(), work("a", 1, 5, 5))} & {
        "account",
        "consumed",
        "sample",
    }
