import msgspec

from moorage.query.explain import Explainer
from moorage.query.queues import queue_reports
from moorage.query.snapshot import Snapshot
from tests.pipeline.world import scenario
from tests.query.support import cluster
from tests.simulator.support import job, pod, priority_class


def contents(state):
    tables = state.tables | {"pending": state.pending, "occupants": state.occupants, "active": state.active_refusals}
    return state.offset, {name: repr(dict(table)) for name, table in tables.items()}


def test_a_query_that_tries_preemptions_leaves_the_state_as_it_was(monkeypatch):
    preempting = cluster(cpu=4, preemption={"withinClusterQueue": "LowerPriority"})
    late = job("high", "q", 4, priority_class="high", submit="1m"), pod("urgent", 2, priority=9, submit="1m")

    @scenario(*preempting, priority_class("high", 9), job("low", "q", 4), *late, scorers=1)
    async def _(world):
        world.start()
        await world.loop.rest(30)
        world.kill(world.services[-1])
        await world.loop.rest(90)
        state, before = world.state, contents(world.state)
        with monkeypatch.context() as patch:
            patch.setattr(state, "apply", None)
            snapshot = Snapshot(state, [], world.settings, None, 0.0, whole=True)
            result = msgspec.to_builtins(Explainer(snapshot).pending())
            assert [each.admitted for each in queue_reports(snapshot)] == [1]
        assert [each["admission"]["victims"] for each in result["workloads"]] == [["default/low"]]
        assert contents(state) == before
