"""What the API server fills in."""

from collections.abc import Iterable

from moorage.model.meta import Object
from moorage.model.pods import Pod
from moorage.model.storage import PersistentVolumeClaim


class ApiDefaults:
    def __init__(self, objects: Iterable[Object]) -> None:
        raise NotImplementedError

    def pod(self, pod: Pod) -> Pod:
        raise NotImplementedError

    def claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        raise NotImplementedError
