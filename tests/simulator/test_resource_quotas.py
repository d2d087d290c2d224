"""The simulated API server applies ResourceQuotas to every pod that is made."""

import pytest

from moorage.cli.output import Format
from moorage.cli.simulate import simulate as simulate_command
from moorage.events.facts import ResourceQuota
from moorage.model.errors import BadInput
from tests.simulator.support import controller, deployment, logged, node, pod, resource_quota, simulate, write
from tests.whatif.support import audited, exported

EXCEEDED = "exceeded quota: limits, requested: cpu=1, used: cpu=2, limited: cpu=2"
MAKERS = {
    "ReplicaSet": controller("ReplicaSet", "x", {"replicas": 3}),
    "ReplicationController": controller("ReplicationController", "x", {"replicas": 3}),
    "StatefulSet": controller("StatefulSet", "x", {"replicas": 3, "serviceName": "x"}),
    "DaemonSet": controller("DaemonSet", "x"),
    "Job": controller("Job", "x", {"parallelism": 3, "completions": 3, "completionMode": "Indexed"}),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_controller_makes_the_pods_that_pass_and_the_rest_when_there_is_room(kind):
    objects = node("n", copies=3), resource_quota({"cpu": 2}), pod("first", runtime="1m"), MAKERS[kind]
    raised = resource_quota({"cpu": 3}, meta={"annotations": {"moorage.dev/simulate-update": "2m"}})

    at_first, later, at_last = (simulate(*objects, raised, until=until) for until in ("30s", "90s", "3m"))

    assert at_first["podsNotMade"] == [
        {"namespace": "default", "kind": kind, "name": "x", "count": 2, "message": EXCEEDED}
    ]
    assert [each["count"] for each in later["podsNotMade"]] == [1]
    assert at_last["podsNotMade"] == []
    assert [each["summary"]["pods"]["Running"] for each in (at_first, later, at_last)] == [2, 2, 3]


def test_a_bare_pod_is_refused_for_good_and_one_that_runs_already_is_not():
    running = [pod(f"running-{index}", on="n", runtime="1m") for index in range(3)]

    result = simulate(node("n"), resource_quota({"cpu": 2}), running, pod("late"), pod("unsized", cpu=None))

    assert {each["name"] for each in result["pods"]} == {"running-0", "running-1", "running-2"}
    assert {each["name"]: each["message"] for each in result["podsNotMade"]} == {
        "late": "exceeded quota: limits, requested: cpu=1, used: cpu=3, limited: cpu=2",
        "unsized": "failed quota: limits: must specify cpu",
    }


def test_usage_is_worked_out_whatever_the_input_says():
    quota = resource_quota({"cpu": 2}) | {"status": {"hard": {"cpu": 1}, "used": {"cpu": 9}}}

    log = logged(node("n"), quota, pod("p", runtime="1m"), pod("q", cpu="500m"))

    facts = [(at, record.fact) for _, at, record in log if isinstance(record.fact, ResourceQuota)]
    assert [(at, fact.hard, fact.used) for at, fact in facts] == [
        (0, {"cpu": 2000}, {"cpu": 1500}),
        (60, {"cpu": 2000}, {"cpu": 500}),
    ]


def test_the_table_lists_the_pods_that_were_not_made(tmp_path, capsys):
    path = write(tmp_path / "cluster.json", node("n"), resource_quota({"cpu": 2}), deployment("web", 5))

    simulate_command([path], None, output=Format.TABLE)

    printed = capsys.readouterr().out
    assert EXCEEDED in printed
    assert any(line.split()[2:] == ["3", "[1]"] for line in printed.splitlines() if "replicaset/web-" in line)


@pytest.mark.parametrize(
    ("spec", "said"), [({"hard": {"cpu": "lots"}}, "not a quantity"), ({"scopes": ["Some"]}, "scopes")]
)
def test_a_bad_quota_is_refused_by_field(spec, said):
    with pytest.raises(BadInput, match=said):
        simulate(resource_quota({}) | {"spec": spec})


def test_history_keeps_a_quotas_limits_and_not_its_usage():
    hard = {"limits.memory": "1Gi", "requests.storage": "5Gi", "pods": "3"}
    events = audited(
        node("n"),
        resource_quota(hard, scopes=["Terminating"]),
        resource_quota({"cpu": 2}, name="cpu"),
        pod("p", runtime="1m"),
    )

    quotas = [each for each in exported(events).documents if each["kind"] == "ResourceQuota"]

    scopes = {"matchExpressions": [{"scopeName": "Terminating", "operator": "Exists"}]}
    assert sorted((each["spec"] for each in quotas), key=len) == [
        {"hard": {"cpu": "2"}},
        {"hard": hard, "scopeSelector": scopes},
    ]
