"""Which other queues a workload could take any victim from, found without a look at each queue of a large tree.

The answer may have queues too many, but never too few. It allows for the best position that the workload could reach by
evicting on its own side.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Charged, Node, Queue, Trial, Usage


def owing(home: Queue, wanted: Usage) -> set[Node]:
    """The cohorts in which all that lies beside the workload's own side *owes* it this much.

    That is so if it fits in the unused nominal quota of that side, or of a part of that side.
    """
    cohorts: set[Node] = set()
    for ours, cohort in pairwise(home.path):
        if cohorts or ours.within_nominal(wanted):
            cohorts.add(cohort)
        wanted = {key: ours.pools[key].passed_up(value) for key, value in wanted.items()}
    return cohorts


def borrows_by_priority(queueing: Queueing, home: Queue) -> bool:
    """Whether borrowWithinCohort lets the queue evict in order to borrow. Fair sharing ignores that field."""
    return not queueing.fair_sharing and home.spec.preemption.borrow_within_cohort.policy != "Never"


def givers(
    queueing: Queueing, home: Queue, usage: Usage, own: Callable[[], Iterable[Charged]], *, is_owed: bool
) -> Collection[Queue]:
    """For a queue that reclaims. `own` gives what the workload could evict in `home`."""
    # One that is within its nominal quota of everything never has to give.
    borrowers = home.tree.borrowers()
    borrowers.pop(home, None)
    if is_owed or not borrowers or borrows_by_priority(queueing, home):
        return borrowers
    with Trial(home.tree, own()) as trial:
        if not queueing.fair_sharing:
            return borrowers if home.within_nominal(usage) else ()
        trial.add(home, usage)
        ours = [node.share().weighted for node in home.path[:-1]]
    found: dict[Queue, None] = {}
    for (side, cohort), share in zip(pairwise(home.path), ours, strict=True):
        # Victims within our side would lower its share.
        for other in cohort.children if found else list(home.tree.outranked(cohort, share)):
            found |= dict.fromkeys(_queues_among(other, borrowers) if other is not side else ())
    return found


def _queues_among(node: Node, queues: Collection[Queue]) -> Iterator[Queue]:
    return (each for each in node.walk() if isinstance(each, Queue) and each in queues)
