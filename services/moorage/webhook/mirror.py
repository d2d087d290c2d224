"""A copy of every object of one kind, kept by a watch."""

import asyncio
from contextlib import aclosing

from moorage.events.observations import Gone, Listed, Listing, Malformed, Seen
from moorage.kube.client import Client
from moorage.model.meta import Object

# Namespace and name.
Key = tuple[str, str]


class Mirror:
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
