"""Each scene is simulated with all work running to its limit, and `latest` checks each time against the real start."""

import pytest

from moorage.query.estimates.estimate import BEHIND, FILTERED, NEVER_NODES, NEVER_QUOTA, NO_LIMIT, RESOURCE_QUOTA
from tests.backfill.support import cluster, nodes, queue, work
from tests.estimates.support import forecasts, full, latest, minutes
from tests.simulator.support import (
    GPU,
    cohort,
    flavor,
    job,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    resource_quota,
)
from tests.topology.support import RACK, asking, hosts, racked_queues

STRATEGIES = ("BestEffortFIFO", "StrictFIFO", "Backfill")
PREEMPTS = {"withinClusterQueue": "LowerPriority"}
PRIORITIES = [priority_class("high", 9), priority_class("top", 10)]
HOUR = {"moorage.dev/max-exec-time-seconds": "3600"}


def with_pods(made, **metadata):
    made["spec"]["template"]["metadata"] = metadata
    return made


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("BestEffortFIFO", {"head": 201, "short": 60}),
        ("StrictFIFO", {"head": 60, "long": 90, "short": 90}),
        ("Backfill", {"head": 60, "long": 90}),
    ],
)
def test_each_strategy_gives_its_own_times(strategy, expected):
    arrivals = full("head", 8, 30, pods=2, at=1), full("long", 8, 200, at=1), full("short", 8, 20, at=1)
    assert latest(cluster(2, strategy=strategy), full("first", 8, 60), *arrivals) == expected


def test_the_likely_time_comes_before_the_latest_and_moves_on_as_work_outlives_it():
    waiting = [work(f"at{minute}", 8, 1, 1, at=minute, queue=f"q{minute}") for minute in (1, 50, 70, 100)]
    others = [queue(f"q{minute}", 8, "BestEffortFIFO") for minute in (1, 50, 70, 100)]
    for each, own, likely in zip(waiting, others, (40, 60, 90, 120), strict=True):
        told = forecasts(cluster(1), own, full("first", 8, 120), each)[each["metadata"]["name"]]
        assert (minutes(told["estimatedStart"]), minutes(told["latestStart"])) == (likely, 120)


def test_grace_periods_and_time_already_run_count():
    told = forecasts(cluster(1), work("first", 8, None, 60, grace=5), work("next", 8, 1, 1, at=1))["next"]
    assert minutes(told["latestStart"]) == minutes(told["admittedAt"]) == 65


def test_free_quota_is_no_use_while_the_nodes_are_fragmented():
    running = [full(f"r{index}", 5, limit) for index, limit in enumerate((90, 30, 60))]
    assert latest(cluster(3, strategy="BestEffortFIFO"), running, full("two", 4, 10, pods=3, at=1)) == {"two": 60}


def test_it_takes_the_flavor_that_frees_first():
    machines = [node(name, 64, gpus=8, labels={"kind": name}) for name in "ab"]
    flavors = [flavor(name, nodeLabels={"kind": name}) for name in "ab"]
    running = full("on-a", 8, 90), full("on-b", 8, 30)
    arrivals = full("any", 8, 100, at=1), full("only-b", 8, 10, at=1, template={"nodeSelector": {"kind": "b"}})
    told = latest(machines, flavors, queues("q", {"a": {GPU: 8}, "b": {GPU: 8}}), *running, *arrivals)
    assert told == {"any": 30, "only-b": 130}


@pytest.mark.parametrize(("limit", "expected"), [({}, 30), ({"borrowingLimit": 0}, 90)])
def test_it_borrows_what_the_cohort_frees_if_it_may(limit, expected):
    tenants = queues("q", {"f": {GPU: {"nominalQuota": 8} | limit}}, cohortName="c"), queue("b", 8, cohortName="c")
    running = full("own", 8, 90), full("lender", 8, 30, queue="b")
    assert latest(nodes(3), flavor("f"), *tenants, *running, full("next", 8, 10, at=1)) == {"next": expected}


def test_a_lender_goes_before_an_older_borrower():
    tenants = [each for name in ("q", "b") for each in queue(name, 8, "BestEffortFIFO", cohortName="c")]
    running = full("own", 8, 90), full("lent", 8, 30)
    arrivals = full("borrower", 8, 10, at=1), full("lender", 8, 20, queue="b", at=1)
    assert latest(nodes(3), flavor("f"), tenants, *running, *arrivals) == {"lender": 30, "borrower": 50}


def test_a_strict_head_keeps_its_quota_from_borrowers():
    tenants = queue("q", 16, "StrictFIFO", cohortName="c"), queue("b", 0, "BestEffortFIFO", cohortName="c")
    running = full("one", 8, 30), full("two", 8, 60)
    arrivals = full("head", 8, 10, pods=2, at=1), full("borrower", 8, 100, queue="b", at=1)
    assert latest(nodes(2), flavor("f"), *tenants, *running, *arrivals) == {"head": 60, "borrower": 70}


def test_a_reservation_binds_the_estimates_of_other_queues():
    arrivals = full("head", 8, 30, pods=2, at=1), full("other", 8, 200, queue="b", at=2)
    running = full("one", 8, 20), full("two", 8, 60)
    assert latest(cluster(2), queue("b", 8, "BestEffortFIFO"), *running, *arrivals) == {"head": 60, "other": 90}


def test_a_holders_latest_time_is_that_of_its_reservation():
    objects = cluster(2), work("first", 8, 100, 120, grace=1), work("head", 8, 10, 30, pods=2, at=1)
    told = forecasts(*objects, until="5m")["head"]
    assert "it starts by 2024-01-01T02:01:00Z" in told["message"]
    assert told["latestStart"] == 7260


@pytest.mark.parametrize("strategy", STRATEGIES[:2])
def test_work_that_can_preempt_once_an_equal_has_ended_does_not_wait_for_its_victim(strategy):
    running = full("equal", 8, 30, priority_class="high"), work("victim", 8, None)
    urgent = full("urgent", 8, 10, pods=2, at=1, priority_class="high")
    assert latest(cluster(2, strategy=strategy, preemption=PREEMPTS), PRIORITIES, *running, urgent, until="2h") == {
        "urgent": 30
    }


def test_a_victim_comes_back_ahead_of_newer_work():
    running = full("equal", 8, 30, priority_class="high"), work("victim", 8, None, 100)
    arrivals = full("urgent", 8, 10, pods=2, at=1, priority_class="high"), full("last", 8, 10, pods=2, at=1)
    told = latest(cluster(2, strategy="StrictFIFO", preemption=PREEMPTS), PRIORITIES, *running, *arrivals)
    assert told == {"urgent": 30, "last": 110}


def test_a_victim_order_protects_until_its_time():
    policies = {"victimOrder": {"name": "MinimumRuntime", "args": {"duration": "45m"}}}
    objects = cluster(1, strategy="BestEffortFIFO", preemption=PREEMPTS, policies=policies), PRIORITIES
    urgent = full("urgent", 8, 10, at=1, priority_class="high")
    assert latest(*objects, work("victim", 8, None), urgent, until="2h") == {"urgent": 45}


def test_a_victim_gets_no_more_grace_than_the_configured_limit():
    objects = cluster(1, preemption=PREEMPTS), PRIORITIES, work("victim", 8, None, grace=2**55)
    assert latest(*objects, full("urgent", 8, 10, at=1, priority_class="high"), until="2h") == {"urgent": 61}


def test_work_that_would_start_after_a_century_has_no_time():
    year = 365 * 24 * 60
    told = forecasts(cluster(1), *(work(f"j{n}", 8, None, year, at=n) for n in range(102)), until="2h")
    assert [name for name, each in told.items() if each["latestStart"] is None] == ["j101"]


def test_a_preemptor_starts_when_its_victims_have_left():
    objects = cluster(1, preemption=PREEMPTS), PRIORITIES, work("victim", 8, None, grace=5)
    assert latest(*objects, full("urgent", 8, 10, at=1, priority_class="high"), until="1h") == {"urgent": 6}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_gang_waits_for_a_whole_rack(strategy):
    limits = {"a1x": 20, "a1y": 90, "a2x": 30, "a2y": 60}
    running = [
        full(name, 8, limit, template={"nodeSelector": {"kubernetes.io/hostname": name}})
        for name, limit in limits.items()
    ]
    racked = with_pods(full("racked", 8, 10, pods=2, at=1), annotations=asking(RACK))
    assert latest(hosts(" ".join(limits)), racked_queues(queueingStrategy=strategy), running, racked) == {"racked": 60}


def test_anti_affinity_counts_both_ways():
    term = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "kubernetes.io/hostname"}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    shy, plain = with_pods(full("shy", 1, 30, template=apart), labels={"app": "y"}), full("plain", 1, 20, at=1)
    second = with_pods(full("second", 1, 10, at=31, template=apart), labels={"app": "y"})
    assert latest(cluster(1), shy, with_pods(plain, labels={"app": "x"}), second) == {"plain": 30, "second": 50}


def test_a_job_that_can_shrink_starts_with_what_frees_first():
    running = [full(f"r{limit}", 8, limit) for limit in (20, 40, 90)]
    arrivals = full("elastic", 8, 100, pods=3, min_pods=2, at=1), full("after", 8, 10, at=1)
    told = forecasts(cluster(3, strategy="StrictFIFO"), running, *arrivals)
    assert [minutes(told[name]["latestStart"]) for name in ("elastic", "after")] == [40, 90]


def test_pods_in_no_queue_hold_room_until_their_deadlines_and_take_it_first():
    def plain(name, minutes, **options):
        return pod(
            name, gpus=8, spec={"activeDeadlineSeconds": 60 * minutes, "terminationGracePeriodSeconds": 0}, **options
        )

    objects = cluster(1, strategy="BestEffortFIFO"), plain("running", 30), plain("waiting", 20, submit="1m")
    assert latest(*objects, full("next", 8, 10, at=2)) == {"next": 50}


def test_pod_groups_and_single_pods_get_times():
    options = {
        "gpus": 4,
        "submit": "1m",
        "runtime": "3599s",
        "labels": HOUR,
        "spec": {"terminationGracePeriodSeconds": 0},
    }
    group, single = pod_group("group", "q", 2, None, **options), pod("single", None, queue="q", **options)
    assert latest(cluster(1, strategy="StrictFIFO"), full("first", 8, 30), group, single) == {"group": 30, "single": 90}


def test_a_resource_quota_gives_room_back_as_work_ends():
    arrivals = [full(f"j{index}", 1, 20, at=1) for index in range(3)]
    objects = cluster(1, strategy="BestEffortFIFO"), resource_quota({"pods": "2"}), full("first", 1, 30)
    assert latest(*objects, arrivals) == {"j1": 21, "j2": 30}


def most_running(count):
    return {"admissionFilters": [{"name": "MaxRunningPerLabel", "args": {"label": "user", "max": count}}]}


def test_an_admission_filter_sees_the_work_that_will_be_running():
    arrivals = [with_pods(full(f"j{index}", 1, 20, at=index and 1), labels={"user": "ann"}) for index in range(3)]
    assert latest(cluster(1, policies=most_running(1)), arrivals) == {"j1": 20, "j2": 40}


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([*cluster(1), work("first", 8, None)], NO_LIMIT),
        ([*cluster(2), work("first", 8, None), work("head", 8, 5, 5, pods=2)], NO_LIMIT),
        ([*nodes(1), flavor("f"), *queue("q", 4)], NEVER_QUOTA),
        ([node("small", gpus=4), flavor("f"), *queue("q", 8)], NEVER_NODES),
        ([*cluster(1, strategy="StrictFIFO"), work("head", 8, 5, 5, pods=2)], BEHIND),
        ([*nodes(1), flavor("f"), *queue("q", 99, "StrictFIFO"), work("head", 8, 5, 5, pods=2)], BEHIND),
        ([*cluster(2), resource_quota({"pods": "1"}), work("first", 8, None)], RESOURCE_QUOTA),
        ([*cluster(2, policies=most_running(1)), with_pods(work("first", 8, None), labels={"user": "ann"})], FILTERED),
        (cluster(1, stopPolicy="Hold"), "ClusterQueue q is stopped"),
        ([*nodes(1), queue("q", 8)[1]], "ClusterQueue q does not exist"),
        (nodes(1), "LocalQueue default/q does not exist"),
    ],
)
def test_work_with_no_times_is_told_why(objects, reason):
    asking = with_pods(work("asking", 8, 5, 5, at=1), labels={"user": "ann"})
    told = forecasts(objects, asking, until="1h")["asking"]
    assert (told["estimatedStart"], told["latestStart"], told["whyNoEstimate"]) == (None, None, reason)


def test_work_with_no_limit_does_not_hide_the_times_of_work_that_need_not_wait_for_it():
    running = work("endless", 8, None), full("first", 8, 30)
    arrivals = job("unlimited", "q", gpus=8, cpu=None, submit="1m"), full("last", 8, 10, at=1)
    assert latest(cluster(2), *running, *arrivals, until="2h") == {"unlimited": 30, "last": NO_LIMIT}


def test_no_room_is_kept_in_the_estimates_for_work_that_could_never_fit():
    objects = nodes(2), flavor("f"), queue("q", 99), full("first", 8, 30, pods=2)
    arrivals = full("huge", 8, 10, pods=3, at=1), full("big", 8, 10, pods=2, at=1), full("small", 8, 10, at=1)
    assert latest(*objects, *arrivals) == {"huge": NEVER_NODES, "big": 30, "small": 40}


@pytest.mark.parametrize("gpus", [8, 16], ids=["fits its nodes", "never fits its nodes"])
def test_a_strict_head_with_no_victims_keeps_its_quota_though_its_queue_preempts(gpus):
    own = queue("q", 16, "StrictFIFO", cohortName="c", preemption=PREEMPTS)
    tenants = own, queue("b", 0, "BestEffortFIFO", cohortName="c")
    running = full("one", 8, 30), full("two", 8, 60)
    arrivals = full("head", gpus, 10, pods=16 // gpus, at=1), full("borrower", 8, 100, queue="b", at=1)
    told = forecasts(nodes(2), flavor("f"), *tenants, *running, *arrivals, until="3h")["borrower"]
    assert minutes(told["latestStart"]) == minutes(told["admittedAt"]) == (70 if gpus == 8 else 60)


def test_work_does_not_pass_a_strict_head_in_the_turn_of_older_work_that_cannot_start():
    borrows = {"reclaimWithinCohort": "LowerPriority", "borrowWithinCohort": {"policy": "LowerPriority"}}
    own = queue("q", 0, "StrictFIFO", cohortName="c", preemption=borrows)
    tenants = cohort("c", {"f": {GPU: 25}}), own, queue("b", 0, "BestEffortFIFO", cohortName="c")
    running = full("one", 8, 30), full("two", 8, 60)
    arrivals = full("unfit", 9, 10, queue="b", at=1), full("head", 12, 10, pods=2, at=2)
    objects = nodes(3), flavor("f"), *tenants, *running, *arrivals, full("borrower", 8, 100, queue="b", at=3)
    told = forecasts(*objects, until="3h")["borrower"]
    assert minutes(told["latestStart"]) == minutes(told["admittedAt"]) == 60


def test_tenants_take_the_turns_that_their_policy_gives_them():
    tenants = [queue(name, 0, "BestEffortFIFO", cohortName="c") for name in "ab"]
    turns = cohort("c", {"f": {GPU: 8}}, policies={"tenantOrder": {"name": "RoundRobin"}})
    arrivals = [full(f"{name}{n}", 8, 10, queue=name, at=at) for at, name in enumerate("ab", 1) for n in range(2)]
    objects = nodes(1), flavor("f"), turns, *tenants, full("first", 8, 30, queue="a"), *arrivals
    told = forecasts(*objects)
    assert [minutes(told[name]["admittedAt"]) for name in ("b0", "a0", "b1", "a1")] == [30, 40, 50, 60]
    assert [minutes(told[name]["latestStart"]) for name in ("b0", "b1")] == [30, 50]


def test_a_tenant_that_its_policy_prefers_gets_several_turns_in_a_row():
    weights = {"a": 9, "b": 1}
    tenants = [queue(name, 0, "BestEffortFIFO", cohortName="c", fairSharing={"weight": weights[name]}) for name in "ab"]
    shares = cohort("c", {"f": {GPU: 16}}, policies={"tenantOrder": {"name": "DominantResourceShare"}})
    arrivals = [full(name, 8, 10, queue=name[0], at=1) for name in ("a0", "a1", "b0")]
    objects = nodes(2), flavor("f"), shares, *tenants, full("first", 8, 30, pods=2, queue="a"), *arrivals
    assert latest(*objects) == {"a0": 30, "a1": 30, "b0": 40}
