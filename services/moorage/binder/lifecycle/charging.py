"""Keeps an admission's grants equal to what its real pods hold, or will.

A pod that is on a node is charged for in full, even beyond its queue's limits, since it runs whatever Moorage says. A
pod that is still to be placed must first get from free quota whatever its grant does not cover.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from moorage.events.admissions import Admission, Grant, Slots, usage_of
from moorage.events.devices import shared_costs
from moorage.events.facts import Pod
from moorage.kinds.pods import creation_order
from moorage.kinds.workload import Workload
from moorage.model.devices import CLASS_RESOURCE
from moorage.model.prices import decimal_price
from moorage.model.quantity import LARGEST, Amounts, format_amount
from moorage.model.queueing import Queueing
from moorage.model.requests import is_extended
from moorage.quota.charges import charge_of
from moorage.quota.cohort_tree import Charged, ChargeState, Tree, Trial, Usage
from moorage.quota.ledger import Ledger
from moorage.rules.operators import MOST_POD_SETS
from moorage.state.fold import State
from moorage.state.pods_in_slots import OnNodes, PodsInSlots, successors

K = TypeVar("K")


class _Lot(NamedTuple):
    """So many pods that cost the same as this one."""

    pod: Pod
    number: int
    has_slots: bool


class Charging:
    def __init__(self, state: State, queueing: Queueing, ledger: Ledger) -> None:
        self._state = state
        self._queueing = queueing
        self._ledger = ledger
        # What this step has added to admissions. It counts in the cohort trees until the log has it.
        self._assumed: list[tuple[Tree, Charged]] = []
        # What was last priced, and its charge. Nearly all the pods of a workload ask for the same.
        self._last: tuple[object, Amounts] = None, {}

    def folded(self) -> None:
        """Forgets what the last step assumed, since its records are in the State now."""
        for tree, charged in self._assumed:
            tree.count(charged, -1)
        self._assumed.clear()

    def resized(self, workload: Workload, admission: Admission, on_nodes: OnNodes) -> Admission:
        """The admission, charged for these pods and for those that are still to come, and for no others."""
        pairs = successors(self._state, workload, admission, on_nodes)
        changed = admission if pairs == admission.successors else replace(admission, successors=pairs)
        grants = [self._resized(workload, changed, each) for each in changed.grants]
        # A pod that was made with a node need not be like any that the workload was admitted with.
        for name in sorted(on_nodes.keys() - {grant.pod_set_name for grant in grants}) if grants else ():
            grants[0] = self._with_pods(changed, grants[0], _one_by_one(on_nodes[name].values(), slots=0))
        return changed if tuple(grants) == changed.grants else replace(changed, grants=tuple(grants))

    def cover(self, admission: Admission, index: int, pod: Pod, *, has_slot: bool) -> Admission | str:
        """The admission with quota for one more pod of a grant, or else why that cannot be.

        A pod without a slot takes up quota that was given back, or belongs to a workload that may grow.
        """
        before = admission.grants[index]
        grant = (
            before if has_slot else replace(before, count=before.count + 1, given_back=max(before.given_back - 1, 0))
        )
        beyond = self._beyond(grant, pod, has_slot=True)
        if has_slot and not beyond:
            return admission
        for resource in beyond.keys() - grant.flavors.keys():
            flavors = self._flavors(admission, grant, resource)
            if len(flavors) != 1 and (flavors or is_extended(resource) or _is_for_devices(pod, resource)):
                return f"it asks for {resource}, which its workload was not admitted with"
        grant = self._with_pods(admission, grant, [_Lot(pod, 1, has_slots=True)])
        covered = replace(admission, grants=(*admission.grants[:index], grant, *admission.grants[index + 1 :]))
        queue = self._ledger.queue(admission.cluster_queue)
        whole = usage_of(covered.grants)
        more = _less(whole, usage_of(admission.grants))
        # What the log has for it may be beyond the queue's limits, after a resize. That is not free for a new pod.
        with Trial(queue.tree) as trial:
            trial.add(queue, usage_of(self._state.admissions[admission.id].grants), -1)
            short = queue.short_of({key: whole[key] for key in more})
        if short:
            amounts = ", ".join(
                f"{format_amount(resource, more[flavor, resource])} {resource}" for flavor, resource in short
            )
            return f"it needs {amounts} more than its workload holds, which is not free in {admission.cluster_queue}"
        return self._ledger.budgets.why_not_grown(covered) or covered

    def with_pod_sets(self, workload: Workload, admission: Admission, pods: list[Pod]) -> Admission:
        """Adds an empty grant, on the flavors of the first, for each pod set that these pods are the first of."""
        grants, slots, first = list(admission.grants), list(admission.slots), admission.grants[0]
        for name, pod in {workload.kind.pod_set_of(pod): pod for pod in pods}.items():
            if len(grants) < MOST_POD_SETS and all(grant.pod_set_name != name for grant in grants):
                charged = {resource: (pod.shape.charge | {"pods": 1}).get(resource, 0) for resource in first.charge}
                grants.append(
                    replace(first, pod_set_name=name, count=0, charge=charged, extra={}, given_back=0, shared={})
                )
                slots.append(Slots(pod.shape, ()))
        return replace(admission, grants=tuple(grants), slots=tuple(slots))

    def assume(self, admission: Admission) -> None:
        """Call this when an admission that may have grown is put, so that no later decision takes the same quota."""
        if more := self._unlogged(admission):
            tree = self._ledger.queue(admission.cluster_queue).tree
            charged = Charged(0, 0.0, "", admission.cluster_queue, 0.0, more, 0, ChargeState.ASSUMED)
            tree.count(charged, 1)
            self._assumed.append((tree, charged))

    def _unlogged(self, admission: Admission) -> Usage:
        logged = self._state.admissions[admission.id].grants
        return {} if logged is admission.grants else _less(usage_of(admission.grants), usage_of(logged))

    def _resized(self, workload: Workload, admission: Admission, grant: Grant) -> Grant:
        state, kind = self._state, workload.kind
        in_slots = PodsInSlots(state, state.occupants, workload, admission, grant.pod_set_name)
        # A pod on a node that is down holds no slot, but is charged for until it is stranded.
        held = len(in_slots) + len(in_slots.lost)
        if admission.evicted:
            needed, given_back = 0 if kind.has_stopped(workload) else grant.count, 0
        elif not kind.expects_pods(workload):
            needed = given_back = 0
        else:
            needed = min(kind.pods_needed(workload, grant), grant.count + grant.given_back)
            given_back = max(needed - grant.count, 0)
            if workload.stranded:
                given_back = max(given_back, min(self._unreplaced(workload, admission, grant), needed - held))
        count = min(grant.count, max(needed - given_back, held))
        if kind.may_restart and not admission.evicted:
            given_back = grant.count + grant.given_back - count
        if (count, given_back) != (grant.count, grant.given_back) or grant.extra:
            grant = replace(grant, count=count, given_back=given_back, extra={})
        if len(in_slots) > count:
            return self._with_pods(admission, grant, _one_by_one(in_slots, slots=count))
        return self._with_pods(admission, grant, (_Lot(*each, has_slots=True) for each in in_slots.alike()))

    def _unreplaced(self, workload: Workload, admission: Admission, grant: Grant) -> int:
        """How many of a grant's pods have been stranded under this admission, with no replacement to be expected."""
        overdue, kind = self._state.overdue, workload.kind
        if kind.replaces_stranded(workload):
            return 0
        own = [pod for pod in workload.stranded.values() if overdue[pod.id].at > admission.at]
        if own and kind.may_restart and not workload.living:
            # Its other pods may be waiting for the stranded ones, as workers do for their leader.
            return grant.count + grant.given_back
        stranded = sum(kind.pod_set_of(pod) == grant.pod_set_name for pod in own)
        staying = len(workload.staying.get(grant.pod_set_name, ()))
        return min(stranded, grant.count + grant.given_back - staying)

    def _with_pods(self, admission: Admission, grant: Grant, lots: Iterable[_Lot]) -> Grant:
        """Adds to the grant's `extra` what these pods hold beyond it."""
        planned = grant
        for pod, number, has_slots in lots:
            for resource, amount in self._beyond(planned, pod, has_slot=has_slots).items():
                grant = self._with_flavor(admission, grant, resource, pod.node)
                if resource in grant.flavors:
                    total = min(grant.extra.get(resource, 0) + amount * number, LARGEST)
                    grant = replace(grant, extra=grant.extra | {resource: total})
        return grant

    def _beyond(self, grant: Grant, pod: Pod, *, has_slot: bool) -> Amounts:
        if _asked(pod) != self._last[0]:
            self._last = _asked(pod), charge_of(pod.shape, self._queueing)
        if has_slot:
            beyond = _less(self._last[1], grant.charge)
        else:
            beyond = self._last[1] | ({"pods": 1} if "pods" in grant.charge else {})
        # A resource claim that its pod set was not admitted with is charged to each pod that names it.
        for claim, cost in shared_costs(pod.shape.resource_claims).items():
            for name, more in _less(cost, grant.shared.get(claim, {}) if grant.count else {}).items():
                beyond[name] = beyond.get(name, 0) + more
        return beyond

    def _with_flavor(self, admission: Admission, grant: Grant, resource: str, node: str) -> Grant:
        """Gives the grant a flavor for a resource that it had no need of, if its queue covers that resource at all."""
        if resource in grant.flavors or not (names := self._flavors(admission, grant, resource)):
            return grant
        specs = {name: flavor.spec for name in names if (flavor := self._state.flavors.get(name))}
        labels = self._state.labels_of(node)
        name = next((name for name, spec in specs.items() if spec.node_labels.items() <= labels.items()), names[0])
        price = specs[name].cost_per_hour.get(resource) if name in specs else None
        prices = grant.prices | ({resource: decimal_price(price)} if price else {})
        flavors, charged = grant.flavors | {resource: name}, grant.charge | {resource: 0}
        return replace(grant, flavors=flavors, charge=charged, prices=prices)

    def _flavors(self, admission: Admission, grant: Grant, resource: str) -> list[str]:
        """Those that the resource could have. There is only one if the grant has another resource of its group."""
        for group in self._ledger.queue(admission.cluster_queue).spec.resource_groups:
            if resource in group.covered_resources:
                taken = [grant.flavors[each] for each in group.covered_resources if each in grant.flavors]
                return taken[:1] or [flavor.name for flavor in group.flavors]
        return []


def _one_by_one(pods: Iterable[Pod], *, slots: int) -> Iterator[_Lot]:
    """The oldest have the slots, so that the same pods are without one whatever order the log gave them in."""
    return (_Lot(pod, 1, place < slots) for place, pod in enumerate(sorted(pods, key=creation_order)))


def _asked(pod: Pod) -> object:
    return pod.shape.requests, pod.shape.resource_claims


def _less(amounts: dict[K, int], covered: dict[K, int]) -> dict[K, int]:
    return {key: more for key, amount in amounts.items() if (more := amount - covered.get(key, 0)) > 0}


def _is_for_devices(pod: Pod, resource: str) -> bool:
    return resource.startswith(CLASS_RESOURCE) or any(resource in dict(use.cost) for use in pod.shape.resource_claims)
