"""A Backfill queue's small work keeps off the nodes that will soon empty."""

import pytest

from tests.backfill.support import cluster, starts, work
from tests.simulator.support import by_name, simulate

# The two cannot share a node, and the brief one leaves the tighter fit.
RUNNING = [work("brief", 6, 10, 15), work("lasting", 5, 600, 700)]


def neighbour_of(small, **spec):
    pods = by_name(simulate(cluster(3, **spec), *RUNNING, small, until="5m")["pods"]).values()
    nodes = {each["name"].split("-")[0]: each["node"] for each in pods}
    return next((name for name in ("brief", "lasting") if nodes[name] == nodes["small"]), None)


@pytest.mark.parametrize("limit", [5, 500, 900, None])
def test_it_takes_the_node_that_will_empty_last(limit):
    assert neighbour_of(work("small", 1, 4, limit, at=2)) == "lasting"


def test_other_strategies_pack_by_room_alone():
    assert neighbour_of(work("small", 1, 4, 500, at=2), strategy="BestEffortFIFO") == "brief"


@pytest.mark.parametrize("node", ["n0", "n1", "n2"])
def test_a_preferred_node_counts_for_more(node):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    small = work("small", 1, 4, 500, at=2, template={"affinity": {"nodeAffinity": preferred}})
    pods = simulate(cluster(3), *RUNNING, small, until="5m")["pods"]
    assert [each["node"] for each in pods if each["name"].startswith("small")] == [node]


def test_a_whole_node_then_comes_free_sooner():
    objects = *RUNNING, work("small", 1, 400, 500, at=2), work("whole", 8, 10, 15, at=3)
    assert starts(cluster(2), *objects)["whole"] == 10
    assert starts(cluster(2, strategy="BestEffortFIFO"), *objects)["whole"] == 402
