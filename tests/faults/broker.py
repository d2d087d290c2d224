"""`state` as Kafka keeps it: transactions that stay open, markers that use up offsets, fencing and compaction."""

import asyncio
from bisect import bisect_left
from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import dropwhile

from moorage.bus.port import Entry
from moorage.events.codec import decode_record, encode_record

TRANSACTION_TIMEOUT = 10


@dataclass(eq=False)
class Transaction:
    writer: str
    first: int
    entries: list
    encoded: list
    # How far its writer had read, or None if that was of a log which has been lost.
    read: int | None
    # None while it is open.
    committed: bool | None = None


@dataclass(eq=False)
class Cursor:
    process: object
    news: asyncio.Event
    position: int = 0
    caught_up: bool = False
    # Why the reader, when it next asks, will find that it must start again.
    doom: str = ""


class Broker:
    def __init__(self, loop, weather, checks):
        self._loop, self._weather, self._checks = loop, weather, checks
        # What a read_committed reader can see, and the offsets that the log could be cut back to.
        self.entries, self._cuts = [], []
        self.end = 0
        self.cursors = []
        self.losses = 0
        self.out_of_sequence = set()
        self.down_until = 0.0
        self._unstable = deque()
        self._producers = {}
        # By writer: each of its producers in turn, with the offset of its first record if the log has that.
        self._first_offsets = defaultdict(dict)

    @property
    def stable(self):
        return self._unstable[0].first if self._unstable else self.end

    def fence(self, name, producer):
        self._producers[name] = producer
        self._first_offsets[name][producer.epoch] = None
        self.abort_open_transactions(name)

    def abort_open_transactions(self, name):
        for transaction in [each for each in self._unstable if each.writer == name]:
            self.finish(transaction, committed=False)

    def has_fenced(self, name, producer):
        return self._producers[name] is not producer

    def has_heard_from_a_successor(self, name, epoch):
        """All that fences a commit in no transaction, since only the partition's leader sees it."""
        later = list(dropwhile(lambda each: each[0] != epoch, self._first_offsets[name].items()))[1:]
        return any(offset is not None for _, offset in later)

    def begin(self, writer, epoch, records, sequence, read):
        if self._first_offsets[writer][epoch] is None:
            self._first_offsets[writer][epoch] = self.end
        encoded = [encode_record(record) for record in records]
        entries = [
            Entry(self.end + index, writer, epoch, decode_record(*each), sequence=sequence + index)
            for index, each in enumerate(encoded)
        ]
        transaction = Transaction(writer, self.end, entries, encoded, read)
        self.end += len(records)
        self._unstable.append(transaction)
        return transaction

    def finish(self, transaction, committed, marker=True):
        if transaction.committed is not None:
            return
        transaction.committed = committed
        self.end += marker
        while self._unstable and self._unstable[0].committed is not None:
            done = self._unstable.popleft()
            if done.committed:
                self._cuts.append(done.first)
                self.entries += done.entries
                self._checks.committed(done.writer, done.first, done.encoded, done.read)
        self._ring()

    def fetch(self, position):
        return self.entries[bisect_left(self.entries, position, key=lambda entry: entry.offset) :]

    def compact(self):
        """It keeps an hour behind, so it overtakes only readers that are frozen, or are replaying."""
        following = (each.position for each in self.cursors if each.caught_up and not each.process.frozen)
        limit = min([self.stable, *following])
        old = {(entry.record.tag, entry.record.id): entry for entry in self.entries if entry.offset < limit}
        drops_deletions = self._weather.random.random() < 0.5
        kept = [entry for entry in old.values() if entry.record.fact or not drops_deletions]
        self.entries = sorted(kept, key=lambda entry: entry.offset) + self.fetch(limit)
        self._cuts = [cut for cut in self._cuts if cut >= limit]
        for cursor in self.cursors:
            if 0 < cursor.position < limit and (drops_deletions or cursor.caught_up):
                self._weather.tally["reader behind compaction"] += 1
                cursor.doom = "it is behind compaction"

    def wipe(self):
        for cursor in self.cursors:
            cursor.doom = "the topic was deleted and made again"
        self._cut(0)

    def roll_back(self):
        """As after a restore, or an unclean election. The topic keeps its id."""
        if self._cuts:
            self._cut(self._weather.random.choice(self._cuts[-self._weather.random.choice([3, 20, 200]) :]))

    def _cut(self, offset):
        # A producer whose last records are lost is out of sequence, and is refused. One with none left is not known.
        kept = {entry.epoch for entry in self.entries if entry.offset < offset}
        for entry in (*self.fetch(offset), *(each.entries[0] for each in self._unstable)):
            if entry.epoch in kept:
                self.out_of_sequence.add(entry.epoch)
        for transaction in self._unstable:
            transaction.committed = False
        self._unstable.clear()
        self.entries = [entry for entry in self.entries if entry.offset < offset]
        self._cuts = [cut for cut in self._cuts if cut < offset]
        for firsts in self._first_offsets.values():
            firsts |= {epoch: None for epoch, first in firsts.items() if first is not None and first >= offset}
        self.end = offset
        self.losses += 1
        for cursor in self.cursors:
            cursor.process.misled |= cursor.position > offset
        self._checks.lost(offset)
        self._ring()

    def _ring(self):
        for cursor in self.cursors:
            cursor.news.set()
