"""The State that the log would have, rebuilt from Kubernetes objects by the services' own code. Nothing is written."""

from collections.abc import Iterable, Sequence

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.accounts import Account, Consumed, Sample
from moorage.events.admissions import Admission
from moorage.events.decisions import Attempt, Eviction, Overdue
from moorage.events.observations import Malformed, Seen
from moorage.events.records import Fact, put, tag
from moorage.events.reservations import Reservation
from moorage.model.pods import Pod
from moorage.query import recovery
from moorage.query.forecast import Forecasts
from moorage.query.snapshot import Snapshot
from moorage.quota.flavors.reasons import HAS_RESERVATION
from moorage.quota.ledger import Ledger
from moorage.solver.reserving import best_reservation
from moorage.state.fold import State
from moorage.state.waiting_reasons import last_written
from moorage.watcher.core import Watcher, whole_cluster

# Of the binder's records, those that say how far a workload has come, or what has been used.
_PROGRESS = frozenset(map(tag, (Admission, Attempt, Eviction, Overdue, Account, Consumed, Sample)))
# The binder commits each of these before it goes on: overdue pods, adoptions, what those supersede, and charges.
_MOST_STEPS = 16
# The reasons in the DisruptionTarget condition of a pod that Moorage evicts.
_EVICTED = ("PreemptionByScheduler", "EvictionByQueue")


def rebuilt_state(objects: Sequence[Seen | Malformed], settings: Settings, now: float) -> State:
    state = State(settings.policies)
    for record in Watcher(state, settings, 0).step(0.0, whole_cluster(objects, settings)).records:
        state.apply(state.offset + 1, recovery.in_told_order(record))
    if not (state.workloads or state.saved):
        return state
    from moorage.binder.core import Binder

    binder = Binder(state, settings, 0)

    def run_binder() -> None:
        for _ in range(_MOST_STEPS):
            if not (records := [each for each in binder.step(now, ()).records if each.tag in _PROGRESS]):
                return
            for record in records:
                state.apply(state.offset + 1, record)

    victims = _victims(each.object for each in objects if isinstance(each, Seen) and isinstance(each.object, Pod))
    run_binder()
    apply(state, recovery.evicted_pods(state, victims, now))
    run_binder()
    apply(state, recovery.without_unrecorded_backoffs(state))
    # These come last, since a binder would end a reservation whose victims it does not know.
    apply(state, recovery.pod_preemptions(state, [*victims, *state.evictions], now))
    apply(state, recovery.reservations(state, now))
    apply(state, recovery.with_likely_slots(state, lambda: placer_for(state, settings, seed=0)))
    if state.resource_quotas or state.queue_budgets:
        _pass_over_stopped_heads(state, Ledger(state, settings.queueing), now)
    if waiting := [queue for queue in state.backfill_queues if state.queues.order(queue)]:
        forecasts = Forecasts(snapshot := Snapshot(state, [], settings, None, now, whole=True))
        for queue in waiting:
            apply(state, filter(None, [_likely_reservation(snapshot, forecasts, queue)]))
            forecasts.start_again()
    return state


def _likely_reservation(snapshot: Snapshot, forecasts: Forecasts, queue: str) -> Reservation | None:
    """Only a message says who has a Backfill queue's reservation. If none does, it is the first that is blocked."""
    state = snapshot.state
    in_order = [state.pending[key.id] for key in state.queues.order(queue)]
    told = [each for each in in_order if HAS_RESERVATION in last_written(state.workloads[each.id])]
    for workload in (each for each in told or in_order if not each.resting):
        if (forecast := forecasts.of(workload)).admissible:
            return None
        patience = snapshot.settings.queueing.backfill_patience
        args = forecasts.placer, snapshot.ledger, forecasts.room, workload, patience
        if not forecast.barred and (found := best_reservation(*args)):
            return found
    return None


def _pass_over_stopped_heads(state: State, ledger: Ledger, now: float) -> None:
    """Refuses each head of a StrictFIFO queue that its namespace's own limits stop, so that it blocks no other."""
    ledger.sync(now)
    for queue in state.cluster_queues:
        while (head := state.pending.get(state.queues.strict_head(queue))) and not state.queues.lanes.is_stopped(head):
            wait = ledger.namespaces.wait(head) or ledger.budgets.wait(head)
            if not (wait and (refusal := wait.refusal(head, state.offset)).stops_its_lane):
                break
            apply(state, [refusal])


def apply(state: State, facts: Iterable[Fact]) -> None:
    """`facts` may be worked out from the State, since they are all taken before it changes."""
    for fact in list(facts):
        state.apply(state.offset + 1, put(fact))


def _victims(pods: Iterable[Pod]) -> dict[str, str]:
    """By uid, what each pod that Moorage is evicting was told."""
    marked = ((pod, pod.status.condition("DisruptionTarget")) for pod in pods if pod.metadata.deletion_timestamp)
    ours = ((pod, mark) for pod, mark in marked if mark and mark.status == "True" and mark.reason in _EVICTED)
    return {pod.metadata.uid: mark.message for pod, mark in ours if pod.status.phase not in ("Succeeded", "Failed")}
