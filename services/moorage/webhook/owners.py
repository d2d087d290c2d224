"""Reads the other objects that bear on a request: its owners, its PodGroup and its runtime.

They are read when they are needed, and not watched. An operator makes its objects within milliseconds of their owner,
sooner than a watch could be trusted to show that.
"""

import asyncio
import logging
from dataclasses import replace

import msgspec

from moorage.kube.connection import Refused
from moorage.kube.objects import Objects
from moorage.model.adapters import POD_GROUP_KIND, Adapter, OperatorObject
from moorage.model.controllers import Job, ReplicaSet, StatefulSet
from moorage.model.meta import Object, ObjectMeta, OwnerReference, part_of
from moorage.model.pods import Pod
from moorage.rules.field_validation import DNS_SUBDOMAIN
from moorage.rules.mutation import DEEPEST_OWNER, is_foreign
from moorage.rules.pod_groups import POD_GROUP_LABEL, marks_of
from moorage.rules.training_runtimes import runtime_of
from moorage.webhook.review import Context, Owner, Request

logger = logging.getLogger(__name__)

# For so many seconds an answer is used again, since a gang's pods come all at once.
_KEPT = 2.0
_BETWEEN: dict[tuple[str, str], type[Object]] = {
    (kind.api_version.rpartition("/")[0], kind.__name__): kind for kind in (Job, StatefulSet, ReplicaSet, Pod)
}


class Owners:
    """Any call that reads may raise `Unavailable`."""

    def __init__(self, objects: Objects, adapters: tuple[Adapter, ...]) -> None:
        self._objects = objects
        self._adapters = {(each.api_version.rpartition("/")[0], each.kind): each for each in adapters}
        self._name_labels = {each.name_label for each in adapters if each.name_label}
        # By namespace and uid.
        self._recent: dict[tuple[str, str], asyncio.Task[OperatorObject | None]] = {}
        self._forbidden: set[str] = set()

    def is_operators(self, request: Request) -> bool:
        """Whether the request itself shows that an operator is behind it."""
        if (owner := request.controller) is None:
            return False
        labels = part_of(request.object, "metadata", "labels")
        return _key(owner) in self._adapters or not self._name_labels.isdisjoint(labels)

    async def queued_owner(self, request: Request, context: Context) -> Owner | None:
        """The topmost, as the watcher finds it."""
        owner, top = request.controller, None
        for _ in range(DEEPEST_OWNER):
            if owner is None or (item := await self._owner(owner, request.namespace)) is None:
                break
            if (adapter := self._adapters.get(_key(owner))) and (queue := context.queue_of(adapter, item)):
                top = Owner(queue, is_foreign(adapter, item, context.scheduler_names))
            owner = item.metadata.controller
        return top

    async def with_related(self, request: Request, context: Context) -> Context:
        """Adds what the request's object names, or is only a view of."""
        namespace, adapter = request.namespace, context.adapter
        group = part_of(request.object, "metadata", "labels").get(POD_GROUP_LABEL)
        if group and request.builtin == "Pod" and request.old_object is None:
            found = await self._read(POD_GROUP_KIND, group, namespace)
            return replace(context, pod_group=marks_of(found, kueue=context.kueue) if found else None)
        if adapter and request.sub_resource == "scale":
            return replace(context, scaled=await self._read(adapter.object_kind, request.name, namespace))
        if adapter and adapter.merge:
            kind, name = runtime_of(part_of(request.object, "spec"))
            return replace(context, runtime=await self._read(kind, name, namespace))
        return context

    async def _owner(self, owner: OwnerReference, namespace: str) -> OperatorObject | None:
        adapter = self._adapters.get(_key(owner))
        if (kind := adapter.object_kind if adapter else _BETWEEN.get(_key(owner))) is None:
            return None
        key = namespace, owner.uid
        if (reading := self._recent.get(key)) is None:
            reading = self._recent[key] = asyncio.create_task(self._read(kind, owner.name, namespace))
            reading.add_done_callback(lambda done: self._expire(key, done))
        # Other requests may be waiting for the same answer when this one's client hangs up.
        item = await asyncio.shield(reading)
        return item if item and item.metadata.uid == owner.uid else None

    def _expire(self, key: tuple[str, str], reading: asyncio.Task[OperatorObject | None]) -> None:
        is_found = not (reading.cancelled() or reading.exception()) and reading.result()
        asyncio.get_running_loop().call_later(_KEPT if is_found else 0, self._recent.pop, key)

    async def _read(self, kind: type[Object], name: str, namespace: str) -> OperatorObject | None:
        """Of a built-in kind it keeps only the metadata. None if it is not there, or may not be read."""
        if not DNS_SUBDOMAIN.fullmatch(name):
            return None
        try:
            content = await self._objects.read(
                kind.api_version, kind.plural, name, namespace if kind.namespaced else ""
            )
        except Refused as refusal:
            if refusal.status.code != 403:
                raise
            if kind.plural not in self._forbidden:
                self._forbidden.add(kind.plural)
                logger.warning("the webhook needs permission to get %s: %s", kind.plural, refusal)
            return None
        if content is None:
            return None
        metadata = msgspec.convert(content["metadata"], ObjectMeta)
        if not issubclass(kind, OperatorObject):
            return OperatorObject(metadata=metadata)
        return kind(metadata=metadata, spec=part_of(content, "spec"), status=part_of(content, "status"))


def _key(owner: OwnerReference) -> tuple[str, str]:
    return owner.api_version.rpartition("/")[0], owner.kind
