"""Work that would have fitted never loses to work behind it, and a StrictFIFO head blocks its queue.

Advice takes time, so a loser must have been ahead, and have fitted, ever since the winner was judged.
"""

from tests.faults.checks import resource_quotas
from tests.faults.checks.commits import new_admissions, new_placements
from tests.faults.checks.starts import awaited_plans, could_start, has_turn, plans_with_quota, strict_heads
from tests.faults.checks.view import amounts_of, is_reservation, priority, usage
from tests.faults.checks.violation import require
from tests.oracle.quota import charged
from tests.oracle.search import Search, plans


def check(commit, history, has_had_turn):
    """Yields a name for each admission that had to leave a StrictFIFO head its quota.

    `has_had_turn` says whether a pending workload has been sent on to a scorer with its plans.
    """
    before, after = commit.before, commit.after
    ids = (*new_admissions(commit), *new_placements(commit))
    winners = [before.pending[id] for id in dict.fromkeys(ids) if id in before.pending]
    for winner in (each for each in winners if each.queue):
        yield from _check_kept_quota(commit, winner, history)
    for loser in [each for id, each in before.pending.items() if id in after.pending] if winners else ():
        for winner in winners:
            if winner.queue and winner.queue == loser.queue and before.is_strict(winner.queue):
                is_head = winner in before.possible_heads(winner.queue) or loser not in before.pending_in(loser.queue)
                require(
                    winner.order_key < loser.order_key or is_head,
                    "order",
                    f"{winner.name} passes {loser.name} in a StrictFIFO queue",
                )
        behind = [winner for winner in winners if _goes_before(before, loser, winner, after, has_had_turn)]
        if not behind or could_start(after, loser) or not could_start(before, loser):
            continue
        guilty = [w for w in behind if all(_was_wronged(view, loser, w, after, has_had_turn) for view in history(w))]
        rightly = not could_start(after.without(each.id for each in guilty), loser)
        require(rightly, "order", f"{loser.name} would have fitted but for {', '.join(w.name for w in guilty)}")


def _check_kept_quota(commit, winner, history):
    """Work that borrows leaves a blocked StrictFIFO head the nominal quota that it waits for."""
    admission = commit.after.admissions[winner.id]
    for head in () if is_reservation(admission) else strict_heads(commit.before, winner.queue):

        def takes_it(view, head=head):
            used, kept = usage(view.admissions.values()), _surely_kept(view, head, winner)
            return kept and all(view.tree.short(winner.queue, amounts_of(admission), used + each) for each in kept)

        if _surely_kept(commit.before, head, winner):
            robbed = all(map(takes_it, commit.moments(winner.id, ()))) and all(map(takes_it, history(winner)))
            require(not robbed, "order", f"{winner.name} takes the quota that {head.name} keeps")
            yield "admission beside a StrictFIFO head's kept quota"


def _surely_kept(view, head, winner):
    """The usage of each plan that the head may be waiting for, if it goes before the winner whichever that is."""
    # A head that a ResourceQuota stops keeps nothing.
    if winner.queue not in view.tenants or resource_quotas.fewest(view, head):
        return []
    if not (head in strict_heads(view, winner.queue) and has_turn(view, head) and _is_classic(view)):
        return []
    cluster, pending, used = view.cluster(evicted_gone=True), head.plain(), usage(view.admissions.values())
    searches = (Search(cluster, pending, plan) for plan in plans(cluster, pending))
    if not all(_would_borrow(view, winner)) or any(each.policy.has_quota(each.policy.candidates) for each in searches):
        return []
    kept = [charged(head.queue, plan.usage(pending.shapes)) for plan in awaited_plans(view, head)]
    borrows = any(view.tree.is_over(head.queue, [key for _, key in each], used + each) for each in kept)
    return [] if borrows else kept


def _was_wronged(view, loser, winner, outcome, has_had_turn):
    same = view.pending.get(loser.id) == loser
    return same and _goes_before(view, loser, winner, outcome, has_had_turn) and could_start(view, loser)


def _goes_before(view, loser, winner, outcome, has_had_turn):
    first = not loser.queue or loser in view.pending_in(loser.queue)[:1]
    if not _share_quota(view, loser, winner):
        # Nodes go by pod priority. The loser's may be no help to it while it waits for the answer to a fellow tenant,
        # which had its turn for quota first: that fellow may be waiting for the winner, and one of the three must give.
        fellows = (w for w in view.pending.values() if _share_quota(view, loser, w) and has_had_turn(view, w))
        return first and all(priority(each.shape) > priority(winner.shape) for each in (loser, *fellows))
    # In a cohort tree quota decides: queue order within a queue, and otherwise work that need not borrow is first.
    if plans_with_quota(outcome, loser):
        return False
    if loser.queue == winner.queue:
        return loser.order_key < winner.order_key
    return _is_classic(view) and first and not any(_would_borrow(view, loser)) and all(_would_borrow(view, winner))


def _share_quota(view, one, other):
    return one.queue in view.tenants and other.queue in view.tenants and view.tree.branches(one.queue, other.queue)


def _is_classic(view):
    return not (view.strategies or any(cohort["spec"].get("policies") for cohort in view.facts["cohort"].values()))


def _would_borrow(view, workload):
    """For each of its plans with all its pods."""
    pending, used = workload.plain(), usage(view.admissions.values())
    for plan in plans(view.cluster(), pending):
        if plan.counts == pending.counts:
            amounts = plan.usage(pending.shapes)
            yield view.tree.is_over(workload.queue, amounts, used + charged(workload.queue, amounts))
