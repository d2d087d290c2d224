"""A cluster at one moment, with its quota worked out."""

from moorage.config.settings import Settings
from moorage.events.records import put
from moorage.model.meta import Ref
from moorage.quota.adoption import adopt
from moorage.quota.ledger import Ledger
from moorage.state.fold import State


class Snapshot:
    def __init__(
        self,
        state: State,
        jobs: list[Ref],
        settings: Settings,
        namespace: str | None,
        now: float | None,
        *,
        whole: bool = True,
    ) -> None:
        self.settings = settings
        # The one asked about, or None for all.
        self.namespace = namespace
        # None for manifests that bear no dates.
        self.now = now
        # If not, it has only the Jobs and pods of one namespace, and nothing can be judged on it.
        self.whole = whole
        # State has only those in a queue.
        self.jobs = jobs
        self.state = state
        self.ledger = Ledger(state, settings.queueing)
        self.ledger.sync()
        for admission in [found for id in state.queued if (found := adopt(state, self.ledger, id, now or 0.0))]:
            state.apply(state.offset + 1, put(admission))
        self.ledger.sync(now or 0.0)

    def covers(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)
