"""After the faults: the log is true, nothing is left half done, and all that can start has."""

import json

from tests.faults.checks.api import requests
from tests.faults.checks.nodes import has_node, is_pinned, objection
from tests.faults.checks.plain import amount
from tests.faults.checks.starts import could_preempt, could_start
from tests.faults.checks.view import is_in, is_over, is_reservation, priority
from tests.faults.checks.violation import require


def check(view, api):
    """Yields a name for each workload that rightly still waits."""
    _check_mirror(view, api.objects)
    require(not (view.placements or view.evictions), "finished", f"{[*view.placements, *view.evictions]} are half done")
    for id in view.admissions:
        _check_admission(view, id)
    for id in view.members:
        require(not (id and view.running(id)) or id in view.admissions, "quota", f"{id} runs, and is not charged")
    for id, attempt in view.facts["attempt"].items():
        require(not attempt.get("notBefore"), "finished", f"{id} is backing off for good")
    for id, job in view.jobs.items():
        runs = not (job.get("suspended") or job.get("finished"))
        require(not runs or id in view.admissions, "admission", f"{job['name']} is running, and is not admitted")
    for workload in view.pending.values():
        require(not could_start(view, workload), "all that fits", f"{workload.name} would fit")
        could = workload.queue and could_preempt(view, workload)
        require(not could, "can start", f"{workload.name} could start by evicting others")
        _check_pending(view, workload)
        yield "left waiting"


def _check_mirror(view, objects):
    def same(what, on_log, real):
        require(on_log == real, "mirror", f"{what}: {sorted(on_log.items() ^ real.items(), key=str)}")

    same(
        "pods",
        {
            id: (p.get("node"), p.get("phase", "Pending"), *sorted(p["shape"]["requests"].items()))
            for id, p in view.pods.items()
        },
        {
            id: (
                pod["spec"].get("nodeName"),
                pod.get("status", {}).get("phase", "Pending"),
                *sorted(requests(pod).items()),
            )
            for id, pod in objects["Pod"].items()
        },
    )
    same(
        "Jobs",
        {id: job["generation"] for id, job in view.jobs.items()},
        {id: job["metadata"]["generation"] for id, job in objects["Job"].items()},
    )
    same(
        "nodes",
        {name: (*sorted(n["allocatable"].items()), n.get("cordoned"), "taints" in n) for name, n in view.nodes.items()},
        {
            node["metadata"]["name"]: (
                *sorted((each, amount(each, n)) for each, n in node["status"]["allocatable"].items()),
                node.get("spec", {}).get("unschedulable"),
                "taints" in node.get("spec", {}),
            )
            for node in objects["Node"].values()
        },
    )
    same(
        "queues",
        {name: json.dumps(view.queue(name)) for name in view.facts["cluster-queue"]},
        {queue["metadata"]["name"]: json.dumps(queue["spec"]) for queue in objects["ClusterQueue"].values()},
    )


def _check_admission(view, id):
    admission, job = view.admissions[id], view.jobs.get(id)
    living = [pod for pod in view.members[id] if not is_over(pod)]
    require(living and not (job and job.get("suspended")), "outlives", f"{id} holds quota, and has no pods")
    require(
        not (is_reservation(admission) or "evicted" in admission), "finished", f"{id} is half admitted or half evicted"
    )
    require("unplaced" not in admission or len(view.running(id)) < len(living), "finished", f"{id} still seeks nodes")
    for grant in admission["grants"]:
        running = [pod for pod in view.running(id) if is_in(pod, grant)]
        require(len(running) <= grant["count"], "quota", f"{id} has more pods than it is charged for")
        # A member that is lost keeps its quota for a replacement, so only a Job's charge is known.
        require(not job or grant["count"] <= job["count"], "outlives", f"{id} holds quota for pods that have finished")
        occupants = [occupant for occupant in view.occupants if occupant.id[:2] != (id, grant["role"])]
        for pod in living if len(running) < grant["count"] else ():
            fits = (
                is_in(pod, grant) and "node" not in pod and has_node(view, occupants, pod["shape"], grant["nodeLabels"])
            )
            require(not fits, "gang", f"{pod['name']} would fit, and its gang runs without it")


def _check_pending(view, workload):
    job, shape = view.jobs.get(workload.id), workload.shape
    pods = view.members[workload.id] if workload.queue else [view.pods[workload.id]]
    told = job.get("waiting") if job else all(pod.get("scheduled") for pod in pods if not is_over(pod))
    require(told, "finished", f"{workload.name} is not told why it waits")
    if not workload.queue and shape.get("preempts", True):
        lower = {each.id for each in view.occupants if each.id in view.pods and priority(each.shape) < priority(shape)}
        # A replica waits for a place at its profile's targets, and does not take a fellow's.
        lower -= {each.id for each in view.occupants if is_pinned(shape) and is_pinned(each.shape)}
        for node in view.nodes:
            occupants = [occupant for occupant in view.occupants if occupant.node != node or occupant.id not in lower]
            require(
                objection(view, occupants, shape, node), "all that fits", f"{workload.name} could preempt on {node}"
            )
