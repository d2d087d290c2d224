"""Whose turn it is among the ClusterQueues of one cohort tree, as in the flavor assigner's cycle."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from moorage.query.estimates.admitting import Admitter
from moorage.query.estimates.demands import Option
from moorage.query.estimates.future import Future
from moorage.query.estimates.lines import Line, Waiting
from moorage.quota.cohort_tree import Queue, Trial
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.preemption.base import may_preempt_for, preempts
from moorage.quota.strict_heads import Kept, kept_by
from moorage.quota.tenant_order import Head, TenantSorter

# The line whose current workload is to be tried, and the quota that blocked StrictFIFO heads keep from it.
Turn = tuple[Line, Waiting, Kept]
_EFFORT_OF_HEAD = 8


def turns(future: Future, admitter: Admitter, lines: list[Line]) -> Iterator[Turn]:
    """Before it asks for the next turn, the caller must move the line on."""
    for line in lines:
        line.rewind()
    if len(lines) == 1:
        while line.current:
            yield line, line.current, {}
        return
    state, queueing = future.present.empty.state, future.present.empty.settings.queueing
    sorter, by_queue = TenantSorter(state.policies, queueing, state.last_turn), {line.queue: line for line in lines}
    blocked: list[Head] = []
    while lines := [line for line in lines if line.current]:
        heads = []
        for line in lines:
            # A head with no plan takes no quota, so the next workload of its queue joins this round instead.
            while (waiting := line.current) and not (options := admitter.options(line, waiting)):
                if preempts(line.queue):
                    options = waiting.demand.smallest
                    break
                yield line, waiting, {}
                blocked += _keeping(future, line, waiting)
            if waiting:
                heads.append(_head(line, waiting, options[0]))
        future.nodes.effort += _EFFORT_OF_HEAD * len(heads)
        for turn in _round(sorter, heads, blocked, by_queue) if heads else ():
            yield turn
            blocked += _keeping(future, *turn[:2])


def _round(sorter: TenantSorter, heads: list[Head], blocked: list[Head], lines: dict[Queue, Line]) -> Iterator[Turn]:
    """Quota goes in the order of tenants. Those that get it then get nodes in the scorers' order."""
    kept: Kept = {}
    heap = []
    with Trial(heads[0].queue.tree) as trial:
        for index, head in enumerate(sorter.order(heads + blocked)):
            queue, workload, draft = head
            if (line := lines[queue]).current is None:
                kept = kept | {queue.name: kept_by(head)}
            elif queue.fits(draft.usage):
                trial.add(queue, draft.usage)
                heap.append((0, workload.node_order, line, kept))
            else:
                heap.append((1 + index, workload.node_order, line, kept))
    heapify(heap)
    while heap:
        rank, _, line, kept = heappop(heap)
        passed = line.passed
        assert line.current
        yield line, line.current, kept
        if line.current and line.passed > passed:
            # It did not start, so its queue has not had its turn.
            heappush(heap, (rank, line.current.workload.node_order, line, kept))


def _head(line: Line, waiting: Waiting, option: Option) -> Head:
    return Head(line.queue, waiting.workload, PlanDraft((), (), option.usage, line.queue.level(option.usage)))


def _keeping(future: Future, line: Line, tried: Waiting) -> list[Head]:
    """The workload, if it now blocks a StrictFIFO queue for want of quota that it could preempt for."""
    if not line.is_strict or line.current or line.heads[line.passed : line.passed + 1] != [tried]:
        return []
    option, queueing = tried.demand.options[0], future.present.empty.settings.queueing
    short = line.queue.short_of(option.usage)
    keeps = short and all(may_preempt_for(queueing, line.queue, key, option.usage[key]) for key in short)
    return [_head(line, tried, option)] if keeps else []
