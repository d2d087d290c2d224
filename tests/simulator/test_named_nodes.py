"""A simulation does what the webhook does with the `nodeName` of queued work: it makes a constraint of it."""

from collections import Counter

import pytest

from tests.simulator.support import deployment, flavor, job, node, pod_spec, queues, simulate


def jobs(cpu, name):
    return job("j", "q", cpu=cpu, template={"nodeName": name}, copies=3)


def replicas(cpu, name):
    made = deployment("d", 3, template=pod_spec(cpu, nodeName=name))
    made["spec"]["template"]["metadata"]["labels"] = {"app": "d", "moorage.dev/queue-name": "q"}
    return made


@pytest.mark.parametrize("work", [jobs, replicas])
@pytest.mark.parametrize(
    ("cpu", "name", "quota", "started", "reason"),
    [
        (3, "small", 4, 1, "insufficient unused quota"),
        (6, "small", 100, 2, "Insufficient cpu"),
        (1, "absent", 100, 0, "[NodeAffinity]"),
    ],
)
def test_work_that_names_its_node_needs_quota_and_room_there(work, cpu, name, quota, started, reason):
    queue = flavor("f"), queues("q", {"f": {"cpu": quota}})

    result = simulate(node("small", 16), node("large", 64), *queue, work(cpu, name))

    assert [each["node"] for each in result["pods"] if each.get("node")] == ["small"] * started
    assert Counter(each["state"] for each in result["workloads"]) == Counter(Admitted=started, Pending=3 - started)
    for each in result["workloads"]:
        assert each["state"] == "Admitted" or reason in each["message"]
