"""Whether a pending workload could start, in free room or by evicting others. The oracle tries every way."""

from collections import Counter
from itertools import product

from tests.faults.checks import resource_quotas
from tests.faults.checks.limits import may_be_stopped
from tests.faults.checks.nodes import has_node
from tests.faults.checks.view import usage
from tests.oracle.quota import charged
from tests.oracle.search import Search, plans


def could_start(view, workload):
    """Without evicting anybody, counting on anybody's departure, or using reserved room."""
    return all(_could_start(each, workload) for each in dict.fromkeys([view, view.beside_reservations(workload.id)]))


def _could_start(view, workload):
    if not workload.queue:
        return has_node(view, view.occupants, workload.shape)
    if not has_turn(view, workload):
        return False
    cluster, pending = view.cluster(), workload.plain()
    fitting = [plan for plan in plans_with_quota(view, workload) if Search(cluster, pending, plan).has_nodes(())]
    return _one_is_not_kept(view, workload, fitting)


def could_preempt(view, workload):
    """For a queued workload, with any victims that policy allows."""
    return all(_could_preempt(each, workload) for each in dict.fromkeys([view, view.beside_reservations(workload.id)]))


def _could_preempt(view, workload):
    if not has_turn(view, workload):
        return False
    cluster, pending = view.cluster(), workload.plain()
    offered = (plan for plan in plans(cluster, pending) if resource_quotas.has_room(view, workload, plan.counts[0]))
    possible = [plan for plan in offered if Search(cluster, pending, plan).must_start()]
    return _one_is_not_kept(view, workload, possible)


def has_turn(view, workload):
    queue = workload.queue
    blocked = view.is_strict(queue) and workload.id != _sure_head(view, queue)
    return not (
        blocked or may_be_stopped(view, workload) or view.is_filtered_out(workload.id, queue)
    ) and view.is_active(queue)


def _sure_head(view, queue):
    """Its id, or None if the log has yet to show whether a ResourceQuota stops the first workload."""
    heads = view.possible_heads(queue)
    refusals = (each for each in view.facts["refusal"].values() if each.get("clusterQueue") == queue)
    if any("overBudget" in each and "could never fit" in each["message"] for each in refusals):
        # A flavor that could never hold a workload is not tested against budgets. So even if no budget could cover it,
        # it may block its queue, as any head that can never fit does.
        return None
    if len(heads) < 2:
        return next((each.id for each in heads), None)
    if may_be_stopped(view, heads[0]):
        return None
    stopped = "ResourceQuota" in view.jobs.get(heads[0].id, {}).get("waiting", "")
    return heads[1].id if stopped and resource_quotas.fewest(view, heads[0]) > resource_quotas.room(view) else None


def plans_with_quota(view, workload):
    pending, used = workload.plain(), usage(view.admissions.values())
    offered = (x for x in plans(view.cluster(), pending) if resource_quotas.has_room(view, workload, x.counts[0]))
    return [plan for plan in offered if not view.tree.short(workload.queue, plan.usage(pending.shapes), used)]


def awaited_plans(view, head):
    """The plans of which a StrictFIFO head may be waiting for one, and so keeping its quota from other queues."""
    pending = head.plain()
    if view.tenants[head.queue].reclaim == "Any" or not view.is_active(head.queue):
        return []
    searches = {index: Search(view.cluster(), pending, p) for index, p in enumerate(plans(view.cluster(), pending))}
    eligible = [each for each in searches.values() if each.suits_its_flavors()]
    if not all(each.policy.short for each in eligible):
        return []
    return [each.plan for each in eligible if each.plan.counts == pending.counts and each.policy.may_preempt()]


def strict_heads(view, queue):
    """Those of the other queues in its cohort tree."""
    others = (name for name in view.facts["cluster-queue"] if name != queue and view.tree.branches(name, queue))
    return [head for name in others if view.is_strict(name) for head in view.possible_heads(name)]


def _one_is_not_kept(view, workload, possible):
    """Whichever plans the StrictFIFO heads wait for, one of these does without the quota that they keep."""
    if not possible:
        return False
    choices = [
        [charged(head.queue, plan.usage(head.plain().shapes)) for plan in awaited_plans(view, head)] or [Counter()]
        for head in strict_heads(view, workload.queue)
    ]
    used, asked = usage(view.admissions.values()), [plan.usage(workload.plain().shapes) for plan in possible]

    def is_clear(amounts, kept):
        return view.tree.short(workload.queue, amounts, used + kept).isdisjoint(key for _, key in kept)

    return all(any(is_clear(amounts, sum(kept, Counter())) for amounts in asked) for kept in product(*choices))
