"""A bad choice or a failing policy affects only its queue, and says so there. Each service is a process of its own."""

import pytest
from msgspec.structs import replace

from moorage.binder.sync.policy_failures import PolicyFailureLog
from moorage.config import load_settings
from moorage.events.writes import SetStatus
from moorage.model.notifications import PolicyFailed, listening
from moorage.model.policies import PolicyChoice, QueuePolicies, Registry
from moorage.model.queues import ClusterQueue
from tests.pipeline.world import World
from tests.policies import odd
from tests.policies.support import BASE, ODD, WITHIN, order, queue, use, workloads
from tests.simulator.support import cohort, job

REGISTRY = Registry([*load_settings([], live=False).policies.policies.values(), odd.Broken, odd.ByTier, odd.Invents])
CAUSES = {
    "raises": "ZeroDivisionError: division by zero (odd.py:",
    "exits": "SystemExit: 3",
    "object": "object",
    "nan": "",
    "mutates": "does not support item assignment",
    "assigns": "immutable",
}


def conditions(world, name):
    """By type, as last written."""
    writes = (each for each in reversed(world.writes) if isinstance(each, SetStatus))
    status = next(each.status for each in writes if (each.object.kind, each.object.name) == ("ClusterQueue", name))
    return {each["type"]: each for each in status["conditions"]}


def admitted(world):
    return sorted(each.name for each in world.state.admissions.values())


def choose(world, name, **policies):
    old = world.store.get(ClusterQueue, ("", name))
    world.store.update(old, spec=replace(old.spec, policies=QueuePolicies(**policies)))


def test_a_failure_at_each_point_falls_back_or_refuses_and_reaches_the_status():
    broken = use("Broken")
    points = {"order": "queueOrder", "flavor": "flavorOrder", "victim": "victimOrder", "requeue": "requeue"}
    objects = [*BASE, *queue("filter", admissionFilters=[broken]), *queue("sound")]
    objects += [job("filter", "filter"), job("sound", "sound")]
    for name, point in points.items():
        objects += queue(name, 1, WITHIN, **{point: broken})
        objects += [job(f"{name}-low", name), job(name, name, priority_class="high", submit="1m")]
    objects += [cohort("all", {"a": {"cpu": 1}}, policies={"tenantOrder": broken}), job("y", "y"), job("x", "x")]
    objects += queue("x", 0, {"cohortName": "all"}) + queue("y", 0, {"cohortName": "all"})

    async def script(world):
        world.start()
        await world.settle()
        assert admitted(world) == sorted([*points, "sound", "y"])
        for name, point in (points | {"filter": "admissionFilters", "x": "tenantOrder"}).items():
            assert conditions(world, name)["Active"]["status"] == "True"
            assert conditions(world, name)["PolicyFailed"]["message"].startswith(f"{point} Broken failed: ZeroDivision")
        assert list(conditions(world, "sound")) == ["Active"]

        choose(world, "filter")
        await world.settle()
        assert "filter" in admitted(world)
        assert list(conditions(world, "filter")) == ["Active"]

    World(*objects, policies=REGISTRY).run(script)


@pytest.mark.parametrize("how", CAUSES)
def test_nonsense_counts_as_a_failure(how):
    broken, heard = use("Broken", how=how), []
    policies = dict.fromkeys(("queueOrder", "flavorOrder", "victimOrder", "requeue"), broken)
    jobs = job("low", "q"), job("high", "q", priority_class="high", submit="1m", runtime="1m"), job("f", "f")
    with listening(heard.append):
        result = workloads(queue("q", 1, WITHIN, **policies), queue("f", admissionFilters=[broken]), *jobs, config=ODD)
    assert [each["state"] for each in result.values()].count("Pending") == 1
    assert (result["low"]["evictions"], result["high"]["state"]) == (1, "Finished")
    assert result["f"]["message"].startswith("admissionFilters Broken failed: ")
    failures = [each for each in heard if isinstance(each, PolicyFailed)]
    assert {each.point for each in failures} == {*policies, "admissionFilters"}
    assert all(CAUSES[how] in each.message for each in failures)


def test_a_flavor_that_the_policy_was_not_given_is_not_used():
    assert workloads(queue(flavorOrder=use("Invents")), job("j", "q"), config=ODD)["j"]["flavors"] == {"cpu": "a"}


def test_an_order_falls_back_for_the_whole_queue_until_the_workload_that_it_fails_on_has_left():
    tiers = {"a": "3", "b": None, "c": "text", "d": "2", "e": "1"}
    jobs = [job(name, "q", labels={"tier": tier} if tier else {}) for name, tier in tiers.items()]
    assert order(queue(queueOrder=use("ByTier")), jobs, config=ODD) == list("abedc")


def test_a_bad_choice_makes_its_queues_inactive_until_it_is_mended():
    bad = {
        "unknown": ({"queueOrder": use("os.system")}, "queueOrder: unknown policy 'os.system'; there are Ageing, "),
        "misplaced": ({"requeue": use("Ageing")}, "requeue: Ageing is for another extension point"),
        "misspelt": (
            {"queueOrder": use("Ageing", evry="1m")},
            "bad args for Ageing: Object contains unknown field `evry`",
        ),
        "invalid": ({"victimOrder": use("MinimumRuntime", duration="soon")}, "'soon' is not a duration"),
        "headroom": (
            {"admissionFilters": [use("ClusterHeadroom", percent=5, resources=["memroy"])]},
            "bad args for ClusterHeadroom: unknown resource 'memroy'; expected cpu, memory",
        ),
        "keys": ({"queueOrder": use("SortKeys", by=[{"key": "Request", "resource": "gpu"}])}, "unknown resource 'gpu'"),
        "victims": ({"victimOrder": use("LeastWorkLost", resource="gpu")}, "unknown resource 'gpu'"),
    }
    objects = [*BASE, cohort("top", policies={"tenantOrder": use("Nobody")}), cohort("below", parent="top")]
    objects += [*queue("member", 1, {"cohortName": "below"}), *queue("sound")]
    objects += [each for name, (policies, _) in bad.items() for each in queue(name, **policies)]
    objects += [job(name, name) for name in (*bad, "member", "sound")]

    async def script(world):
        world.start()
        await world.settle()
        assert admitted(world) == ["sound"]
        for name, (_, cause) in (bad | {"member": (None, "Cohort top: tenantOrder: unknown policy 'Nobody'")}).items():
            active = conditions(world, name)["Active"]
            assert (active["status"], active["reason"]) == ("False", "InvalidPolicy")
            assert cause in active["message"]

        choose(world, "unknown", queue_order=PolicyChoice("Ageing"))
        await world.settle()
        assert admitted(world) == ["sound", "unknown"]

    World(*objects, policies=REGISTRY).run(script)


def test_the_failures_of_a_deleted_queue_are_forgotten():
    async def script(world):
        world.start()
        await world.settle()
        log = PolicyFailureLog(world.state)
        log.receive(heard)
        assert log.condition("filter")
        world.store.remove(world.store.get(ClusterQueue, ("", "filter")))
        await world.settle()
        log.take_changed()
        assert not log._failures

    heard = []
    with listening(lambda each: isinstance(each, PolicyFailed) and heard.append(each)):
        objects = *BASE, *queue("filter", admissionFilters=[use("Broken")]), job("j", "filter")
        World(*objects, policies=REGISTRY).run(script)
