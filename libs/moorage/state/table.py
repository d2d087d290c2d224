"""Dictionaries that tell their followers what changed, so that nobody has to rescan them."""

import weakref
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

G = TypeVar("G")
T = TypeVar("T")


class Feed:
    """The ids that were set or deleted since it was last taken, each once, in order."""

    __slots__ = ("__weakref__", "_ids")

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = dict.fromkeys(ids)

    def take(self) -> dict[str, None]:
        ids, self._ids = self._ids, {}
        return ids


def take_all(feeds: Iterable[Feed]) -> dict[str, None]:
    ids: dict[str, None] = {}
    for feed in feeds:
        ids |= feed.take()
    return ids


class Table(dict[str, T]):
    def __init__(self) -> None:
        # Weak, because a core that has lost its Lease is simply dropped.
        self._feeds: list[weakref.ref[Feed]] = []

    def follow(self) -> Feed:
        """The feed starts with every id, so a follower needs no other way to load."""
        feed = Feed(self)
        self._feeds = [*(ref for ref in self._feeds if ref()), weakref.ref(feed)]
        return feed

    def put(self, id: str, value: T | None) -> None:
        if value is None:
            self.pop(id, None)
        else:
            self[id] = value
        for ref in self._feeds:
            if feed := ref():
                feed._ids[id] = None


class Index(dict[G, dict[str, T]]):
    """Values by id, in groups. A group exists only while it has members."""

    def add(self, group: G, id: str, value: T) -> None:
        self.setdefault(group, {})[id] = value

    def discard(self, group: G, id: str) -> None:
        members = self.get(group)
        if members is not None:
            members.pop(id, None)
            if not members:
                del self[group]

    def members(self, group: G) -> dict[str, T]:
        return self.get(group) or {}


class Grouping(Generic[T]):
    """A table's values by some property of theirs, as of the last `sync`. None leaves a value out."""

    def __init__(self, table: Table[T], group_of: Callable[[T], str | None]) -> None:
        self._table = table
        self._feed = table.follow()
        self._group_of = group_of
        self._groups: dict[str, str] = {}
        self._index = Index[str, T]()

    def sync(self) -> None:
        for id in self._feed.take():
            if id in self._groups:
                self._index.discard(self._groups.pop(id), id)
            value = self._table.get(id)
            if value is not None and (group := self._group_of(value)) is not None:
                self._groups[id] = group
                self._index.add(group, id, value)

    def members(self, group: str) -> Iterable[T]:
        return self._index.members(group).values()
