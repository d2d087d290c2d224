"""A pod in a queue is told what its workload waits for, before anything is said of the nodes that it fits."""

from moorage.events.decisions import Overdue
from moorage.events.records import Record, tag
from moorage.kinds import CONTROLLER_TAG
from moorage.query.explain import Explainer
from moorage.query.snapshot import Snapshot
from tests.pipeline.world import scenario
from tests.query.support import cluster, parsed, printed, stamp
from tests.simulator.support import flavor, job, node, owned_by, pod, pod_group, queues

UID = "uid-j"


def started(pods, *nodes, cpu=1):
    """A Job that Moorage has started, and one of its pods for each of `nodes`. None stands for one that waits."""
    made = [pod(f"j-{index}", cpu, on=on, meta=owned_by("Job", "j")) for index, on in enumerate(nodes)]
    return [job("j", "q", pods, cpu, meta={"uid": UID, "annotations": stamp(UID, cpu, pods=pods)}), *made]


def first_line(command, *objects):
    return next(line for line in printed(command, *objects).splitlines() if line.startswith("default/"))


def test_a_spare_member_of_a_running_group():
    running = pod_group("g", "q", 1, on="n", labels={"kueue.x-k8s.io/queue-name": "q"})
    told = first_line("explain pod/g-1", cluster(), running, pod_group("g", "q", 1, first=1))
    assert told == "default/g-1: it is a spare member: its workload was admitted for fewer pods"


def test_a_spare_member_of_a_group_that_waits():
    result = parsed("explain group/g", cluster(quota=1), pod_group("g", "q", 3, size=2))
    assert ["spare member" in each["message"] for each in result["pods"]] == [False, False, True]
    assert "whole quota" in result["pods"][0]["message"]


def test_a_pod_whose_gang_has_not_arrived():
    objects = cluster(), started(3, None, None)
    told = first_line("explain pod/j-0", *objects)
    assert told == "default/j-0: it waits for the rest of its gang: 2 of 3 pods have arrived"
    assert "with 3 pods, but only 2 of its 3 pods have arrived" in printed("explain job/j", *objects)


def test_a_pod_whose_workload_is_not_admitted_though_it_could_be():
    told = first_line("explain pod/g-0", cluster(), pod_group("g", "q", 2))
    assert told == "default/g-0: its workload is not admitted yet: it would be admitted on flavor f with 2 pods"


def test_a_pod_that_fits_alone_but_not_with_its_gang():
    result = parsed("explain job/j", cluster(cpu=1), started(2, None, None))
    assert ["Insufficient cpu" in each["message"] for each in result["pods"]] == [True, True]
    assert [each["feasible"] for each in result["pods"][0]["nodes"]] == [True]


def test_the_room_that_is_kept_for_a_pod_is_not_counted_against_it():
    assert "fits 1 of 1 nodes" in first_line("explain pod/j-0", cluster(cpu=2), started(2, None, None))


def test_an_admitted_workload_says_which_pods_lack_a_node_and_why():
    nodes = node("n", 2), node("drained", 2, spec={"unschedulable": True})
    objects = *nodes, flavor("f"), queues("q", {"f": {"cpu": 4}}), started(2, "n", None, cpu=2)
    why = "but 1 of its 2 pods has no node: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable."
    for command in ("get workloads", "explain job/j", "explain"):
        assert why in printed(command, *objects)


def test_an_aged_reason_comes_with_the_present_one():
    waiting = {"annotations": {"moorage.dev/waiting": "flavor f: 0/1 nodes are available: 1 Insufficient cpu."}}
    lines = printed("explain job/w", cluster(), started(3, "n", "n", "n"), job("w", "q", 2, meta=waiting)).splitlines()
    assert lines[1] == waiting["annotations"]["moorage.dev/waiting"]
    assert lines[3].endswith("If it were tried now:")
    assert lines[6].endswith("insufficient unused quota for cpu (2 asked, 1 more needed)")


def test_a_group_with_a_stranded_member():
    deleted = {"creationTimestamp": "2020-01-01T00:00:00Z", "deletionTimestamp": "2020-01-01T00:01:00Z"}
    stranded = pod_group("g", "q", 1, size=2, on="gone", meta=deleted | {"deletionGracePeriodSeconds": 30})
    later = pod_group("g", "q", 2, first=1, meta={"creationTimestamp": "2020-01-02T00:00:00Z"})
    result = parsed("explain group/g", cluster(), stranded, later)
    assert [each["name"] for each in result["workloads"]] == ["g"]
    assert [each["name"] for each in result["pods"]] == ["g-1", "g-2"]


def test_a_deleted_job_that_has_only_its_admission_left():
    @scenario(cluster(), job("j", "q"))
    async def _(world):
        world.start()
        await world.settle()
        state = world.state
        [deleted], [last] = state.controllers.values(), state.pods.values()
        world.kill()
        stranded = Overdue(id=last.id, node="n", at=0, stranded=True, workload=deleted.id)
        for record in Record(tag(Overdue), last.id, stranded), Record(CONTROLLER_TAG, deleted.id, None):
            state.apply(state.offset + 1, record)
        snapshot = Snapshot(state, [deleted.ref], world.settings, None, 0, whole=True)
        assert Explainer(snapshot).named("job", "j").workloads == []
