"""The facts that the watcher has projected in this step, and the records that they come to."""

from collections.abc import Iterator
from typing import Any

from moorage.events import facts
from moorage.events.records import Fact, Record, put, tag
from moorage.state.fold import State

POD, JOB, FLAW = tag(facts.Pod), tag(facts.Job), tag(facts.Flaw)
_FINISHING = (facts.Pod, facts.Job)


class Changes:
    """A `name` is a fact's tag, or the name of a kind that has no facts but may have flaws."""

    def __init__(self, state: State) -> None:
        self._state = state
        # By tag and id, with None for a deletion. If an object changes several times in one step, only its last
        # version is written.
        self._latest: dict[tuple[str, str], Fact | None] = {}
        # The exception is a Job or a pod that finishes and is deleted in the same step. Its final fact is written
        # before its deletion, because the auditor needs to know how it ended.
        self._endings: list[Record] = []

    def known(self, name: str, id: str) -> Any:
        """The most recent fact, from this step or else from the log."""
        return self._latest.get((name, id)) or self._state.tables[name].get(id)

    def present(self, name: str, id: str) -> Any:
        """As `known`, but None if it has been deleted in this step."""
        return self._latest.get((name, id), self._state.tables[name].get(id))

    def ids(self, name: str) -> Iterator[str]:
        yield from self._state.tables.get(name, ())
        yield from (id for other, id in self._latest if other == name)

    def set(self, name: str, id: str, fact: Fact | None, flaw: facts.Flaw | None = None) -> None:
        if name in self._state.tables:
            self._latest[name, id] = fact
        key = f"{name}/{id}"
        if flaw or key in self._state.flaws or (FLAW, key) in self._latest:
            self._latest[FLAW, key] = flaw

    def forget(self, name: str, id: str) -> None:
        last = self._latest.get((name, id))
        self.set(name, id, None)
        if isinstance(last, _FINISHING) and last.finished and last != self._state.tables[name].get(id):
            self._endings.append(put(last))
            del self._latest[name, id]

    def take(self, first: dict[tuple[str, str], Fact | None]) -> list[Record]:
        """The facts in `first` are written before the others."""
        latest, self._latest = {**first, **self._latest} if first else self._latest, {}
        tables = self._state.tables
        records = [Record(name, id, fact) for (name, id), fact in latest.items() if fact != tables[name].get(id)]
        endings, self._endings = self._endings, []
        records += (each for ending in endings for each in (ending, Record(ending.tag, ending.id, None)))
        # Records that free room go last. A reader that stops midway then never sees room as free when another
        # record of this step has already taken it.
        records.sort(key=_releases)
        return records


def _releases(record: Record) -> bool:
    fact = record.fact
    return fact is None or (isinstance(fact, _FINISHING) and fact.finished)
