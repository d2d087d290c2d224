"""What the metrics say after a scenario whose figures are known."""

import asyncio

import pytest

from moorage.binder.core import Binder
from moorage.events.writes import Bind
from moorage.model.notifications import GaveUp, PolicyFailed, listening, report
from moorage.model.queues import ClusterQueue
from moorage.queue_manager.core import QueueManager
from moorage.runtime.telemetry import metrics
from moorage.runtime.telemetry.warnings import Trouble
from moorage.runtime.watchdog import Watchdog
from moorage.scorer.core import Scorer
from tests.binder.support import delete, never_leaves, pods_of, set_ready
from tests.pipeline.world import scenario
from tests.simulator.support import dies, flavor, job, node, pod, priority_class, queues

QUOTA = {"spot": {"cpu": "2500m", "memory": "4Gi"}}
TEAM = [flavor("spot"), *queues("team", QUOTA, preemption={"withinClusterQueue": "LowerPriority"})]


@pytest.fixture(autouse=True)
def _from_zero():
    for series in metrics.SERIES:
        series.values.clear()


def scrape(world, name, service=QueueManager):
    """By label values, joined with spaces. All of a world's services share this process's counters."""
    families = Watchdog(world.processes[world.services.index(service)][1]).collect()
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {" ".join(sample.labels.values()): sample.value for sample in samples}


def given(values):
    return {labels: value for labels, value in values.items() if value}


def test_pods_are_counted_as_kube_scheduler_counts_them():
    gated = pod("gated", spec={"schedulingGates": [{"name": "example.com/wait"}]})

    @scenario(node("n", cpu=2), pod("first", cpu=2, runtime="100s"), pod("second", cpu=2, submit="10s"), gated)
    async def _(world):
        world.start()
        await asyncio.sleep(50)
        assert scrape(world, "scheduler_pending_pods") == {"active": 0, "backoff": 0, "unschedulable": 1, "gated": 1}
        assert scrape(world, "moorage_ready_workloads") == {"": 0}
        await world.settle()
        attempts = {"moorage scheduled": 2, "moorage unschedulable": 1, "moorage error": 0}
        assert scrape(world, "scheduler_schedule_attempts_total") == attempts
        assert given(scrape(world, "moorage_proposals_total")) == {"accepted": 2, "refused": 1}
        seconds = scrape(world, "scheduler_pod_scheduling_sli_duration_seconds_sum")
        assert seconds == pytest.approx({"1": 0, "2": 90}, abs=0.1)
        buckets = {"1.0": 1, "2.0": 2, "4.0": 2, "8.0": 2, "16.0": 2, "+Inf": 2}
        assert scrape(world, "scheduler_pod_scheduling_attempts_bucket") == buckets


def test_the_unplaced_pods_of_an_admitted_job_count_as_pods_and_not_as_a_workload():
    @scenario(flavor("spot", autoscaled=True), TEAM[1:], job("j", "team", 2), node("late", submit="1m"))
    async def _(world):
        world.start()
        await asyncio.sleep(50)
        assert given(scrape(world, "scheduler_pending_pods")) == {"unschedulable": 2}
        assert given(scrape(world, "scheduler_schedule_attempts_total")) == {}
        world.kill(Scorer)
        await asyncio.sleep(11)
        assert (len(world.state.pending), len(world.state.active_refusals)) == (1, 0)
        assert given(scrape(world, "moorage_ready_workloads") | scrape(world, "moorage_pending_workloads")) == {}


def test_overdue_pods_are_counted_until_they_leave():
    pods = pod("held-0", on="works"), pod("lost", on="dead", copies=2)

    @scenario(node("works"), node("dead"), dies("dead", "1s"), *pods)
    async def _(world):
        world.start()
        await asyncio.sleep(1)
        never_leaves(world, "held-0")
        delete(world, *pods_of(world, "held"))
        # Each has 30 s of grace, and those on the dead node are deleted only after 300 s.
        for seconds, stranded, on_working_nodes in (89, 0, 0), (2, 0, 1), (268, 0, 1), (2, 2, 1):
            await asyncio.sleep(seconds)
            assert scrape(world, "moorage_overdue_pods") == {"true": stranded, "false": on_working_nodes}
        set_ready(world, "dead", "True")
        await world.settle()
        assert scrape(world, "moorage_overdue_pods") == {"true": 0, "false": 1}


def test_a_refused_binding_is_an_error_and_backs_off():
    @scenario(node("n"), pod("p"))
    async def _(world):
        world.refuse = lambda write: 403 if isinstance(write, Bind) else 0
        world.start()
        await asyncio.sleep(0.5)
        assert given(scrape(world, "scheduler_schedule_attempts_total")) == {"moorage error": 1}
        assert given(scrape(world, "scheduler_pending_pods")) == {"backoff": 1}
        assert scrape(world, "moorage_api_writes_total")["Bind 403"] == 1


def test_work_that_nobody_answers_shows_as_ready():
    @scenario(node("n"), TEAM, pod("p"), job("j", "team", memory="1Gi"))
    async def _(world):
        world.start(*(service for service in world.services if service is not Scorer))
        await asyncio.sleep(20)
        assert scrape(world, "moorage_ready_workloads") == {"": 2}
        assert given(scrape(world, "moorage_pending_workloads")) == {"team ready": 1}
        assert given(scrape(world, "moorage_proposals_total")) == {}


def test_a_proposal_whose_node_was_taken_is_a_conflict():
    @scenario(node("n", cpu=1), pod("p"), pod("squatter", on="n", submit="1s"))
    async def _(world):
        send = world.bus.send

        async def late(topic, batch):
            await asyncio.sleep(2 * (topic == "proposals"))
            await send(topic, batch)

        world.bus.send = late
        world.start()
        await world.settle()
        assert given(scrape(world, "moorage_proposals_total")) == {"conflict": 1, "refused": 1}
        assert scrape(world, "moorage_work_lag_seconds_sum") == pytest.approx({"requests": 0, "proposals": 4})


def test_queues_show_depth_usage_waits_and_evictions_until_they_are_deleted():
    idle = job("idle", "team", pods=2, memory="1Gi")
    urgent = job("urgent", "team", cpu="1500m", memory="1Gi", priority_class="high", submit="1m")

    @scenario(node("n", cpu=2), TEAM, priority_class("high", 9), idle, urgent)
    async def _(world):
        world.start()
        await world.settle()
        assert given(scrape(world, "moorage_pending_workloads")) == {"team refused": 1}
        assert scrape(world, "moorage_admitted_workloads") == {"team": 1}
        assert scrape(world, "moorage_quota_nominal") == {"team spot cpu": 2.5, "team spot memory": 2**32}
        assert scrape(world, "moorage_quota_usage") == {"team spot cpu": 1.5, "team spot memory": 2**30}
        assert scrape(world, "moorage_admission_wait_seconds_count") == {"team": 2}
        assert scrape(world, "moorage_evictions_total") == {"team Preempted": 1}
        assert scrape(world, "scheduler_preemption_victims_sum") == {"": 2}
        assert scrape(world, "moorage_quota_usage", Binder) == {}

        world.store.remove(world.store.get(ClusterQueue, ("", "team")))
        await world.settle()
        families = Watchdog(world.processes[world.services.index(QueueManager)][1]).collect()
        assert [sample for family in families for sample in family.samples if "team" in sample.labels.values()] == []


def test_a_standby_does_not_speak_for_the_cluster():
    class Outvoted:
        async def __aenter__(self):
            await asyncio.Event().wait()

        async def __aexit__(self, *_):
            pass

    @scenario(node("n"), pod("huge", cpu=9))
    async def _(world):
        world.start()
        await world.settle()
        assert scrape(world, "leader_election_master_status") == {"moorage-queue-manager": 1}
        assert given(scrape(world, "scheduler_pending_pods")) == {"unschedulable": 1}

        world.start(QueueManager)
        world.processes[world.services.index(QueueManager)][1]._elector.lead = lambda services: Outvoted()
        await world.settle()
        assert scrape(world, "leader_election_master_status") == {"moorage-queue-manager": 0}
        assert scrape(world, "moorage_deciding") == {"queue-manager": 0}
        assert scrape(world, "scheduler_pending_pods") == {}


def test_a_search_that_runs_out_of_steps_is_counted():
    with listening(Trouble()):
        report(GaveUp("a"))
    assert metrics.OUT_OF_STEPS.values == {("a",): 1}


def test_every_policy_error_is_counted_and_few_are_logged(caplog):
    with listening(Trouble()):
        for queue in ("a", "a", "a", "b"):
            report(PolicyFailed("queueOrder", "Deadline", queue, "KeyError: 'due'"))

    assert metrics.POLICY_ERRORS.values == {("queueOrder", "Deadline", "a"): 3, ("queueOrder", "Deadline", "b"): 1}
    assert caplog.messages == [
        f"policy Deadline failed at queueOrder of ClusterQueue {q}: KeyError: 'due'" for q in "ab"
    ]
