"""Work that would have fitted never loses to work behind it, and a StrictFIFO head blocks its queue.

Advice takes time, so a loser must have been ahead, and have fitted, ever since the winner was judged.
"""

from tests.faults.checks.commits import new_admissions, new_placements
from tests.faults.checks.nodes import could_start, flavors_with_quota, is_strict
from tests.faults.checks.view import priority, usage
from tests.faults.checks.violation import require


def check(commit, log, asked):
    before, after = commit.before, commit.after
    ids = (*new_admissions(commit), *new_placements(commit))
    winners = [before.pending[id] for id in dict.fromkeys(ids) if id in before.pending]
    for loser in [each for id, each in before.pending.items() if id in after.pending] if winners else ():
        for winner in winners:
            if winner.queue and winner.queue == loser.queue and is_strict(before, winner.queue):
                require(
                    winner.order_key < loser.order_key,
                    "order",
                    f"{winner.name} passes {loser.name} in a StrictFIFO queue",
                )
        behind = [winner for winner in winners if _goes_before(before, loser, winner, after)]
        if not behind or could_start(after, loser) or not could_start(before, loser):
            continue
        guilty = []
        for winner in behind:
            topic = "requests" if winner.queue else "proposals"
            since = asked.get((topic, winner.id, before.attempt(winner.id)["number"]), 0)
            if all(_was_wronged(view, loser, winner, after) for view in log.views(since, commit.read)):
                guilty.append(winner)
        rightly = not could_start(after.without(each.id for each in guilty), loser)
        require(rightly, "order", f"{loser.name} would have fitted but for {', '.join(w.name for w in guilty)}")


def _was_wronged(view, loser, winner, outcome):
    same = view.pending.get(loser.id) == loser
    return same and _goes_before(view, loser, winner, outcome) and could_start(view, loser)


def _goes_before(view, loser, winner, outcome):
    quotas = view.quotas
    first = not loser.queue or view.pending_in(loser.queue)[0].id == loser.id
    if not (loser.queue and winner.queue and quotas.root(loser.queue) == quotas.root(winner.queue)):
        # The two orders can form a circle: the loser may be behind a fellow tenant that is behind the winner.
        fellows = (w for w in view.pending.values() if loser.queue and quotas.root(w.queue) == quotas.root(loser.queue))
        return first and all(priority(each.shape) > priority(winner.shape) for each in (loser, *fellows))
    # In a cohort tree quota decides: queue order within a queue, and otherwise work that need not borrow is first.
    if flavors_with_quota(outcome, loser, surely=False):
        return False
    if loser.queue == winner.queue:
        return loser.order_key < winner.order_key
    classic = not any(cohort["spec"].get("policies") for cohort in view.facts["cohort"].values())
    return classic and first and not any(_would_borrow(view, loser)) and all(_would_borrow(view, winner))


def _would_borrow(view, workload):
    used, amount = usage(view.admissions.values()), workload.count * workload.shape["charge"]["cpu"]
    for flavor in view.quotas.flavors(workload.queue):
        yield used[workload.queue, flavor] + amount > view.quotas.nominal(workload.queue, flavor)
