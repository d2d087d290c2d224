"""Lets a pod that is waiting for its victims to leave its nominated node take room that turns up elsewhere.

The pod fitted nowhere when it preempted, so only the nodes that a later change can have opened are checked. If it fits
one, it goes back to a scorer, which chooses.
"""

from collections.abc import Iterable

from moorage.binder.lifecycle.requeue import try_again
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.decisions import Placement
from moorage.events.shape import Shape
from moorage.placement.placer import Placer
from moorage.placement.plugins.spread import hard_constraints
from moorage.state.fold import State

_SECONDS_BETWEEN_LOOKS = 1.0


def victims_left(state: State, placement: Placement) -> list[str]:
    return [uid for uid in placement.waits_for if uid in state.node_occupants.members(placement.node)]


class NominatedPods:
    def __init__(self, state: State, settings: Settings, placer: Placer, txn: Transaction) -> None:
        self._txn = txn
        self._state = state
        self._settings = settings
        self._placer = placer
        self._placements = state.placements.follow()
        self._nodes = state.nodes.follow()
        self._freed_nodes = state.freed_nodes.follow()
        self._waiting: dict[str, Placement] = {}
        # Since the last look that found nothing: the nodes that occupants have left, and those that have changed.
        self._freed: dict[str, None] = {}
        self._changed: dict[str, None] = {}
        # The topology keys by which other pods have kept a waiting pod away. Those pods may be the ones that have left.
        self._repelling_keys: set[str] = set()
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state = self._state
        for uid in self._placements.take():
            placement = state.placements.get(uid)
            if placement and placement.waits_for and not placement.withdrawn_at:
                self._waiting[uid] = placement
                self._note_repelling_keys(uid)
            else:
                self._waiting.pop(uid, None)
        changed, freed = self._nodes.take(), self._freed_nodes.take()
        if not self._waiting:
            self.timers.cancel("look")
            self._freed, self._changed, self._repelling_keys = {}, {}, set()
            return
        self._changed |= changed
        self._freed |= freed
        due = self.timers.take_due(now)
        if changed or freed:
            self.timers.bring_forward("look", now + _SECONDS_BETWEEN_LOOKS)
        if not due:
            return
        if movable := [uid for uid, placement in self._waiting.items() if self._fits_elsewhere(placement)]:
            # Only one moves, since they would all want the same room. When it leaves its node, the next look is due.
            first = max(movable, key=lambda uid: state.pods[uid].shape.priority)
            try_again(self._txn, self._settings, first, now, failed=False)
        else:
            self._freed, self._changed, self._repelling_keys = {}, {}, set()
            for uid in self._waiting:
                self._note_repelling_keys(uid)

    def _note_repelling_keys(self, uid: str) -> None:
        if pod := self._state.pods.get(uid):
            terms = self._placer.cluster.pod_counts.terms_selecting(pod.shape)
            self._repelling_keys.update(term.key for term in terms if term.kind == "antiAffinity")

    def _fits_elsewhere(self, placement: Placement) -> bool:
        state, uid = self._state, placement.id
        pod = state.pods.get(uid)
        # No Binding is sent while victims are left, so the placement can be dropped without withdrawing one.
        if pod is None or pod.node or self._placer.unsupported(pod.shape) or not victims_left(state, placement):
            return False
        with self._placer.cluster.without([uid]):
            return self._placer.fits_any(pod.shape, self._opened(pod.shape))

    def _opened(self, shape: Shape) -> Iterable[str]:
        """The nodes for which the pod's filters may have changed their answer."""
        nodes, program = self._state.nodes, self._placer.program(shape)
        keys = self._repelling_keys.union(term.key for term in shape.peer_terms if term.kind == "antiAffinity")
        follows = any(term.kind == "affinity" for term in shape.peer_terms)
        spreads = hard_constraints(self._placer.cluster, program.profile, shape)
        # In these cases a change anywhere can open any node. A pod whose last peer has left may start in any domain,
        # skew is measured against the emptiest domain, a policy sees all nodes at once, a volume is freed for every
        # node that reaches it, and a node that has changed may have taken its pods out of any domain.
        if follows or spreads or program.needs_refresh or shape.volume_claims or (keys and self._changed):
            return nodes
        labels = [nodes[name].labels for name in self._freed if name in nodes]
        domains = {(key, each[key]) for each in labels for key in keys if key in each}
        beside = (name for name, node in nodes.items() if any((key, node.labels.get(key)) in domains for key in keys))
        return {**self._freed, **self._changed, **dict.fromkeys(beside if domains else ())}
