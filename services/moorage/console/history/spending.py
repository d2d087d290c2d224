"""Usage and cost, as rows that SQLite can sum in any grouping.

There are two tables of one form. One copies the accountant's, which goes back for ever but knows no workloads. The
other is counted here from `audit`, by the accountant's own code, with each workload apart.
"""

import re
from collections.abc import Iterator, MutableMapping, Sequence
from datetime import date, timedelta
from fractions import Fraction
from operator import itemgetter
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.accountant.billing import Books, accrued, added, decode_row, start_of
from moorage.console.history.timelines import key_of
from moorage.events import audit
from moorage.events.usage import AnyRow, Run, Total
from moorage.model.prices import DAY, hours_of
from moorage.model.topology import LABEL_KEY

LABEL = "label:"
# What a sum can be grouped by, and the SQL for it.
_COLUMNS = {
    "queue": "queue",
    "namespace": "spent.namespace",
    "flavor": "flavor",
    "day": "periods.day",
    "workload": "spent.namespace || '/' || lower(replace(kind, 'PodGroup', 'group')) || '/' || name",
}
WORDS = tuple(_COLUMNS)
_MOST_WORDS = 8
# A price may be larger than any float.
_LARGEST = Fraction(10**280)


class Sum(NamedTuple):
    names: tuple[str, ...]
    hours: dict[str, float]
    cost: float


class Spending:
    """One table. A total is a row with amounts, and a run is one for each flavor, with amounts for each millisecond."""

    def __init__(self, database: Connection, table: str) -> None:
        self._database = database
        self._table = table
        # Each resource has a column, which is added when it is first seen.
        self._columns: dict[str, str] = {}
        database.executescript(
            f"""
            CREATE TABLE {table} (key, running, since, queue, namespace, workload, flavor, cost);
            CREATE INDEX {table}_by_key ON {table} (key);
            CREATE INDEX {table}_by_time ON {table} (running, since);
            CREATE INDEX {table}_by_namespace ON {table} (namespace, running, since);
            """
        )

    def put(self, key: bytes, row: AnyRow | None) -> None:
        self._database.execute(f"DELETE FROM {self._table} WHERE key = ?", (key,))
        if isinstance(row, Total):
            self._insert(key, row, False, start_of(date.fromisoformat(row.day)))
        elif isinstance(row, Run):
            by_flavor: dict[str, Total] = {}
            for part in accrued(row, row.since + 1):
                by_flavor[part.flavor] = added(by_flavor[part.flavor], part) if part.flavor in by_flavor else part
            for total in by_flavor.values():
                self._insert(key, total, True, row.since)

    def forget(self, before: int) -> None:
        self._database.execute(f"DELETE FROM {self._table} WHERE running = 0 AND since < ?", (before,))

    def sums(self, namespace: str | None, by: Sequence[str], first: date, last: date, now: int) -> list[Sum]:
        """`by` has `WORDS` and labels. Both days count, and work that still runs counts up to `now`."""
        last = min(last, audit.from_milliseconds(now).date())
        days = [(first + timedelta(count),) * 2 for count in range((last - first).days + 1)] if "day" in by else None
        periods = [(str(a), start_of(a), start_of(b) + DAY) for a, b in days or [(first, last)]]
        given: dict[str, object] = {"periods": msgspec.json.encode(periods).decode(), "now": now, "own": namespace}
        given |= {f"label{index}": f'$."{word.removeprefix(LABEL)}"' for index, word in enumerate(by)}
        names = [_COLUMNS.get(word) or f"json_extract(labels, :label{index})" for index, word in enumerate(by)]
        amounts = ("cost", *self._columns.values())
        own = "AND spent.namespace = :own" if namespace is not None else ""
        joined = "LEFT JOIN workloads USING (workload)" if needs_workloads(by) else ""

        def part(times: str, condition: str) -> str:
            named = (f"coalesce({each}, '') AS name{index}" for index, each in enumerate(names))
            columns = ", ".join((*named, *(f"{each} * {times} AS {each}" for each in amounts)))
            return f"SELECT {columns} FROM periods CROSS JOIN {self._table} AS spent {joined} WHERE {condition} {own}"

        ran = "(min(last, :now) - max(first, since))"
        groups = ", ".join(f"name{index}" for index in range(len(by)))
        query = f"""
            WITH periods (day, first, last) AS (
                SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]')
                FROM json_each(:periods)
            )
            SELECT json_group_array(json_array(json_array({groups}), {", ".join(amounts)})) FROM (
              SELECT {groups}, {", ".join(f"total({each}) AS {each}" for each in amounts)} FROM (
                {part("1", "running = 0 AND since >= first AND since < last")}
                UNION ALL
                {part(ran, "running = 1 AND first < :now AND since < min(last, :now)")}
              ) GROUP BY {groups}
            )
        """
        # All the rows come as one value. Each row would need the interpreter's lock, which another thread may be using.
        rows, resources = msgspec.json.decode(self._database.execute(query, given).fetchone()[0]), list(self._columns)
        return [
            Sum(tuple(group), {name: value for name, value in zip(resources, hours, strict=True) if value}, cost)
            for group, cost, *hours in sorted(rows, key=itemgetter(0))
        ]

    def _insert(self, key: bytes, total: Total, running: bool, since: int) -> None:
        for resource in total.used.keys() - self._columns.keys():
            column = self._columns[resource] = f"hours{len(self._columns)}"
            self._database.execute(f"ALTER TABLE {self._table} ADD COLUMN {column}")
        names = total.cluster_queue, total.namespace.partition("/")[0], total.namespace, total.flavor
        cost = float(min(sum(map(Fraction, total.cost.values())), _LARGEST))
        hours = {resource: float(hours_of(resource, used)) for resource, used in total.used.items()}
        row = key, running, since, *names, cost, *map(hours.get, self._columns)
        self._database.execute(f"INSERT INTO {self._table} VALUES ({', '.join('?' * len(row))})", row)


class WorkloadBooks(MutableMapping[bytes, bytes]):
    """Bills each workload apart. It is also the table that the accountant's `Books` write to."""

    def __init__(self, database: Connection, spending: Spending) -> None:
        self._database = database
        self._spending = spending
        self._books: dict[int, Books] = {}
        database.execute("CREATE TABLE books (key PRIMARY KEY, value, day) WITHOUT ROWID")

    def count(self, partition: int, offset: int, event: audit.AnyEvent) -> bool:
        """As `Books.count`."""
        if isinstance(data := event.data, audit.About):
            # Books keep a total for each namespace, so each workload is given one of its own.
            apart = replace(data.workload, namespace=key_of(data.workload.namespace, data.workload.uid))
            event = replace(event, data=replace(data, workload=apart))
        if partition not in self._books:
            self._books[partition] = Books(self, partition)
        return self._books[partition].count(offset, event)

    def forget(self, before: int) -> None:
        self._database.execute("DELETE FROM books WHERE day < ?", (str(audit.from_milliseconds(before).date()),))
        self._spending.forget(before)

    def __getitem__(self, key: bytes) -> bytes:
        for (value,) in self._database.execute("SELECT value FROM books WHERE key = ?", (key,)):
            return bytes(value)
        raise KeyError(key)

    def __setitem__(self, key: bytes, value: bytes) -> None:
        row = decode_row(value)
        self._database.execute("REPLACE INTO books VALUES (?, ?, ?)", (key, value, getattr(row, "day", None)))
        self._spending.put(key, row)

    def __delitem__(self, key: bytes) -> None:
        self._database.execute("DELETE FROM books WHERE key = ?", (key,))
        self._spending.put(key, None)

    def __iter__(self) -> Iterator[bytes]:
        return (key for (key,) in self._database.execute("SELECT key FROM books").fetchall())

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM books").fetchone()[0])


def words_of(text: str) -> list[str]:
    """Parses words with commas between. Only a label's key keeps its case. Raises ValueError."""
    words: dict[str, None] = {}
    for written in text.split(","):
        name, colon, key = written.strip().partition(":")
        word = name.lower() + colon + key
        if not (word in WORDS or (word.startswith(LABEL) and re.fullmatch(LABEL_KEY, key))):
            raise ValueError(f"{word!r:.100} is none of {', '.join(WORDS)} and {LABEL}KEY")
        words[word] = None
    if len(words) > _MOST_WORDS:
        raise ValueError(f"give at most {_MOST_WORDS}")
    return list(words)


def needs_workloads(by: Sequence[str]) -> bool:
    return any(word == "workload" or word.startswith(LABEL) for word in by)
