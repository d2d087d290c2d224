"""One refusal on the log covers a whole class. Each workload gets its own event, and another if the reason changes."""

from collections.abc import Iterable, Iterator
from itertools import islice

from moorage.auditor.changes import News
from moorage.auditor.work import heading_of
from moorage.events import audit
from moorage.events.decisions import Refusal
from moorage.quota.flavors.reasons import still_holds
from moorage.state.fold import State
from moorage.state.table import Index

# The saved position lists at most this many unrefused workloads. After a restart, any others count as told.
_MOST_KEPT = 1000


class Refusals:
    """Takes each pending workload to have been told of its class's refusal, except for those in `unrefused`."""

    def __init__(self, state: State, unrefused: Iterable[str]) -> None:
        self._state = state
        self._feed = state.pending.follow()
        self._class_keys = {id: state.pending[id].class_key for id in self._feed.take()}
        # By class key: the workloads that came after the refusal was cleared, and so have not been refused yet.
        self._unrefused = Index[str, None]()
        for id in unrefused:
            if class_key := self._class_keys.get(id):
                self._unrefused.add(class_key, id, None)

    @property
    def unrefused(self) -> tuple[str, ...]:
        return tuple(islice((id for ids in self._unrefused.values() for id in ids), _MOST_KEPT))

    def of_newcomers(self) -> Iterator[News]:
        state = self._state
        for id in self._feed.take():
            workload, before = state.pending.get(id), self._class_keys.pop(id, "")
            if workload:
                self._class_keys[id] = workload.class_key
                if workload.class_key == before:
                    continue
            self._unrefused.discard(before, id)
            if workload and workload.since < state.offset and not workload.grouped_by_quota:
                # A refusal has just moved it to a narrower class, and `of_class` tells of that.
                continue
            if workload and (refusal := state.refusal_of(workload)):
                yield from self._refused(id, refusal)
            elif workload and workload.class_key in state.refusals:
                self._unrefused.add(workload.class_key, id, None)

    def of_class(self, class_key: str, old: Refusal | None) -> Iterator[News]:
        new = self._state.refusals.get(class_key)
        if new and new.cleared:
            return
        unrefused = self._unrefused.pop(class_key, {})
        if new:
            same = old and old.reason == new.reason and still_holds(old.message, new.message)
            for id in unrefused if same else self._state.classes.members(class_key):
                yield from self._refused(id, new)

    def _refused(self, id: str, refusal: Refusal) -> Iterator[News]:
        if about := heading_of(self._state, id):
            yield audit.Refused, audit.Refusal(**about, reason=refusal.reason, message=refusal.message)
