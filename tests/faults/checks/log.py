"""The log, folded into dictionaries by tag and id."""

from collections import defaultdict, deque
from typing import NamedTuple

from tests.faults.checks.view import View

_DECISIONS = ("placement", "admission", "eviction", "overdue", "reservation")


class Commit(NamedTuple):
    """One of the binder's, and the log on either side of it."""

    before: View
    after: View
    # The offset up to which it could have known what the watcher wrote.
    read: int
    records: tuple = ()

    def moments(self, preemptor, victims):
        """The log before this commit, and after each of its records that is no part of this preemption."""
        facts = defaultdict(dict, {tag: dict(table) for tag, table in self.before.facts.items()})
        own = {preemptor, *victims, *(pod["id"] for id in victims for pod in self.before.members.get(id, ()))}
        yield self.before
        for record in self.records:
            if record[1] in _DECISIONS and record[2] not in own:
                _apply(facts, [record])
                yield View(facts, self.before.strategies)


class Log:
    def __init__(self, strategies):
        self._strategies = strategies
        self._transactions = []
        # Pods, and admissions by id and time, that any commit has evicted, even a lost one.
        self.evicted = set()
        self.cut(0)

    def append(self, writer, records, read):
        """Returns the commit, if it is to be judged.

        The watcher may write while a commit of the binder's is on its way. So each is judged against every decision
        before it, whoever made that, and against the watcher's records as far as its writer had read.
        """
        self._transactions.append((writer, records))
        _apply(self.facts, records)
        if writer == "watcher":
            self._unread += records
            return None
        for _, tag, id, fact in records:
            if fact and (tag == "eviction" or "evicted" in fact):
                self.evicted.add(id if tag == "eviction" else (id, fact["at"]))
        while read is not None and self._unread and self._unread[0][0] <= read:
            _apply(self._known, [self._unread.popleft()])
        judged = read is not None and any(
            tag == "admission" or (fact and tag in _DECISIONS) for _, tag, _, fact in records
        )
        before = judged and View(self._known, self._strategies)
        _apply(self._known, records)
        return judged and Commit(before, View(self._known, self._strategies), read, records)

    def cut(self, offset):
        self._transactions = [each for each in self._transactions if each[1][0][0] < offset]
        self.facts, self._known, self._unread = defaultdict(dict), defaultdict(dict), deque()
        for writer, records in self._transactions:
            _apply(self.facts, records)
            if writer == "watcher":
                self._unread += records
            else:
                _apply(self._known, records)

    def view(self):
        return View(self.facts, self._strategies)

    def views(self, first, last):
        """As it stood at the offset `first`, and after each record from there to `last`."""
        facts = defaultdict(dict)
        for _, records in self._transactions:
            for record in records:
                if record[0] > last:
                    break
                if record[0] > first:
                    yield View(facts, self._strategies)
                _apply(facts, [record])
        yield View(facts, self._strategies)


def _apply(facts, records):
    for _, tag, id, fact in records:
        if fact is None:
            facts[tag].pop(id, None)
        else:
            facts[tag][id] = fact
