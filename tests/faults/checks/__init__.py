"""The invariants, checked on plain JSON. Nothing in this package imports Moorage, so it shares no mistake with it."""

import json
from contextlib import contextmanager
from functools import partial

from tests.faults.checks import backfill, budgets, charges, commits, domains, evictions, order, provisioning, rest
from tests.faults.checks.api import Api
from tests.faults.checks.log import Log
from tests.faults.checks.privacy import Privacy
from tests.faults.checks.violation import Violation, require

__all__ = ["Checks", "Violation"]

# Commits, batches of work and API writes. No seed needs a third of this, so more is a loop.
_MOST_ACTS = 10_000
_LARGEST_RECORD = 1_000_000


class Checks:
    def __init__(self, tally, clock, trace, strategies, start=0.0):
        """`strategies` are those of fair sharing, if it is on. `start` is the cluster's time when `clock` is at 0."""
        self.log = Log(strategies)
        self._api = Api(self.log)
        self._privacy = Privacy()
        self._books = budgets.Books(lambda: start + clock())
        self._tally, self._clock, self._trace = tally, clock, trace
        # By topic, workload and attempt: the earliest offset at which it was judged.
        self._asked = {}
        self._acts, self._last_act = 0, 0.0

    def note(self, text):
        if self._trace:
            self._trace(f"{self._clock():9.3f} {text}")

    def committed(self, writer, first, encoded, read):
        self._act(f"{writer} commits, having read to {read}")
        records = []
        for offset, (key, value) in enumerate(encoded, first):
            self.note(f"    {offset} {key.decode()} {value and value.decode()}")
            require(len(value or b"") < _LARGEST_RECORD, "stalls", f"Kafka would refuse the record {key.decode()}")
            records.append((offset, *key.decode().split("/", 1), value and json.loads(value)))
        self._note_preemptors(records)
        commit = self.log.append(writer, records, read)
        self._books.committed(writer, first, read, self.log.facts["admission"])
        if commit:
            self._tally.update(self._books.check(commit))
            self._tally.update(commits.check(commit))
            self._tally.update(charges.check(commit))
            self._tally.update(domains.check(commit))
            self._tally.update(provisioning.check(commit))
            self._tally.update(backfill.check(commit))
            history = partial(self._history, commit)
            self._tally.update(evictions.check(commit, history))
            self._tally.update(order.check(commit, history, self._has_had_turn))

    def _note_preemptors(self, records):
        for _, tag, id, fact in records:
            if fact and tag == "eviction":
                self._privacy.preempted(self._api.namespaces[id], fact["preemptor"])
            elif fact and tag == "admission" and "evicted" in fact:
                self._privacy.preempted(fact["namespace"], fact["evicted"].get("by"))

    def _history(self, commit, workload):
        """Each view from when the workload was first judged until the commit."""
        topic = "requests" if workload.queue else "proposals"
        since = self._asked.get((topic, workload.id, commit.before.attempt(workload.id)["number"]), 0)
        return self.log.views(since, commit.read)

    def _has_had_turn(self, view, workload):
        return ("requests", workload.id, view.attempt(workload.id)["number"]) in self._asked

    def facts(self):
        """By tag and id."""
        return self.log.facts

    def lost(self, offset):
        self.note(f"the log is lost from offset {offset}")
        self.log.cut(offset)
        self._books.lost(offset)
        self._asked.clear()

    def sent(self, topic, items):
        self._act(f"{topic}: {items}")
        for workload, attempt, offset in items:
            key = topic, workload, attempt
            self._asked[key] = min(offset, self._asked.get(key, offset))

    @contextmanager
    def writing(self, write, *, late):
        """A late write was decided on a part of the log that has since been lost."""
        self._act(f"{'late ' * late}write {write}")
        self._privacy.check(write)
        self._api.writer = "late" if late else "binder"
        try:
            yield
        finally:
            self._api.writer = None

    def changed(self, kind, item, *, gone):
        if kind in ("JobSet", "LeaderWorkerSet"):
            # They are checked as Jobs are.
            kind, item = "Job", item | {"kind": kind}
        if kind in ("Job", "Pod") and item["metadata"]["uid"] not in self._api.namespaces:
            self._privacy.created(item)
        if kind == "ClusterQueue":
            self._books.copied(item["metadata"]["name"], None if gone else item.get("status", {}).get("accounts"))
        self._tally.update(self._api.changed(kind, item, gone))

    def at_rest(self, quiet_since, now):
        """`quiet_since` is on the simulation's clock, and `now` is on the cluster's."""
        require(self._last_act < quiet_since, "quiet", f"it was still busy at {self._last_act:.0f} s")
        provisioning.check_at_rest(self.log.view(), self._api)
        backfill.check_at_rest(self.log.view())
        budgets.check_at_rest(self.log.view(), self._books.copies.values())
        self._tally.update(rest.check(self.log.view(), self._api, now))

    def _act(self, text):
        self.note(text)
        self._acts, self._last_act = self._acts + 1, self._clock()
        require(self._acts < _MOST_ACTS, "quiet", "it is going round in a loop")
