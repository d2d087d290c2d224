"""The oracle itself, on a case that is small enough to work out by eye."""

import pytest

from tests.oracle.cases import Case
from tests.oracle.model import GPU, Cluster, Node, Pending, Plan, Quota, Running, Shape, Tenant
from tests.oracle.trial import Decision, judge

KEY = "f", GPU
NODES = {"small": Node({GPU: 4}, {}), "large": Node({GPU: 6}, {})}
TENANTS = {
    "root": Tenant(),
    "owner": Tenant("root", {KEY: Quota(8)}, groups=(((GPU,), ("f",)),), reclaim="LowerPriority"),
    "borrower": Tenant("root", {KEY: Quota(2)}),
}


def running(name, gpus, node, priority=0):
    return Running(name, ((Shape({GPU: gpus}), node),), priority, "borrower", {KEY: gpus})


LOW, OTHER, HIGH = running("low", 4, "large"), running("other", 1, "small"), running("high", 3, "small", priority=9)
PENDING = Pending("owner", (Shape({GPU: 2}),), (3,), min_count=1, priority=5)
CASE = Case(Cluster(NODES, {"f": {}}, TENANTS, (LOW, OTHER, HIGH)), PENDING, True, {}, False)


def decision(nodes, *victims):
    return Decision(Plan(({GPU: "f"},), (len(nodes),)), (nodes,), victims)


@pytest.mark.parametrize(
    ("decided", "failures"),
    [
        (decision(["large"] * 3, LOW), []),
        (None, ["waits"]),
        (decision(["large"]), ["too few pods"]),
        (decision(["large"] * 3, LOW, OTHER), ["evicts in vain"]),
        (decision(["large", "large", "small"], LOW), ["invalid"]),
        (decision(["large", "small", "small"], OTHER, HIGH), ["invalid"]),
    ],
    ids=["right", "waits", "shrinks", "evicts too many", "overfills a node", "evicts a higher priority"],
)
def test_each_wrong_decision_is_named(decided, failures):
    assert [kind for kind, _ in judge(CASE, decided).failures] == failures
