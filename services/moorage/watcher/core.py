"""Turns observations into the records that make `state` match them."""

from collections.abc import Sequence

import msgspec

from moorage.events import facts
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.observations import Gone, Listed, Listing, Malformed, Observation, Seen
from moorage.events.records import Fact, Record, Synced, put, tag
from moorage.model.meta import Object, Ref
from moorage.model.pods import Pod
from moorage.model.support import unsupported
from moorage.runtime.core import Core, Step
from moorage.runtime.settings import Settings
from moorage.state.fold import State
from moorage.watcher.kinds import PROJECTIONS, TAGS, WATCHED, id_of
from moorage.watcher.pods import MAX_BYTES, SPREADING_OWNERS, project_pod

_FLAW = tag(facts.Flaw)


class Watcher(Core[Observation]):
    name = "watcher"
    writer = "watcher"
    watches = WATCHED

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._settings = settings
        # For each kind that is not fully listed, the ids seen so far.
        self._listing: dict[str, set[str]] = {kind.__name__: set() for kind in WATCHED}
        # This step's view, by tag and id. Only the last word on each object is written.
        self._latest: dict[tuple[str, str], Fact | None] = {}

    def step(self, now: float, inbox: Sequence[Observation]) -> Step:
        for observation in inbox:
            match observation:
                case Seen(item):
                    self._see(item)
                case Gone(ref):
                    self._forget(TAGS[ref.kind], id_of(ref))
                case Malformed(ref, message):
                    self._reject(ref, message)
                case Listing(kind):
                    self._listing[kind.__name__] = set()
                case Listed(kind):
                    self._forget_unlisted(kind.__name__)
        latest, self._latest = self._latest, {}
        tables = self._state.tables
        records = [Record(name, id, fact) for (name, id), fact in latest.items() if fact != tables[name].get(id)]
        # A reader may stop midway, and must not see room that is already taken again.
        records.sort(key=_releases)
        binder = self._state.epochs.get("binder")
        if binder and not self._listing and not self._state.synced_epoch:
            records.append(put(Synced(id=binder.id, token=binder.token)))
        return Step(records=records)

    def _see(self, item: Object) -> None:
        ref = item.ref
        id = id_of(ref)
        try:
            fact = self._project(id, item)
        except ValueError as error:
            self._reject(ref, str(error))
        else:
            self._note(ref, id, fact, None)

    def _project(self, id: str, item: Object) -> Fact | None:
        if isinstance(item, Pod):
            return project_pod(item, self._settings, self._state.pods.get(id))
        if reason := unsupported(item, kueue_labels=self._settings.kueue_labels):
            raise ValueError(reason)
        fact = PROJECTIONS[type(item)][1](id, item)
        if len(msgspec.json.encode(fact)) > MAX_BYTES:
            raise ValueError(f"Moorage does not support more than {MAX_BYTES // 1024} KiB of fields that it must read")
        return fact

    def _reject(self, ref: Ref, message: str) -> None:
        id = id_of(ref)
        # A running pod keeps the room that it was last known to take. Anything else is not used at all.
        pod = self._state.pods.get(id) if ref.kind == "Pod" else None
        flaw = facts.Flaw(id=f"{TAGS[ref.kind]}/{id}", object=ref, message=message[:MAX_MESSAGE])
        self._note(ref, id, pod if pod and id in self._state.seats else None, flaw)

    def _note(self, ref: Ref, id: str, fact: Fact | None, flaw: facts.Flaw | None) -> None:
        self._set(TAGS[ref.kind], id, fact, flaw)
        if ref.kind in self._listing:
            self._listing[ref.kind].add(id)

    def _forget(self, name: str, id: str) -> None:
        self._set(name, id, None, None)

    def _set(self, name: str, id: str, fact: Fact | None, flaw: facts.Flaw | None) -> None:
        self._latest[name, id] = fact
        self._latest[_FLAW, f"{name}/{id}"] = flaw

    def _forget_unlisted(self, kind: str) -> None:
        """Deletes that happened while nobody watched show only as absence from a list."""
        name, listed = TAGS[kind], self._listing.pop(kind)
        flawed = (id_of(flaw.object) for flaw in self._state.flaws.values() if flaw.object.kind == kind)
        # These kinds share a table.
        prefix = f"{kind}/" if kind in SPREADING_OWNERS else ""
        for id in (*self._state.tables[name], *flawed, *(id for other, id in self._latest if other == name)):
            if id not in listed and id.startswith(prefix):
                self._forget(name, id)


def _releases(record: Record) -> bool:
    return record.fact is None or (type(record.fact) is facts.Pod and record.fact.finished)
