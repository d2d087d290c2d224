"""What the webhook knows of each namespace: its labels, and whether it has a default queue."""

from moorage.kube.client import Client
from moorage.model.cluster import Namespace
from moorage.model.meta import part_of
from moorage.model.queues import LocalQueue
from moorage.rules.mutation import DEFAULT_QUEUE
from moorage.webhook.mirror import Mirror


class Namespaces:
    def __init__(self, kubernetes: Client) -> None:
        self._objects = kubernetes.objects
        self.mirrors = self._namespaces, self._queues = Mirror(Namespace), Mirror(LocalQueue)

    async def labels(self, namespace: str) -> dict[str, str]:
        """Raises `Unavailable` if it is too new for the watch to have shown it, and cannot be read either."""
        if isinstance(known := self._namespaces.objects.get(("", namespace)), Namespace):
            return known.metadata.labels
        return await self.read_labels(namespace) if namespace else {}

    async def read_labels(self, namespace: str) -> dict[str, str]:
        return part_of(await self._objects.read("v1", "namespaces", namespace), "metadata", "labels")

    def has_default_queue(self, namespace: str) -> bool:
        return isinstance(self._queues.objects.get((namespace, DEFAULT_QUEUE)), LocalQueue)
