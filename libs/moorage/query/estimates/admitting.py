"""Whether one workload starts at some moment of a playout: on which flavors, with how many pods, and at whose cost."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from moorage.query.estimates.backlogs import Backlog, Waiting
from moorage.query.estimates.demands import Option
from moorage.query.estimates.future import Future
from moorage.query.estimates.nodes import Found
from moorage.query.estimates.reservations import Reservations, Reserved
from moorage.query.estimates.runs import Run
from moorage.quota.cohort_tree import Trial
from moorage.quota.preemption.base import PreemptionRules, preempts
from moorage.quota.strict_heads import Kept

_EFFORT_OF_RULES = 30


class Start(NamedTuple):
    option: Option
    found: Found
    # They have been removed from the Future already.
    victims: list[Run]


class Admitter:
    def __init__(self, future: Future, reservations: Reservations) -> None:
        self._future = future
        self._reservations = reservations
        # The pods in no queue that hold room now, lowest priority first. Any work may evict them by pod priority.
        pods = (run for run in future.runs.values() if not (run.charged or run.stays))
        self._pods = sorted(pods, key=lambda run: run.loads[0].shape.priority)

    def options(self, backlog: Backlog, waiting: Waiting) -> list[Option]:
        """Those that fit in free quota with as few pods as it can start with, the preferred first."""
        queue = backlog.queue
        fitting = [each for each in waiting.demand.smallest if queue.fits(each.usage)]
        if len(fitting) > 1 and queue.spec.flavor_fungibility.when_can_borrow == "TryNextFlavor":
            fitting.sort(key=lambda each: queue.level(each.usage))
        return fitting

    def in_free_room(self, backlog: Backlog, waiting: Waiting, options: list[Option], kept: Kept) -> Start | None:
        best = None
        for option in filter(self._future.nodes.may_fit, options):
            binding = self._reservations.binding(backlog, waiting.workload, option)
            if found := self._fit(backlog, waiting, option, binding, kept):
                if not waiting.workload.min_count:
                    return Start(option, found, [])
                start = self._grown(backlog, waiting, Start(option, found, []), binding, kept)
                best = start if best is None or start.option.grants[0].count > best.option.grants[0].count else best
        return best

    def by_preempting(self, backlog: Backlog, waiting: Waiting, kept: Kept) -> Start | None:
        queue, shape = backlog.queue, waiting.workload.shape
        evicts_pods = shape.preempts and self._pods and self._pods[0].loads[0].shape.priority < shape.priority
        if not (evicts_pods or preempts(queue)):
            return None
        for option, victims, rules in self._with_victims(backlog, waiting):
            if start := self._evicting(backlog, waiting, option, victims, self._for_room(rules), kept):
                return start
        return None

    def can_get_quota(self, backlog: Backlog, waiting: Waiting) -> bool:
        """With victims if need be, and whatever room the nodes have."""
        return any(self._with_victims(backlog, waiting))

    def _with_victims(self, backlog: Backlog, waiting: Waiting) -> Iterator[tuple[Option, list[Run], PreemptionRules]]:
        """Each option that can get its quota, with the victims that it needs for that."""
        future, queue = self._future, backlog.queue
        future.victim_orders.sync(future.now)
        for option in waiting.demand.smallest:
            rules = future.rules(queue, waiting.workload, option.usage)
            future.nodes.effort += _EFFORT_OF_RULES
            has_quota = queue.fits(option.usage)
            for_quota = [] if has_quota else rules.kueue_victims() if rules.may_preempt_for_quota() else None
            if for_quota is not None:
                yield option, [future.runs[each.id] for each in for_quota], rules

    def _evicting(
        self, backlog: Backlog, waiting: Waiting, option: Option, victims: list[Run], more: Iterator[Run], kept: Kept
    ) -> Start | None:
        future, binding = self._future, self._reservations.binding(backlog, waiting.workload, option)

        def fit() -> Found | None:
            found = self._fit(backlog, waiting, option, binding, kept)
            # Nobody is evicted for nodes that an autoscaler may never provide.
            return found if found and found[0] else None

        for run in victims:
            future.remove(run)
        found = fit() if victims else None
        while not found and (victim := next(more, None)):
            future.remove(victim)
            victims.append(victim)
            found = fit()
        for run in victims[::-1]:
            future.add(run)
            if not found:
                continue
            if without := fit():
                found = without
                victims.remove(run)
            else:
                future.remove(run)
        return Start(option, found, victims) if found else None

    def _for_room(self, rules: PreemptionRules) -> Iterator[Run]:
        """The further victims that policy allows, each judged once those before it have been removed."""
        runs, shape = self._future.runs, rules.workload.shape
        for each in list(rules.candidates()) if preempts(rules.home) else ():
            if each.queue == rules.home.name or rules.may_go_next(each, rules.position(), each.usage):
                yield runs[each.id]
        lower = takewhile(lambda run: shape.preempts and run.loads[0].shape.priority < shape.priority, self._pods)
        yield from (run for run in lower if runs.get(run.id) is run)

    def _fit(
        self, backlog: Backlog, waiting: Waiting, option: Option, binding: list[Reserved], kept: Kept
    ) -> Found | None:
        queue = backlog.queue
        if not self._future.is_covered(waiting.workload, option):
            return None
        if kept:
            with Trial(queue.tree) as trial:
                for name, usage in kept.items():
                    trial.add(queue.tree.queues[name], usage)
                if not queue.fits(option.usage):
                    return None
        elif not queue.fits(option.usage):
            return None
        spare = self._reservations.spare_beside(queue, waiting.workload.id, option.usage, binding) if binding else {}
        holders = (each.run for each in binding)
        return None if spare is None else self._future.nodes.find(waiting.demand, option, spare, holders)

    def _grown(self, backlog: Backlog, waiting: Waiting, least: Start, binding: list[Reserved], kept: Kept) -> Start:
        """A Job that can shrink gets as many pods as fit."""
        counts, starts = range(waiting.workload.pod_sets[0].size, waiting.workload.min_count, -1), {}

        def fits(count: int) -> bool:
            option = waiting.demand.resized(least.option, count)
            if found := self._fit(backlog, waiting, option, binding, kept):
                starts[count] = Start(option, found, [])
            return bool(found)

        index = bisect_left(counts, True, key=fits)
        return starts[counts[index]] if index < len(counts) else least
