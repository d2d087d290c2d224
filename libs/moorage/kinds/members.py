"""A workload's pods, and the selections of them that services ask for after each change.

A workload may have thousands of pods that end one at a time, so no selection may cost a look at all of them. A few
pods are simply looked through. For more, each selection is made once, and is then kept up to date as pods change.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from sortedcontainers import SortedList

from moorage.events.facts import Pod

K = TypeVar("K", bound=Hashable)
# Up to this many pods are looked through.
FEW = 16


class _Selection(Protocol):
    def put(self, uid: str, pod: Pod | None) -> None: ...


class Members(dict[str, Pod]):
    """Pods by uid. Change them only through `put`, and keep no selection beyond the next `put`.

    A selection is known by its function, which must therefore not be made anew for each call. The function is given
    `context` and then a pod. Whoever changes what it reads of `context` must `put` the pods concerned again. The
    context must not lead back to a Workload, since the garbage collector does not look into those.
    """

    __slots__ = ("_selections",)

    def __init__(self) -> None:
        self._selections: dict[Hashable, Any] = {}

    def put(self, uid: str, pod: Pod | None) -> None:
        if pod is None:
            self.pop(uid, None)
        else:
            self[uid] = pod
        for selection in self._selections.values():
            selection.put(uid, pod)

    def where(self, test: Callable[..., object], *context: object) -> Mapping[str, Pod]:
        if len(self) <= FEW:
            return {uid: pod for uid, pod in self.items() if test(*context, pod)}
        passing: _Groups = self._kept(_Passing, test, context)
        return passing.groups.get(True, {})

    def by(self, key: Callable[..., K | None], *context: object) -> Mapping[K, dict[str, Pod]]:
        """The pods in groups. Those whose key is None are left out."""
        if len(self) > FEW:
            kept: _Groups = self._kept(_Groups, key, context)
            return kept.groups
        groups: dict[K, dict[str, Pod]] = {}
        for uid, pod in self.items():
            if (group := key(*context, pod)) is not None:
                groups.setdefault(group, {})[uid] = pod
        return groups

    def least(self, key: Callable[[Pod], Any]) -> Pod | None:
        """The pod with the least key, of those whose key is not None."""
        order = self._in_order(key)
        return self[order[0][1]] if order else None

    def greatest(self, key: Callable[[Pod], Any]) -> Pod | None:
        order = self._in_order(key)
        return self[order[-1][1]] if order else None

    def descending(self, key: Callable[[Pod], Any]) -> Iterator[Pod]:
        return (self[uid] for _, uid in reversed(self._in_order(key)))

    def besides(self, uids: tuple[str, ...], test: Callable[[Pod], object]) -> Mapping[str, Pod]:
        """Those that pass the test and are not among `uids`. It is quick for as long as `uids` only grows."""
        if len(self) <= FEW:
            return {uid: pod for uid, pod in self.items() if test(pod) and uid not in uids}
        kept: _Besides = self._kept(_Besides, test, ())
        for uid in kept.leave_out(uids):
            kept.put(uid, self.get(uid))
        return kept.groups.get(True, {})

    def _in_order(self, key: Callable[[Pod], Any]) -> Sequence[tuple[Any, str]]:
        if len(self) <= FEW:
            return sorted([(found, uid) for uid, pod in self.items() if (found := key(pod)) is not None])
        kept: _Sorted = self._kept(_Sorted, key, ())
        return kept.order

    def _kept(self, kind: Callable[[Any], _Selection], read: Callable[..., object], context: tuple[object, ...]) -> Any:
        name = kind, read, *map(id, context)
        if (selection := self._selections.get(name)) is None:
            selection = self._selections[name] = kind(partial(read, *context))
            for uid, pod in self.items():
                selection.put(uid, pod)
        return selection


class _Groups:
    def __init__(self, key: Callable[[Pod], Any]) -> None:
        self._key = key
        self._keys: dict[str, Hashable] = {}
        self.groups: dict[Any, dict[str, Pod]] = {}

    def put(self, uid: str, pod: Pod | None) -> None:
        old, new = self._keys.get(uid), self._key(pod) if pod else None
        if old is not None and old != new:
            del self._keys[uid], self.groups[old][uid]
            if not self.groups[old]:
                del self.groups[old]
        if pod and new is not None:
            self._keys[uid] = new
            self.groups.setdefault(new, {})[uid] = pod


class _Passing(_Groups):
    def __init__(self, test: Callable[[Pod], object]) -> None:
        super().__init__(lambda pod: True if test(pod) else None)


class _Besides(_Passing):
    def __init__(self, test: Callable[[Pod], object]) -> None:
        super().__init__(lambda pod: test(pod) and pod.id not in self._left_out)
        self._uids: tuple[str, ...] = ()
        self._left_out: set[str] = set()

    def leave_out(self, uids: tuple[str, ...]) -> tuple[str, ...]:
        """Returns those for which that may have changed anything."""
        before, self._uids = self._uids, uids
        if uids is before:
            return ()
        if uids[: len(before)] == before:
            self._left_out.update(added := uids[len(before) :])
            return added
        self._left_out = set(uids)
        return before + uids


class _Sorted:
    def __init__(self, key: Callable[[Pod], Any]) -> None:
        self._key = key
        self._keys: dict[str, Any] = {}
        self.order: SortedList[tuple[Any, str]] = SortedList()

    def put(self, uid: str, pod: Pod | None) -> None:
        old, new = self._keys.get(uid), self._key(pod) if pod else None
        if old != new and old is not None:
            self.order.remove((self._keys.pop(uid), uid))
        if old != new and new is not None:
            self._keys[uid] = new
            self.order.add((new, uid))


class MembersByWorkload(dict[str, Members]):
    """A workload is here only while it has pods."""

    __slots__ = ()

    def add(self, id: str, uid: str, pod: Pod) -> None:
        if id not in self:
            self[id] = Members()
        self[id].put(uid, pod)

    def discard(self, id: str, uid: str) -> None:
        if members := self.get(id):
            members.put(uid, None)
            if not members:
                del self[id]

    def members(self, id: str) -> Members:
        return self.get(id, NO_MEMBERS)


NO_MEMBERS = Members()
