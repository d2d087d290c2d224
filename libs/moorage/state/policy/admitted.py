"""The workloads that hold quota in queues with policies, indexed for what policies ask."""

from collections import Counter
from collections.abc import Mapping

from moorage.events.admissions import Admission, usage_of
from moorage.events.facts import Job, Pod
from moorage.model.meta import qualified
from moorage.model.policy_views import Running
from moorage.model.selectors import ANY_LABEL
from moorage.state.pending.assembly import in_order
from moorage.state.policy.views import running_view
from moorage.state.table import Index


class Roll:
    def __init__(self, admissions: Mapping[str, Admission], jobs: Mapping[str, Job], members: Index[str, Pod]) -> None:
        self._admissions = admissions
        self._jobs = jobs
        self._members = members
        self.entries: dict[str, tuple[Running, Admission]] = {}
        # By ClusterQueue and label. All are under ANY_LABEL too.
        self.labelled = Index[tuple[str, tuple[str, str]], Running]()
        # By ClusterQueue and LocalQueue: the amount of each resource, and under "" the number of workloads.
        self.usage: dict[tuple[str, str], Counter[str]] = {}

    def view(self, id: str) -> Running:
        """Of any admission."""
        subject = self._jobs.get(id) or next(iter(in_order(self._members.members(id).values())), None)
        return running_view(self._admissions[id], subject)

    def put(self, id: str, admission: Admission | None) -> list[Running]:
        """Returns what it was and what it is, if anything that policies see has changed."""
        old, new = self.entries.pop(id, None), (self.view(id), admission) if admission else None
        if new:
            self.entries[id] = new
        if old and new and old[0] == new[0] and old[1].grants == new[1].grants:
            return []
        for entry, sign in ((old, -1), (new, 1)):
            if entry:
                self._count(id, *entry, sign)
        return [entry[0] for entry in (old, new) if entry]

    def _count(self, id: str, view: Running, admission: Admission, sign: int) -> None:
        for label in (*view.labels.items(), ANY_LABEL):
            if sign > 0:
                self.labelled.add((view.cluster_queue, label), id, view)
            else:
                self.labelled.discard((view.cluster_queue, label), id)
        key = view.cluster_queue, qualified(view.namespace, view.local_queue)
        usage = self.usage.setdefault(key, Counter())
        usage[""] += sign
        for (_, resource), amount in usage_of(admission.grants).items():
            usage[resource] += sign * amount
        if not usage[""]:
            del self.usage[key]
