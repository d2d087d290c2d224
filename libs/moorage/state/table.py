"""Dictionaries that tell their followers what changed, so that nobody has to rescan them."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

G = TypeVar("G")
T = TypeVar("T")


class Feed:
    """The ids in a table that were set or deleted since the feed was last taken. Each comes once, in order."""

    __slots__ = ("__weakref__", "_ids", "_table")

    def __init__(self, table: "Table[Any]") -> None:
        self._table = table
        self._ids = dict.fromkeys(table)

    def take(self) -> dict[str, None]:
        if self._table._changed:
            self._table._tell()
        ids, self._ids = self._ids, {}
        return ids


def take_all(feeds: Iterable[Feed]) -> dict[str, None]:
    ids: dict[str, None] = {}
    for feed in feeds:
        if feed._ids or feed._table._changed:
            ids |= feed.take()
    return ids


class Table(dict[str, T]):
    __slots__ = ("_changed", "_feeds")

    def __init__(self) -> None:
        # The references are weak, because a core that has lost its Lease is simply dropped with its feeds.
        self._feeds: list[weakref.ref[Feed]] = []
        # Changes gather here until any feed is taken, so that a change costs the same however many feeds follow.
        self._changed: dict[str, None] = {}

    def follow(self) -> Feed:
        """The feed starts with every id, so a follower needs no other way to load."""
        self._tell()
        feed = Feed(self)
        # The reference is made before the list is looked up. Making it can run the garbage collector, which can call
        # `_unfollow` and so replace the list.
        ref = weakref.ref(feed, self._unfollow)
        self._feeds.append(ref)
        return feed

    def put(self, id: str, value: T | None) -> None:
        if value is None:
            self.pop(id, None)
        else:
            self[id] = value
        if self._feeds:
            self._changed[id] = None

    def _tell(self) -> None:
        changed, self._changed = self._changed, {}
        for ref in self._feeds:
            if feed := ref():
                feed._ids |= changed

    def _unfollow(self, gone: "weakref.ref[Feed]") -> None:
        # This makes a new list, because the garbage collector may call it while `_tell` goes through the old one.
        self._feeds = [ref for ref in self._feeds if ref is not gone]


class Index(dict[G, dict[str, T]]):
    """Values by id, in groups. A group exists only while it has members."""

    __slots__ = ()

    def add(self, group: G, id: str, value: T) -> None:
        if members := self.get(group):
            members[id] = value
        else:
            self[group] = {id: value}

    def discard(self, group: G, id: str) -> None:
        members = self.get(group)
        if members is not None:
            members.pop(id, None)
            if not members:
                del self[group]

    def members(self, group: G) -> dict[str, T]:
        return self.get(group) or {}


class Grouping(Generic[T]):
    """A table's values in groups, as of the last `sync`. A value whose group is None is left out."""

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
