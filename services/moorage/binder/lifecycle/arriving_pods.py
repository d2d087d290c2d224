"""Takes an admitted workload's waiting pods through quota to their slots, and says why any is left waiting."""

from itertools import islice

from msgspec.structs import replace

from moorage.binder.lifecycle.charging import Charging
from moorage.binder.lifecycle.slots import SlotFiller
from moorage.events.admissions import Admission
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.facts import Pod
from moorage.kinds.workload import Workload
from moorage.state.fold import State
from moorage.state.lifecycle import ADMITTED_BUT, Deadline, Phase, phase_of
from moorage.state.pending.unplaced import arrivals, entry_id
from moorage.state.table import Table
from moorage.state.waiting_reasons import SPARE

# A reason and a message.
Note = tuple[str, str]
_SPARE: Note = "WaitingForQuota", SPARE


class ArrivingPods:
    def __init__(self, state: State, charging: Charging, filler: SlotFiller) -> None:
        self._state = state
        self._charging = charging
        self._filler = filler
        # Why a pod of an admitted workload has no node, by uid. Then those uids by workload.
        self.notes = Table[Note]()
        self._noted: dict[str, list[str]] = {}
        # The workloads with a pod that waits for quota to be released.
        self.short_of_quota: dict[str, None] = {}

    def forget(self, id: str) -> None:
        self.short_of_quota.pop(id, None)
        for uid in self._noted.pop(id, ()):
            self.notes.put(uid, None)

    def place(self, workload: Workload, admission: Admission, now: float) -> Admission | Deadline:
        """The admission after that, or else why it must be evicted."""
        state, running = self._state, phase_of(admission) is Phase.RUNNING
        due, extra = arrivals(state, state.occupants, workload, admission)
        may_grow = running and bool(extra) and workload.kind.may_grow(workload)
        changed = self._charging.with_pod_sets(workload, admission, extra) if may_grow else admission
        due += ([] for _ in changed.grants[len(admission.grants) :])
        changed, due, notes = self._with_quota(workload, changed, due, extra, may_grow=may_grow)
        if notes and not running:
            # It would hold quota while it waited for more, perhaps for another that does the same.
            uid, (_, why) = next(iter(notes.items()))
            return Deadline(0.0, "PodsDidNotFit", f"Pod {workload.pods[uid].name} is larger than was planned: {why}")
        if notes:
            self.short_of_quota[workload.id] = None
        changed = self._filler.fill(changed, due, now)
        entry = state.pending.get(entry_id(workload.id)) if changed.unplaced else None
        if entry and changed.unplaced == admission.unplaced and (refusal := state.refusal_of(entry)):
            if phase_of(admission) is Phase.AWAITING_PODS and not refusal.may_pass:
                return Deadline(0.0, "PodsDidNotFit", f"Its pods did not fit as they came: {refusal.message}")
            # An autoscaler adds nodes only for pods whose reason is Unschedulable.
            # It must add none for first pods whose ProvisioningRequest it has met, and whose nodes are starting up.
            met = () if running else [grant.pod_set_name for grant in admission.grants if grant.request]
            for pod_set in entry.pod_sets:
                reason = "WaitingForQuota" if pod_set.shape.pod_set_name in met else "Unschedulable"
                notes |= dict.fromkeys(pod_set.pods, (reason, refusal.message))
        handled = {*notes, *(pod.id for pods in due for pod in pods)} if extra else ()
        extra = [pod for pod in extra if pod.id not in handled]
        notes |= self._behind_predecessors(workload, admission, extra)
        if running and (notes or not changed.unplaced):
            # While a scorer has yet to answer, the last message stands.
            changed = replace(changed, waiting=_summary(workload, notes))
        notes = dict.fromkeys((pod.id for pod in extra), _SPARE) | notes
        for uid, note in notes.items():
            self.notes.put(uid, note)
        if notes:
            self._noted[workload.id] = list(notes)
        return changed

    def _with_quota(
        self, workload: Workload, admission: Admission, due: list[list[Pod]], extra: list[Pod], *, may_grow: bool
    ) -> tuple[Admission, list[list[Pod]], dict[str, Note]]:
        """The admission with all the quota that it could get, the pods that have theirs, and why others lack it."""
        covered: list[list[Pod]] = [[] for _ in due]
        notes: dict[str, Note] = {}
        for index, (grant, pods) in enumerate(zip(admission.grants, due, strict=False)):
            most = len(extra) if may_grow else grant.given_back
            alike = islice((pod for pod in extra if workload.kind.pod_set_of(pod) == grant.pod_set_name), most)
            for position, pod in enumerate((*pods, *alike)):
                found = self._charging.cover(admission, index, pod, has_slot=position < len(pods))
                if isinstance(found, str):
                    notes[pod.id] = "WaitingForQuota", found
                else:
                    admission = found
                    covered[index].append(pod)
        return admission, covered, notes

    def _behind_predecessors(self, workload: Workload, admission: Admission, extra: list[Pod]) -> dict[str, Note]:
        """The notes of pods that would replace a replacement, whose own predecessor has not left yet."""
        pod_set_of, awaited, notes = workload.kind.pod_set_of, dict[str, list[Pod]](), dict[str, Note]()
        for old, new in sorted(admission.successors.items()) if extra else ():
            if workload.pods[new].shape.terminating:
                awaited.setdefault(pod_set_of(workload.pods[old]), []).append(workload.pods[old])
        for pod in extra:
            if first := awaited.get(pod_set_of(pod)):
                old_pod = first.pop()
                message = (
                    f"two earlier pods of its slot are still terminating, such as {old_pod.name} on node {old_pod.node}"
                )
                notes[pod.id] = "WaitingForQuota", message
        return notes


def _summary(workload: Workload, notes: dict[str, Note]) -> str:
    if not notes:
        return ""
    name, why = min((workload.pods[uid].name, message) for uid, (_, message) in notes.items())
    who = f"pod {name} has" if len(notes) == 1 else f"{len(notes)} pods, such as {name}, have"
    return f"{ADMITTED_BUT}{who} no node: {why}"[:MAX_MESSAGE]
