"""Whom a refusal answers for, among Jobs that quota cannot tell apart."""

import asyncio

from moorage.events.decisions import Refusal
from moorage.events.records import delete
from moorage.model.policies import Registry
from moorage.policies.builtin import MaxRunningPerLabel
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, manifest, node, pod, queues


def labelled(name, **options):
    made = job(name, "q", **options)
    made["spec"]["template"]["metadata"] = {"labels": {"run": name}}
    return made


def shunning(name):
    """For a pod's `spec`."""
    term = {"labelSelector": {"matchLabels": {"run": name}}, "topologyKey": "kubernetes.io/hostname"}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def admitted(world):
    return sorted(admission.name for admission in world.state.admissions.values())


def test_a_release_does_not_ask_about_every_job_that_differs_only_in_a_label():
    waiting = [labelled(f"j{index:02}") for index in range(50)]

    @scenario(node("n"), flavor("f"), queues("q", {"f": {"cpu": 1}}), labelled("first", runtime="1m"), waiting)
    async def _(world):
        world.start()
        await asyncio.sleep(30)
        assert len(world.state.refusals) == 1
        world.sent.clear()
        await world.settle()
        assert admitted(world) == ["j00"]
        assert sum(len(batch.items) for topic, batch in world.sent if topic == "nominations") <= 4


def test_a_refusal_for_want_of_nodes_covers_none_that_nodes_can_tell_apart():
    host = pod("host", on="n", runtime="1m", spec=shunning("shunned"))
    jobs = labelled("shunned", copies=2), labelled("welcome"), labelled("late", submit="10s")

    @scenario(node("n", cpu=9), flavor("f"), queues("q", {"f": {"cpu": 9}}), host, *jobs)
    async def _(world):
        world.start()
        await asyncio.sleep(30)
        assert admitted(world) == ["late", "welcome"]
        [refusal] = world.state.refusals.values()
        assert "anti-affinity" in refusal.message
        assert len(world.state.classes.members(refusal.id)) == 2
        await world.settle()
        assert admitted(world) == ["late", "shunned-0", "shunned-1", "welcome"]
        assert not world.state.refusals


def test_a_new_process_groups_jobs_as_the_last_did():
    host = pod("host", on="n", runtime="1m", spec=shunning("shunned"))
    jobs = labelled("shunned"), labelled("welcome", submit="20s")

    @scenario(node("n", cpu=9), flavor("f"), queues("q", {"f": {"cpu": 9}}), host, *jobs)
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        before = dict(world.state.refusals)
        world.start()
        await asyncio.sleep(20)
        assert admitted(world) == ["welcome"]
        assert world.state.refusals.keys() == world.state.classes.keys() == before.keys()
        await world.settle()
        assert admitted(world) == ["shunned", "welcome"]


def test_jobs_are_twins_again_once_the_refusal_that_set_them_apart_is_deleted():
    host = pod("host", on="n", spec=shunning("shunned"))
    jobs = labelled("shunned"), labelled("first"), labelled("second", submit="10s")

    @scenario(node("n", cpu=9), flavor("f"), queues("q", {"f": {"cpu": 1}}), host, *jobs)
    async def _(world):
        world.start()
        await world.settle()
        world.kill()
        state = world.state
        shunned, second = sorted(state.pending.values(), key=lambda workload: workload.node_order)
        assert shunned.class_key != second.class_key
        # The binder may delete it just as another such Job arrives.
        state.apply(state.offset + 1, delete(Refusal, shunned.class_key))
        assert state.classes.members(second.class_key).keys() == {shunned.id, second.id}
        assert state.pending[shunned.id].since == shunned.since


def test_an_admission_filter_is_asked_about_each_job_that_it_can_tell_apart():
    policies = {"admissionFilters": [{"name": "MaxRunningPerLabel", "args": {"label": "run", "max": 1}}]}
    queue = queues("q", {"f": {"cpu": 9}}, policies=policies)
    jobs = labelled("a", copies=2), labelled("b", submit="10s")

    @scenario(node("n", cpu=9), flavor("f"), queue, *jobs, policies=Registry([MaxRunningPerLabel]))
    async def _(world):
        world.start()
        await world.settle()
        assert admitted(world) == ["a-0", "b"]


def test_one_refusal_for_want_of_nodes_answers_for_a_whole_sweep():
    runs = [labelled(f"j{index}") for index in range(20)]

    @scenario(node("n", cpu=1), flavor("f"), queues("q", {"f": {"cpu": 99}}), runs)
    async def _(world):
        world.start()
        await world.settle()
        [key] = world.state.active_refusals
        assert len(world.state.classes.members(key)) == 19


def test_a_label_that_a_later_pod_selects_splits_its_workload_off():
    first = pod("first", cpu=4, on="n", runtime="1m")
    later = pod("later", cpu=0, on="n", submit="30s", spec=shunning("shunned"))
    jobs = labelled("shunned"), labelled("welcome")

    @scenario(node("n"), flavor("f"), queues("q", {"f": {"cpu": 9}}), first, later, *jobs)
    async def _(world):
        world.start()
        await asyncio.sleep(20)
        assert len(world.state.classes) == 1
        await world.settle()
        assert admitted(world) == ["welcome"]


def test_a_label_that_a_placement_profile_selects_is_part_of_the_class():
    selecting = {"podSelector": {"matchLabels": {"run": "picked"}}}
    profile = manifest("moorage.dev/v1", "PlacementProfile", "p", spec=selecting, submit="30s")
    jobs = labelled("picked", cpu=2), labelled("other", cpu=2)

    @scenario(node("n", cpu=1), flavor("f"), queues("q", {"f": {"cpu": 9}}), profile, *jobs)
    async def _(world):
        world.start()
        await asyncio.sleep(20)
        assert len(world.state.classes) == 1
        await world.settle()
        assert len(world.state.classes) == 2
