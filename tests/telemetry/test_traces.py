"""One trace follows a workload. Each service has a fold of its own here, as it would in a process of its own."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.binder.core import Binder
from moorage.events.writes import Bind
from moorage.runtime.telemetry import tracing
from moorage.watcher.core import Watcher
from tests.pipeline.world import World
from tests.simulator.support import flavor, job, node, pod, pod_group, priority_class, queues

TEAM = [flavor("spot"), *queues("team", {"spot": {"cpu": 2}}, preemption={"withinClusterQueue": "LowerPriority"})]
QUEUED = "watch nominate assign score decide"


async def settle(world):
    world.start()
    await world.settle()


def trace(*objects, script=settle):
    with tracing.exporting("moorage"):
        world = World(*objects)
        world.run(script)
    return world


def contexts_on_the_bus(world):
    records = [entry.record for entry in world.bus._log.latest.values()]
    return {each.traceparent for each in (*records, *(work for _, batch in world.sent for work in batch.items))} - {""}


def test_each_pod_has_a_trace_of_its_own_though_they_share_batches(collector):
    trace(node("n"), pod("a"), pod("b"), pod("running", on="n"))

    bindings = collector.named("Bind", node="n", status=201)
    assert [collector.path(span) for span in bindings] == ["watch nominate score decide Bind"] * 2
    assert {span.trace for span in collector.spans} == {span.trace for span in bindings}
    assert [{each.attributes["workload"] for each in collector.chain(span)} for span in bindings] == [
        {"pod/default/a"},
        {"pod/default/b"},
    ]


def test_a_job_and_its_pods_share_one_trace(collector):
    trace(node("n"), TEAM, job("train", "team", pods=2))

    assert len({span.trace for span in collector.spans}) == 1
    assert {span.attributes["workload"] for span in collector.spans} == {"job/default/train"}
    [start] = collector.named("PatchJob", action="start")
    assert collector.path(start) == f"{QUEUED} PatchJob"
    assert [collector.path(span) for span in collector.named("Bind")] == [f"{QUEUED} place Bind"] * 2
    assert collector.named("decide", result="accepted", cluster_queue="team", flavors=["spot"], nodes=["n"])


def test_a_pod_group_has_one_trace_though_its_pods_come_apart_and_leaders_change(collector):
    async def script(world):
        world.start()
        await asyncio.sleep(30)
        world.start(Watcher, Binder)
        await world.settle()

    first, last = (
        pod_group("gang", "team", 2, size=3, cpu="500m"),
        pod_group("gang", "team", 1, 0.5, size=3, first=2, submit="1m"),
    )
    trace(node("n"), TEAM, first, last, script=script)

    assert len({span.trace for span in collector.spans}) == 1
    assert [collector.path(span) for span in collector.named("Bind")] == [f"{QUEUED} place Bind"] * 3
    assert {span.attributes["workload"] for span in collector.spans} == {"group/default/gang"}


def test_a_new_binder_continues_the_trace_of_a_failed_binding(collector):
    async def script(world):
        world.refuse = lambda write: 500 if isinstance(write, Bind) else 0
        world.start()
        await asyncio.sleep(0.1)
        world.refuse = lambda write: 0
        world.start(Binder)
        await world.settle()

    trace(node("n"), pod("p"), script=script)

    failed, bound = collector.named("Bind")
    assert (failed.failed, bound.failed, failed.parent) == (True, False, bound.parent)


def test_a_refusal_says_why(collector):
    trace(node("n"), pod("huge", cpu=9))

    [span] = collector.named("decide", result="refused", refusal="Unschedulable")
    assert "Insufficient cpu" in span.attributes["message"]
    assert collector.named("MarkPod", reason="Unschedulable")[0].trace == span.trace


def test_a_preemption_shows_in_both_traces(collector):
    urgent = job("urgent", "team", cpu=2, priority_class="high", submit="1m")
    trace(node("n"), TEAM, priority_class("high", 9), job("idle", "team", cpu=2), urgent)

    [decision] = collector.named("decide", workload="job/default/urgent")
    assert "job/default/idle" in decision.attributes["victims"]
    [eviction] = collector.named("evict", reason="Preempted", preemptor="job/default/urgent")
    assert (collector.path(eviction), eviction.attributes["workload"]) == (f"{QUEUED} evict", "job/default/idle")


def test_tracing_changes_no_fact_and_adds_no_record(collector, monkeypatch):
    async def script(world):
        await settle(world)
        world.start()
        await world.settle()

    def log():
        world = trace(node("n"), TEAM, job("j", "team"), pod("p"), pod("huge", cpu=9), script=script)
        entries = [(entry.offset, entry.record.fact) for entry in world.bus._log.latest.values()]
        return entries, bool(contexts_on_the_bus(world))

    traced, has_context = log()
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert has_context
    assert log() == (traced, False)


@pytest.mark.parametrize("sampler", ["traceidratio", "parentbased_traceidratio"])
def test_a_workload_is_sampled_whole_or_leaves_nothing(collector, monkeypatch, sampler):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    world = trace(node("n", cpu=60), pod("p", copies=60))

    bindings = collector.named("Bind")
    assert 0 < len(bindings) < 60
    assert len(collector.spans) == 5 * len(bindings)
    assert {context.split("-")[1] for context in contexts_on_the_bus(world)} == {span.trace for span in bindings}


def test_a_damaged_context_ends_the_trace_and_harms_nothing(collector):
    async def script(world):
        send = world.bus.send

        async def damaging(topic, batch):
            await send(topic, replace(batch, items=tuple(replace(work, traceparent="no\n") for work in batch.items)))

        world.bus.send = damaging
        await settle(world)

    world = trace(node("n"), pod("p"), script=script)

    assert world.nodes_by_pod() == {"p": "n"}
    assert {span.name for span in collector.spans} == {"watch", "nominate"}
