"""Holds back an object whose owner or PodGroup has not been seen yet.

Kubernetes orders nothing across kinds, so a pod can be seen before the Job that stands between it and its JobSet. Taken
for a pod in no queue, it would be bound with no quota and outside its slot.
"""

from collections.abc import Callable, Container

from moorage.model.meta import Object
from moorage.model.pods import Pod

# If the owner has not come by then, it is taken to be gone. Waiting costs little, since such a pod is soon collected.
_SECONDS = 30.0


class WaitingForOwners:
    def __init__(self, awaits_owner: Callable[[Object], bool]) -> None:
        self._awaits_owner = awaits_owner
        # By uid, the latest version of each object, and when it is let go.
        self._waiting: dict[str, tuple[Object, float]] = {}

    @property
    def next(self) -> float | None:
        return min((until for _, until in self._waiting.values()), default=None)

    def delay(self, item: Object, now: float) -> bool:
        """Returns whether the object must wait."""
        uid = item.metadata.uid
        earlier = self._waiting.pop(uid, None)
        if waits := self._awaits_owner(item):
            self._waiting[uid] = item, earlier[1] if earlier else now + _SECONDS
        return waits

    def drop(self, uid: str) -> None:
        self._waiting.pop(uid, None)

    def drop_unlisted(self, kind: type[Object], listed: Container[str]) -> None:
        """Drops the objects of this kind whose uids a finished list did not show, since they have been deleted."""
        for uid in [uid for uid, (item, _) in self._waiting.items() if type(item) is kind and uid not in listed]:
            del self._waiting[uid]

    def take_due(self, now: float, *, owners: bool, pods: bool) -> list[Object]:
        """Those that need wait no longer. With `pods` that is every pod, and with `owners` every other object."""
        due = [
            item
            for item, until in self._waiting.values()
            if (pods if isinstance(item, Pod) else owners) or until <= now or not self._awaits_owner(item)
        ]
        for item in due:
            del self._waiting[item.metadata.uid]
        return due
