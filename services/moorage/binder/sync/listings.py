"""The part of a LocalQueue's status that answers a researcher: who waits until when, and how full the ClusterQueue is.

It names only the LocalQueue's own workloads. Those of other namespaces are in the positions and the totals.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from moorage.binder.timers import Timers
from moorage.events.facts import LocalQueue
from moorage.events.work import Estimates
from moorage.query.estimates.estimate import whole_second
from moorage.quota.ledger import Ledger
from moorage.quota.status import shared_status
from moorage.state.fold import State
from moorage.state.table import Grouping

# A change to a ClusterQueue is copied to all its LocalQueues, at about this many writes a second.
_COPIES_A_SECOND = 2
_MEMBERS = "Members/"


def count_fields(counts: Counter[str]) -> dict[str, int]:
    """The fields of a queue's status that count its workloads."""
    return {field: counts[field] for field in ("pendingWorkloads", "reservingWorkloads", "admittedWorkloads")}


class Listings:
    def __init__(self, state: State, ledger: Ledger, counts: Mapping[str, Counter[str]]) -> None:
        """`counts` are those of each queue's workloads, by KIND/ID and field."""
        self._state = state
        self._ledger = ledger
        self._counts = counts
        self._members = Grouping(state.local_queues, lambda local: local.spec.cluster_queue)
        self._local_queues = state.local_queues.follow()
        self._estimates: dict[str, Estimates] = {}
        self._changed: dict[str, None] = {}
        # The ClusterQueues whose changes have yet to be copied.
        self._due: set[str] = set()

    def receive(self, message: Estimates) -> None:
        id = message.local_queue
        last = self._estimates.get(id)
        if id in self._state.local_queues and (last is None or (last != message and last.offset <= message.offset)):
            self._estimates[id] = message
            self._changed[f"LocalQueue/{id}"] = None

    def take_changed(self, keys: Iterable[str], timers: Timers, now: float) -> dict[str, None]:
        """The keys of the statuses to write beside `keys`, which have changed or whose timers are due."""
        for id in self._local_queues.take():
            self._members.sync()
            if id not in self._state.local_queues:
                self._estimates.pop(id, None)
        changed, self._changed = self._changed, {}
        for key in keys:
            kind, _, name = key.partition("/")
            if key.startswith(_MEMBERS):
                self._due.discard(name)
                changed |= {f"LocalQueue/{each.id}": None for each in self._members.members(name)}
            elif kind == "ClusterQueue" and name not in self._due:
                self._due.add(name)
                timers.set(_MEMBERS + name, now + sum(1 for _ in self._members.members(name)) / _COPIES_A_SECOND)
        return changed

    def fields(self, local: LocalQueue) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if (name := local.spec.cluster_queue) in self._state.cluster_queues:
            counts = self._counts.get(f"ClusterQueue/{name}") or Counter()
            fields["clusterQueue"] = {"name": name, **count_fields(counts), **shared_status(self._ledger.queue(name))}
        if estimates := self._estimates.get(local.id):
            waiting = self._state.queues.members.members(local.id)
            if pending := [entry for id, entry in estimates.pending.items() if id in waiting]:
                fields |= msgspec.to_builtins({"pending": pending, "estimatedAt": whole_second(estimates.made_at)})
        return fields
