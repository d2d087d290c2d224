"""After the faults: the log is true, nothing is left half done, and all that can start has."""

import json
from collections import Counter

from tests.faults.checks import resource_quotas
from tests.faults.checks.api import offered, requests, workload_ids
from tests.faults.checks.charges import by_resource
from tests.faults.checks.nodes import has_node, is_pinned, objection
from tests.faults.checks.plain import amount
from tests.faults.checks.starts import could_preempt, could_start
from tests.faults.checks.view import is_in, is_over, is_replica, is_reservation, pod_sets_of, priority, usage
from tests.faults.checks.violation import require


def check(view, api, now):
    """Yields a name for each workload that rightly still waits."""
    _check_mirror(view, api.objects)
    require(not view.placements, "finished", f"{[*view.placements]} are placed, and not bound")
    for id, eviction in view.evictions.items():
        # A pod that nobody waits for keeps all its grace period, however long.
        is_leaving = view.pods[id].get("leavesBy", 0) > now and not eviction["preemptor"]
        require(is_leaving, "finished", f"{id} is half evicted")
    check_real_pods(view, api, now)
    for id in view.admissions:
        _check_admission(view, id)
    for id in view.members:
        require(not (id and view.running(id)) or id in view.admissions, "quota", f"{id} runs, and is not charged")
    for id, attempt in view.facts["attempt"].items():
        require(not attempt.get("notBefore"), "finished", f"{id} is backing off for good")
        require(attempt.get("denial", {"lifted": True}).get("lifted"), "finished", f"{id} is denied for good")
    for id, job in view.jobs.items():
        runs = not (job.get("suspended") or job.get("finished") or view.is_left_gated(id) or id in view.pending)
        # A replica cannot be suspended. It runs only if its pods do, which is checked above.
        require(
            not runs or is_replica(job) or id in view.admissions,
            "admission",
            f"{job['name']} is running, and is not admitted",
        )
    for workload in view.pending.values():
        require(not could_start(view, workload), "all that fits", f"{workload.name} would fit")
        could = workload.queue and could_preempt(view, workload)
        require(not could, "can start", f"{workload.name} could start by evicting others")
        _check_pending(view, workload)
        yield "left waiting"


def check_real_pods(view, api, now):
    for (id, queue), held in api.held().items():
        # After a loss of log, the pods that a Job has left behind are adopted one by one.
        heirs = [id, *(pod["id"] for pod in view.pods.values() if pod.get("stamp", {}).get("workload") == id)]
        admissions = (view.admissions.get(each) for each in dict.fromkeys(heirs))
        paid = sum((by_resource(each) for each in admissions if each and each["clusterQueue"] == queue), Counter())
        require(held <= paid, "charged", f"the pods of {id} hold {dict(held)}, and {queue} is charged {dict(paid)}")
    api.check_limits()
    for id, pod in view.pods.items():
        if pod.get("leavesBy", now) < now and view.node_of(pod):
            given_up = view.is_stranded(id) if view.is_down(pod["node"]) else id in view.overdue
            require(given_up, "blocks", f"{pod['name']} cannot leave, and is still waited for")
    require(view.overdue.keys() <= view.pods.keys(), "finished", "an overdue pod has gone, and is remembered")


def _check_mirror(view, objects):
    def same(what, on_log, real):
        require(on_log == real, "mirror", f"{what}: {sorted(on_log.items() ^ real.items(), key=str)}")

    same(
        "pods",
        {
            id: (p.get("node"), p.get("phase", "Pending"), *sorted(offered(p["shape"]["requests"]).items()))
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
        {id: job["metadata"]["generation"] for job in objects["Job"].values() for id in workload_ids(job)},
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
    on_nodes = [pod for pod in living if "node" in pod]
    # A Job that waits for a stranded pod to go keeps its admission, with no quota.
    require(living or not by_resource(admission), "outlives", f"{id} holds quota, and has no pods")
    require(not is_reservation(admission), "finished", f"{id} is half admitted")
    if "evicted" in admission:
        leaving = on_nodes and all(pod["shape"].get("terminating") for pod in on_nodes)
        require(leaving, "finished", f"{id} is half evicted")
    else:
        require(not (job and job.get("suspended")), "outlives", f"{id} holds quota, and is suspended")
    require("unplaced" not in admission or len(on_nodes) < len(living), "finished", f"{id} still seeks nodes")
    for grant in admission["grants"]:
        pods = [pod for pod in living if is_in(pod, grant)]
        _check_surplus(view, admission, grant, pods)
        if "evicted" not in admission and "slots" in admission:
            _check_replacements(view, admission, grant, pods)


def _check_surplus(view, admission, grant, pods):
    """It is charged for no more than its pods hold, and those that are still to come."""
    id, job, there = admission["id"], view.jobs.get(admission["id"]), [pod for pod in pods if "node" in pod]
    if "evicted" in admission or (
        admission.get("kind", "Pod") not in ("Pod", "PodGroup") and (not job or job.get("finished"))
    ):
        most = len(there)
    elif job and "operated" in job:
        # A late pod set holds its quota before it has any pods.
        most = max(next(n for shape, n in pod_sets_of(job) if shape["role"] == grant["role"]), len(there))
    elif job:
        # A Job that is running keeps the quota for a pod that its ResourceQuota does not let it make yet.
        needed = resource_quotas.per_pod(view, job["shape"])
        is_refused = there and needed and resource_quotas.room(view) < 0
        most = max(job["count"] if is_refused else min(job["count"], len(pods)), len(there))
    else:
        # A member that is lost keeps its quota for a replacement, unless it is stranded.
        size = max((pod.get("terms", {}).get("groupSize", 0) for pod in view.members[id]), default=0)
        stranded = sum(each.get("stranded", False) and each.get("workload") == id for each in view.overdue.values())
        most = max(size - stranded, len(pods)) if size else grant["count"]
    require(grant["count"] <= most, "outlives", f"{id} holds quota for pods that have finished or are stranded")
    beyond = sum((Counter(pod["shape"]["requests"]) - Counter(grant["charge"]) for pod in pods), Counter())
    if len(there) <= grant["count"]:
        require(Counter(grant.get("extra", {})) <= beyond, "outlives", f"{id} is charged for more than its pods ask")


def _check_replacements(view, admission, grant, pods):
    """A pod that has a slot to take, and quota for its size, must be on a node if one suits it."""
    id, queue = admission["id"], admission["clusterQueue"]
    there = [pod for pod in pods if "node" in pod]
    leaving = [pod for pod in there if pod["shape"].get("terminating")]
    working = [pod for pod in leaving if not view.is_down(pod["node"])]
    staying, slots = len(there) - len(leaving), grant["count"] + grant.get("givenBack", 0)
    # Which terminating pod came before which is not known here, so any two of them may fill a slot.
    filled = staying + len(working) // 2
    occupants = [occupant for occupant in view.occupants if occupant.id[:2] != (id, grant["role"])]
    waiting = [pod for pod in pods if "node" not in pod and not (pod.get("gated") or pod.get("held"))]
    # Slots go by age, so a larger pod that waits for quota may have the only one.
    for pod in sorted(waiting, key=lambda pod: (pod["created"], pod["arrival"]))[: max(slots - filled, 0)]:
        covered = (
            Counter(grant["charge"])
            if filled + len(waiting) <= grant["count"] or not grant.get("givenBack")
            else Counter()
        )
        more = {(grant["flavors"][each], each): n for each, n in (Counter(pod["shape"]["requests"]) - covered).items()}
        has_quota = not view.tree.short(queue, more, usage(view.admissions.values()))
        fits = has_quota and has_node(view, occupants, pod["shape"], grant["nodeLabels"])
        require(not fits, "gang", f"{pod['name']} would fit, and its gang runs without it")
        require(pod.get("scheduled"), "finished", f"{pod['name']} is not told why it waits")


def _check_pending(view, workload):
    job, shape = view.jobs.get(workload.id), workload.shape
    pods = view.members[workload.id] if workload.queue else [view.pods[workload.id]]
    told = (
        job.get("waiting")
        if job and not is_replica(job)
        else all(pod.get("scheduled") for pod in pods if not is_over(pod))
    )
    require(told, "finished", f"{workload.name} is not told why it waits")
    if not workload.queue and shape.get("preempts", True):
        view = view.beside_reservations(workload.id)
        lower = {each.id for each in view.occupants if each.id in view.pods and priority(each.shape) < priority(shape)}
        lower -= view.overdue.keys()
        # A replica waits for a place at its profile's targets, and does not take a fellow's.
        lower -= {each.id for each in view.occupants if is_pinned(shape) and is_pinned(each.shape)}
        for node in view.nodes:
            occupants = [occupant for occupant in view.occupants if occupant.node != node or occupant.id not in lower]
            require(
                objection(view, occupants, shape, node), "all that fits", f"{workload.name} could preempt on {node}"
            )
