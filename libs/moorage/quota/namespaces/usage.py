"""How much of each ResourceQuota is taken by what exists, and by the pods that admitted workloads have yet to make.

The sums are worked out from the pods and their claims on the log. A quota's own `status.used` would not do, since
Kubernetes orders nothing across kinds: a new pod could stop counting as still to come before the status counted it.
"""

from collections import Counter
from collections.abc import Collection

from moorage.events.facts import Pod, ResourceQuota
from moorage.events.storage import Claim
from moorage.kinds import planned_shapes_of
from moorage.kinds.workload import Workload
from moorage.model.meta import qualified
from moorage.rules.resource_quotas import Use, claim_use, once_finished, pod_use
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting
from moorage.state.pending.claim_quotas import generated_use, resource_claim_use
from moorage.state.pending.resource_quotas import use_of
from moorage.state.table import Feed, Grouping, Index, Table, take_all

Key = tuple[str, str]
# It goes before the id of a resource claim, which may be that of a volume claim too.
_RESOURCE_CLAIM = "resource-claim/"


class _Sum:
    """A total of the uses of some objects."""

    def __init__(self) -> None:
        self.total = Counter[Key]()
        self.parts: dict[str, Use] = {}

    def put(self, id: str, use: Use) -> set[str]:
        """Returns the namespaces in which the total has changed."""
        old = self.parts.pop(id, {})
        if use:
            self.parts[id] = use
        if use == old:
            return set()
        self.total.subtract(old)
        self.total.update(use)
        for key in old:
            if not self.total[key]:
                del self.total[key]
        return {quota.partition("/")[0] for quota, _ in (*old, *use)}


class NamespaceUsage:
    """As of the last `sync`. In a cluster with no ResourceQuota it follows no pod."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._quotas = state.resource_quotas.follow()
        self._known: dict[str, ResourceQuota] = {}
        self._feeds: tuple[tuple[Feed, Feed], Feed, Feed, Feed] | None = None
        # By a pod's uid, the resource claims that were made for it.
        self._generated = Grouping(state.resource_claims, lambda claim: claim.owner if claim.made_for else None)
        self._existing, self._coming = _Sum(), _Sum()
        # By namespace, the ids of the admissions that are being evicted. Then the namespace of each.
        self.evicting = Index[str, None]()
        self._evicting_from: dict[str, str] = {}
        # The same for the workloads that are in `coming`.
        self.expecting = Index[str, None]()
        self._expecting_in: dict[str, str] = {}
        # By namespace, the offset at which its usage was last seen to change.
        self.changed_at = Table[int]()

    @property
    def coming(self) -> dict[str, Use]:
        """By workload, what its pods and their volume claims will add once they are made."""
        return self._coming.parts

    def sync(self) -> None:
        state = self._state
        changed, redefined = self._read_quotas()
        self._generated.sync()
        if self._feeds is None and not self._known:
            return
        if self._feeds is None:
            self._feeds = (
                (state.pods.follow(), state.overdue.follow()),
                state.volume_claims.follow(),
                state.workloads.follow(),
                state.resource_claims.follow(),
            )
        uids, claims, workloads = take_all(self._feeds[0]), self._feeds[1].take(), self._feeds[2].take()
        resource_claims = self._feeds[3].take()
        if redefined:
            resource_claims |= {id: None for id, e in state.resource_claims.items() if e.object.namespace in redefined}
            uids |= {uid: None for uid, pod in state.pods.items() if pod.shape.namespace in redefined}
            claims |= {id: None for id, claim in state.volume_claims.items() if claim.object.namespace in redefined}
            workloads |= {id: None for id, each in state.admissions.items() if each.namespace in redefined}
        for uid in uids:
            changed |= self._existing.put(uid, self._of_pod(pod) if (pod := state.pods.get(uid)) else {})
        for id in claims:
            claim = state.volume_claims.get(id)
            changed |= self._existing.put(id, self._of_claim(claim) if claim else {})
            if claim and claim.owner in state.workload_ids:
                workloads[state.workload_ids[claim.owner]] = None
        for id in resource_claims:
            made = state.resource_claims.get(id)
            use = resource_claim_use(self._quotas_of(made.object.namespace), made.wanted) if made else {}
            changed |= self._existing.put(_RESOURCE_CLAIM + id, use)
            if made and made.owner in state.workload_ids:
                workloads[state.workload_ids[made.owner]] = None
        for id in workloads:
            changed |= self._read_workload(id)
        for namespace in sorted(changed):
            self.changed_at.put(namespace, state.offset if namespace in state.namespace_quotas else None)

    def room(self, key: Key) -> int:
        """What is left, by the sums here. It is negative while both a preemptor and its victims count."""
        quota = self._known.get(key[0])
        return (quota.hard.get(key[1], 0) if quota else 0) - self._existing.total[key] - self._coming.total[key]

    def lag(self, key: Key) -> int:
        """How much more the quota's status counts. The API server goes by that until its controller has caught up."""
        quota = self._known.get(key[0])
        return max((quota.used.get(key[1], 0) if quota else 0) - self._existing.total[key], 0)

    def held_by(self, id: str) -> Counter[Key]:
        """What would be freed by evicting an admitted workload."""
        state, held = self._state, Counter(self.coming.get(id, {}))
        if workload := state.workloads.get(id):
            for pod in workload.living:
                # Any other pod either is not deleted, or is at once replaced by a controller that is in no queue.
                if workload.kind.suspends or (pod.node and not pod.controller):
                    generated = (_RESOURCE_CLAIM + each.id for each in self._generated.members(pod.id))
                    for part in (pod.id, *_own_claims(pod), *generated):
                        held.update(self._existing.parts.get(part, {}))
        return held

    def _read_quotas(self) -> tuple[set[str], set[str]]:
        """The namespaces in which a quota has changed at all, and those in which more than its status has."""
        changed, redefined = set(), set()
        for id in self._quotas.take():
            old, new, namespace = self._known.pop(id, None), self._state.resource_quotas.get(id), id.partition("/")[0]
            changed.add(namespace)
            if new:
                self._known[id] = new
            if not (old and new and old.limits_alike(new)):
                redefined.add(namespace)
        return changed, redefined

    def _read_workload(self, id: str) -> set[str]:
        workload = self._state.workloads.get(id)
        admission = workload.admission if workload else None
        quotas = self._quotas_of(admission.namespace) if admission else ()
        before = self._evicting_from.pop(id, "")
        self.evicting.discard(before, id)
        if admission and quotas and is_evicting(admission):
            self._evicting_from[id] = admission.namespace
            self.evicting.add(admission.namespace, id, None)
        changed = self._coming.put(id, self._still_to_come(workload, quotas) if workload and quotas else {})
        self.expecting.discard(self._expecting_in.pop(id, ""), id)
        if admission and id in self.coming:
            self._expecting_in[id] = admission.namespace
            self.expecting.add(admission.namespace, id, None)
        return changed | ({before} ^ {self._evicting_from.get(id, "")}) - {""}

    def _still_to_come(self, workload: Workload, quotas: Collection[ResourceQuota]) -> Use:
        kind, admission, controller = workload.kind, workload.admission, workload.controller
        if not (admission and controller and kind.suspends and kind.expects_pods(workload)):
            return {}
        if is_evicting(admission) and kind.is_suspended(workload):
            return {}
        coming, templates = Counter[Key](), {each.pod_set_name: each for each in planned_shapes_of(controller)[0]}
        staying = workload.staying
        for index, grant in enumerate(admission.grants):
            template = templates.get(grant.pod_set_name, controller.shape)
            shape = admission.slots[index].shape if admission.slots else template
            made = staying.get(grant.pod_set_name, {}).values()
            if (count := min(grant.count, kind.pods_needed(workload, grant)) - len(made)) > 0:
                coming.update({key: value * count for key, value in use_of(quotas, shape).items()})
            # An ephemeral volume's claim is made a moment after its pod. Its name is the pod's, and then the volume's.
            for use in template.volume_claims:
                if claim := use.template:
                    names = (qualified(shape.namespace, pod.name + use.name.removeprefix("*")) for pod in made)
                    for _ in (name for name in names if name not in self._state.volume_claims):
                        coming.update(claim_use(quotas, claim.size, claim.storage_class, claim.attributes_class))
            for pod in made if template.resource_claims else ():
                there = {each.made_for for each in self._generated.members(pod.id)}
                coming.update(
                    generated_use(quotas, (each for each in pod.shape.resource_claims if each.name not in there))
                )
        return dict(coming)

    def _of_pod(self, pod: Pod) -> Use:
        if not (quotas := self._quotas_of(pod.shape.namespace)):
            return {}
        use = pod_use(quotas, pod.shape.requests, pod.shape.footprint)
        return once_finished(use) if pod.finished or pod.id in self._state.overdue else use

    def _of_claim(self, claim: Claim) -> Use:
        return claim_use(
            self._quotas_of(claim.object.namespace), claim.size, claim.storage_class, claim.attributes_class
        )

    def _quotas_of(self, namespace: str) -> Collection[ResourceQuota]:
        return self._state.namespace_quotas.members(namespace).values()


def _own_claims(pod: Pod) -> list[str]:
    """The ids of the volume claims that are deleted with the pod."""
    return [qualified(pod.shape.namespace, each.name) for each in pod.shape.volume_claims if each.owner]
