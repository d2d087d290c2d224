"""Priority preemption for one pod: chooses a node, and the pods to evict from it, as kube-scheduler does.

A *trial* works out the victims on one node, by taking pods off it in memory and putting them back. Trials are slow, so
their outcomes are shared between pods through the PreemptionCache.
"""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import dropwhile
from math import inf

from moorage.events.decisions import Help
from moorage.events.facts import DisruptionBudget, Pod
from moorage.events.shape import Shape
from moorage.model.selectors import Selector
from moorage.placement.diagnosis import Diagnosis, summary
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.placement.preemption_cache import Candidate, Outcome, Outranked
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster
from moorage.state.occupancy import Occupant, workload_of_slot

_HOPELESS = "Preemption is not helpful for scheduling"
_NO_VICTIMS = "No preemption victims found for incoming pod"


class Preemption:
    """The search for victims for one pod that fits nowhere.

    The room of pods that are already leaving is free for the taking, so they are not chosen again.
    """

    def __init__(self, placer: Placer, shape: Shape, diagnosis: Diagnosis) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._shape = shape
        self._program = program = placer.program(shape)
        self._profile = program.profile
        self._tiers = program.tiers
        resolvable = diagnosis.resolvable
        self._resolvable = kernel.count(resolvable)
        lower = kernel.below(self._cluster.resources.lowest_priority, shape.priority)
        worth_a_try = lower if self._profile.preemption and shape.preempts else array("i", [0]) * len(lower)
        # The nodes to try: those where evictions might help, and which have a pod that may be evicted.
        self._rows = kernel.rows_of(kernel.both(resolvable, worth_a_try))
        self._awaits_release = bool(self._rows and program.demand) and self._fits_after_releases()
        if self._awaits_release:
            del self._rows[:]
        # Counts the reasons why nodes failed even with every evictable pod removed.
        self._failures = Counter[Reason]()
        # Pods of one shape share their trials, under `_shape_key`. That is safe only if a node's outcome depends on
        # that node alone; otherwise the key is None and nothing is cached.
        shared = program.lasts and not program.needs_refresh and program.filters == program.local_filters
        self._shape_key = shape.key if shared else None
        # An Outranked outcome can be shared more widely, under `_priority_key`: with pods of any size that may evict
        # the same pods. This requires that resources are the only thing that evictions could fix for this pod.
        lacks = [each.reason.resource for each in dropwhile(lambda each: each.reason.hopeless, program.filters)]
        self._priority_key = shape.priority if all(lacks) else self._shape_key
        self._needs = diagnosis.needs if shared else ()
        # The `_preference` of the best candidate so far.
        self._to_beat: tuple[float, ...] = (inf,)
        placer.trials.begin_search()

    def possible(self) -> bool:
        return next(self._candidates(), None) is not None

    def best(self, nominated: str = "") -> Candidate | None:
        """The best node to preempt on, with its victims, or None if there is none.

        The search stops once it has seen as many candidates as the profile asks for, provided that the best of them
        breaks no disruption budget. A pod whose `nominated` node needs only terminating pods to leave keeps that node,
        so that it does not evict a second set of victims.
        """
        row, self._to_beat = self._cluster.table.rows.get(nominated), (inf,)
        again = self._try(row) if row is not None and row in self._rows else None
        if isinstance(again, Candidate) and all(victim.shape.terminating for victim in again.victims):
            return again
        profile, best = self._profile, None
        share = self._resolvable * profile.min_candidate_nodes_percentage // 100
        enough = max(share, profile.min_candidate_nodes_absolute)
        for count, candidate in enumerate(self._candidates(), 1):
            if (preference := self._preference(candidate)) < self._to_beat:
                best, self._to_beat = candidate, preference
            if count >= enough and best and not best.violations:
                break
        return best

    @property
    def message(self) -> str:
        """The text to append to the Diagnosis's message, after a search that found nothing."""
        nodes = len(self._cluster.table)
        if self._program.rejection or not (nodes and self._profile.preemption):
            return ""
        if not self._shape.preempts:
            return " preemption: not eligible due to preemptionPolicy=Never."
        if self._awaits_release:
            return " preemption: not needed, since devices are about to be freed."
        counts = Counter({_HOPELESS: nodes - self._resolvable, _NO_VICTIMS: self._resolvable - len(self._rows)})
        for reason, count in self._failures.items():
            counts[reason.text] += count
        return f" preemption: {summary(nodes, counts)}"

    @property
    def helped_by(self) -> set[Help]:
        return {reason.help for reason in self._failures}

    @property
    def watches(self) -> list[Selector]:
        return [selector for reason in self._failures for selector in reason.watches if selector is not None]

    def _fits_after_releases(self) -> bool:
        if not self._cluster.devices.holdings.releasing:
            return False
        with self._cluster.counting_on_releases():
            return bool(self._placer.sweep.copies(self._placer.program(self._shape).filters, 1)[1])

    def _preference(self, candidate: Candidate) -> tuple[float, ...]:
        """The sort key of candidates, lowest first: budget violations, then the order of replica targets, then cost."""
        tier = self._tier(self._cluster.table.rows[candidate.node]) if self._tiers else 0
        return candidate.violations, tier, *candidate.cost

    def _tier(self, row: int) -> int:
        return next((index for index, tier in enumerate(self._tiers) if not tier.outside[row]), len(self._tiers))

    def _candidates(self) -> Iterator[Candidate]:
        """Yields the nodes on which preemption works, from a random start, and earlier replica targets first."""
        self._failures.clear()
        if self._rows:
            start = self._placer.random.randrange(len(self._rows))
            rows = self._rows[start:] + self._rows[:start]
            for row in sorted(rows, key=self._tier) if self._tiers else rows:
                if isinstance(outcome := self._recall(row), list):
                    self._failures.update(outcome)
                else:
                    yield outcome.at_best if isinstance(outcome, Outranked) else outcome

    def _recall(self, row: int) -> Outcome:
        """The outcome on one node: from the cache if it has one that is still valid, and otherwise from a trial."""
        if self._shape_key is None:
            return self._try(row)
        trials, node = self._placer.trials, self._cluster.table.names[row]
        known = trials.on(node)
        outcome = known.get(self._shape_key) or known.get(self._priority_key)
        if outcome is None or (isinstance(outcome, Outranked) and not self._is_still_outranked(outcome)):
            outcome = self._try(row)
            trials.put(node, self._priority_key if isinstance(outcome, Outranked) else self._shape_key, outcome)
        return outcome

    def _is_still_outranked(self, outranked: Outranked) -> bool:
        """Whether this pod too would fit the node, and has already found one that is at least as good."""
        fits = all(amount <= outranked.room.get(resource, 0) for resource, amount in self._needs)
        return fits and self._preference(outranked.at_best) >= self._to_beat

    def _try(self, row: int) -> Outcome:
        """Runs a trial: removes every evictable pod, then puts back all that can stay, the most important first."""
        cluster, placer, shape = self._cluster, self._placer, self._shape
        node = cluster.table.names[row]
        lower = evictable(cluster, shape, node)
        if not lower:
            return [Reason(_NO_VICTIMS)]
        with cluster.preempting(lower):
            filters = placer.program(shape).filters
            if not placer.sweep.accepts(filters, row):
                masks, _ = placer.sweep.diagnose(filters, row)
                return [each.reason for each, mask in zip(filters, masks, strict=True) if mask[0]]
            staying = [id for id in lower if id not in cluster.leaving]
            pods = sorted(filter(None, map(cluster.state.pods.get, staying)), key=_importance)
            # Fast path. With no pod leaving here, at least one pod must be evicted. If even the least important one
            # would cost as much as the best candidate so far, there is no need to find the real victims.
            if len(staying) == len(lower):
                at_best = Candidate(node, [], 0, self._cost(pods[-1:]))
                if self._preference(at_best) >= self._to_beat:
                    return Outranked(at_best, {each: cluster.resources.free(each, row) for each, _ in self._needs})
            protected = _protected(cluster, pods)
            # Pods that a disruption budget protects get the first chance to stay.
            in_turn = [pod.id for pod in sorted(pods, key=lambda pod: pod.id not in protected)]
            victims = [cluster.state.pods[uid] for uid in reprieve(placer, shape, node, in_turn, lower)]
        victims.sort(key=_importance)
        return Candidate(node, victims, sum(victim.id in protected for victim in victims), self._cost(victims))

    def _cost(self, victims: list[Pod]) -> tuple[float, ...]:
        """kube-scheduler's ranking of a set of victims, which must be sorted most important first. Lower is better.

        It compares the highest priority, then the sum of priorities, then the number of victims, and last prefers the
        set whose most important victim started latest.
        """
        if not victims:
            return (-inf,)
        priorities = [victim.shape.priority for victim in victims]
        # Priorities may be negative, so each is raised by 2**31. Otherwise one more victim could lower the sum.
        return priorities[0], sum(priorities) + len(victims) * 2**31, len(victims), -_started(victims[0])


def evictable(cluster: Cluster, shape: Shape, node: str) -> list[str]:
    """The ids of the occupants that `shape` may clear from the node.

    They are the pods of a lower pod priority, and those of any priority that are being evicted anyway. An admitted
    workload goes whole, so such a pod takes its workload's other pods and vacant slots with it. Assumed pods cannot be
    evicted, and overdue ones will not leave.
    """
    state, here = cluster.state, cluster.node_occupants.members(node)
    lower = [
        uid
        for uid, occupant in here.items()
        if (occupant.priority < shape.priority or uid in cluster.leaving)
        and uid in state.pods
        and uid in state.occupants
    ]
    if state.overdue:
        lower = [uid for uid in lower if uid not in state.overdue]
    # Fast path. Pods in no queue take nothing with them.
    if state.workload_ids.keys().isdisjoint(lower):
        return lower
    units = {unit_of(cluster, uid) for uid in lower}
    return [id for id in here if id in state.occupants and id not in state.overdue and unit_of(cluster, id) in units]


def unit_of(cluster: Cluster, id: str) -> str:
    """What is evicted as one with this occupant: its admitted workload, or else the occupant alone.

    A pod that is already leaving is alone too, since a preemptor only chooses whether to wait for it.
    """
    workload = cluster.state.workload_ids.get(id) or workload_of_slot(id)
    return workload if workload in cluster.state.admissions and id not in cluster.leaving else id


def reprieve(placer: Placer, shape: Shape, node: str, in_turn: list[str], lifted: list[str]) -> list[str]:
    """Puts lifted pods back in turn, keeping each if `shape` still fits. Returns the uids of those that cannot stay.

    All the `lifted` occupants of one workload stay or go together, at the turn of its first pod.
    """
    cluster, victims = placer.cluster, []
    units: dict[str, list[str]] = {}
    for id in lifted:
        units.setdefault(unit_of(cluster, id), []).append(id)
    for uid in in_turn:
        if unit := units.pop(unit_of(cluster, uid), None):
            for id in unit:
                cluster.restore(id)
            if not placer.fits(shape, node):
                for id in unit:
                    cluster.lift(id)
                victims += [id for id in unit if id in cluster.state.pods]
    return victims


def occupant_after(placer: Placer, shape: Shape, node: str, victims: Collection[str]) -> Occupant:
    """The pod as an occupant of a node that it fits once these pods have left. It may get their devices."""
    cluster = placer.cluster
    if not (victims and cluster.wants_devices(shape)):
        return placer.occupant(shape, node)
    units = {unit_of(cluster, uid) for uid in victims}
    with cluster.preempting([id for id in evictable(cluster, shape, node) if unit_of(cluster, id) in units]):
        return placer.occupant(shape, node)


def budgets_of(cluster: Cluster, pod: Pod) -> list[DisruptionBudget]:
    """The disruption budgets that the pod's eviction would count against."""
    return [each for each in cluster.budgets.selecting(pod.shape) if pod.name not in each.disrupted]


def _protected(cluster: Cluster, pods: Iterable[Pod]) -> set[str]:
    """The uids of the pods whose eviction would break a disruption budget, if all were evicted in this order."""
    spent, protected = Counter[str](), set()
    for pod in pods:
        for budget in budgets_of(cluster, pod):
            spent[budget.id] += 1
            if spent[budget.id] > budget.allowed:
                protected.add(pod.id)
    return protected


def _importance(pod: Pod) -> tuple[int, float, int, str]:
    """A sort key that puts the most important pod first: the highest priority, then the earliest start."""
    return -pod.shape.priority, _started(pod), pod.arrival, pod.id


def _started(pod: Pod) -> float:
    """When the pod started. One that has not started counts as the youngest."""
    return inf if pod.started is None else pod.started
