"""Puts a PendingWorkload together from what its kind says it asks for, its queue, and its earlier attempts."""

from math import inf

from moorage.events.decisions import Attempt
from moorage.events.facts import LocalQueue, Pod
from moorage.events.shape import Shape, hash_of
from moorage.kinds.workload import Asked, PodSet, Workload
from moorage.model.meta import qualified
from moorage.model.selectors import flatten, matches
from moorage.model.topology import group_problem
from moorage.state.budgets.in_force import applied_to, in_milliseconds
from moorage.state.budgets.purse import why_never_covered
from moorage.state.facts import Facts
from moorage.state.limits import default_seconds, lasts, pod_lasts, runs_for, why_too_long
from moorage.state.pending.equivalence import class_keys, needs_node_key
from moorage.state.pending.resource_quotas import unit_use, units, why_never
from moorage.state.pending_workload import DefaultSortKey, NodeSortKey, PendingWorkload
from moorage.state.policy.guard import Policies, only

FIRST_ATTEMPT = Attempt(id="", number=0)


def unqueued_pod(pod: Pod, attempt: Attempt, since: int) -> PendingWorkload:
    shape, owner = pod.shape, pod.controller or pod.id
    order = NodeSortKey(-shape.priority, DefaultSortKey(-shape.priority, pod.created, pod.arrival, pod.id))
    pod_sets, backing_off = (PodSet(shape, 1, (pod.id,)),), bool(attempt.not_before)
    if not pod.terms.deadline_seconds:
        return PendingWorkload(
            pod.id, pod.name, shape.key, shape.key, pod_sets, order, owner, attempt.number, backing_off, since
        )
    # It may use reserved room that a pod of the same shape may not.
    key = hash_of((shape.key, most := pod_lasts(pod)))
    return PendingWorkload(
        pod.id, pod.name, key, key, pod_sets, order, owner, attempt.number, backing_off, since, lasts=most
    )


def assemble(facts: Facts, policies: Policies, workload: Workload, asked: Asked) -> PendingWorkload:
    id, (item, pod_sets, problem) = workload.id, asked
    attempt, shape, priority = facts.attempts.get(id, FIRST_ATTEMPT), pod_sets[0].shape, facts.queue_priority(item)
    local = facts.local_queues.get(qualified(shape.namespace, shape.local_queue))
    if priority is None:
        problem = problem or f"WorkloadPriorityClass {item.terms.priority_class} does not exist"
    problem = (
        item.shape.unsupported or shape.unsupported or problem or (_shut_out(facts, local, shape) if local else "")
    )
    problem = problem or _topology_problem(workload, pod_sets)
    # Only a controller can be told to make fewer pods.
    min_count = item.terms.min_count if workload.controller and item.terms.min_count < pod_sets[0].size else 0
    # A ResourceQuota has already counted the pods that exist.
    quotas = facts.namespace_quotas.members(shape.namespace) if workload.kind.is_suspended(workload) else {}
    use = unit_use(quotas.values(), pod_sets) if quotas else {}
    if quotas and not problem:
        problem = why_never(quotas, pod_sets, use, units(pod_sets, min_count or pod_sets[0].size))
    if attempt.denial and not (attempt.denial.lifted or problem):
        problem = attempt.denial.message
    queue, labels = local.spec.cluster_queue if local else "", workload.kind.labels(item)
    cluster_queue, chosen = facts.cluster_queues.get(queue), policies.chosen.get(queue)
    problem, default = problem or why_too_long(cluster_queue, item.terms), default_seconds(cluster_queue, item.terms)
    budgets, length = applied_to(facts, queue, local.id) if local and cluster_queue else (), inf
    if budgets and cluster_queue:
        length = in_milliseconds(runs_for(workload, default, attempt.ran_seconds))
        problem = problem or why_never_covered(facts, cluster_queue.spec, budgets, length, pod_sets, min_count)
    read = sorted(only({**shape.labels, **labels}, chosen.label_keys).items()) if chosen else []
    terms = queue, priority, min_count, attempt.timed_out, attempt.preemptions, problem, read
    limited = sorted((*key, value, quotas[key[0]].hard[key[1]]) for key, value in use.items())
    pods = [workload.pods[uid].shape for pod_set in pod_sets for uid in pod_set.pods]
    most = lasts(facts, workload, default)
    # Nobody else gets the answer of a workload that has a reservation, or has given one up.
    alone = (id, attempt.rests_until) if id in facts.reservations or attempt.rests_until else ()
    by_quota = not needs_node_key(cluster_queue, attempt.preemptions)
    is_strict = cluster_queue and cluster_queue.spec.queueing_strategy == "StrictFIFO"
    asked_with: object = (terms, limited, alone) if use or alone else terms
    asked_with = (asked_with, budgets, str(length)) if budgets else asked_with
    lane = budgets[0].queue if budgets and budgets[0].is_local else shape.namespace if use else ""
    class_key, node_key, full_key = class_keys(
        facts, pod_sets, pods, asked_with, most if facts.backfill_queues else inf, by_quota=by_quota and not alone
    )
    queued_at = item.created if attempt.queued_at is None else attempt.queued_at
    return PendingWorkload(
        id=id,
        name=workload.kind.name_of(item),
        class_key=class_key,
        full_key=full_key,
        pod_sets=pod_sets,
        node_order=NodeSortKey(-shape.priority, DefaultSortKey(-(priority or 0), queued_at, item.arrival, id)),
        owner=id,
        attempt=attempt.number,
        backing_off=bool(attempt.not_before),
        node_key=node_key,
        cluster_queue=queue,
        min_count=min_count,
        timed_out=attempt.timed_out,
        problem=problem,
        preemptions=attempt.preemptions,
        own_labels=labels,
        pod_use=use,
        lane=lane if is_strict else None,
        max_seconds=item.terms.max_seconds or default,
        lasts=most,
        default_seconds=default,
        gave_way=attempt.gave_way,
        rests_until=attempt.rests_until,
        budgets=budgets,
        runs_for=length,
    )


def _topology_problem(workload: Workload, pod_sets: tuple[PodSet, ...]) -> str:
    if not any(each.shape.topology for each in pod_sets):
        return ""
    if not workload.kind.takes_slots(workload):
        return "Moorage does not support topology for pods that another scheduler binds (spec.schedulerName)"
    return group_problem([(each.shape.topology, each.size) for each in pod_sets])


def _shut_out(facts: Facts, local: LocalQueue, shape: Shape) -> str:
    """These reasons hold for only some of a ClusterQueue's workloads, which must not block the others."""
    if local.spec.stop_policy != "None":
        return f"LocalQueue {local.id} is stopped"
    queue, namespace = facts.cluster_queues.get(local.spec.cluster_queue), facts.namespaces.get(shape.namespace)
    if queue and not (namespace and matches(flatten(queue.spec.namespace_selector), namespace.labels)):
        return f"the namespaceSelector of ClusterQueue {queue.id} does not match namespace {shape.namespace}"
    return ""
