"""What one record means. Each function takes the State after the record, and the fact before and after it."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import asdict

from moorage.auditor import objects
from moorage.auditor.accounts import consumption_of, spending_of
from moorage.auditor.work import (
    admission_heading,
    asks_alike,
    has_queued_controller,
    heading,
    heading_of,
    place_of,
    quota_of,
    request_of,
)
from moorage.events import audit
from moorage.events.accounts import Account, Consumed
from moorage.events.admissions import Admission, usage_of
from moorage.events.decisions import Eviction, Overdue, Placement
from moorage.events.facts import Pod
from moorage.events.records import Fact, tag
from moorage.events.reservations import Reservation
from moorage.kinds import CONTROLLER_TAG, kind_of
from moorage.kinds.pod_group import POD, POD_GROUP
from moorage.kinds.pods import has_succeeded, is_unfinished
from moorage.kinds.workload import WorkloadObject
from moorage.state.domains import spanned_by
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting, is_reservation
from moorage.state.pods_in_slots import overdue_message

# An event without its envelope.
News = tuple[type[audit.AnyEvent], audit.Data]


def _object(state: State, old: Fact | None, new: Fact | None) -> Iterator[News]:
    if new and objects.is_news(old, new):
        yield audit.Changed, objects.described(state, new)
    elif old and not new:
        yield audit.Removed, objects.described(state, old)


def _controller(state: State, old: WorkloadObject | None, new: WorkloadObject | None) -> Iterator[News]:
    if new:
        yield from _asking(state, old, new)
    if (item := new or old) and _ends(old, new):
        yield audit.Finished, audit.Ending(**heading(state, item), outcome=kind_of(item).outcome(item))


def _pod(state: State, old: Pod | None, new: Pod | None) -> Iterator[News]:
    # What a controller's pods ask for has been told with the controller.
    controlled = new is not None and has_queued_controller(state, new)
    if new and not controlled:
        yield from _asking(state, old, new)
    # Another scheduler's pod may be bound by the time that it is first seen, and then `submitted` has its node.
    if new and new.node and (not old.node if old else controlled):
        yield audit.Bound, audit.Placement(**heading(state, new), node=new.node, **place_of(new))
    if (pod := new or old) and _ends(old, new):
        about, outcome = heading(state, pod), POD.outcome(pod)
        started = None if pod.started is None else audit.moment(pod.started)
        yield audit.Finished, audit.Ending(**about, outcome=outcome, node=pod.node, started_at=started)
        members = state.pods_of(about["workload"].uid)
        if about["workload"].kind == POD_GROUP.name and not members.where(is_unfinished):
            if outcome == "Succeeded" and len(members.where(has_succeeded)) < pod.terms.group_size:
                outcome = "Failed"
            about["pod"] = None
            yield audit.Finished, audit.Ending(**about, outcome=outcome)


def _asking(state: State, old: WorkloadObject | None, new: WorkloadObject) -> Iterator[News]:
    if old is None or not (new.finished or asks_alike(old, new)):
        data = audit.Submission(**heading(state, new), request=request_of(new))
        yield audit.Updated if old else audit.Submitted, data


def _ends(old: WorkloadObject | None, new: WorkloadObject | None) -> bool:
    return (new is None or new.finished) and not (old and old.finished)


def _admission(state: State, old: Admission | None, new: Admission | None) -> Iterator[News]:
    if new is None:
        if old:
            yield audit.Released, audit.About(**admission_heading(old))
        return
    if old and (old.attempt != new.attempt or (old.at != new.at and not is_reservation(old))):
        # A newer stamp has been adopted in its place.
        old = None
    about = admission_heading(new)
    if old is None or is_reservation(old) != is_reservation(new):
        passed_over = tuple(audit.PassedOver(plan=plan, reason=reason) for plan, reason in new.passed_over)
        spans = tuple(audit.Domains(**asdict(each)) for each in spanned_by(state.labels_of, new))
        data = audit.Admission(
            **about,
            quota=quota_of(new),
            passed_over=passed_over,
            adopted=new.adopted,
            topology=spans,
            provisioning_requests=tuple(new.requests),
        )
        yield audit.Reserved if is_reservation(new) else audit.Admitted, data
    elif not is_reservation(new) and old.grants != new.grants and usage_of(old.grants) != usage_of(new.grants):
        yield audit.Resized, audit.Holding(**about, quota=quota_of(new))
    if (why := new.evicted) and not is_evicting(old):
        yield audit.Evicted, audit.Eviction(**about, reason=why.reason, message=why.message, by=_name(state, why.by))


def _placement(state: State, old: Placement | None, new: Placement | None) -> Iterator[News]:
    # A pod that was deleted while the binder placed it has had its last event.
    if not (new and (pod := state.pods.get(new.id))):
        return
    if old is None or old.node != new.node or bool(old.withdrawn_at) != bool(new.withdrawn_at):
        data = audit.Placement(**heading(state, pod), node=new.node, message=new.message, **place_of(pod))
        yield audit.Withdrawn if new.withdrawn_at else audit.Placed, data


def _eviction(state: State, old: Eviction | None, new: Eviction | None) -> Iterator[News]:
    # A queued workload is evicted whole, and its admission says so.
    if old or not (new and (pod := state.pods.get(new.id))) or state.workload_ids.get(new.id) in state.admissions:
        return
    by = _name(state, new.preemptor)
    preemptor = f"{by.namespace}/{by.name}" if by else "work that has since gone"
    message = new.message or f"Preempted by {preemptor} on node {new.node}"
    yield audit.Evicted, audit.Eviction(**heading(state, pod), reason="Preempted", message=message, by=by)


def _overdue(state: State, old: Overdue | None, new: Overdue | None) -> Iterator[News]:
    if new and (pod := state.pods.get(new.id)):
        late = audit.Lateness(
            **heading(state, pod), node=new.node, stranded=new.stranded, message=overdue_message(pod, new)
        )
        yield audit.Overdue, late


def _reservation(state: State, old: Reservation | None, new: Reservation | None) -> Iterator[News]:
    known = new or old
    if not (known and known.id in state.pending and (about := heading_of(state, known.id))):
        return
    if new is None:
        yield audit.Unpromised, audit.About(**about)
        return
    flavors = tuple(dict.fromkeys(flavor for grant in new.grants for flavor in grant.flavors.values()))
    starts_by = None if new.at is None else audit.moment(new.at)
    yield audit.Promised, audit.Promise(**about, starts_by=starts_by, flavors=flavors, nodes=tuple(new.nodes))


def _account(state: State, old: Account | None, new: Account | None) -> Iterator[News]:
    if new:
        yield audit.Accounted, spending_of(state, new)


def _consumed(state: State, old: Consumed | None, new: Consumed | None) -> Iterator[News]:
    if new:
        yield audit.Consumed, consumption_of(new)


def _name(state: State, id: str) -> audit.Name | None:
    about = heading_of(state, id) if id else None
    return (about.get("pod") or about["workload"]) if about else None


# By tag.
MEANINGS: dict[str, Callable[[State, Any, Any], Iterator[News]]] = {
    **dict.fromkeys(objects.KINDS, _object),
    CONTROLLER_TAG: _controller,
    tag(Pod): _pod,
    tag(Admission): _admission,
    tag(Placement): _placement,
    tag(Eviction): _eviction,
    tag(Overdue): _overdue,
    tag(Reservation): _reservation,
    tag(Account): _account,
    tag(Consumed): _consumed,
}


def restatement(state: State) -> Iterator[News]:
    """An event for every object, unfinished workload and account, in the order of the events' ids."""
    existing = [objects.described(state, fact) for name in objects.KINDS for fact in state.tables[name].values()]
    for each in sorted(existing, key=subject_of):
        yield audit.Existing, each
    unfinished = {id: item for id, item in {**state.controllers, **state.pods}.items() if not item.finished}
    for id in sorted({*unfinished, *state.admissions}):
        item, admission = unfinished.get(id), state.admissions.get(id)
        about = admission_heading(admission) if admission else heading(state, unfinished[id])
        request = request_of(item) if item else None
        quota = quota_of(admission) if admission and not is_reservation(admission) else None
        yield audit.Ongoing, audit.Standing(**about, request=request, quota=quota)
    for spending in sorted((spending_of(state, each) for each in state.accounts.values()), key=subject_of):
        yield audit.Accounted, spending
    for consumption in sorted(map(consumption_of, state.consumed.values()), key=subject_of):
        yield audit.Consumed, consumption


def subject_of(data: audit.Data) -> str:
    named = (data.pod or data.workload) if isinstance(data, audit.About) else data
    if not isinstance(named, audit.Name | audit.Object | audit.Used):
        return "log"
    # A ClusterQueue has many such users, and a LocalQueue may have been one of several ClusterQueues.
    within = f"/{named.label or named.cluster_queue}" if isinstance(named, audit.Consumption) else ""
    return f"{named.namespace}/{named.kind.lower()}/{named.name}{within}".removeprefix("/")
