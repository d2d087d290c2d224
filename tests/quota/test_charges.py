"""What a pod costs in quota, and what its flavors add to it."""

from moorage.events.admissions import Grant
from moorage.model.queueing import Queueing, Transformation
from moorage.model.selectors import having
from moorage.model.taints import Toleration
from moorage.quota.charges import charge
from moorage.quota.grants import flavored, grants
from tests.quota.support import Books, queue, shape
from tests.simulator.support import flavor


def test_excluded_resources_are_neither_charged_nor_transformed():
    rule = Transformation("net.example/nic", {"credits": 1})
    queueing = Queueing(exclude_resource_prefixes=("net.example/",), transformations=(rule,))
    assert charge({"cpu": 500, "net.example/nic": 1}, queueing) == {"cpu": 500}


def test_transformations_add_up_and_retain_or_replace_their_input():
    rules = (
        Transformation("cpu", {"credits": 2}),
        Transformation("mig/small", {"credits": 10, "gpu-memory": "5Gi", "cpu": "250m"}, "Replace"),
    )
    charged = charge({"cpu": 1500, "mig/small": 2}, Queueing(transformations=rules))
    assert charged == {"cpu": 2000, "credits": 23, "gpu-memory": 10 * 2**30}


def test_a_transformation_can_multiply_by_another_resource_and_rounds_up():
    queueing = Queueing(transformations=(Transformation("cores", {"total": "500m"}, "Replace", "gpu"),))
    assert charge({"cores": 5, "gpu": 3}, queueing) == {"gpu": 3, "total": 8}
    assert charge({"cores": 5}, queueing) == {"total": 3}


def test_a_grant_counts_pods_where_they_are_covered_and_carries_its_flavors_labels():
    spot = flavor("a", nodeLabels={"pool": "spot"}, tolerations=[{"key": "spot", "operator": "Exists"}])
    books = Books(spot, queue("x", {"a": {"cpu": 99, "pods": 3}}))
    workload = books.workload("x", 2, pods=3)
    assert grants(books.state, workload, books.ledger.plans_for(workload).plans[0]) == (
        Grant(
            "",
            3,
            {"cpu": "a", "pods": "a"},
            {"cpu": 2000, "pods": 1},
            {"pool": "spot"},
            (Toleration("spot", "Exists"),),
        ),
    )
    assert books.flavors("x", 2, pods=4) == []


def test_a_flavored_shape_is_a_new_one_only_if_something_is_added():
    own = shape("x", {"cpu": 1}, node_selector=having({"pool": "spot"}))
    assert flavored(own, Grant("", 1, {}, {}, {"pool": "spot"})) is own
    labelled = flavored(own, Grant("", 1, {}, {}, {"card": "t4"}))
    tolerant = flavored(own, Grant("", 1, {}, {}, {"card": "t4"}, (Toleration("spot"),)))
    assert set(labelled.node_selector) == set(having({"pool": "spot", "card": "t4"}))
    assert tolerant.tolerations == (Toleration("spot"),)
    assert len({own.key, labelled.key, tolerant.key}) == 3
