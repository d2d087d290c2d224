"""Takes each cohort tree's nominations in the order of its tenants, and sends each on with the plans quota allows."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import takewhile

from moorage.config.settings import Settings
from moorage.events.work import Awaited, Deferred, Nomination, PolicyFailures, Refused, Request, Work
from moorage.flavor_assigner.assumed import AssumedPlans
from moorage.flavor_assigner.cycle import Cycle
from moorage.flavor_assigner.estimating import Estimating
from moorage.flavor_assigner.owners import Owners
from moorage.quota.cohort_tree import Tree
from moorage.quota.headroom import Headroom
from moorage.quota.ledger import Ledger
from moorage.runtime.core import Core, Step
from moorage.state.fold import State
from moorage.state.in_flight import InFlight
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import ReadyQueue
from moorage.state.table import take_all


class FlavorAssigner(Core[Nomination]):
    name = "flavor-assigner"
    listens = "nominations"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._queueing = settings.queueing
        # There are two ledgers: one has only what the log records, and the other adds the assumed plans.
        self._committed = Ledger(state, settings.queueing)
        self._ready = ReadyQueue(state, Headroom(state, self._committed, settings.queueing))
        self._assumed = AssumedPlans(state, Ledger(state, settings.queueing))
        self._edits = [each.follow() for each in (state.cluster_queues, state.cohorts, state.flavors, state.topologies)]
        self._nominated = InFlight[Nomination](state)
        self._requested = InFlight[Request](state)
        self._owners = Owners()
        self._estimating = Estimating(state, settings) if settings.observed else None

    def step(self, now: float, inbox: Sequence[Nomination]) -> Step:
        work = self._decide(now, inbox)
        dozes = not self._nominated.items
        if self._estimating is None:
            return Step(work=work, dozes=dozes)
        work += self._estimating.step(now)
        return Step(work=work, wake_at=self._estimating.wake_at, dozes=dozes and self._estimating.dozes)

    def _decide(self, now: float, inbox: Sequence[Nomination]) -> list[Work]:
        changed = self._catch_up(now)
        for nomination in inbox:
            if workload := self._nominated.add(nomination):
                # If the workload was nominated before, its request may have been lost, so it starts afresh.
                self._withdraw(workload)
                changed[workload.cluster_queue] = None
        # Who is due depends on the work that has just been put back, so this comes after that.
        self._ready.update()
        if take_all(self._edits):
            changed |= dict.fromkeys(self._ready.queues)
        changed |= self._ready.take_changed_heads()
        if not self._nominated.items:
            return []
        trees = {self._committed.queue(name).tree: None for name in changed}
        self._reopen(trees)
        work: list[Work] = [request for tree in trees for request in self._assign(tree)]
        # Discard the changes of head that this step made itself.
        self._ready.take_changed_heads()
        if self._nominated.items:
            work += self._tell_binder(inbox, trees)
        if failures := self._state.policies.take_failures():
            work.append(PolicyFailures(workload="", attempt=0, offset=self._state.offset, failures=failures))
        return work

    def _tell_binder(self, inbox: Sequence[Nomination], trees: Iterable[Tree]) -> Iterator[Deferred | Awaited]:
        """Tells the binder which workloads are deferred, so that it does not keep back the requests they wait for."""
        for id in dict.fromkeys(nomination.workload for nomination in inbox):
            if item := self._nominated.items.get(id):
                attempt, queue = item[0].attempt, item[0].cluster_queue
                yield Deferred(workload=id, attempt=attempt, offset=self._state.offset, cluster_queue=queue)
        waiting = {name: tree for tree in trees if self._ready.queues.keys() & tree.queues for name in tree.queues}
        # Among equals the latest is named, since it is likely to be answered last.
        lowest: dict[Tree, tuple[int, Request]] = {}
        for workload, request in self._requested.items.values() if waiting else ():
            tree, priority = waiting.get(workload.cluster_queue), workload.shape.priority
            if tree and (tree not in lowest or priority <= lowest[tree][0]):
                lowest[tree] = priority, request
        for priority, request in lowest.values():
            yield Awaited(workload=request.workload, attempt=request.attempt, offset=request.offset, priority=priority)

    def _catch_up(self, now: float) -> dict[str, None]:
        """Reads what the log has changed. Returns the ClusterQueues whose cohort trees may be able to make progress."""
        self._committed.sync(now)
        self._ready.follow()
        self._assumed.ledger.sync(now)
        self._nominated.take_answered()
        changed: dict[str, None] = {}
        for workload, _ in self._requested.take_answered():
            self._owners.answered(workload.id)
            self._assumed.remove(workload)
            self._ready.put_back(workload.id)
            changed[workload.cluster_queue] = None
        return changed

    def _reopen(self, trees: Container[Tree]) -> None:
        """Withdraws the requests that were sent with no plan before quota or room was last freed, to plan them again.

        Nothing is assumed for such a request, so work behind it would otherwise take what has been freed.
        """
        freed_at, sent = self._state.refusal_tracker.freed_at, self._requested.items.values()
        reopened = False
        for workload, request in list(takewhile(lambda each: each[1].offset < freed_at, sent)):
            if not request.plans and self._committed.queue(workload.cluster_queue).tree in trees:
                self._withdraw(workload)
                self._nominated.add(Nomination(workload=workload.id, attempt=workload.attempt, offset=request.offset))
                reopened = True
        if reopened:
            self._ready.update()

    def _withdraw(self, workload: PendingWorkload) -> None:
        if workload.id in self._requested.items:
            self._requested.remove(workload.id)
            self._owners.answered(workload.id)
            self._assumed.remove(workload)
            self._ready.put_back(workload.id)

    def _assign(self, tree: Tree) -> Iterator[Work]:
        state, owner = self._state, ""
        cycle = Cycle(state, self._ready, self._committed, self._assumed, tree, self._queueing)
        for workload, assignment in cycle.run(self._nominated.items):
            name = workload.cluster_queue
            owner = owner or (state.queues.root(name) if tree.queues[name].spec.cohort_name else name)
            request = Request(
                workload=workload.id,
                attempt=workload.attempt,
                offset=state.offset,
                owner=owner,
                owner_number=self._owners.number(owner, workload.id),
                plans=assignment.plans,
                passed_over=assignment.passed_over,
                shortfalls=assignment.shortfalls,
                retry_at=assignment.retry_at,
                over_budget=assignment.over_budget,
            )
            self._nominated.remove(workload.id)
            self._requested.add(request)
            self._ready.take(workload.id)
            if assignment.plans:
                self._assumed.add(workload, assignment.plans[0])
            if assignment.wait:
                refusal = assignment.wait.refusal(workload, state.offset)
                yield Refused(workload=workload.id, attempt=workload.attempt, offset=state.offset, refusal=refusal)
            else:
                yield request
