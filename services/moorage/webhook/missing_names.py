"""Warns whoever submits work that names a queue or a priority class which does not exist.

It is no reason to refuse the work, since what it names may be the next thing that they apply.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches

from moorage.events.observations import Seen
from moorage.kube.client import Client
from moorage.model.errors import Unavailable
from moorage.model.meta import Json, Object, part_of
from moorage.model.names import GROUP, queueing_label
from moorage.model.pod_defaults import PriorityClass
from moorage.model.queues import LocalQueue, WorkloadPriorityClass
from moorage.rules.mutation import template_at, written_templates
from moorage.rules.spelling import near_miss
from moorage.webhook.mirrors import Mirror
from moorage.webhook.review import Context, Request

# The API server waits only 3 seconds for some of the webhook's answers.
_LIST_SECONDS = 1.0


class MissingNames:
    def __init__(self, kubernetes: Client, local_queues: Mirror) -> None:
        self._kubernetes = kubernetes
        classes: dict[type[Object], Mirror] = {kind: Mirror(kind) for kind in (WorkloadPriorityClass, PriorityClass)}
        # Those that the caller must keep up to date.
        self.mirrors = tuple(classes.values())
        self._known = classes | {LocalQueue: local_queues}

    async def warnings(self, request: Request, context: Context) -> list[str]:
        # Nobody reads what a controller is told, and the object that it works from has had the warning.
        if request.sub_resource or request.kind.group == GROUP or request.controller:
            return []
        doubts = []
        for kind, name in dict.fromkeys(_named(request, context)):
            namespace = request.namespace if kind is LocalQueue else ""
            if name and (namespace, name) not in self._known[kind].objects:
                doubts.append(self._warning(kind, namespace, name))
        return list(filter(None, await asyncio.gather(*doubts)))

    async def _warning(self, kind: type[Object], namespace: str, name: str) -> str:
        if name in (existing := await self._names(kind, namespace)):
            return ""
        where = f" in namespace {namespace}" if namespace else ""
        if meant := near_miss(name, existing):
            advice = f"did you mean {meant}?"
        elif nearest := get_close_matches(name, existing, n=1, cutoff=0):
            advice = f"the nearest is {nearest[0]}"
        else:
            advice = "nor is there any other"
        return f"there is no {kind.__name__} {name}{where}, so this work cannot start; {advice}"

    async def _names(self, kind: type[Object], namespace: str) -> list[str]:
        """The watch may not yet show what was applied a moment ago, so it answers only if the server does not."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_LIST_SECONDS):
                listing = self._kubernetes.list_in(kind, namespace) if namespace else self._kubernetes.snapshot([kind])
                return sorted(
                    (each.object.ref if isinstance(each, Seen) else each.object).name for each in await listing
                )
        return sorted(name for home, name in self._known[kind].objects if home == namespace)


def _named(request: Request, context: Context) -> Iterator[tuple[type[Object], str]]:
    """What the object and its templates refer to, if it is queued work. A name is empty where none is given."""
    parts: list[Json] = [part_of(request.object, *path) for path in request.metadata_owners]
    if context.adapter and (item := context.operated(request, request.object)):
        parts += (template_at(item, path) for path in written_templates(context.adapter, item))
    labels = [part_of(each, "metadata", "labels") for each in parts]
    queues = [queueing_label(each, "queue-name", kueue=context.kueue) for each in labels]
    if not any(queues):
        return
    yield from ((LocalQueue, name) for name in queues)
    yield from ((WorkloadPriorityClass, queueing_label(each, "priority-class", kueue=context.kueue)) for each in labels)
    # The API server would take the Job, and then refuse each of its pods. An operator's template may hold anything.
    yield from ((PriorityClass, str(part_of(each, "spec").get("priorityClassName") or "")) for each in parts)
