"""The classes whose refusal is eased, and which of them goes next.

The simple rule is that a workload whose refusal is eased sleeps for as long as it plainly cannot start: its queue could
not have the quota or, if nodes refused it, the nodes that suit it have too little room, even with everything evicted
that it might evict. If a Backfill reservation held it back, the reserved room that it may not use is left out. Of the
others, the first of each family is *due*. It holds its place in the order, so that nothing behind it is decided first,
and the binder wakes it by clearing its refusal.

Who is due follows from the facts as they are now, and not from the releases that led there. So every service comes to
the same answer, also after a replay.
"""

from collections.abc import Callable, Iterator

from moorage.events.decisions import Refusal
from moorage.state.fold import State
from moorage.state.outlook import Outlook
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import take_all
from moorage.state.waking.family import Family, Quota, Traits, classify
from moorage.state.waking.node_room import NodeRoom
from moorage.state.waking.size_index import Entry

# The arguments of a NodeRoom.
_RoomKey = tuple[float, bool]
_Families = dict[Family, None]
# A NodeRoom that no family uses is kept up to date until that has cost this much more than building it again.
_SPARE_CHANGES = 1000
# One more is woken at a time for every so many that have been woken in a row.
_STREAK = 4


class Sleepers:
    def __init__(self, state: State, quota: Quota | None) -> None:
        """Without `quota`, no queued workload is ever due."""
        self._state = state
        self._quota = quota
        self._charged, self._released = state.charged_queues.follow(), state.released_queues.follow()
        self._edits = [each.follow() for each in (state.cluster_queues, state.cohorts, state.flavors, state.topologies)]
        self._families: dict[Traits, Family] = {}
        self._outlook = Outlook(state)
        # By class key: the first workload of the class, and the refusal that it was classified by.
        self._entries: dict[str, tuple[Family, Entry, Refusal]] = {}
        self._rooms: dict[_RoomKey, tuple[NodeRoom, _Families]] = {}
        # By the root of a cohort tree.
        self._by_tree: dict[str, _Families] = {}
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
        if first and (self._quota or not first.queued):
            refusal = self._state.eased_refusals[class_key]
            traits, entry = classify(first, refusal)
            family = self._families.get(traits) or self._add_family(traits)
            family.index.add(entry)
            self._entries[class_key] = family, entry, refusal
            self._stale[family] = None

    def is_due(self, class_key: str) -> bool:
        found = self._entries.get(class_key)
        return found is not None and self._due.get(found[0]) is found[1]

    def update(self) -> list[str]:
        """Catches up with the State, and returns the keys of the classes that have become due or ceased to be."""
        for family in list(self._tree_of) if take_all(self._edits) else ():
            self._leave_tree(family)
            self._join_tree(family)
            self._reconsider(family)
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
            index = family.index
            old, new = self._due.pop(family, None), index.first(family.test(index.least)) if index else None
            if new:
                self._due[family] = new
            else:
                self._pace.pop(family, None)
            if new is not old:
                changed += (each.workload.class_key for each in (old, new) if each)
            if not family.index:
                self._remove_family(family)
        return changed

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
        for queue in charged | released if self._by_tree else ():
            for family in self._by_tree.get(state.queues.root(queue), ()):
                if self._may_gain(family, queue, released=queue in released):
                    self._reconsider(family)
                elif family in self._due:
                    self._stale[family] = None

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
        room, families = self._rooms[key]
        gained, changed = room.sync()
        if families:
            room.changes = 0
        elif room.changes > len(self._state.occupants) + len(self._state.nodes) + _SPARE_CHANGES:
            del self._rooms[key]
        for family in families if gained else ():
            if family.lacks_room and any(map(family.could_use, gained)):
                self._reconsider(family)
        if changed:
            self._stale |= {family: None for family in self._due if family in families}

    def _reconsider(self, family: Family) -> None:
        family.reconsider()
        self._stale[family] = None

    def _add_family(self, traits: Traits) -> Family:
        key = _room_key(traits)
        if traits.counted and key not in self._rooms:
            self._rooms[key] = NodeRoom(self._state, *key), {}
        room, families = self._rooms[key] if traits.counted else (None, {})
        family = self._families[traits] = Family(self._state, traits, self._quota, room, self._outlook)
        families[family] = None
        self._join_tree(family)
        return family

    def _remove_family(self, family: Family) -> None:
        del self._families[family.traits]
        if family.traits.counted:
            del self._rooms[_room_key(family.traits)][1][family]
        self._leave_tree(family)

    def _join_tree(self, family: Family) -> None:
        if (queue := family.traits.cluster_queue) is not None:
            root = self._tree_of[family] = self._state.queues.root(queue)
            self._by_tree.setdefault(root, {})[family] = None

    def _leave_tree(self, family: Family) -> None:
        if root := self._tree_of.pop(family, ""):
            del self._by_tree[root][family]
            if not self._by_tree[root]:
                del self._by_tree[root]


def _room_key(traits: Traits) -> _RoomKey:
    return traits.evicts_below, traits.cluster_queue is not None
