"""Which events `moorage audit` prints."""

from datetime import datetime
from typing import NamedTuple

from moorage.events import audit
from moorage.model.errors import BadInput

_KINDS = {"job": "Job", "group": "PodGroup"}


def chosen_types(options: list[str] | None) -> frozenset[type[audit.AnyEvent]]:
    """By default all but the restatements, which are no news."""
    if not options:
        return frozenset(audit.TYPES.values()) - {audit.Existing, audit.Ongoing}
    names = [name.strip().lower().removeprefix(audit.TYPE_PREFIX) for each in options for name in each.split(",")]
    for name in names:
        if name not in audit.TYPES:
            raise BadInput(f"--type: {name!r:.100} is none of {', '.join(sorted(audit.TYPES))}")
    return frozenset(audit.TYPES[name] for name in names)


class Filter(NamedTuple):
    """None allows all."""

    types: frozenset[type[audit.AnyEvent]]
    # job, pod, group or node, and a name.
    target: tuple[str, str] | None
    namespace: str | None
    queue: str | None
    since: datetime | None
    until: datetime | None

    def allows(self, event: audit.AnyEvent) -> bool:
        data = event.data
        # A gap bears on whatever was asked about, if any of it lies in the period.
        start = data.since if isinstance(data, audit.Loss) else event.time
        if (self.since and event.time < self.since) or (self.until and start and start > self.until):
            return False
        if type(event) not in self.types:
            return False
        if isinstance(data, audit.About):
            return self._allows_work(data)
        return self._allows_object(data) if isinstance(data, audit.Object) else True

    def _allows_work(self, data: audit.About) -> bool:
        if self.namespace not in (None, data.workload.namespace):
            return False
        if self.queue not in (None, data.cluster_queue, data.local_queue):
            return False
        match self.target:
            case None:
                return True
            case "pod", name:
                return data.pod is not None and data.pod.name == name
            case "node", name:
                return isinstance(data, audit.Placement | audit.Ending) and data.node == name
            case kind, name:
                return (data.workload.kind, data.workload.name) == (_KINDS[kind], name)

    def _allows_object(self, data: audit.Object) -> bool:
        home = data.name if data.kind == "Namespace" else data.namespace
        if (home and self.namespace not in (None, home)) or self.target not in (None, (data.kind.lower(), data.name)):
            return False
        return self.queue is None or (data.kind in ("ClusterQueue", "LocalQueue") and data.name == self.queue)
