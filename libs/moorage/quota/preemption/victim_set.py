"""Queue policy as a test on a set of victims, and a complete search for the victims that quota still needs.

Victims in the preemptor's own queue are allowed one by one. Victims in other queues are allowed if there is some order
of evicting them in which each passes `PreemptionRules.may_go_next`. Evictions only lower usage, so that order can be
found backwards: put back any victim that could have gone last, and repeat until all are back.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import count, islice
from typing import Any, Self

from moorage.quota.cohort_tree import Charged, Key, Trial
from moorage.quota.preemption.base import PreemptionRules
from moorage.quota.preemption.shortage import Shortage
from moorage.quota.steps import Steps


def likeness(victim: Charged) -> Hashable:
    """The same for victims that the rules between queues cannot tell apart."""
    return victim.queue, victim.priority, *victim.usage.items()


def permits(rules: PreemptionRules, victims: Collection[Charged]) -> bool:
    """Whether policy allows all these victims to be evicted together."""
    with VictimSet(rules, victims) as chosen:
        return all(map(rules.is_candidate, victims)) and chosen.permitted()


class VictimSet:
    """Victims that are taken out of the cohort tree until the end of a `with`.

    A victim that blocks a node may be evicted for anything that it holds and its queue borrows. With `for_quota`, only
    the contested resources count, as in Kueue.
    """

    def __init__(
        self,
        rules: PreemptionRules,
        victims: Iterable[Charged] = (),
        *,
        for_quota: bool = False,
        shortage: Shortage | None = None,
    ) -> None:
        self.rules = rules
        # What the victims must also free of the ResourceQuotas of the preemptor's namespace.
        self.shortage = shortage
        # What `try_add` takes the preemptor's position to be. `permitted` uses the real one.
        self.position = rules.position() if rules.borrowers else None
        self._for_quota = for_quota
        self._trial = Trial(rules.home.tree)
        self.victims = self._trial.gone
        # The victims in other queues, as one example and a count of each likeness.
        self._examples: dict[Hashable, Charged] = {}
        self._counts = Counter[Hashable]()
        self._could_go: dict[Hashable, bool] = {}
        for victim in victims:
            self.add(victim)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._trial.__exit__()

    def add(self, victim: Charged) -> None:
        self._trial.remove(victim)
        if self.shortage:
            self.shortage.count(victim.id, 1)
        if victim.queue != self.rules.home.name:
            self._examples[key := likeness(victim)] = victim
            self._counts[key] += 1

    def discard(self, victim: Charged) -> None:
        self._trial.restore(victim)
        if self.shortage:
            self.shortage.count(victim.id, -1)
        if victim.queue != self.rules.home.name:
            self._counts[key := likeness(victim)] -= 1
            if not self._counts[key]:
                del self._counts[key], self._examples[key]

    def truncate(self, size: int) -> None:
        """Discards the latest victims until `size` are left."""
        while len(self.victims) > size:
            self.discard(next(reversed(self.victims.values())))

    def try_add(self, victim: Charged) -> bool:
        """Adds a candidate, unless policy could then not allow the set."""
        goes_last = victim.queue == self.rules.home.name or self._may_go_next(victim, self.position)
        self.add(victim)
        if goes_last or self._has_order(self.position):
            return True
        self.discard(victim)
        return False

    def could_go(self, victim: Charged) -> bool:
        """Whether the workload could be in any set of victims at all."""
        if not self.rules.is_candidate(victim):
            return False
        if victim.queue == self.rules.home.name:
            return True
        if (key := likeness(victim)) not in self._could_go:
            with Trial(self.rules.home.tree) as trial:
                for other, number in self._counts.items():
                    self._put_back(trial, self._examples[other], number)
                self._could_go[key] = self._may_go_next(victim, self.position)
        return self._could_go[key]

    def hope_for_best(self) -> bool:
        """Takes the position to be the best that evicting on the preemptor's own side could make it.

        Returns whether that is any better. Call it with no victims in the set.
        """
        rules, before = self.rules, self.position
        if rules.borrowers:
            # The share of our side of a higher cohort also falls when a queue beside ours loses work.
            with Trial(rules.home.tree, rules.candidates_below(rules.home.path[-2])):
                self.position = rules.position()
            self._could_go.clear()
        return bool(self.position != before)

    def permitted(self) -> bool:
        return not self._counts or self._has_order(self.rules.position())

    def has_quota(self) -> bool:
        return self.rules.home.fits(self.rules.usage) and (self.shortage is None or self.shortage.is_met)

    def suffices(self) -> bool:
        return self.has_quota() and self.permitted()

    def pared(self) -> list[Charged]:
        """Puts back every victim without which the set still `suffices`, and returns the others."""
        spared = True
        # Once a victim in another queue is spared, one that only improved the preemptor's position may be needless too.
        while spared:
            before = len(self.victims)
            for victim in reversed(list(self.victims.values())):
                self.discard(victim)
                if not self.suffices():
                    self.add(victim)
            spared = len(self.victims) < before
        return list(self.victims.values())

    def completions(self, steps: Steps) -> Iterator[None]:
        """Yields once for each way of adding victims so that the set `suffices`, with those victims added."""
        before, shortage = len(self.victims), self.shortage
        # Only work in the preemptor's own namespace frees its ResourceQuotas, so that is taken first.
        for victim in self.rules.candidates() if shortage and shortage.short and not shortage.is_met else ():
            if (
                shortage
                and victim.id not in self.victims
                and shortage.is_eased_by(victim.id)
                and self.try_add(victim)
                and shortage.is_met
            ):
                break
        if shortage is None or shortage.is_met:
            yield from self._completions(steps)
        self.truncate(before)

    def _completions(self, steps: Steps) -> Iterator[None]:
        """Adds the victims that the cohort tree's quota needs.

        Candidates are taken in victim order, so the first way is much as Kueue's. Once a candidate has been left out,
        so are all later ones like it, since they would only give the same result again.
        """
        pool = _Pool(each for each in self.rules.candidates() if each.id not in self.victims)
        added: list[tuple[int, frozenset[Hashable]]] = []
        start, left_out, hopeful = 0, frozenset[Hashable](), True
        while True:
            if hopeful and self.suffices():
                yield
            elif hopeful and (index := self._add_next(pool, start, left_out, steps)) is not None:
                added.append((index, left_out))
                start = index + 1
                continue
            if not added:
                return
            index, left_out = added.pop()
            self.discard(pool.seen[index])
            start, left_out = index + 1, left_out | {likeness(pool.seen[index])}
            hopeful = self._could_fit((each for _, each in pool.after(start) if likeness(each) not in left_out), steps)

    def _add_next(self, pool: "_Pool", start: int, left_out: frozenset[Hashable], steps: Steps) -> int | None:
        home, usage = self.rules.home, self.rules.usage
        short, permitted = home.short_of(usage), self.permitted()
        refused = set(left_out)
        for index, victim in pool.after(start):
            steps.spend(0.05)
            # A victim helps by freeing quota that is short, or else by improving the preemptor's position.
            helps = not victim.usage.keys().isdisjoint(short) or (not permitted and self._is_on_our_side(victim))
            if helps and (key := likeness(victim)) not in refused:
                steps.spend()
                if self.try_add(victim):
                    return index
                refused.add(key)
        return None

    def _is_on_our_side(self, victim: Charged) -> bool:
        home = self.rules.home
        return home.path[-2] in home.tree.queues[victim.queue].path

    def _could_fit(self, candidates: Iterable[Charged], steps: Steps) -> bool:
        home = self.rules.home
        with Trial(home.tree) as trial:
            for victim in candidates:
                steps.spend(0.2)
                if home.fits(self.rules.usage):
                    break
                trial.remove(victim)
            return home.fits(self.rules.usage)

    def _has_order(self, position: Any) -> bool:
        left = list(self._counts)
        with Trial(self.rules.home.tree) as trial:
            while left:
                stuck = []
                for key in left:
                    victim = self._examples[key]
                    self._put_back(trial, victim, 1)
                    # If one could go last, the others like it could go just before, since usage was higher then.
                    if self._may_go_next(victim, position):
                        self._put_back(trial, victim, self._counts[key] - 1)
                    else:
                        self._put_back(trial, victim, -1)
                        stuck.append(key)
                if len(stuck) == len(left):
                    return False
                left = stuck
        return True

    def _may_go_next(self, victim: Charged, position: Any) -> bool:
        keys: list[Key] = self.rules.contested if self.rules.uses_contested(victim) else []
        return self.rules.may_go_next(victim, position, keys if self._for_quota else [*keys, *victim.usage])

    def _put_back(self, trial: Trial, victim: Charged, number: int) -> None:
        trial.add(self.rules.home.tree.queues[victim.queue], victim.usage, number)


class _Pool:
    """A list of candidates that is read only as far as it is needed, since a queue may have tens of thousands."""

    def __init__(self, candidates: Iterator[Charged]) -> None:
        self.seen: list[Charged] = []
        self._unseen = candidates

    def after(self, start: int) -> Iterator[tuple[int, Charged]]:
        for index in count(start):
            if index == len(self.seen):
                self.seen += islice(self._unseen, 1)
            if index == len(self.seen):
                return
            yield index, self.seen[index]
