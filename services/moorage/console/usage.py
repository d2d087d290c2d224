"""Usage and cost for a period, as the API gives them and `moorage usage` prints them."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import field

from moorage.console.history.spending import Sum, needs_workloads, words_of
from moorage.console.questions import MOST_DAYS, UsageQuestion
from moorage.events.audit import milliseconds
from moorage.events.usage import CHANGELOG_TOPIC
from moorage.model.errors import BadInput
from moorage.model.meta import Struct
from moorage.query.amounts import Numbers

if TYPE_CHECKING:
    from moorage.console.history.archive import Archive

PLACES = 9
# It has a key for each word that the usage is grouped by, and `hours` by resource, and `cost`.
Row = dict[str, Any]


class Behind(Struct, frozen=True):
    """What is not counted: events that no accountant has read, and offsets of `state` that the auditor has not."""

    audit_events: int
    state_offsets: int


class Usage(Struct, frozen=True):
    """As `moorage usage -o json`. A row has a key for each word of `by`, and `hours` by resource, and `cost`."""

    first: str = field(name="from")
    last: str = field(name="to")
    as_of: datetime
    behind: Behind
    usage: list[Row]
    total: int
    # Either leads to the next page, if there is one. The second is given only for rows that are in order of name.
    next_offset: int | None
    next_after: str | None
    # Of all the rows.
    hours: Numbers
    cost: float
    # Some labels that the work has, by which it can be grouped.
    label_keys: list[str]
    # Why some usage may be missing.
    notes: list[str]


async def usage_from(
    archive: "Archive", namespace: str | None, question: UsageQuestion, now: datetime, unaudited: int
) -> Usage:
    words, last = words_of(question.by), question.last or now.date()
    first = question.first or last.replace(day=1)
    if first > last:
        raise BadInput(f"from, {first}, is later than to, {last}")
    if "day" in words and (min(last, now.date()) - first).days >= MOST_DAYS:
        raise BadInput(f"from, {first}, is over ten years back, which is too long to go by day")
    rows = sums = await archive.sums(namespace, words, first, last, milliseconds(now))
    if sort := question.sort:
        rows = sorted(sums, key=lambda each: each.cost if sort == "cost" else each.hours.get(sort, 0), reverse=True)
    elif question.after:
        after = tuple(question.after.split(","))[: len(words)]
        rows = [each for each in sums if each.names > after]
    page, next_offset = rows[question.page], question.after_page(len(rows))
    is_from_events = needs_workloads(words)
    return Usage(
        first=str(first),
        last=str(last),
        as_of=now,
        behind=Behind(0 if is_from_events else archive.uncounted, unaudited),
        usage=[_row(words, each) for each in page],
        total=len(sums),
        next_offset=next_offset,
        # No name and no label's value can have a comma.
        next_after=",".join(page[-1].names) + "," if next_offset and not sort else None,
        hours=_hours(sums),
        cost=round(sum(each.cost for each in sums), PLACES),
        label_keys=archive.label_keys(namespace),
        notes=archive.notes("audit" if is_from_events else CHANGELOG_TOPIC, first),
    )


def _row(words: Sequence[str], each: Sum) -> Row:
    return {
        **dict(zip(words, each.names, strict=True)),
        "hours": _rounded(each.hours),
        "cost": round(each.cost, PLACES),
    }


def _hours(sums: Sequence[Sum]) -> Numbers:
    resources = {resource for each in sums for resource in each.hours}
    return _rounded({resource: sum(each.hours.get(resource, 0) for each in sums) for resource in resources})


def _rounded(hours: Numbers) -> Numbers:
    return {resource: round(value, PLACES) for resource, value in sorted(hours.items())}
