"""Keeps autoscalers from removing a node on which room is reserved.

An autoscaler sees no slots, so a node that has been cleared for a preemptor looks unneeded to it.
"""

from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Reconciler
from moorage.binder.timers import Timers
from moorage.events.writes import AnnotateNode, Write, Written
from moorage.model.names import KEEPS_NODE, RESERVED
from moorage.state.fold import State
from moorage.state.table import Index, take_all

# Most room is reserved only for a moment, which is not worth two writes. Karpenter looks again 15 s before it removes
# a node, and the Cluster Autoscaler waits for minutes.
_AFTER_SECONDS = 5.0


class KeptNodes(Reconciler):
    def __init__(self, state: State, outbox: Outbox) -> None:
        super().__init__(outbox, "reports")
        self._state = state
        self._changes = state.workloads.follow(), state.placements.follow()
        self._nodes = state.nodes.follow()
        # The workloads and pods for which each node is kept, and the nodes of each.
        self._kept_for = Index[str, None]()
        self._nodes_of: dict[str, set[str]] = {}
        self._is_new = True
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state, due = self._state, self.timers.take_due(now)
        for id in take_all(self._changes) | due:
            if not (id in state.vacant_slots or ((placement := state.placements.get(id)) and placement.waits_for)):
                self.timers.cancel(id)
                if id in self._nodes_of:
                    self._keep(id, set())
            # A new binder does not wait, or it would first release the nodes that its predecessor had kept.
            elif id in due or id in self._nodes_of or self._is_new:
                self._keep(id, self._reserved_for(id))
            else:
                self.timers.bring_forward(id, now + _AFTER_SECONDS)
        self._is_new = False
        changed = filter(None, map(state.nodes.get, self._nodes.take()))
        self.enqueue(node.id for node in changed if node.kept_by or node.id in self._kept_for or node.id in self)
        super().advance(now)

    def _reserved_for(self, id: str) -> set[str]:
        nodes = {group.node for group in self._state.vacant_slots.members(id).values()}
        return nodes | {placement.node} if (placement := self._state.placements.get(id)) else nodes

    def _keep(self, id: str, nodes: set[str]) -> None:
        before = self._nodes_of.pop(id, set())
        for node in before - nodes:
            self._kept_for.discard(node, id)
        for node in nodes - before:
            self._kept_for.add(node, id, None)
        if nodes:
            self._nodes_of[id] = nodes
        self.enqueue(sorted(before ^ nodes))

    def _wanted(self, id: str) -> Write | None:
        """The annotation RESERVED lists those that Moorage added, so that it never removes an admin's own."""
        if (node := self._state.nodes.get(id)) is None:
            return None
        added = [key for key in node.kept_by.get(RESERVED, "").split(",") if key in KEEPS_NODE]
        if id not in self._kept_for:
            return AnnotateNode(id, dict.fromkeys((*added, RESERVED))) if RESERVED in node.kept_by else None
        lacking = [key for key in KEEPS_NODE if key not in node.kept_by]
        listed = ",".join(sorted({*added, *lacking}))
        return AnnotateNode(id, {**dict.fromkeys(lacking, "true"), RESERVED: listed}) if lacking else None

    def _written(self, id: str, written: Written, now: float) -> None:
        """The node's next fact shows the outcome, and a write that has failed is tried again."""
