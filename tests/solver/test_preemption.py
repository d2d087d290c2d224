"""Priority preemption over time. The choice of victims is checked against kube-scheduler in tests/conformance."""

from collections import Counter

from moorage.config.settings import Settings
from moorage.query.forecast import Forecasts
from moorage.query.snapshot import Snapshot
from moorage.state.fold import State
from moorage.state.occupancy import Occupant
from tests.placement.support import scheduler_config
from tests.simulator.support import by_name, flavor, job, logged, node, pod, priority_class, queues, simulate


def states(*objects, **options):
    return {each["name"]: each["state"] for each in simulate(*objects, **options)["pods"]}


def grace(seconds):
    return {"terminationGracePeriodSeconds": seconds}


def test_the_preemptor_waits_out_its_victims_grace_period():
    cluster = node("n", 1), pod("low", on="n", spec=grace(45)), pod("high", priority=5)
    assert states(*cluster, until="44s")["high"] == "Pending"
    assert states(*cluster, until="45s") == {"low": "Preempted", "high": "Running"}


def test_what_victims_free_is_kept_for_the_preemptor():
    victims = pod("quick", on="n", spec=grace(1)), pod("slow", on="n", spec=grace(60))
    result = states(node("n", 2), *victims, pod("high", 2, priority=5), pod("small", submit="5s"))
    assert result == {"quick": "Preempted", "slow": "Preempted", "high": "Running", "small": "Pending"}


def test_nobody_is_evicted_for_a_pod_that_would_still_not_fit():
    result = simulate(node("n", 2), pod("low", on="n"), pod("equal", on="n", priority=5), pod("high", 2, priority=5))
    assert [each["state"] for each in result["pods"]] == ["Running", "Running", "Pending"]
    assert result["pods"][-1]["message"].endswith("preemption: 0/1 nodes are available: 1 Insufficient cpu.")


def test_a_pod_that_never_preempts_says_so():
    result = simulate(node("n", 1), pod("low", on="n"), pod("high", priority=5, spec={"preemptionPolicy": "Never"}))
    assert by_name(result["pods"])["high"]["message"].endswith(
        "preemption: not eligible due to preemptionPolicy=Never."
    )


def test_a_profile_can_turn_preemption_off():
    config = scheduler_config(plugins={"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}})
    assert states(node("n", 1), pod("low", on="n"), pod("high", priority=5), config=config)["high"] == "Pending"


def test_many_preemptors_at_once_evict_no_more_than_they_need():
    result = simulate(node("n", 4, copies=5), pod("low", copies=20), pod("high", 2, priority=5, copies=7, submit="1s"))
    counts = Counter((each["name"].split("-")[0], each["state"]) for each in result["pods"])
    assert counts == {("high", "Running"): 7, ("low", "Preempted"): 14, ("low", "Running"): 6}


def test_one_large_victim_can_make_room_for_a_second_preemptor_with_no_further_eviction():
    cluster = node("a", 2), node("b", 1), pod("large", 2, on="a"), pod("dearer", on="b", priority=1)
    result = states(*cluster, pod("first", priority=5), pod("second", priority=5, submit="1s"))
    assert result == {"large": "Preempted", "dearer": "Running", "first": "Running", "second": "Running"}


def test_a_still_higher_pod_takes_the_room_of_a_waiting_preemptor_without_deleting_it():
    result = states(node("n", 1), pod("low", on="n"), pod("high", priority=5), pod("highest", priority=9, submit="5s"))
    assert result == {"low": "Preempted", "high": "Pending", "highest": "Running"}


def test_a_waiting_preemptor_takes_room_that_turns_up_elsewhere():
    cluster = node("n", 1), pod("low", on="n", spec=grace(3600)), node("new", 1, submit="1m"), pod("high", priority=5)
    assert by_name(simulate(*cluster, until="2m")["pods"])["high"]["node"] == "new"


def test_a_queued_pod_preempts_unqueued_pods_but_not_queued_ones():
    quota = flavor("f"), queues("q", {"f": {"cpu": 10}})
    high = pod("high", priority=5, queue="q", submit="1s")
    assert states(node("n", 1), *quota, pod("low"), high) == {"low": "Preempted", "high": "Running"}
    assert states(node("n", 1), *quota, pod("low", queue="q"), high) == {"low": "Running", "high": "Pending"}


def test_a_pod_that_is_only_assumed_is_not_evicted_with_its_admitted_workload():
    quota = queues("q", {"f": {"cpu": 9}}, preemption={"withinClusterQueue": "LowerPriority"})
    high = job("high", "q", 2, cpu=2, priority_class="high", submit="1s")
    state = State()
    for offset, _, record in logged(
        node("n", 2, copies=2), flavor("f"), quota, priority_class("high", 1), job("low", "q", cpu=2), high
    ):
        state.apply(offset, record)
        if waiting := [each for each in state.pending.values() if each.name == "high"]:
            break
    forecasts, (low,) = Forecasts(Snapshot(state, [], Settings(), None, 0, whole=True)), state.admissions.values()
    (other,) = set(state.nodes) - set(low.slots[0].nodes)
    forecasts.placer.cluster.assume(f"{low.id}#moved", Occupant(other, low.slots[0].shape))
    assert not forecasts.of(waiting[0]).admissible
