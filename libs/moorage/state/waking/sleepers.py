"""The classes whose refusal is eased, and which of them goes next.

The simple rule is that a workload whose refusal is eased sleeps for as long as it plainly cannot start: its queue could
not have the quota or, if nodes refused it, the nodes that suit it have too little room, even with everything evicted
that it might evict. If a Backfill reservation held it back, the reserved room that it may not use is left out. Of the
others, the first of each family is *due*. It holds its place in the order, so that nothing behind it is decided first,
and the binder wakes it by clearing its refusal.

In a large cohort tree, a *crowd*, thousands of families could use one release. There only the families of the queues
that could get a turn are looked at: see `quota.crowds`.

Who is due follows from the facts as they are now, and not from the releases that led there. So every service comes to
the same answer, also after a replay.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from moorage.events.decisions import Refusal
from moorage.state.fold import State
from moorage.state.outlook import Outlook
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import Index, take_all
from moorage.state.waking.family import Crowd, Family, Quota, Traits, classify
from moorage.state.waking.node_room import NodeRoom
from moorage.state.waking.size_index import Entry

# The arguments of a NodeRoom.
_RoomKey = tuple[float, bool]
_Families = dict[Family, None]
# A NodeRoom that no family uses is kept up to date until that has cost this much more than building it again.
_SPARE_CHANGES = 1000
# One more is woken at a time for every so many that have been woken in a row.
_STREAK = 4


class _Room(NamedTuple):
    room: NodeRoom
    # The families that use it: those in no crowd, and then how many in each crowd, by its root.
    families: _Families
    crowds: dict[str, int]


class Sleepers:
    def __init__(self, state: State, quota: Quota | None, awake: Callable[[], Iterable[PendingWorkload]]) -> None:
        """Without `quota`, no queued workload is ever due. `awake` gives each queue's first ready workload."""
        self._awake = awake
        self._state = state
        self._quota = quota
        self._charged, self._released = state.charged_queues.follow(), state.released_queues.follow()
        self._edits = [each.follow() for each in (state.cluster_queues, state.cohorts, state.flavors, state.topologies)]
        self._families: dict[Traits, Family] = {}
        self._outlook = Outlook(state)
        # By class key: the first workload of the class, and the refusal that it was classified by.
        self._entries: dict[str, tuple[Family, Entry, Refusal]] = {}
        self._rooms: dict[_RoomKey, _Room] = {}
        # By the root of a cohort tree that is no crowd, and by the ClusterQueue in one that is.
        self._by_tree: dict[str, _Families] = {}
        self._by_queue: dict[str, _Families] = {}
        # By root: each tree that has had sleepers since the last edit, and then the families that are due in crowds.
        self._crowds: dict[str, Crowd | None] = {}
        self._due_in: dict[str, list[Family]] = {}
        # The roots of the crowds whose queues must be called again.
        self._to_call: dict[str, None] = {}
        # Those of them in which every queue is to be called, once.
        self._roused: set[str] = set()
        self._tree_of: dict[Family, str] = {}
        self._due: dict[Family, Entry] = {}
        # The families that must be searched again.
        self._stale: _Families = {}
        # For each family that is being woken: the last that was, and how many have been in a row.
        self._pace: dict[Family, tuple[Entry, int]] = {}

    def put(self, class_key: str, first: PendingWorkload | None) -> None:
        """Gives the first workload of a class whose refusal is eased. None takes the class out."""
        if old := self._entries.get(class_key):
            family, entry, refusal = old
            if entry.workload is first and refusal is self._state.eased_refusals[class_key]:
                return
            del self._entries[class_key]
            family.index.remove(entry)
            if self._due.get(family) is entry or not family.index:
                self._stale[family] = None
            self._queue_changed(family.traits.cluster_queue)
        if first and (self._quota or not first.queued):
            refusal = self._state.eased_refusals[class_key]
            traits, entry = classify(first, refusal)
            family = self._families.get(traits) or self._add_family(traits)
            family.index.add(entry)
            self._entries[class_key] = family, entry, refusal
            self._stale[family] = None
            self._queue_changed(traits.cluster_queue)

    def reordered(self, cluster_queue: str) -> None:
        """Call this when the ready workloads of a queue have changed."""
        if self._by_queue and self._crowds.get(root := self._state.queues.root(cluster_queue)):
            self._to_call[root] = None

    def rouse(self, cluster_queue: str) -> None:
        """Has the next `update` call all the queues of this one's tree."""
        if self._crowds.get(root := self._state.queues.root(cluster_queue)):
            self._to_call[root] = None
            self._roused.add(root)

    def is_due(self, class_key: str) -> bool:
        found = self._entries.get(class_key)
        return found is not None and self._due.get(found[0]) is found[1]

    def update(self) -> list[str]:
        """Catches up with the State, and returns the keys of the classes that have become due or ceased to be."""
        if take_all(self._edits):
            self._regroup()
        # The clocks of the services differ, so the time is taken from the log. An earlier time only wakes too many.
        times = self._state.held_back_times
        if self._outlook.sync(times[-1] if times else 0.0):
            for family in (each for each in self._families.values() if each.traits.held_back):
                self._reconsider(family)
        self._read_quota()
        for key in list(self._rooms):
            self._sync_room(key)
        stale, self._stale = self._stale, {}
        changed: list[str] = []
        for family in stale:
            if self._crowds.get(root := self._tree_of.get(family, "")) and family.index:
                self._to_call[root] = None
                continue
            changed += self._set_due(family, _first(family))
            if not family.index:
                self._remove_family(family)
        if self._to_call:
            changed += self._call_crowds()
        return changed

    def _set_due(self, family: Family, new: Entry | None) -> list[str]:
        old = self._due.pop(family, None)
        if new:
            self._due[family] = new
        else:
            self._pace.pop(family, None)
        return [each.workload.class_key for each in (old, new) if each and new is not old]

    def _call_crowds(self) -> Iterator[str]:
        roots, self._to_call, roused, self._roused = self._to_call, {}, self._roused, set()
        awake = Index[str, PendingWorkload]()
        for head in self._awake():
            awake.add(self._state.queues.root(head.cluster_queue), head.cluster_queue, head)
        for root in roots:
            if crowd := self._crowds[root]:
                due = self._call(crowd, awake.members(root), self._queues_in(root) if root in roused else ())
                for family in dict.fromkeys((*self._due_in.get(root, ()), *due)):
                    yield from self._set_due(family, due.get(family))
                self._due_in[root] = list(due)

    def _queues_in(self, root: str) -> list[str]:
        return [queue for queue in self._by_queue if self._state.queues.root(queue) == root]

    def _call(self, crowd: Crowd, awake: dict[str, PendingWorkload], also: Iterable[str]) -> dict[Family, Entry]:
        """The workload that is due in each family of the crowd that has one."""
        found: dict[str, dict[Family, Entry]] = {}

        def firsts(queue: str) -> dict[Family, Entry]:
            if queue not in found:
                found[queue] = {}
                for family in self._by_queue.get(queue, ()):
                    # It has not heard of the releases since its queue was last called.
                    family.reconsider()
                    if entry := _first(family):
                        found[queue][family] = entry
            return found[queue]

        def head_of(queue: str) -> PendingWorkload | None:
            head = awake.get(queue)
            for entry in firsts(queue).values():
                if head is None or self._state.queues.precedes(entry.workload, head):
                    head = entry.workload
            return head

        called = crowd.call(lambda queue: self._by_queue.get(queue, ()), awake, head_of)
        return {family: entry for queue in (*called, *also) for family, entry in firsts(queue).items()}

    def take_woken(
        self, is_ready: Callable[[PendingWorkload], bool], is_head: Callable[[PendingWorkload], bool]
    ) -> Iterator[str]:
        """The keys of the classes to wake now. Call it straight after `update`.

        A release usually makes room for few. So a family wakes one at a time, and waits for the answer. It wakes more
        at once the longer that goes on, and starts again from one when a workload finds that the room has gone.
        """
        for family, due in self._due.items():
            # Where LocalQueues or users are ordered, each has a family. Waking them all would cost a refusal for each.
            if family.traits.ordered_local_queue and not is_head(due.workload):
                continue
            last, streak = self._pace.get(family, (None, 0))
            if last and last.order < due.order and is_ready(last.workload):
                continue
            woken = [due]
            if last and streak >= _STREAK:
                fits = family.test(tuple(map(min, family.index.least, last.size)))
                if last.workload.id in self._state.pending and not fits(last.size, last.workload):
                    streak = 0
                woken = family.index.several(fits, 1 + streak // _STREAK) or woken
                # The binder may have assumed more since `update`, so nothing that was ruled out here must stay so.
                self._reconsider(family)
            self._pace[family] = woken[-1], streak + len(woken)
            yield from (each.workload.class_key for each in woken)

    def _read_quota(self) -> None:
        state, released, charged = self._state, self._released.take(), self._charged.take()
        for queue in charged | released if self._crowds else ():
            self._queue_changed(queue)
            for family in self._by_tree.get(state.queues.root(queue), ()):
                if self._may_gain(family, queue, released=queue in released):
                    self._reconsider(family)
                elif family in self._due:
                    self._stale[family] = None

    def _queue_changed(self, queue: str | None) -> None:
        if queue is not None and (crowd := self._crowds.get(root := self._state.queues.root(queue))):
            crowd.changed(queue)
            if self._by_queue:
                self._to_call[root] = None

    def _may_gain(self, family: Family, queue: str, *, released: bool) -> bool:
        """Whether a change to the admissions of a queue in its tree may help a family."""
        home = self._state.cluster_queues.get(family.traits.cluster_queue or "")
        rules = home.spec.preemption if home else None
        if family.traits.held_back:
            # What any queue of the tree uses decides whether a reservation will lack quota, and whom it binds.
            return True
        if rules and rules.reclaim_within_cohort != "Never" and queue != family.traits.cluster_queue:
            # Even an admission can help, by making that queue a borrower whose work may be reclaimed.
            return True
        # An admission that is changed may have become a possible victim, and so may give room as well.
        evicts = rules and (rules.within_cluster_queue != "Never" or rules.reclaim_within_cohort != "Never")
        return released and (family.lacks_quota or bool(evicts))

    def _sync_room(self, key: _RoomKey) -> None:
        room, families, crowds = self._rooms[key]
        gained, changed = room.sync()
        if families or crowds:
            room.changes = 0
        elif room.changes > len(self._state.occupants) + len(self._state.nodes) + _SPARE_CHANGES:
            del self._rooms[key]
        for family in families if gained else ():
            if family.lacks_room and any(map(family.could_use, gained)):
                self._reconsider(family)
        if changed:
            self._stale |= {family: None for family in self._due if family in families}
            self._to_call |= dict.fromkeys(crowds)

    def _reconsider(self, family: Family) -> None:
        family.reconsider()
        self._stale[family] = None

    def _regroup(self) -> None:
        """An edit may have changed any tree."""
        families = list(self._tree_of)
        for family in families:
            self._leave(family)
        self._crowds.clear()
        self._due_in.clear()
        self._to_call.clear()
        for family in families:
            self._join(family)
            self._reconsider(family)
            if family in self._due and self._crowds[root := self._tree_of[family]]:
                self._due_in.setdefault(root, []).append(family)

    def _add_family(self, traits: Traits) -> Family:
        key = _room_key(traits)
        if traits.counted and key not in self._rooms:
            self._rooms[key] = _Room(NodeRoom(self._state, *key), {}, {})
        room = self._rooms[key].room if traits.counted else None
        family = self._families[traits] = Family(self._state, traits, self._quota, room, self._outlook)
        self._join(family)
        return family

    def _remove_family(self, family: Family) -> None:
        del self._families[family.traits]
        self._leave(family)

    def _join(self, family: Family) -> None:
        """Files the family under its tree and its room."""
        traits, root = family.traits, ""
        if self._quota and (queue := traits.cluster_queue) is not None:
            root = self._tree_of[family] = self._state.queues.root(queue)
            if root not in self._crowds:
                self._crowds[root] = self._quota.crowd(queue)
            groups, name = (self._by_queue, queue) if self._crowds[root] else (self._by_tree, root)
            groups.setdefault(name, {})[family] = None
        if traits.counted:
            _, families, crowds = self._rooms[_room_key(traits)]
            if self._crowds.get(root):
                crowds[root] = crowds.get(root, 0) + 1
            else:
                families[family] = None

    def _leave(self, family: Family) -> None:
        traits, root = family.traits, self._tree_of.pop(family, "")
        if root:
            groups, name = (self._by_queue, traits.cluster_queue or "") if self._crowds[root] else (self._by_tree, root)
            del groups[name][family]
            if not groups[name]:
                del groups[name]
        if traits.counted:
            _, families, crowds = self._rooms[_room_key(traits)]
            if not self._crowds.get(root):
                del families[family]
            elif (left := crowds.pop(root) - 1) > 0:
                crowds[root] = left


def _first(family: Family) -> Entry | None:
    return family.index.first(family.test(family.index.least)) if family.index else None


def _room_key(traits: Traits) -> _RoomKey:
    return traits.evicts_below, traits.cluster_queue is not None
