"""Requests of different cohort trees reach different scorers."""

from moorage.bus.port import share
from moorage.events.work import Batch
from tests.benchmarks.gang_scorers import COHORTS, cluster, requests_of


def test_two_scorers_get_equally_many_trees_and_no_tree_is_split():
    partitions = share(Batch(epoch="", items=tuple(requests_of(cluster(1, 2)))), 12)
    # Kafka deals the partitions out in turn.
    first, second = (
        {request.owner for number, batch in partitions.items() if number % 2 == scorer for request in batch.items}
        for scorer in (0, 1)
    )
    assert len(first) == len(second) == len(COHORTS) // 2
    assert first.isdisjoint(second)
