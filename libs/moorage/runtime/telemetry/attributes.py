"""A decision in the words of a span's attributes, or a log line's fields."""

from collections.abc import Iterable
from itertools import islice

from moorage.events.admissions import Admission
from moorage.events.decisions import Eviction, Placement, Refusal
from moorage.events.facts import Pod
from moorage.events.records import Fact
from moorage.events.work import Proposal, Refused, Request, Work
from moorage.events.writes import Bind, MarkPod, PatchJob, Write
from moorage.kinds.workload import WorkloadObject
from moorage.model.meta import qualified
from moorage.model.names import WAITING
from moorage.state.fold import State
from moorage.state.pending.unplaced import workload_behind

Attributes = dict[str, str | int | tuple[str, ...]]

# A gang may have thousands of nodes, and a collector refuses spans past some size.
_MOST_ITEMS = 32
_MOST_CHARACTERS = 1024


def name_of(state: State, id: str) -> str:
    """Such as job/NAMESPACE/NAME."""
    item = state.object(id)
    return _name(item) if item else id


def workload_id(state: State, item: WorkloadObject) -> str:
    return (state.workload_id(item) if isinstance(item, Pod) else "") or item.id


def of_object(state: State, item: WorkloadObject) -> Attributes:
    own = (id := workload_id(state, item)) == item.id
    return _given(
        workload=_name(item) if own else name_of(state, id),
        pod="" if own else item.name,
        uid=item.id,
        local_queue=item.shape.local_queue,
        profile=item.shape.profile,
    )


def about(state: State, id: str) -> Attributes:
    """Says whose span it is. `id` is a workload's, or that of one of its pods."""
    id = workload_behind(id)
    attributes = of_object(state, item) if (item := state.object(id)) else _given(workload=id)
    id = state.workload_ids.get(id, id)
    queued = state.admissions.get(id) or state.pending.get(id)
    return attributes | _given(cluster_queue=queued.cluster_queue if queued else "")


def of_work(state: State, work: Work) -> Attributes:
    attributes = about(state, work.workload) | {"attempt": work.attempt}
    if isinstance(work, Request):
        attributes |= _given(flavors=(plan.name for plan in work.plans or ()))
    elif isinstance(work, Proposal):
        plan = work.plan
        victims = dict.fromkeys((*(plan.victims if plan else ()), *(work.victims or ())))
        attributes |= _given(nodes=work.nodes, flavors=plan.flavors if plan else (), victims=_names(state, victims))
    elif isinstance(work, Refused):
        attributes |= of_fact(state, work.refusal)
    if isinstance(work, Request | Proposal):
        attributes |= _given(passed_over=(f"{flavor}: {why}" if flavor else why for flavor, why in work.passed_over))
    return attributes


def of_fact(state: State, fact: Fact | None) -> Attributes:
    match fact:
        case Placement():
            return _given(node=fact.node, victims=_names(state, fact.waits_for), message=fact.message)
        case Admission(evicted=None):
            return _given(
                flavors=fact.flavors,
                nodes=dict.fromkeys(node for slots in fact.slots for node in slots.nodes),
                victims=_names(state, dict.fromkeys((*fact.waits_for_workloads, *fact.waits_for_pods))),
            )
        case Admission(evicted=why) if why:
            return _given(reason=why.reason, message=why.message, preemptor=name_of(state, why.by))
        case Eviction():
            return _given(node=fact.node, message=fact.message, preemptor=name_of(state, fact.preemptor))
        case Refusal():
            return _given(refusal=fact.reason, message=fact.message)
    return {}


def of_write(write: Write) -> Attributes:
    match write:
        case Bind():
            return _given(node=write.node)
        case MarkPod(condition=condition):
            return _given(reason=condition.reason, message=condition.message)
        case PatchJob():
            action = {None: "", True: "suspend", False: "start"}[write.suspend]
            return _given(action=action, message=write.annotations.get(WAITING) or "")
    return {}


def _name(item: WorkloadObject) -> str:
    return f"{item.ref.kind.lower()}/{qualified(item.shape.namespace, item.name)}"


def _names(state: State, ids: Iterable[str]) -> Iterable[str]:
    return (name_of(state, id) for id in ids)


def _given(**values: Iterable[str]) -> Attributes:
    """The values that are not empty, cut to size."""
    cut = {
        name: value[:_MOST_CHARACTERS] if isinstance(value, str) else tuple(islice(value, _MOST_ITEMS))
        for name, value in values.items()
    }
    return {name: value for name, value in cut.items() if value}
