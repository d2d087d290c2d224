"""A cluster at one moment, which is all that a query reads."""

from moorage.config.settings import Settings
from moorage.model.meta import Ref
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
        now: float | None,
        *,
        whole: bool,
    ) -> None:
        self.state = state
        self.settings = settings
        # Every Job and operator's object that can be asked about by name. The State has only those in a queue.
        self.controllers = controllers
        # The namespace that is asked about, or None for all.
        self.namespace = namespace
        # None for manifests that have no dates.
        self.now = now
        # If false, the State has only the work of one namespace, so no decision can be worked out from it.
        self.whole = whole
        self.ledger = Ledger(state, settings.queueing)
        self.ledger.sync(now or 0.0)

    def covers(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)
