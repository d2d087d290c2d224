"""Notes on the log which pods have not left when they should have, so that nobody goes on waiting for them.

Kubernetes keeps a deleted pod until its kubelet confirms that it has stopped, which a dead node never does. Moorage
does not delete such a pod by force, because it may still be running and writing to its volumes.
"""

from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.decisions import Eviction, Overdue
from moorage.events.facts import Pod
from moorage.state.fold import State
from moorage.state.lifecycle import STRANDED_AFTER, VICTIM_SLACK
from moorage.state.table import Index, take_all


class OverduePods:
    def __init__(self, state: State, txn: Transaction) -> None:
        self._state = state
        self._txn = txn
        self._pods = state.pods.follow(), state.overdue.follow()
        self._nodes = state.nodes.follow()
        # The uids of terminating pods by node, and the node of each.
        self._terminating = Index[str, None]()
        self._node_of: dict[str, str] = {}
        self.timers = Timers()

    def mark(self, now: float) -> bool:
        """Returns whether any pod has become overdue or stranded."""
        state, marked = self._state, False
        uids = take_all(self._pods) | self.timers.take_due(now)
        for node in self._nodes.take():
            uids |= self._terminating.members(node)
        for uid in uids:
            pod = state.pods.get(uid)
            if pod and pod.leaves_by is not None and pod.node and not pod.finished:
                self._node_of[uid] = pod.node
                self._terminating.add(pod.node, uid, None)
                marked |= self._mark(pod, pod.leaves_by, now)
            elif uid in self._node_of or uid in state.overdue:
                self._terminating.discard(self._node_of.pop(uid, ""), uid)
                self.timers.cancel(uid)
                self._txn.delete(Overdue, uid)
        return marked

    def _mark(self, pod: Pod, leaves_by: float, now: float) -> bool:
        state, uid = self._state, pod.id
        known, down = state.overdue.get(uid), state.is_down(pod.node)
        # A pod stays stranded even if its node comes back, since its quota may have been given to others by then.
        if known and (known.stranded or not down):
            return False
        if now < (due := leaves_by + (STRANDED_AFTER if down else VICTIM_SLACK)):
            self.timers.set(uid, due)
            return False
        workload, evicted = state.workload_ids.get(uid, ""), uid in state.evictions
        at = now
        if known and known.evicted and not workload:
            # Only `evicted` gets such a pod its Event. Its time stays too, or a reservation that was made since, and
            # never counted on its room, would be given up for it.
            evicted, at = True, known.at
        self._txn.put(Overdue(id=uid, node=pod.node, at=at, stranded=down, evicted=evicted, workload=workload))
        self._txn.delete(Eviction, uid)
        return True
