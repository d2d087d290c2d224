"""When quota that is being freed can be used.

A reservation is given if its quota fits once all the work that is being evicted has left. It starts as soon as it fits
beside the work that has started. So each reservation names only the few evictions that it needs, however many are
under way, and the binder names others later if those turn out not to be enough.
"""

from collections.abc import Collection
from itertools import islice

from moorage.quota.cohort_tree import Charged, Queue, Trial, Usage
from moorage.quota.preemption.base import fill_back


def evictions_awaited(queue: Queue, usage: Usage, victims: Collection[Charged]) -> list[Charged]:
    """The workloads, already being evicted, that a new plan must wait for beside its own `victims`."""
    if not queue.tree.evicting or queue.fits(usage):
        return []
    if (needed := in_the_way(queue, usage, victims)) or victims:
        return needed
    # The quota is free for now, but is promised to reservations until some of their victims have left.
    short = queue.short_of(usage)
    return list(islice((each for each in queue.tree.evicting.values() if not each.usage.keys().isdisjoint(short)), 1))


def in_the_way(queue: Queue, usage: Usage, victims: Collection[Charged] = ()) -> list[Charged]:
    """Enough of the workloads that are being evicted for `usage` to fit beside those that have started.

    If that cannot be, because quota has been lowered, it is all those that use what is short.
    """
    tree = queue.tree
    # A victim that is itself a reservation has been taken out by `in_use` already.
    gone = {each.id: each for each in victims if each.id in tree.evicting or not each.reserved}
    with tree.in_use(), Trial(tree, gone.values()), Trial(tree) as trial:
        short = queue.short_of(usage)
        for each in tree.evicting.values():
            if not short:
                break
            if each.id not in gone and not each.usage.keys().isdisjoint(short):
                trial.remove(each)
                short = queue.short_of(usage)
        return fill_back(trial, lambda: queue.fits(usage))
