"""No answer to one tenant names another's work, wherever an admin's would."""

import json

import pytest
from msgspec.structs import replace

from moorage.console.privacy import ELSEWHERE, as_seen_from
from moorage.events import audit
from tests.console.support import Recorded, archive_of, serving, tenants_paths
from tests.simulator.support import flavor, job, manifest, node, pod, priority_class, queues

SLOW = {"terminationGracePeriodSeconds": 600}
SHARED = queues(
    "q", {"f": {"cpu": 4}}, queueingStrategy="StrictFIFO", preemption={"withinClusterQueue": "LowerPriority"}
)
STORY = [
    node("n", 4),
    node("bare", 1, labels={"pool": "bare"}, spec={"taints": [{"key": "bare", "effect": "NoSchedule"}]}),
    flavor("f"),
    priority_class("high", 10),
    SHARED[0],
    *(manifest("v1", "Namespace", team) for team in ("vision", "robotics")),
    *(
        manifest("moorage.dev/v1", "LocalQueue", "q", namespace=e, spec={"clusterQueue": "q"})
        for e in ("vision", "robotics")
    ),
    job("vision-victim", "q", cpu=4, namespace="vision", template=SLOW, labels={"user": "vision-ann"}),
    job("robotics-urgent", "q", cpu=4, namespace="robotics", priority_class="high", submit="1m", runtime="1h"),
    job("robotics-behind", "q", namespace="robotics", submit="2m", labels={"robotics-key": "x"}),
    job("vision-behind", "q", namespace="vision", submit="3m"),
    *(
        pod(
            f"{team}-loose",
            namespace=team,
            priority=priority,
            submit=at,
            spec=SLOW | {"nodeSelector": {"pool": "bare"}, "tolerations": [{"operator": "Exists"}]},
        )
        for team, priority, at in (("vision", 0, "0s"), ("robotics", 5, "1m"))
    ),
]
WORK = {
    team: [each for each in STORY if each["metadata"]["name"].startswith(f"{team}-")] for team in ("vision", "robotics")
}


@pytest.fixture(scope="module")
def story():
    return Recorded(*STORY, seconds=1200)


def read(served, team, user):
    targets = [f"{each['kind']}/{each['metadata']['name']}" for each in WORK[team]]
    responses = [served.request(path, user) for path in tenants_paths(team, targets)]
    assert {each.status for each in responses} <= {200, 404}
    return "".join(each.data.decode() for each in responses)


@pytest.mark.parametrize("with_history", [True, False])
def test_at_no_moment_of_a_preemption_does_either_tenant_see_the_other(story, with_history):
    seen_by_admin = ""
    first = next(index for index, (_, _, record) in enumerate(story.log) if record.tag == "admission")
    for cut in (*range(first, len(story.log), 3), len(story.log)):
        with serving(story.snapshot(cut), story.archive() if with_history else None) as served:
            for team, other in ("vision", "robotics"), ("robotics", "vision"):
                assert other not in read(served, team, team)
                seen_by_admin += read(served, team, "admin")
    for leak in ("Preempted by robotics/robotics-urgent", '"behind":"vision/', '"victims":["vision/vision-victim"]'):
        assert leak in seen_by_admin


def test_a_victim_is_told_that_it_was_preempted_but_not_by_whom(story):
    with serving(story.snapshot(), story.archive()) as served:
        answers = [served.get("namespaces/vision/workloads/job/vision-victim", user) for user in ("admin", "vision")]
    evictions = [next(each for each in answer["timeline"] if each["type"] == "evicted") for answer in answers]
    assert [each["by"] for each in evictions] == ["robotics/robotics-urgent", ELSEWHERE]
    assert evictions[1]["message"].startswith(f"Preempted by {ELSEWHERE} ")


def test_a_pod_that_names_another_tenants_uid_does_not_join_its_timeline(story):
    bound = next(each for each in story.events if isinstance(each, audit.Bound) and "victim" in each.data.workload.name)
    own = replace(bound.data.workload, namespace="robotics", name="robotics-job")
    stray = replace(bound.data, workload=own, pod=replace(own, kind="Pod", name="robotics-pod", uid="p"))
    events = [*story.events, replace(bound, id="9" + bound.id[1:], data=stray)]
    with serving(story.snapshot(), archive_of(events, story.table)) as served:
        assert "robotics-pod" not in json.dumps(served.get("namespaces/vision/workloads/job/vision-victim"))
        assert "vision" not in json.dumps(served.get("namespaces/robotics/workloads/job/robotics-job"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("held by b/x, b/y.z, a/own and b/w.", f"held by {ELSEWHERE}, a/own and {ELSEWHERE}."),
        ("Preempted by deleted/x in ClusterQueue q", f"Preempted by {ELSEWHERE} in ClusterQueue q"),
        ("group/b/g\nb/job/x", f"{ELSEWHERE}\n{ELSEWHERE}"),
        ("0/5 nodes have nvidia.com/gpu in rack east/r1, for a/b", None),
    ],
)
def test_only_names_in_other_namespaces_are_hidden(text, shown):
    assert as_seen_from("a", {"deep": [(text,)]}, {"a", "b"}) == {"deep": [[shown or text]]}
