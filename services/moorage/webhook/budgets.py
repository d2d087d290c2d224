"""Lets only those who may edit a ClusterQueue change the budgets of its LocalQueues.

A namespace's editors may make, change and delete their LocalQueues. Deleting one lifts nothing, since the binder keeps
its budgets by name. So what is left to stop is a change to `spec.budgets`, a second LocalQueue that leads round them,
and a deletion that comes before the binder has kept them. A status is no way in, since no LocalQueue's is ever read.
"""

import asyncio
from contextlib import suppress

import msgspec

from moorage.events.accounts import Account, read_copy
from moorage.kube.objects import Objects
from moorage.model.budgets import Budget
from moorage.model.meta import Json, part_of, qualified
from moorage.model.names import API_VERSION, GROUP
from moorage.model.queues import ClusterQueue, LocalQueue
from moorage.rules.field_validation import DNS_SUBDOMAIN
from moorage.webhook.mirrors import Namespaces
from moorage.webhook.review import Request

# The binder writes a status within 2 s. This is well inside the 10 s that the API server gives the webhook.
_TRIES, _PAUSE_SECONDS = 10, 0.5


class BudgetGuard:
    """Any call may raise `Unavailable`."""

    def __init__(self, objects: Objects, namespaces: Namespaces) -> None:
        self._objects = objects
        self._namespaces = namespaces

    async def trespass(self, request: Request) -> str:
        """Why the user may not do this to a LocalQueue, or ""."""
        if (request.kind.group, request.kind.kind) != (GROUP, LocalQueue.__name__):
            return ""
        new, old = part_of(request.object, "spec"), part_of(request.old_object, "spec")
        queue = str(old.get("clusterQueue") or new.get("clusterQueue"))
        who = f"only those who may edit ClusterQueue {queue} may"
        if request.operation == "DELETE":
            if await self._may_edit(request, queue) or await self._is_kept(queue, request.old_object or {}):
                return ""
            return f"Moorage has yet to record its budgets, and until then {who} delete it"
        if new.get("budgets") != old.get("budgets"):
            fault = f"{who} set, change or remove spec.budgets"
        elif request.old_object is None and (other := await self._bypassed(request, queue)):
            fault = f"LocalQueue {other} has a budget, so {who} add another LocalQueue of it to this namespace"
        else:
            return ""
        # Budgets that the name has kept may be another ClusterQueue's, whose editors must then agree too.
        own = qualified(request.namespace, part_of(request.object, "metadata").get("name", ""))
        homes = (name for name, known in self._namespaces.cluster_queues() if own in _accounts(known.status))
        return "" if all([await self._may_edit(request, name) for name in {queue, *homes}]) else fault

    async def _bypassed(self, request: Request, queue: str) -> str:
        """A LocalQueue with budgets, present or deleted, that leads from the same namespace to the same queue."""
        namespace, name = request.namespace, part_of(request.object, "metadata").get("name", "")
        ids = {id for id in await self._kept(queue) if id.startswith(f"{namespace}/")}
        for each in self._namespaces.local_queues(namespace):
            if each.spec.budgets and each.spec.cluster_queue == queue:
                ids.add(qualified(namespace, each.metadata.name))
        return "" if qualified(namespace, name) in ids else min(ids, default="")

    async def _is_kept(self, queue: str, local: Json) -> bool:
        """Waits for the ClusterQueue's status to show the LocalQueue's budgets. False if it does not in time."""
        metadata = part_of(local, "metadata")
        id = qualified(metadata.get("namespace", ""), metadata.get("name", ""))
        try:
            budgets = msgspec.convert(part_of(local, "spec").get("budgets") or (), tuple[Budget, ...])
        except msgspec.ValidationError:
            return False
        if not budgets:
            return True
        for _ in range(_TRIES):
            if (known := await self._read(queue)) is None:
                return True
            if (account := _accounts(part_of(known, "status")).get(id)) and account.budgets == budgets:
                return True
            await asyncio.sleep(_PAUSE_SECONDS)
        return False

    async def _kept(self, queue: str) -> dict[str, Account]:
        return _accounts(part_of(await self._read(queue), "status"))

    async def _read(self, queue: str) -> Json | None:
        """A watch may lag behind a deletion and a creation that follow each other closely."""
        is_named = DNS_SUBDOMAIN.fullmatch(queue)
        return await self._objects.read(API_VERSION, ClusterQueue.plural, queue) if is_named else None

    async def _may_edit(self, request: Request, queue: str) -> bool:
        user = request.user_info
        asker = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        for verb in "update", "patch":
            about = {"group": GROUP, "resource": ClusterQueue.plural, "name": queue, "verb": verb}
            review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
            answer = await self._objects.write(
                "subjectaccessreviews", review | {"spec": asker | {"resourceAttributes": about}}
            )
            if part_of(answer, "status").get("allowed") is True:
                return True
        return False


def _accounts(status: Json) -> dict[str, Account]:
    """Those of the LocalQueues that have budgets, from a ClusterQueue's status."""
    with suppress(ValueError):
        return {row.id: row for row in read_copy(status.get("accounts")) if isinstance(row, Account) and row.budgets}
    return {}
