"""Holds back an object whose owner or PodGroup has not been seen yet.

Kubernetes orders nothing across kinds, so a pod can be seen before the Job that stands between it and its JobSet. Taken
for a pod in no queue, it would be bound with no quota and outside its slot.
"""

from collections.abc import Callable

from moorage.model.meta import Object
from moorage.model.pods import Pod

# If the owner has not come by then, it is taken to be gone. Waiting costs little, since such a pod is soon collected.
_SECONDS = 30.0


class WaitingForOwners:
    def __init__(self, awaits_owner: Callable[[Object], bool]) -> None:
        self._awaits_owner = awaits_owner
        # By uid, the latest version of each object, and when it is let go.
        self._held: dict[str, tuple[Object, float]] = {}

    @property
    def next(self) -> float | None:
        return min((until for _, until in self._held.values()), default=None)

    def hold(self, item: Object, now: float) -> bool:
        """Returns whether the object must wait."""
        uid = item.metadata.uid
        earlier = self._held.pop(uid, None)
        if waits := self._awaits_owner(item):
            self._held[uid] = item, earlier[1] if earlier else now + _SECONDS
        return waits

    def drop(self, uid: str) -> None:
        self._held.pop(uid, None)

    def take_due(self, now: float, *, owners: bool, pods: bool) -> list[Object]:
        """With `pods`, all the pods are let go at once, and with `owners` all else."""
        due = [
            item
            for item, until in self._held.values()
            if (pods if isinstance(item, Pod) else owners) or until <= now or not self._awaits_owner(item)
        ]
        for item in due:
            del self._held[item.metadata.uid]
        return due
