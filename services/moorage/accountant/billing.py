"""Turns events into totals, exactly. It does no I/O.

Each partition of `audit` has rows of its own. An event writes totals, then runs, then the mark. If it is read again,
the mark shows that it was counted. A changelog that was written without transactions may end partway through an
event, and then each total's own `applied` shows what that event has already changed.
"""

import re
from collections.abc import Iterable, Iterator, MutableMapping
from datetime import date
from fractions import Fraction
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from moorage.events import audit
from moorage.events.usage import AnyRow, Mark, Run, Total
from moorage.model.errors import Unavailable
from moorage.model.prices import DAY, cost_of

# Work that is found already running is billed back for at most this long.
_FOUND_DAYS = 366
# An event whose time is further than this from the previous event's is rejected.
_LONGEST_DAYS = 3660

R = TypeVar("R", Total, Run, Mark)

decode_row = msgspec.json.Decoder(AnyRow).decode
_KEY = re.compile(rb"(0|[1-9]\d{0,8})/(?:mark|(?:run|total)/.*)", re.DOTALL)


def partition_of(key: bytes | None) -> int | None:
    """The partition that a row's key belongs to. None for a key that no accountant wrote."""
    found = _KEY.fullmatch(key or b"")
    return int(found[1]) if found else None


def foreign(offset: int, partition: int, topic: str) -> str:
    return f"skipped the record at offset {offset} in partition {partition} of {topic}: no accountant wrote its key"


def start_of(day: date) -> int:
    """In milliseconds since 1970, in UTC."""
    return (day - date(1970, 1, 1)).days * DAY


def accrued(run: Run, until: int) -> Iterator[Total]:
    """What a run has used up to `until`, as one total for each day (UTC) and share."""
    start = run.since
    while start < until:
        end = min((start // DAY + 1) * DAY, until)
        day = audit.from_milliseconds(start).date().isoformat()
        for share in run.shares:
            used = share.amount * (end - start)
            cost = cost_of(share.resource, share.price, used)
            yield Total(
                day=day,
                cluster_queue=run.cluster_queue,
                namespace=run.namespace,
                flavor=share.flavor,
                used={share.resource: used},
                cost={share.resource: str(cost)},
            )
        start = end


def added(a: Total, b: Total) -> Total:
    used = {resource: a.used.get(resource, 0) + value for resource, value in b.used.items()}
    cost = {resource: str(Fraction(a.cost.get(resource, 0)) + Fraction(value)) for resource, value in b.cost.items()}
    return replace(a, used=a.used | used, cost=a.cost | cost)


class Books:
    """One partition's rows in `table`."""

    def __init__(self, table: MutableMapping[bytes, bytes], partition: int) -> None:
        self._table = table
        self._partition = partition
        self.mark = self._written = self._get(Mark, self._key("mark")) or Mark()

    def count(self, offset: int, event: audit.AnyEvent) -> bool:
        """Bills an event, or returns False if it is a repeat. If this raises ValueError, nothing has changed."""
        if event.id <= self.mark.applied:
            self.pass_over(offset)
            return False
        at, settled = audit.milliseconds(event.time), self.mark.settled
        if self.mark.at and abs(at - self.mark.at) > _LONGEST_DAYS * DAY:
            raise ValueError(f"its time, {event.time:%Y-%m-%d}, is over ten years from that of the event before")
        billed = True
        if isinstance(event, audit.Gap):
            # Nobody knows what ended during a gap, so every run stops at the gap's start. The auditor then
            # restates the work that is still running.
            settled = max(self.mark.at, audit.milliseconds(event.data.since) if event.data.since else 0)
            self._stop_all(event.id, min(settled, at + _LONGEST_DAYS * DAY))
        elif isinstance(event, audit.Released):
            self._change(event.id, event.data, None, at)
        elif isinstance(event, audit.Admitted | audit.Resized | audit.Ongoing) and event.data.quota:
            self._change(event.id, event.data, event.data.quota, self._start(event, event.data.quota, at))
        else:
            billed = False
        latest = settled if isinstance(event, audit.Gap) else max(at, self.mark.at)
        self.mark = Mark(next_offset=offset + 1, applied=event.id, at=latest, settled=settled)
        if billed:
            self.write_mark()
        return True

    def pass_over(self, offset: int) -> None:
        self.mark = replace(self.mark, next_offset=offset + 1)

    def write_mark(self) -> None:
        if self.mark != self._written:
            self._table[self._key("mark")] = msgspec.json.encode(self.mark)
            self._written = self.mark

    def _start(self, event: audit.Admitted | audit.Resized | audit.Ongoing, quota: audit.Quota, at: int) -> int:
        """From when the event's shares count."""
        if isinstance(event, audit.Admitted):
            found = event.data.adopted
        else:
            found = self._key("run", event.data.workload.uid) not in self._table
        if not found:
            return at
        return max(min(audit.milliseconds(quota.admitted_at), at), self.mark.settled, at - _FOUND_DAYS * DAY)

    def _change(self, id: str, about: audit.About, quota: audit.Quota | None, at: int) -> None:
        key = self._key("run", about.workload.uid)
        if run := self._get(Run, key):
            at = max(at, run.since)
            self._add(id, accrued(run, at))
        if quota:
            namespace = about.workload.namespace
            run = Run(cluster_queue=about.cluster_queue, namespace=namespace, shares=quota.shares, since=at)
            self._table[key] = msgspec.json.encode(run)
        elif run:
            del self._table[key]

    def _stop_all(self, id: str, at: int) -> None:
        prefix = self._key("run", "")
        runs = {key: run for key in list(self._table) if key.startswith(prefix) and (run := self._get(Run, key))}
        self._add(id, (part for run in runs.values() for part in accrued(run, at)))
        for key in runs:
            del self._table[key]

    def _add(self, id: str, parts: Iterable[Total]) -> None:
        """Sums the parts first, since a second write to a total for the same event would be taken for a repeat."""
        sums: dict[bytes, Total] = {}
        for part in parts:
            key = self._key("total", part.day, part.cluster_queue, part.namespace, part.flavor)
            total = sums.get(key) or self._get(Total, key)
            if total is None or total.applied < id:
                sums[key] = added(total, part) if total else part
        for key, total in sums.items():
            self._table[key] = msgspec.json.encode(replace(total, applied=id))

    def _key(self, *parts: str) -> bytes:
        return "/".join((str(self._partition), *parts)).encode()

    def _get(self, kind: type[R], key: bytes) -> R | None:
        try:
            return msgspec.json.decode(self._table[key], type=kind) if key in self._table else None
        except ValueError as error:
            # The event is not at fault, and to pass it over would lose its usage.
            raise Unavailable(
                f"cannot read the row {key.decode(errors='replace')!r} of the accountant's changelog: {error}. "
                "If a newer Moorage wrote it, upgrade. Otherwise stop the accountants and delete that topic"
            ) from None
