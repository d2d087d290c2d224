"""What one moment of the log means: who takes up room and quota, and who is pending."""

from base64 import b64decode
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tests.faults.checks import plain, resource_quotas
from tests.faults.checks.limits import is_never_covered
from tests.oracle.model import Cluster, Pending, Running
from tests.oracle.quota import Tree, charged


class Occupant(NamedTuple):
    """A pod that is on a node or placed there, or a slot that no pod has taken."""

    id: object
    node: str
    shape: dict
    # It is being evicted.
    leaving: bool = False
    # Its room is a reservation, which waits for victims to leave.
    reserved: bool = False


class PendingWorkload(NamedTuple):
    id: str
    name: str
    # One of each for each pod set.
    shapes: tuple
    counts: tuple = (1,)
    # For a Job that can start with fewer pods.
    min_count: int | None = None
    queue: str = ""
    priority: int = 0
    queued_at: float = 0.0
    preemptions: int = 0
    # Lower goes first.
    order_key: tuple = ()

    @property
    def shape(self):
        return self.shapes[0]

    def plain(self):
        shapes = tuple(map(plain.shape_of, self.shapes))
        return Pending(self.queue, shapes, self.counts, self.min_count, self.priority, self.queued_at, self.preemptions)


def is_over(pod):
    return pod.get("phase") in ("Succeeded", "Failed") or (pod["shape"].get("terminating") and "node" not in pod)


def is_reservation(admission):
    return has_victims(admission) or "waitsForRequest" in admission


def has_victims(admission):
    return "waitsForWorkloads" in admission or "waitsForPods" in admission


def priority(shape):
    return shape.get("priority", 0)


def amounts_of(admission):
    """By flavor and resource."""
    amounts = Counter()
    for grant in admission["grants"]:
        for resource, amount in grant["charge"].items():
            amounts[grant["flavors"][resource], resource] += grant["count"] * amount + grant.get("extra", {}).get(
                resource, 0
            )
    return +amounts


def whole(admission, parts):
    """With what its record leaves to its parts, and without the slots that it has dropped."""
    id, slots = admission["id"], admission.get("slots", [])
    if (apart := admission.get("apart")) is not None:
        paged = [uid for page in range(apart.get("pages", 0)) for uid in parts[f"{id}#{page}"]["succeeded"]]
        if dropped := apart.get("dropped"):
            pairs = zip(parts[f"{id}#slots"]["slots"], dropped, strict=True)
            slots = [each | {"dropped": bits} for each, bits in pairs]
        admission = admission | {"apart": None, "succeeded": paged + list(admission.get("succeeded", []))}
    if not any("dropped" in each for each in slots):
        return admission
    return admission | {"slots": list(map(_kept, slots))}


def _kept(slots):
    bits = int.from_bytes(b64decode(slots.get("dropped", "")), "little")
    ranked = zip(slots.get("ranks") or range(len(slots["nodes"])), slots["nodes"], strict=True)
    kept = dict(each for at, each in enumerate(ranked) if not bits >> at & 1)
    rest = {name: each for name, each in slots.items() if name != "dropped"}
    return rest | {"nodes": list(kept.values()), "ranks": list(kept)}


def usage(admissions):
    """By ClusterQueue and quota key."""
    used = Counter()
    for admission in admissions:
        used.update(charged(admission["clusterQueue"], amounts_of(admission)))
    return used


def is_in(pod, grant):
    """Whether one of a workload's pods is in this pod set. A Job has only the one."""
    return grant["role"] in ("main", pod["shape"].get("role"))


def is_replica(job):
    return "operated" in job and not job["operated"]["suspend"]


def pod_sets_of(job):
    """Each one's shape and count."""
    if "operated" not in job:
        return [(job["shape"], job["count"])]
    return [(each["shape"], each["count"]) for each in job["operated"]["podSets"]]


class View:
    def __init__(self, facts, strategies=()):
        """`strategies` are those of fair sharing, if it is on."""
        self.strategies = strategies
        self.facts = facts = defaultdict(dict, {tag: dict(table) for tag, table in facts.items()})
        self.nodes, self.pods, self.jobs = facts["node"], facts["pod"], facts["job"]
        self.placements, self.admissions, self.evictions = facts["placement"], facts["admission"], facts["eviction"]
        self.overdue = facts["overdue"]
        self.admissions |= {id: whole(each, facts["admission-part"]) for id, each in self.admissions.items()}

    def without(self, ids):
        """As if these had not been placed or admitted."""
        view = View(self.facts, self.strategies)
        for id in ids:
            view.placements.pop(id, None)
            view.admissions.pop(id, None)
        return view

    def only(self, tags):
        return View({tag: self.facts[tag] for tag in list(tags)}, self.strategies)

    @cached_property
    def reservations(self):
        """Those of Backfill queues whose holders are still pending."""
        return {id: each for id, each in self.facts["reservation"].items() if id in self.pending}

    def beside_reservations(self, id):
        """As if all the other holders had started, and could not be evicted. What fits then cannot be in their way."""
        if not (others := [each for each in self.facts["reservation"].values() if each["id"] != id]):
            return self
        view = View(self.facts, self.strategies)
        for each in others:
            started = {"id": f"reserved/{each['id']}", "stuck": True, "priority": 0, "queuedAt": 0, "at": 0}
            view.admissions[started["id"]] = each | started
        return view

    def workload_of(self, pod):
        """None for a pod in no queue, and for one that is stranded."""
        if self.is_stranded(pod["id"]):
            return None
        owner = pod.get("orphanOf") or pod.get("workload") or pod.get("controller")
        if (known := self.jobs.get(owner)) or (known := self.admissions.get(owner)):
            is_job = owner in self.jobs or known.get("kind") == "Job"
            named = "orphanOf" in pod or "workload" in pod or (is_job and pod["shape"]["owner"].startswith("Job/"))
            if named and known.get("shape", known)["namespace"] == pod["shape"]["namespace"]:
                return owner
        if group := pod.get("terms", {}).get("group"):
            return f"group/{pod['shape']['namespace']}/{group}"
        return pod["id"] if "localQueue" in pod["shape"] else None

    def is_stranded(self, id):
        return self.overdue.get(id, {}).get("stranded", False)

    def is_down(self, node):
        return node not in self.nodes or self.nodes[node].get("down", False)

    def owner_of(self, occupant):
        """The id of its workload, or its own if it is a pod in no queue."""
        return self.workload_of(self.pods[occupant.id]) or occupant.id if occupant.id in self.pods else occupant.id[0]

    def node_of(self, pod):
        if pod.get("phase") not in ("Succeeded", "Failed"):
            return pod.get("node") or self.placements.get(pod["id"], {}).get("node")
        return None

    def attempt(self, id):
        return self.facts["attempt"].get(id, {"number": 0})

    def queue(self, name):
        return self.facts["cluster-queue"].get(name, {"spec": {"stopPolicy": "missing"}})["spec"]

    def is_strict(self, queue):
        return self.queue(queue).get("queueingStrategy") == "StrictFIFO"

    def is_active(self, queue):
        flavors = (flavor for flavor, _ in self.tenants[queue].quotas) if queue in self.tenants else ()
        return "stopPolicy" not in self.queue(queue) and all(name in self.facts["flavor"] for name in flavors)

    def protected_from(self, queue, now):
        """The workloads that MinimumRuntime, in their own queue or in this one, still protects."""

        def protects(name):
            return (self.policy(name, "victimOrder") or {}).get("name") == "MinimumRuntime"

        young = (each for each in self.admissions.values() if each["at"] + 5 > now)
        return [each["id"] for each in young if protects(queue) or protects(each["clusterQueue"])]

    def policy(self, queue, point):
        return self.queue(queue).get("policies", {}).get(point)

    def has_decayed_usage(self, queue):
        return "admissionScope" in self.queue(queue) or self._shares_by_team(queue)

    def _shares_by_team(self, queue):
        return (self.policy(queue, "queueOrder") or {}).get("name") == "FairShareByLabel"

    def _decayed_usage(self, queue, group):
        """By resource, as of the queue's last sample."""
        sample, known = self.facts["sample"].get(queue), self.facts["consumed"].get(f"{queue}|{group}")
        if not (sample and known):
            return {}
        past = 0.5 ** (max(sample["at"] - known["at"], 0) / 1000 / sample["halfLife"])
        used, held = known.get("used", {}), known.get("held", {})
        return {name: past * used.get(name, 0) + (1 - past) * held.get(name, 0) for name in {*used, *held}}

    def _turn(self, queue, local_queue, labels):
        """What goes before a workload's own key: its LocalQueue's decayed usage, and then its team's."""

        def total(usage):
            return sum(used / (1000 if name == "cpu" else 1) for name, used in sorted(usage.items()))

        turn = [total(self._decayed_usage(queue, local_queue))] if "admissionScope" in self.queue(queue) else []
        if self._shares_by_team(queue):
            usage, quota = self._decayed_usage(queue, f"team={labels.get('team', '')}"), Counter()
            for (_, resource), each in self.tenants[queue].quotas.items():
                quota[resource] += each.nominal
            turn += max((used / quota[name] for name, used in usage.items() if quota[name]), default=0), total(usage)
        return tuple(turn)

    def is_filtered_out(self, id, queue):
        """By MaxRunningPerLabel, which lets each team run one Job in the queue."""
        if not (self.policy(queue, "admissionFilters") and id in self.jobs):
            return False
        others = (other for other, each in self.admissions.items() if other != id and each["clusterQueue"] == queue)
        return any(
            self.jobs[id]["labels"]["team"] == self.jobs[job]["labels"]["team"] for job in others if job in self.jobs
        )

    def running(self, workload):
        return [p for p in self.members[workload] if p.get("phase") == "Running" and not p["shape"].get("terminating")]

    def cluster(self, *, protected=(), evicted_gone=False):
        """As the oracle takes it."""
        running = (each for each in self._running if not (evicted_gone and self._is_evicted(each.name)))
        running = tuple(replace(each, protected=True) if each.name in protected else each for each in running)
        flavors = {name: each["spec"]["nodeLabels"] for name, each in self.facts["flavor"].items()}
        return Cluster(self.plain_nodes, flavors, self.tenants, running, self.strategies)

    def _is_evicted(self, id):
        admission = self.admissions.get(id)
        return "evicted" in admission and "stuck" not in admission if admission else id in self.evictions

    @cached_property
    def _running(self):
        pods, running = defaultdict(list), []
        for occupant in self.occupants:
            # An overdue pod stays, whatever becomes of its workload.
            owner = "overdue pods" if occupant.id in self.overdue else self.owner_of(occupant)
            pods[owner].append((plain.shape_of(occupant.shape), occupant.node))
        for id, each in self.admissions.items():
            terms = (
                each["priority"],
                each["clusterQueue"],
                amounts_of(each),
                each["queuedAt"],
                each.get("preemptions", 0),
                each.get("podPriority", 0),
            )
            running.append(Running(id, tuple(pods.pop(id, ())), *terms, protected="stuck" in each))
        for id, placed in pods.items():
            # The pods of queued work that has no admission cannot be evicted as a pod in no queue can.
            unqueued = id in self.pods and not self.workload_of(self.pods[id])
            running.append(Running(id, tuple(placed), placed[0][0].priority, protected=not unqueued))
        return running

    @cached_property
    def plain_nodes(self):
        return {name: plain.node_of(node) for name, node in self.nodes.items()}

    @cached_property
    def tenants(self):
        missing = {each["clusterQueue"]: {"stopPolicy": "missing"} for each in self.admissions.values()}
        specs = {id: fact["spec"] for tag in ("cluster-queue", "cohort") for id, fact in self.facts[tag].items()}
        return plain.tenants_of(missing | specs)

    @cached_property
    def tree(self):
        return Tree(self.tenants)

    @cached_property
    def members(self):
        members = defaultdict(list)
        for pod in self.pods.values():
            members[self.workload_of(pod)].append(pod)
        return members

    @cached_property
    def occupants(self):
        occupants = []
        for id, pod in self.pods.items():
            if node := self.node_of(pod):
                victims = [self.pods.get(uid) for uid in self.placements.get(id, {}).get("waitsFor", ())]
                reserved = "node" not in pod and any(victim and self.node_of(victim) == node for victim in victims)
                occupants.append(
                    Occupant(id, node, pod["shape"], id in self.evictions and id not in self.overdue, reserved)
                )
        for id, admission in self.admissions.items():
            for grant, slots in (
                () if "evicted" in admission else zip(admission["grants"], admission.get("slots", ()), strict=False)
            ):
                taken = Counter(self.node_of(pod) for pod in self.members[id] if is_in(pod, grant))
                for node, count in (Counter(slots["nodes"]) - taken).items():
                    occupants += [
                        Occupant((id, grant["role"], node, i), node, slots["shape"], reserved=is_reservation(admission))
                        for i in range(count)
                    ]
        return occupants

    @cached_property
    def pending(self):
        """By id, those that could be started and are not backing off."""
        found = [
            PendingWorkload(pod["id"], pod["name"], (pod["shape"],))
            for pod in self.members[None]
            if self._wants_node(pod)
        ]
        for job in self.jobs.values():
            if not (job.get("held") or job.get("finished") or self._awaits_stranded_pod(job)):
                found.append(self._pending_job(job))
        for id, pods in self.members.items():
            living = sorted(filter(self._wants_node, pods), key=lambda pod: (pod["created"], pod["arrival"]))
            if id and id not in self.jobs and living:
                size = living[0].get("terms", {}).get("groupSize", 1)
                size -= sum(pod.get("phase") == "Succeeded" for pod in pods) % size if len(living) < size else 0
                if 0 < size <= len(living):
                    found.append(self._queued(id, living[0], [pod["shape"] for pod in living[:size]]))
        return {each.id: each for each in found if each and not self._is_kept_back(each.id)}

    def _is_kept_back(self, id):
        attempt = self.attempt(id)
        return attempt.get("notBefore") or ("denial" in attempt and not attempt["denial"].get("lifted"))

    def pending_in(self, queue):
        """In queue order. One whose pods would pass the whole of its ResourceQuota is not in that order."""
        _, hard = resource_quotas.limit(self) or ("", 0)
        ours = (each for each in self.pending.values() if each.queue == queue)
        return sorted(
            (each for each in ours if resource_quotas.fewest(self, each) <= hard and not is_never_covered(self, each)),
            key=lambda each: each.order_key,
        )

    def possible_heads(self, queue):
        """Of a StrictFIFO queue: its first, and the first that no ResourceQuota applies to if one may stop that one."""
        order = self.pending_in(queue)
        refusals = (each for each in self.facts["refusal"].values() if each.get("clusterQueue") == queue)
        refusals = list(refusals)
        if any(each.get("overBudget", {}).get("isLocal") and not each.get("lapsed") for each in refusals):
            # The first of each other namespace may pass a LocalQueue that its own budget stops.
            return list({each.shape["namespace"]: each for each in reversed(order)}.values())[::-1]
        if not any(each.get("resourceQuota") and not each.get("lapsed") for each in refusals):
            return order[:1]
        return list(
            {x.id: x for x in order[:1] + [x for x in order if not resource_quotas.fewest(self, x)][:1]}.values()
        )

    def _wants_node(self, pod):
        if "workload" in pod and pod["workload"] not in self.jobs:
            # Its operator's object has gone, and it is about to be deleted too.
            return False
        return not (
            is_over(pod) or self.node_of(pod) or pod.get("gated") or pod.get("held") or "unsupported" in pod["shape"]
        )

    def _awaits_stranded_pod(self, job):
        """With podReplacementPolicy: Failed, its controller would make too few pods."""
        stranded = (each for id, each in self.overdue.items() if each.get("stranded") and id in self.pods)
        return job.get("replacesLate") and any(each.get("workload") == job["id"] for each in stranded)

    def is_left_gated(self, id):
        """Whether this Job has no quota, and is left unsuspended only so that its pods can lose their gates."""
        return self.attempt(id).get("gated") and any(pod.get("gated") for pod in self.members.get(id, ()))

    def may_come_late(self, id, role):
        """Whether some of a pod set's pods may not come at once: it is late, or has run before and done some."""
        [pod_set] = (each for each in self.jobs[id]["operated"]["podSets"] if each["shape"]["role"] == role)
        return pod_set.get("late") or (pod_set.get("resumes") and self.attempt(id).get("ranSeconds"))

    def _pending_job(self, job):
        id, attempt = job["id"], self.attempt(job["id"])
        if "operated" in job:
            seen = [attempt["observed"], *attempt.get("alsoObserved", ())] if "observed" in attempt else []
            seen = {shape["role"]: shape for shape in seen}
            shapes = [seen.get(shape["role"], shape) for shape, count in pod_sets_of(job) for _ in range(count)]
            return self._queued(id, job, shapes) if job.get("suspended") or is_replica(job) else None
        shape = attempt["observed"] if attempt.get("observedFor") == job["shape"]["digest"] else job["shape"]
        if job.get("suspended"):
            return self._queued(id, job, [shape] * job["count"])
        if not (attempt.get("gated") and "stamp" in job) or self.is_left_gated(id):
            return None
        # Its pods exist, so they cannot become fewer or change their flavor.
        pool = job["stamp"]["grants"][0]["nodeLabels"]["pool"]
        selector = [*shape.get("nodeSelector", ()), {"key": "pool", "values": [pool]}]
        pinned = shape | {"nodeSelector": selector, "digest": f"{shape['digest']} in {pool}"}
        return self._queued(id, job | {"terms": job["terms"] | {"minCount": None}}, [pinned] * job["count"])

    def _queued(self, id, source, shapes):
        shape, named = source["shape"], source.get("terms", {}).get("priorityClass")
        local = self.facts["local-queue"].get(f"{shape['namespace']}/{shape.get('localQueue')}")
        value = self.facts["priority-class"].get(named, {}).get("value") if named else priority(shape)
        if (
            id in self.admissions
            or any(map(self.node_of, self.members.get(id, ())))
            or not (local and shapes)
            or value is None
        ):
            return None
        queue, since = local["spec"]["clusterQueue"], self.attempt(id).get("queuedAt", source["created"])
        order = self.policy(queue, "queueOrder") or {}
        key = {"SortKeys": len(shapes), "Ageing": since - 5 * value}.get(order.get("name"), -value)
        counts, first = Counter(each["role"] for each in shapes), {each["role"]: each for each in reversed(shapes)}
        return PendingWorkload(
            id,
            source["name"],
            tuple(first[role] for role in counts),
            tuple(counts.values()),
            source.get("terms", {}).get("minCount"),
            queue,
            value,
            since,
            self.attempt(id).get("preemptions", 0),
            (
                self._turn(queue, local["id"], shape.get("labels", {}) | source.get("labels", {})),
                not ((order or self.has_decayed_usage(queue)) and self.attempt(id).get("hadTurn")),
                key,
                since,
                source["arrival"],
            ),
        )
