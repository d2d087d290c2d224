"""How a large admission lies on the log, so that a pod that ends costs a small record.

An admission is written whole whenever it says anything new about nodes. While its pods only end, it is written without
what stays the same: its slots, and each full page of its `succeeded`. Those go before it, once, as *parts*. The fold
puts the admission together again, and nothing else in a State needs to know.
"""

from collections.abc import Iterator, Mapping
from itertools import chain

from msgspec.structs import replace

from moorage.events.admissions import Admission, AdmissionPart, Apart
from moorage.events.records import Record, delete, put
from moorage.state.dropped_slots import has_only_dropped, is_large
from moorage.state.lifecycle import has_placed_pods

# How many of a pod group's succeeded pods are in one part.
PAGE = 32


class AdmissionParts:
    def __init__(self, admissions: Mapping[str, Admission], parts: Mapping[str, AdmissionPart]) -> None:
        self._admissions = admissions
        self._parts = parts
        # The admissions that have parts, each as its own record has it. Then the uids in all its pages.
        self.heads: dict[str, Admission] = {}
        self._paged: dict[str, tuple[str, ...]] = {}

    def joined(self, id: str, record: Admission | None) -> Admission | None:
        """The whole admission that a record stands for."""
        self.heads.pop(id, None)
        paged = self._paged.pop(id, ())
        if not (record and (apart := record.apart)):
            return record
        if len(paged) != apart.pages * PAGE:
            pages = filter(None, (self._parts.get(_page_id(id, page)) for page in range(apart.pages)))
            paged = tuple(chain.from_iterable(each.succeeded for each in pages))
        self.heads[id], self._paged[id] = record, paged
        slots = record.slots
        # A replay may meet an outdated record whose parts compaction has removed. A newer record then follows.
        if (part := self._parts.get(_slots_id(id))) and len(part.slots) == len(apart.dropped):
            slots = tuple(replace(each, dropped=bits) for each, bits in zip(part.slots, apart.dropped, strict=True))
        return replace(record, slots=slots, succeeded=paged + record.succeeded, apart=None)

    def head_of(self, part_id: str) -> Admission | None:
        """For a part that has changed: the record of its admission, if that must now be joined again."""
        id = part_id.rpartition("#")[0]
        if (head := self.heads.get(id)) is None or part_id not in _part_ids(head):
            return None
        self._paged.pop(id, None)
        return head

    def can_stay_apart(self, admission: Admission) -> bool:
        """Whether it is large, and its record need not repeat the slots and the succeeded pods that the log has."""
        old = self._admissions.get(admission.id)
        if not (old and has_placed_pods(old) and (old.attempt, old.at) == (admission.attempt, admission.at)):
            return False
        if not (any(map(is_large, admission.slots)) or len(admission.succeeded) >= PAGE):
            return False
        alike = len(old.slots) == len(admission.slots) and all(map(has_only_dropped, old.slots, admission.slots))
        return alike or not admission.slots

    def records(self, record: Record) -> Iterator[Record]:
        """What to write for an admission's record: new parts, then the record, then the deletion of needless parts."""
        id, admission, head = record.id, record.fact, self.heads.get(record.id)
        had = (head and head.apart) or Apart()
        if not (isinstance(admission, Admission) and self.can_stay_apart(admission)):
            yield record
            yield from (delete(AdmissionPart, each) for each in (_part_ids(head) if head else ()))
            return
        if admission.slots and not had.dropped:
            yield put(AdmissionPart(id=_slots_id(id), slots=admission.slots))
        # Within one admission `succeeded` only grows, so a page never changes.
        pages = len(admission.succeeded) // PAGE
        for page in range(had.pages, pages):
            yield put(AdmissionPart(id=_page_id(id, page), succeeded=admission.succeeded[page * PAGE :][:PAGE]))
        apart = Apart(tuple(each.dropped for each in admission.slots), pages)
        yield put(replace(admission, slots=(), succeeded=admission.succeeded[pages * PAGE :], apart=apart))
        if had.dropped and not admission.slots:
            yield delete(AdmissionPart, _slots_id(id))


def _slots_id(id: str) -> str:
    return f"{id}#slots"


def _page_id(id: str, page: int) -> str:
    return f"{id}#{page}"


def _part_ids(head: Admission) -> list[str]:
    apart = head.apart or Apart()
    return [_slots_id(head.id)] * bool(apart.dropped) + [_page_id(head.id, page) for page in range(apart.pages)]
