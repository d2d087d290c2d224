"""Where `moorage usage` gets its figures: from Kafka, or from a console."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, NamedTuple

from moorage.accountant.statement import statement
from moorage.cli import usage_tables
from moorage.console.history.spending import needs_workloads
from moorage.console.questions import UsageQuestion
from moorage.console.usage import Behind, Row, Usage, usage_from
from moorage.events.audit import milliseconds

if TYPE_CHECKING:
    from moorage.bus.kafka import Cluster
    from moorage.cli.console_client import ConsoleClient

# The field of a Total that each word stands for.
_FIELDS = {"queue": "cluster_queue", "namespace": "namespace", "flavor": "flavor", "day": "day"}
PAGE_ROWS = 10_000


class Wanted(NamedTuple):
    words: Sequence[str]
    first: date
    last: date
    # None stands for all.
    namespace: str | None


class Figures(NamedTuple):
    rows: list[Row]
    as_of: datetime
    behind: Behind
    notes: Sequence[str] = ()


async def from_kafka(cluster: "Cluster", wanted: Wanted) -> Figures:
    """The accountant's table knows no workloads and no labels, so those are counted from `audit`."""
    from moorage.cli.history import read_tables, unaudited_offsets
    from moorage.console.history.archive import Archive

    words, first, last, namespace = wanted
    if needs_workloads(words):
        await (archive := Archive()).read_events(cluster)
        question = UsageQuestion(by=",".join(words), first=first, last=last, limit=2**62)
        found = await usage_from(archive, namespace, question, datetime.now(UTC), await unaudited_offsets(cluster))
        return Figures(found.usage, found.as_of, found.behind, found.notes)
    tables, now = await read_tables(cluster), datetime.now(UTC)
    rows = (row for row in tables.rows if namespace in (None, getattr(row, "namespace", None)))
    entries = statement(rows, [_FIELDS[word] for word in words], first, last, milliseconds(now))
    return Figures(usage_tables.records(words, entries), now, Behind(tables.uncounted, tables.unaudited))


async def from_console(client: "ConsoleClient", wanted: Wanted) -> Figures:
    path = "usage" if wanted.namespace is None else f"namespaces/{wanted.namespace}/usage"
    query = {"by": ",".join(wanted.words), "from": str(wanted.first), "to": str(wanted.last), "limit": str(PAGE_ROWS)}
    pages = [await client.get(path, query, Usage)]
    while after := pages[-1].next_after:
        pages.append(await client.get(path, query | {"after": after}, Usage))
    return Figures([row for page in pages for row in page.usage], pages[0].as_of, pages[0].behind, pages[0].notes)
