"""What the webhook knows of each namespace: its labels, and whether it has a default queue."""

import asyncio
from contextlib import aclosing

from moorage.events.observations import Gone, Listed, Listing, Seen
from moorage.kube.client import Client
from moorage.model.cluster import Namespace
from moorage.model.meta import Object
from moorage.model.mutation import DEFAULT_QUEUE
from moorage.model.queues import LocalQueue
from moorage.webhook.review import part


class Mirror:
    """The labels of every object of a kind, by namespace and name."""

    def __init__(self, kind: type[Object]) -> None:
        self.labels: dict[tuple[str, str], dict[str, str]] = {}
        self.listed = asyncio.Event()
        self._kind = kind

    async def follow(self, kubernetes: Client) -> None:
        # While a new list arrives, the last one still answers.
        latest = self.labels
        async with aclosing(kubernetes.watch(self._kind)) as batches:
            async for batch in batches:
                for observation in batch:
                    match observation:
                        case Listing():
                            latest = {}
                        case Listed():
                            self.labels = latest
                            self.listed.set()
                        case Seen(object=item):
                            latest[item.metadata.namespace, item.metadata.name] = item.metadata.labels
                        case Gone(object=ref):
                            latest.pop((ref.namespace, ref.name), None)


class Namespaces:
    def __init__(self, kubernetes: Client) -> None:
        self._objects = kubernetes.objects
        self.mirrors = self._namespaces, self._queues = Mirror(Namespace), Mirror(LocalQueue)

    async def labels(self, namespace: str) -> dict[str, str]:
        """Raises `Unavailable` if it is too new for the watch to have shown it, and cannot be read either."""
        known = self._namespaces.labels.get(("", namespace)) if namespace else {}
        if known is not None:
            return known
        return part(await self._objects.read("v1", "namespaces", namespace), "metadata", "labels")

    def has_default_queue(self, namespace: str) -> bool:
        return (namespace, DEFAULT_QUEUE) in self._queues.labels
