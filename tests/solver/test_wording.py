"""What a refused workload is told: all that is short and by how much, in a useful order, and if waiting is in vain."""

import json

import pytest

from moorage.events.writes import MarkPod, PatchJob
from moorage.model.controllers import Job
from moorage.quota.flavors.reasons import still_holds
from tests.pipeline.world import scenario
from tests.policies.support import configuration
from tests.query.support import moorage, parsed
from tests.simulator.support import by_name, flavor, job, node, pod, pod_group, queues, resource_group, simulate
from tests.solver.test_reports import FOLDER

ALONE = {
    "affinity": {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"labelSelector": {"matchLabels": {"job-name": "w"}}, "topologyKey": "kubernetes.io/hostname"}
            ]
        }
    }
}
TAINT = {"key": "special", "effect": "NoSchedule"}


def told(*objects, **options):
    return by_name(simulate(*objects, **options)["workloads"])["w"]["message"]


def pool(name, cpu=4, **options):
    return [node(name, cpu, labels={"pool": name}, **options), flavor(name, nodeLabels={"pool": name})]


def late(*arguments, **options):
    return job("w", "q", *arguments, submit="1s", **options)


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (
            "short-of-three-resources",
            "flavor f: insufficient unused quota for cpu (128 asked, 64 more needed), "
            "memory (1600Gi asked, 1152Gi more needed), nvidia.com/gpu (16 asked, 16 more needed)",
        ),
        (
            "larger-than-any-node",
            "flavor f: no node could ever hold it: a pod asks for 16 nvidia.com/gpu and the largest node that suits it "
            "has 8. Besides, insufficient unused quota for nvidia.com/gpu (16 asked, 8 more needed)",
        ),
    ],
)
def test_a_report_gets_its_reason(report, message):
    result = json.loads(moorage("simulate", FOLDER / f"{report}.yaml", "-o", "json").stdout)
    assert [each["message"] for each in result["workloads"]] == ["", message]


def test_the_amounts_count_what_could_be_borrowed():
    lender = queues("lender", {"f": {"cpu": {"nominalQuota": 8, "lendingLimit": 3}}}, cohortName="all")
    cluster = node("n", 99), flavor("f"), lender, queues("q", {"f": {"cpu": 4}}, cohortName="all"), job("a", "q", cpu=2)
    assert told(*cluster, late(cpu=6)) == "flavor f: insufficient unused quota for cpu (6 asked, 1 more needed)"
    assert told(*cluster, late(cpu=8)) == (
        "flavor f: it could never fit: the pod asks for 8 cpu, more than the 7 that its queue can have or borrow"
    )


def test_a_resource_that_could_never_suffice_does_not_hide_the_others():
    quota = queues("q", {"f": {"cpu": 4, "memory": "4Gi", "nvidia.com/gpu": 1}})
    assert told(node("n", 99, gpus=8), flavor("f"), quota, job("a", "q", cpu=3), late(2, 1, "3Gi", gpus=1)) == (
        "flavor f: it could never fit: the workload asks for 6Gi memory, more than the whole quota of 4Gi, and for "
        "2 nvidia.com/gpu, more than the whole quota of 1, and there is insufficient unused quota for cpu "
        "(2 asked, 1 more needed)"
    )


def test_a_job_that_can_shrink_is_told_what_its_fewest_pods_lack():
    cluster = node("n", 99), flavor("f"), queues("q", {"f": {"cpu": 4}}), job("a", "q", cpu=3)
    assert told(*cluster, late(9, min_pods=2)).endswith("cpu (2 asked, 1 more needed)")
    assert "at its smallest, asks for 5 cpu" in told(*cluster, late(9, min_pods=5))


def test_the_pod_sets_of_a_group_are_added_up():
    group = pod_group("w", "q", 1, 2, size=2, submit="1s"), pod_group("w", "q", 1, 3, size=2, first=1, submit="1s")
    cluster = node("n", 99), flavor("f"), flavor("g"), job("a", "q", cpu=2), *group
    assert told(*cluster, queues("q", {"f": {"cpu": 5}})).endswith("cpu (5 asked, 2 more needed)")
    assert "never fit: the workload asks for 5 cpu" in told(*cluster, queues("q", {"f": {"cpu": 4}}))
    # It could have one pod on each flavor, once the first is free.
    assert "never" not in told(*cluster, queues("q", {"f": {"cpu": 3}, "g": {"cpu": 2}}))


def test_flavors_are_named_from_the_most_hopeful_to_those_that_it_could_never_use():
    quotas = {"tainted": 9, "tiny": 9, "meagre": 1, "busy": 3, "crowded": 9}
    flavors = flavor("tainted", nodeTaints=[TAINT]), pool("tiny", 1), *map(pool, ("meagre", "busy", "crowded"))
    others = job("a", "q", cpu=2, template={"nodeSelector": {"pool": "busy"}}), pod("plain", 3, on="crowded")
    message = told(*flavors, queues("q", {name: {"cpu": n} for name, n in quotas.items()}), *others, late(cpu=2))
    named = [part.split(":")[0] for part in message.split("flavor ")[1:]]
    assert named == ["crowded", "busy", "tiny", "meagre", "tainted"]


def test_the_resource_group_that_is_hardest_to_satisfy_comes_first():
    groups = [resource_group({"f": {"cpu": 2}}), resource_group({"g": {"nvidia.com/gpu": 1}})]
    cluster = node("n", 9, gpus=8), flavor("f"), flavor("g"), queues("q", {"f": {"cpu": 0}}, resourceGroups=groups)
    message = told(*cluster, job("a", "q", cpu=2), late(gpus=2))
    assert message.startswith("flavor g: it could never fit")
    assert "flavor f: insufficient unused quota for cpu" in message


TWO_NODES = node("n0", 4, "4Gi"), node("n1", 4, "4Gi")
NEVER = {
    "a pod asks for 5 cpu and the largest node that suits it has 4, and for 5Gi memory and": (late(1, 5, "5Gi"),),
    "even empty, they have room for 2 of 3 pods": (late(3, 3),),
    "even empty, they have room for 2 of 4 pods": (late(9, 3, min_pods=4),),
    "even empty, they have too little cpu for all its pods": (
        pod_group("w", "q", 2, 3, size=3, submit="1s"),
        pod_group("w", "q", 1, 2, size=3, first=2, submit="1s"),
    ),
    "no one node that suits it has enough of every resource": (node("wide", 8, "1Gi"), late(1, 5, "2Gi")),
    "the largest node that suits it has 4": (node("special", 9, spec={"taints": [TAINT]}), late(cpu=5)),
}


@pytest.mark.parametrize("quota_in_use", [False, True])
@pytest.mark.parametrize("reason", NEVER)
def test_work_that_no_empty_nodes_would_hold_is_told_so_whether_or_not_it_has_quota(reason, quota_in_use):
    objects = *TWO_NODES, flavor("f"), queues("q", {"f": {"cpu": 99, "memory": "99Gi"}}), *NEVER[reason]
    if quota_in_use:
        objects += (pod("old", 99, on="gone", labels={"kueue.x-k8s.io/queue-name": "q"}),)
    message = told(*objects)
    assert reason in message
    assert ("insufficient unused quota" in message) == quota_in_use
    assert by_name(parsed("get workloads", *objects)["workloads"])["w"]["message"] == message


def test_a_gang_whose_pods_repel_each_other_needs_as_many_nodes():
    assert "room for 2 of 3 pods" in told(
        *TWO_NODES, flavor("f"), queues("q", {"f": {"cpu": 9}}), late(3, template=ALONE)
    )


@pytest.mark.parametrize(
    "objects",
    [
        [flavor("f"), node("cordoned", 9, spec={"unschedulable": True})],
        [flavor("f"), node("down", 9, spec={"taints": [TAINT | {"key": "node.kubernetes.io/unreachable"}]})],
        [flavor("f", tolerations=[{"key": "special", "operator": "Exists"}]), node("big", 9, spec={"taints": [TAINT]})],
        [flavor("f", autoscaled=True)],
        [flavor("f"), node("added", 9, submit="1m")],
    ],
    ids=["cordoned", "unreachable", "tolerated by the flavor", "autoscaled", "added later"],
)
def test_never_is_not_said_if_a_node_may_yet_take_it(objects):
    message = told(*TWO_NODES, objects, queues("q", {"f": {"cpu": 5}}), job("a", "q"), late(cpu=5))
    assert message == "flavor f: insufficient unused quota for cpu (5 asked, 1 more needed)"


def test_work_that_quota_charges_alike_is_told_apart_by_what_it_asks_of_nodes():
    cluster = node("n", 4, "4Gi"), flavor("f"), queues("q", {"f": {"cpu": 1}}), job("a", "q")
    jobs = [
        job(name, "q", memory=size, submit="1s") for name, size in (("small", "1Gi"), ("huge", "9Gi"), ("w", "2Gi"))
    ]
    result = simulate(*cluster, jobs, config=configuration(resources={"excludeResourcePrefixes": ["memory"]}))
    assert ["could ever" in each["message"] for each in result["workloads"]] == [False, False, True, False]


def test_amounts_that_move_with_each_release_are_not_written_again():
    running = [job(f"short{index}", "q", runtime=f"{10 * index + 10}s") for index in range(5)]
    # Each of these comes after another release, and the edit of a queue has them all judged again.
    waiting = [job(f"big{index}", "q", cpu=8, submit=f"{10 * index + 5}s") for index in range(6)]
    group = pod_group("g", "q", 2, 4, submit="1s")
    edit = queues("other", {"f": {"cpu": 1}})[0]
    edit["metadata"]["annotations"] = {"moorage.dev/simulate-submit": "1m"}

    @scenario(
        node("n", 99), flavor("f"), queues("q", {"f": {"cpu": 8}}), edit, job("long", "q"), running, waiting, group
    )
    async def _(world):
        world.start()
        await world.settle()
        patches = [each.job.name for each in world.writes if isinstance(each, PatchJob) and "big" in each.job.name]
        assert sorted(patches) == [f"big{index}" for index in range(6)]
        assert sorted(each.pod.name for each in world.writes if isinstance(each, MarkPod)) == ["g-0", "g-1"]
        messages = [world.store.get(Job, ("default", name)).metadata.annotations for name in ("big0", "big5")]
        assert [each["moorage.dev/waiting"][-15:] for each in messages] == [" 6 more needed)", " 1 more needed)"]
        assert {each.message[-15:] for each in world.state.refusals.values()} == {" 1 more needed)"}


def test_a_message_is_written_again_only_once_it_names_a_resource_that_is_not_short():
    def message(*resources, flavor="f"):
        short = ", ".join(f"{name} (8 asked, {len(resources)} more needed)" for name in resources)
        return f"flavor {flavor}: insufficient unused quota for {short}; flavor t: untolerated taint spot"

    assert still_holds(message("memory"), message("cpu", "memory", "pods"))
    assert not still_holds(message("cpu", "memory"), message("cpu"))
    assert not still_holds(message("cpu"), message("cpu", flavor="g"))
    assert not still_holds(message("cpu"), message("cpu").replace("spot", "other"))
