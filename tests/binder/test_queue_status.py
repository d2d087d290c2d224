"""A queue's status tells of the present, whatever the binder has seen before."""

from tests.estimates.support import statuses
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, queues


def test_a_local_queue_lists_only_the_flavors_that_it_uses():
    @scenario(node("n"), flavor("f"), *queues("q", {"f": {"cpu": 4}}), job("j", "q", runtime="1m"))
    async def _(world):
        world.start()
        await world.settle()
        usage = [each["flavorsUsage"] for each in statuses(world)]
        assert [{"name": "f", "resources": [{"name": "cpu", "total": "1"}]}] in usage
        assert usage[-1] == statuses(world)[-1]["flavorsReservation"] == []
