"""The records that the binder has decided on in this step. They are committed together when the step ends."""

from typing import TypeVar, cast

from msgspec.structs import replace

from moorage.events.admissions import PODS_GATED, VICTIMS_DID_NOT_LEAVE, Admission, Evicted
from moorage.events.bounds import bounded_admission
from moorage.events.decisions import Attempt, Eviction
from moorage.events.records import Fact, Record, delete, put, tag
from moorage.placement.snapshot import Cluster
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting, is_reservation
from moorage.state.occupancy import Occupant

F = TypeVar("F", bound=Fact)
_ADMISSION = tag(Admission)


class Transaction:
    def __init__(self, state: State, cluster: Cluster) -> None:
        self._state = state
        self._cluster = cluster
        self._records: dict[tuple[str, str], Record] = {}
        self._moved: list[str] = []
        self._evicted: list[str] = []
        # The pods that were found to fit their nodes, with nothing having come since that could change that.
        self.still_fitting: set[str] = set()
        self._checked_at = cluster.surprises, cluster.profiles.version

    def put(self, fact: Fact) -> None:
        is_whole = isinstance(fact, Admission) and not self._state.parts.can_stay_apart(fact)
        record = put(bounded_admission(cast(Admission, fact)) if is_whole else fact)
        self._records[record.tag, record.id] = record

    def delete(self, kind: type[Fact], id: str) -> None:
        name = tag(kind)
        if id in self._state.tables[name] or (name, id) in self._records:
            self._records[name, id] = delete(kind, id)

    def get(self, kind: type[F], id: str) -> F | None:
        """The fact as it will be once this transaction is committed."""
        name = tag(kind)
        record = self._records.get((name, id))
        return cast("F | None", record.fact if record else self._state.tables[name].get(id))

    @property
    def offset(self) -> int:
        """A number that rises with each new record, and never passes the offset that the last of them will get."""
        return self._state.offset + len(self._records)

    def is_admitted(self, id: str) -> bool:
        return self.get(Admission, id) is not None

    def attempt(self, id: str) -> Attempt:
        return self.get(Attempt, id) or Attempt(id=id, number=0)

    def clear_refusal(self, class_key: str) -> None:
        """Has the class tried again."""
        self.put(replace(self._state.refusals[class_key], cleared=True, eased=False))

    def assume(self, id: str, occupant: Occupant) -> None:
        self._cluster.assume(id, occupant)
        self._moved.append(id)

    def lift(self, id: str) -> None:
        self._cluster.lift(id)
        self._moved.append(id)

    def evict_pod(self, uid: str, preemptor: str, profile: str, message: str = "") -> None:
        occupant, known = self._state.occupants.get(uid), self.get(Eviction, uid)
        if known and preemptor and not known.preemptor:
            # It was leaving anyway. Now that somebody waits for it, the limit on its grace period applies.
            self.put(replace(known, preemptor=preemptor))
        elif occupant and not known and uid not in self._state.overdue:
            self.put(Eviction(id=uid, preemptor=preemptor, node=occupant.node, profile=profile, message=message))
            self._cluster.assume_eviction(uid, 1)
            self._evicted.append(uid)

    def evict_workload(self, id: str, why: Evicted, profile: str) -> None:
        """Moves a workload to the phase Evicting, and evicts any pod of it that has not been evicted yet.

        Its queue stays charged until its pods have left. It is then pending again, with the attempt raised here.
        """
        admission = self.get(Admission, id)
        if admission is None:
            return
        if not is_evicting(admission):
            self.put(replace(admission, evicted=why))
            last = self.attempt(id)
            ran = last.ran_seconds + (0.0 if is_reservation(admission) else max(why.at - admission.at, 0.0))
            number, preemptions = max(last.number, admission.attempt) + 1, last.preemptions + bool(why.by)
            last = replace(last, gated=why.reason == PODS_GATED, had_turn=why.reason == VICTIMS_DID_NOT_LEAVE)
            self.put(replace(last, number=number, conflicts=0, ran_seconds=ran, preemptions=preemptions))
        for uid in self._state.pods_of(id):
            self.evict_pod(uid, why.by, profile, (admission.evicted or why).message)

    def take(self) -> list[Record]:
        """Deletions come last. A reader that stops midway must not see room or quota as free if it is taken again."""
        if not self._records:
            return []
        records: list[Record] = []
        for record in self._records.values():
            records += self._state.parts.records(record) if record.tag == _ADMISSION else (record,)
        self._records = {}
        return sorted(records, key=lambda record: record.fact is None)

    def folded(self) -> None:
        """Forgets what the last step assumed, since its records are in the State now."""
        for id in self._moved:
            self._cluster.forget(id)
        for uid in self._evicted:
            self._cluster.assume_eviction(uid, -1)
        if self._checked_at != (now := (self._cluster.surprises, self._cluster.profiles.version)):
            self._checked_at = now
            self.still_fitting.clear()
        self._moved.clear()
        self._evicted.clear()
