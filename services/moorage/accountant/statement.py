"""The accountant's rows, summed for a period."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from moorage.accountant.billing import accrued, start_of
from moorage.events.usage import AnyRow, Run, Total
from moorage.model.prices import DAY, hours_of


class Entry(NamedTuple):
    # The value of each field that the statement is grouped by.
    names: tuple[str, ...]
    # By resource: hours of a core, of a GiB, or else of a unit.
    hours: dict[str, Fraction]
    cost: Fraction


def statement(rows: Iterable[AnyRow], by: Sequence[str], first: date, last: date, now: int) -> list[Entry]:
    """`by` names fields of a Total. Both days count, and work that still runs counts up to `now`."""
    used = defaultdict[tuple[str, ...], Counter[str]](Counter)
    costs = defaultdict[tuple[str, ...], Fraction](Fraction)
    for total in _totals(rows, first, last, now):
        names = tuple(getattr(total, field) for field in by)
        used[names].update(total.used)
        costs[names] += sum(map(Fraction, total.cost.values()))
    return [Entry(names, _hours(used[names]), costs[names]) for names in sorted(used)]


def _totals(rows: Iterable[AnyRow], first: date, last: date, now: int) -> Iterator[Total]:
    start, end = start_of(first), start_of(last) + DAY
    for row in rows:
        if isinstance(row, Run):
            yield from accrued(replace(row, since=max(row.since, start)), min(now, end))
        elif isinstance(row, Total) and first.isoformat() <= row.day <= last.isoformat():
            yield row


def _hours(used: Counter[str]) -> dict[str, Fraction]:
    return {resource: hours_of(resource, used[resource]) for resource in sorted(used)}
