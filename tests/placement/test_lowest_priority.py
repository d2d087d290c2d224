"""The lowest priority on each node, which tells preemption where to look."""

from random import Random

from msgspec.structs import replace

from moorage.placement.snapshot import Cluster
from moorage.state.occupancy import Occupant
from tests.benchmarks.clusters import node_manifest, pod_manifest, shape, state_of


def test_it_follows_pods_as_they_come_and_go():
    random, cluster = Random(0), Cluster(state_of([node_manifest(0)]))
    cluster.sync()
    plain, lowest = shape(pod_manifest("p", 1, 1)), cluster.resources.lowest_priority
    when_empty = lowest[0]
    for _ in range(500):
        uid = str(random.randrange(5))
        if random.random() < 0.5:
            cluster.forget(uid)
        else:
            cluster.assume(uid, Occupant("node-0", replace(plain, priority=random.randint(-2, 2))))
        assert lowest[0] == min(
            (occupant.shape.priority for occupant in cluster.occupants.values()), default=when_empty
        )
