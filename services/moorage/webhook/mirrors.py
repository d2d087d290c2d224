"""The webhook's copies of objects, kept up to date by watches so that a request seldom waits for the API server."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing

from moorage.events.observations import Gone, Listed, Listing, Malformed, Seen
from moorage.kube.client import Client
from moorage.model.cluster import Namespace
from moorage.model.meta import Object, part_of
from moorage.model.queues import ClusterQueue, LocalQueue, ResourceFlavor
from moorage.rules.mutation import DEFAULT_QUEUE

# Namespace and name.
Key = tuple[str, str]


class Mirror:
    """Every object of one kind."""

    def __init__(self, kind: type[Object]) -> None:
        self.objects: dict[Key, Object | Malformed] = {}
        # Rises whenever `objects` may have changed.
        self.version = 0
        self.listed = asyncio.Event()
        self._kind = kind

    async def follow(self, kubernetes: Client) -> None:
        # While a new list arrives, the last one still answers.
        latest = self.objects
        async with aclosing(kubernetes.watch(self._kind)) as batches:
            async for batch in batches:
                for observation in batch:
                    match observation:
                        case Listing():
                            latest = {}
                        case Listed():
                            self.objects = latest
                            self.listed.set()
                        case Seen(object=item):
                            latest[item.metadata.namespace, item.metadata.name] = item
                        case Malformed(object=ref):
                            latest[ref.namespace, ref.name] = observation
                        case Gone(object=ref):
                            latest.pop((ref.namespace, ref.name), None)
                self.version += 1


class Namespaces:
    """What the webhook knows of each namespace: its labels and its queues."""

    def __init__(self, kubernetes: Client) -> None:
        self._objects = kubernetes.objects
        self.mirrors = Mirror(Namespace), Mirror(LocalQueue), Mirror(ClusterQueue), Mirror(ResourceFlavor)
        self._namespaces, self._queues, self._cluster_queues, self._flavors = self.mirrors
        self.local_queue_mirror = self._queues

    async def labels(self, namespace: str) -> dict[str, str]:
        """Raises `Unavailable` if it is too new for the watch to have shown it, and cannot be read either."""
        if isinstance(known := self._namespaces.objects.get(("", namespace)), Namespace):
            return known.metadata.labels
        return await self.read_labels(namespace) if namespace else {}

    async def read_labels(self, namespace: str) -> dict[str, str]:
        return part_of(await self._objects.read("v1", "namespaces", namespace), "metadata", "labels")

    def local_queues(self, namespace: str) -> Iterator[LocalQueue]:
        return (e for key, e in self._queues.objects.items() if key[0] == namespace and isinstance(e, LocalQueue))

    def cluster_queues(self) -> Iterator[tuple[str, ClusterQueue]]:
        return (
            (key[1], each) for key, each in list(self._cluster_queues.objects.items()) if isinstance(each, ClusterQueue)
        )

    def has_default_queue(self, namespace: str) -> bool:
        return isinstance(self._queues.objects.get((namespace, DEFAULT_QUEUE)), LocalQueue)

    def is_autoscaled(self, namespace: str, name: str) -> bool:
        """True if the LocalQueue has an autoscaled flavor whose nodes are known by their labels."""
        local = self._queues.objects.get((namespace, name))
        queue = (
            self._cluster_queues.objects.get(("", local.spec.cluster_queue)) if isinstance(local, LocalQueue) else None
        )
        groups = queue.spec.resource_groups if isinstance(queue, ClusterQueue) else ()
        flavors = (self._flavors.objects.get(("", each.name)) for group in groups for each in group.flavors)
        return any(
            isinstance(each, ResourceFlavor) and each.spec.autoscaled and each.spec.node_labels for each in flavors
        )
