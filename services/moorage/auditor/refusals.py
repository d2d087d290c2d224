"""One refusal on the log covers many twins. Each gets an event of its own, and another only if the reason changes."""

from collections.abc import Iterable, Iterator
from itertools import islice

from moorage.auditor.changes import News
from moorage.auditor.work import heading_of
from moorage.events import audit
from moorage.events.decisions import Refusal
from moorage.state.fold import State
from moorage.state.table import Index

# So many are remembered across a restart. The rest are taken to have been told.
_MOST_KEPT = 1000


class Refusals:
    """It takes each waiting workload to have been told of its twins' refusal, but for those in `unrefused`."""

    def __init__(self, state: State, unrefused: Iterable[str]) -> None:
        self._state = state
        self._feed = state.waiting.follow()
        self._digests = {id: state.waiting[id].digest for id in self._feed.take()}
        # By digest: those that came when its refusal had lapsed, and so have not been refused yet.
        self._unrefused = Index[str, None]()
        for id in unrefused:
            if digest := self._digests.get(id):
                self._unrefused.add(digest, id, None)

    @property
    def unrefused(self) -> tuple[str, ...]:
        return tuple(islice((id for ids in self._unrefused.values() for id in ids), _MOST_KEPT))

    def of_newcomers(self) -> Iterator[News]:
        state = self._state
        for id in self._feed.take():
            workload, before = state.waiting.get(id), self._digests.pop(id, "")
            if workload:
                self._digests[id] = workload.digest
                if workload.digest == before:
                    continue
            self._unrefused.discard(before, id)
            if workload and workload.since < state.offset and not workload.finer_digest:
                # A refusal has just set it apart from its twins, and `of_twins` tells of that.
                continue
            if workload and (refusal := state.refusal_of(workload)):
                yield from self._refused(id, refusal)
            elif workload and workload.digest in state.refusals:
                self._unrefused.add(workload.digest, id, None)

    def of_twins(self, digest: str, old: Refusal | None) -> Iterator[News]:
        new = self._state.refusals.get(digest)
        if new and new.lapsed:
            return
        unrefused = self._unrefused.pop(digest, {})
        if new:
            same = old and (old.reason, old.message) == (new.reason, new.message)
            for id in unrefused if same else self._state.twins.members(digest):
                yield from self._refused(id, new)

    def _refused(self, id: str, refusal: Refusal) -> Iterator[News]:
        if about := heading_of(self._state, id):
            yield audit.Refused, audit.Refusal(**about, reason=refusal.reason, message=refusal.message)
