"""A cluster at one moment, which is all that a query reads."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.kinds.workload import Workload
from moorage.model.meta import Ref, qualified
from moorage.model.queue_status import LocalQueueStatus, PendingEntry
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger
from moorage.state.fold import State


class Snapshot:
    """A query makes its trials on a ledger and a placer of its own, so it never changes the State."""

    def __init__(
        self,
        state: State,
        controllers: list[Ref],
        settings: Settings,
        namespace: str | None,
        now: float,
        *,
        whole: bool,
        dated: bool = True,
        statuses: Mapping[str, LocalQueueStatus] = MappingProxyType({}),
    ) -> None:
        self.state = state
        self.settings = settings
        # Every Job and operator's object that can be asked about by name. The State has only those in a queue.
        self.controllers = controllers
        # The namespace that is asked about, or None for all.
        self.namespace = namespace
        self.now = now
        # False for manifests that have no dates. `now` is then the time at which a simulation would start.
        self.dated = dated
        # If false, the State has only the work of one namespace, so no decision can be worked out from it.
        self.whole = whole
        # By the id of each LocalQueue. They are read only if the State is not whole.
        self.statuses = statuses
        self.ledger = Ledger(state, settings.queueing)
        self.ledger.sync(now)

    @cached_property
    def placer(self) -> Placer:
        return placer_for(self.state, self.settings, seed=0)

    def entry_of(self, workload: Workload) -> PendingEntry | None:
        """What its LocalQueue's status says of a workload, if it is among the first that wait."""
        item, kind = workload.object, workload.kind
        status = self.statuses.get(qualified(item.shape.namespace, item.shape.local_queue))
        entries = status.pending if status else ()
        return next((each for each in entries if (each.kind, each.name) == (kind.name, kind.name_of(item))), None)

    def covers(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)
