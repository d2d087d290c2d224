"""What the binder has decided in this step, and the log does not show yet."""

from typing import TypeVar, cast

from msgspec.structs import replace

from moorage.events.admissions import Admission, Evicted
from moorage.events.decisions import Attempt, Eviction
from moorage.events.records import Fact, Record, delete, put, tag
from moorage.placement.snapshot import Cluster
from moorage.state.fold import State
from moorage.state.occupancy import Occupant

F = TypeVar("F", bound=Fact)


class Draft:
    def __init__(self, state: State, cluster: Cluster) -> None:
        self._state = state
        self._cluster = cluster
        self._records: dict[tuple[str, str], Record] = {}
        self._moved: list[str] = []

    def put(self, fact: Fact) -> None:
        record = put(fact)
        self._records[record.tag, record.id] = record

    def delete(self, kind: type[Fact], id: str) -> None:
        name = tag(kind)
        if id in self._state.tables[name] or (name, id) in self._records:
            self._records[name, id] = delete(kind, id)

    def get(self, kind: type[F], id: str) -> F | None:
        name = tag(kind)
        record = self._records.get((name, id))
        return cast("F | None", record.fact if record else self._state.tables[name].get(id))

    @property
    def offset(self) -> int:
        """Rises with each new record, and is never beyond where the last of them will be."""
        return self._state.offset + len(self._records)

    def attempt(self, id: str) -> Attempt:
        return self.get(Attempt, id) or Attempt(id=id, number=0)

    def assume(self, id: str, occupant: Occupant) -> None:
        self._cluster.assume(id, occupant)
        self._moved.append(id)

    def lift(self, id: str) -> None:
        self._cluster.lift(id)
        self._moved.append(id)

    def evict_pod(self, uid: str, preemptor: str, profile: str, message: str = "") -> None:
        occupant = self._state.occupants.get(uid)
        if occupant and not self.get(Eviction, uid):
            self.put(Eviction(id=uid, preemptor=preemptor, node=occupant.node, profile=profile, message=message))

    def evict_workload(self, id: str, why: Evicted, profile: str) -> None:
        """It stays charged until its pods have left, and then waits again with the attempt that is raised here."""
        admission = self.get(Admission, id)
        if admission is None:
            return
        if not admission.evicted:
            self.put(replace(admission, evicted=why))
            last = self.attempt(id)
            ran = last.ran_seconds + (0.0 if admission.is_claim else max(why.at - admission.at, 0.0))
            number, preemptions = max(last.number, admission.attempt) + 1, last.preemptions + bool(why.by)
            self.put(replace(last, number=number, conflicts=0, ran_seconds=ran, preemptions=preemptions))
        why = admission.evicted or why
        for uid in self._state.members.members(id):
            self.evict_pod(uid, why.by, profile, why.message)

    def take(self) -> list[Record]:
        """A reader may stop midway, and must not see room or quota that is taken again, so releases come last."""
        records, self._records = list(self._records.values()), {}
        return sorted(records, key=lambda record: record.fact is None)

    def folded(self) -> None:
        """The last step's records are in State now, and replace what was assumed."""
        for id in self._moved:
            self._cluster.forget(id)
        self._moved.clear()
