"""Each built-in order, beside what the default makes of the same work."""

import pytest

from tests.policies.support import BASE, ODD, configuration, order, queue, starts, use, workloads
from tests.simulator.support import cohort, flavor, job, manifest, node, queues

STRICT = {"queueingStrategy": "StrictFIFO"}


def local_queue(name, weight=1):
    return manifest("moorage.dev/v1", "LocalQueue", name, spec={"clusterQueue": "q", "fairSharing": {"weight": weight}})


def test_priority_fifo_is_the_default():
    jobs = [job("a", "q"), job("b", "q"), job("c", "q", priority_class="high")]
    assert order(queue(queueOrder=use("PriorityFIFO")), jobs) == order(queue(), jobs) == ["c", "a", "b"]


@pytest.mark.parametrize("spec", [None, STRICT])
def test_sort_keys_go_in_turn_and_age_breaks_ties(spec):
    by = [
        {"key": "Priority"},
        {"key": "Label", "label": "tier", "order": ["high", "low"]},
        {"key": "PodCount", "descending": True},
    ]
    jobs = [
        job("none", "q", cpu=2),
        job("low", "q", cpu=2, labels={"tier": "low"}),
        job("low-later", "q", cpu=2, labels={"tier": "low"}),
        job("low-wide", "q", 2, labels={"tier": "low"}),
        job("high", "q", cpu=2, labels={"tier": "high"}),
        job("urgent", "q", cpu=2, priority_class="high"),
    ]
    assert order(queue("q", 2, spec), jobs) == ["urgent", "none", "low", "low-later", "low-wide", "high"]
    sorted_ = order(queue("q", 2, spec, queueOrder=use("SortKeys", by=by)), jobs)
    assert sorted_ == ["urgent", "high", "low-wide", "low", "low-later", "none"]


@pytest.mark.parametrize(
    ("descending", "expected"), [(False, ["9", "10", "a", "ab", "none"]), (True, ["10", "9", "ab", "a", "none"])]
)
def test_a_label_sorts_as_a_number_if_it_is_one_and_last_if_missing(descending, expected):
    jobs = [job("none", "q"), *(job(value, "q", labels={"n": value}) for value in ("ab", "10", "a", "9"))]
    by = [{"key": "Label", "label": "n", "descending": descending}]
    assert order(queue(queueOrder=use("SortKeys", by=by)), jobs) == expected


def test_an_order_holds_when_nodes_are_scarce_and_quota_is_not():
    jobs = [job(f"j{n}", "q", labels={"n": str(n)}) for n in range(70)]
    policy = use("SortKeys", by=[{"key": "Label", "label": "n", "descending": True}])
    times = starts(queue(cpu=100, queueOrder=policy), jobs, base=[node("n", 2), flavor("a")])
    assert {name for name, time in times.items() if time is not None} == {"j68", "j69"}


def test_an_order_gains_its_queue_no_room_over_another():
    jobs = [job("first", "plain"), job("second", "q"), job("third", "plain")]
    both = queue("plain", 9), queue(cpu=9, queueOrder=use("Ageing"))
    assert order(*both, jobs, base=[node("n", 1), flavor("a")]) == ["first", "second", "third"]


def test_ageing_lets_old_work_pass_a_stream_of_higher_priority():
    stream = [job(f"h{n}", "q", priority_class="high", submit=f"{max(60 * n - 30, 0)}s") for n in range(5)]
    assert order(queue(), job("old", "q"), stream)[-1] == "old"
    # Ten points are worth 100 seconds, and h3 is the first to come later than that.
    ageing = queue(queueOrder=use("Ageing", step=1, every="10s"))
    assert order(ageing, job("old", "q"), stream) == ["h0", "h1", "h2", "old", "h3", "h4"]


def test_local_queues_share_by_weight():
    work = local_queue("big", 3), local_queue("small"), job("s", "small", copies=80), job("b", "big", copies=8)

    def admitted(made):
        return sorted(name[0] for name, time in starts(made, *work).items() if time is not None)

    assert admitted(queue(cpu=8)) == list("ssssssss")
    assert admitted(queue(cpu=8, queueOrder=use("LocalQueueFairShare"))) == list("bbbbbbss")


@pytest.mark.parametrize("spec", [None, STRICT])
def test_local_queues_take_turns_where_one_runs_at_a_time(spec):
    work = local_queue("other"), job("a", "q", copies=3), job("b", "other", copies=2)
    fair = queue("q", 1, spec, queueOrder=use("LocalQueueFairShare"))
    assert order(fair, *work) == ["a-0", "b-0", "a-1", "b-1", "a-2"]


def test_the_refusal_of_a_newer_equivalent_does_not_keep_an_older_from_preempting():
    spec = {"preemption": {"withinClusterQueue": "LowerOrNewerEqualPriority"}}
    late = local_queue("late")
    late["metadata"]["annotations"] = {"moorage.dev/simulate-submit": "1m"}
    work = job("old", "late"), job("running", "q", submit="1s"), job("new", "late", submit="2s")
    result = workloads(queue("q", 1, spec, queueOrder=use("NewestFirst")), late, *work, config=ODD)
    assert (result["old"]["state"], result["running"]["evictions"]) == ("Admitted", 1)


def tenants(cpu, policy=None, weights=(1, 1)):
    shared = cohort("all", {"a": {"cpu": cpu}}, policies={"tenantOrder": policy} if policy else {})
    specs = ({"cohortName": "all", "fairSharing": {"weight": weight}} for weight in weights)
    return [shared, *(each for name, spec in zip("xy", specs, strict=True) for each in queue(name, 0, spec))]


def test_round_robin_rotates_where_the_classic_order_goes_by_age():
    jobs = job("x", "x", copies=3), job("y", "y", copies=2)
    assert order(tenants(1), *jobs) == order(tenants(1, use("Classic")), *jobs) == ["x-0", "x-1", "x-2", "y-0", "y-1"]
    expected = ["x-0", "y-0", "x-1", "y-1", "x-2"]
    assert order(tenants(1, use("RoundRobin")), *jobs) == expected
    assert order(tenants(1), *jobs, config=configuration(tenantOrder=use("RoundRobin"))) == expected


def shares(*objects, **options):
    times = starts(*objects, job("y", "y", copies=8), job("x", "x", copies=8), **options)
    return "".join(sorted(name[0] for name, time in times.items() if time is not None))


def test_dominant_resource_share_follows_the_weights():
    assert shares(tenants(8, weights=(3, 1))) == "xxxxyyyy"
    assert shares(tenants(8, use("DominantResourceShare"), (3, 1))) == "xxxxxxyy"


def test_a_cohorts_own_order_wins_over_the_configurations():
    config = configuration(tenantOrder=use("DominantResourceShare"))
    assert shares(tenants(8, use("Classic"), (3, 1)), config=config) == "xxxxyyyy"


def test_a_cohort_orders_its_children_and_not_the_queues_below_them():
    root = cohort("root", {"a": {"cpu": 4}}, policies={"tenantOrder": use("Alphabetical")})
    below = cohort("gold", parent="root"), queue("y", 0, {"cohortName": "gold"}), queue("x", 0, {"cohortName": "root"})
    assert shares(root, *below, config=ODD) == "yyyy"


def flavored(**spec):
    """The first has to borrow, and the last is the cheapest."""
    costs = {"borrowed": 2, "own": 3, "cheap": 1}
    quotas = {"borrowed": {"cpu": 0}, "own": {"cpu": 1}, "cheap": {"cpu": 1}}
    objects = [BASE[0], cohort("all", {"borrowed": {"cpu": 1}}), *queues("q", quotas, cohortName="all", **spec)]
    return objects + [flavor(name, costPerHour={"cpu": cost}) for name, cost in costs.items()]


@pytest.mark.parametrize(
    ("name", "strategy", "expected"),
    [
        ("InOrder", "LowestCost", "borrowed"),
        ("MinimizeBorrowing", "InOrder", "own"),
        ("LowestCost", "InOrder", "cheap"),
    ],
)
def test_a_flavor_order_overrides_the_strategy_and_chooses_as_the_strategy_of_its_name(name, strategy, expected):
    def chosen(**spec):
        return workloads(job("j", "q"), base=flavored(**spec))["j"]["flavors"]["cpu"]

    assert chosen(flavorAssignmentStrategy=strategy, policies={"flavorOrder": use(name)}) == expected
    assert chosen(flavorAssignmentStrategy=name) == expected != chosen(flavorAssignmentStrategy=strategy)


def test_a_flavor_that_is_left_out_is_not_used():
    jobs = job("a", "q", labels={"flavor": "own"}, copies=2), job("b", "q", labels={"flavor": "cheap"})
    result = workloads(*jobs, base=flavored(policies={"flavorOrder": use("LabelledFlavor")}), config=ODD)
    assert [each["flavors"].get("cpu") for each in result.values()] == ["own", None, "cheap"]
    assert "flavor borrowed: flavorOrder LabelledFlavor leaves it out" in result["a-1"]["message"]
