"""Priority preemption. No kubelet runs, so a victim stays until the test ends it."""

import pytest

from tests.live.objects import manifest, node, pod


@pytest.fixture(scope="module", autouse=True)
def _priority_class(shared_control_plane):
    shared_control_plane.api.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000))


def urgent(name, cpu=1):
    return pod(name, cpu, priorityClassName="high")


def terminating(cluster):
    return {each["metadata"]["name"] for each in cluster.api.list("Pod") if "deletionTimestamp" in each["metadata"]}


def wait_nominated(cluster, name):
    return cluster.wait(lambda: cluster.api.get("Pod", name)["status"].get("nominatedNodeName"), "a nominated node")


def test_a_victim_is_marked_and_gets_its_own_grace_period(served):
    served.add_nodes(node("n"))
    _, preemptor = served.create(pod("victim", nodeName="n", terminationGracePeriodSeconds=77), urgent("preemptor"))

    event = served.wait_event("victim", "Preempted")

    assert event["note"] == f"Preempted by pod {preemptor['metadata']['uid']} on node n"
    assert event["related"]["name"] == "preemptor"
    mark = served.condition("victim", "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert served.api.get("Pod", "victim")["metadata"]["deletionGracePeriodSeconds"] == 77
    assert wait_nominated(served, "preemptor") == "n"
    assert served.condition("preemptor")["reason"] == "Unschedulable"
    served.round_trip()
    assert served.node_of("preemptor") is None

    served.api.delete("Pod", "victim")

    assert served.wait_bound("preemptor") == "n"


def test_what_victims_free_is_kept_for_the_preemptor(served):
    served.add_nodes(node("n", cpu=4))
    victims = {f"victim-{i}" for i in range(4)}
    served.create(*(pod(name, nodeName="n") for name in victims), urgent("preemptor", cpu=4))
    served.wait(lambda: terminating(served) == victims, "every victim to be deleted")

    # Each victim frees just what one of these needs, long before the preemptor can start.
    for victim in victims:
        served.create(*(pod(f"before-{victim}-{i}") for i in range(5)))
        served.api.delete("Pod", victim)
        served.create(*(pod(f"after-{victim}-{i}") for i in range(5)))
        served.round_trip()

    assert served.wait_bound("preemptor") == "n"
    assert [each["metadata"]["name"] for each in served.wait_settled().bound] == ["preemptor"]
    assert len(served.unbound()) == 40


@pytest.mark.parametrize(("guarded", "exposed"), ["ab", "ba"])
def test_a_disruption_budget_steers_the_choice(served, guarded, exposed):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": guarded}}}
    served.create(manifest("policy/v1", "PodDisruptionBudget", "budget", spec=spec))
    served.add_nodes(node("a"), node("b"))
    served.create(*(pod(name, labels={"app": name}, nodeName=name) for name in "ab"), urgent("preemptor"))

    assert wait_nominated(served, "preemptor") == exposed
    assert served.wait(lambda: terminating(served), "a victim") == {exposed}
