"""Reads and writes coordination.k8s.io Leases."""

import time
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from moorage.kube.connection import Connection, Request, collection
from moorage.kube.port import Lease, Leases
from moorage.kube.reading import decode_pruned
from moorage.kube.requests import micro_time


class _Stored(msgspec.Struct):
    """A Lease with all its fields, so that an update keeps what others have set."""

    metadata: dict[str, Any]
    spec: dict[str, Any] = {}

    @property
    def lease(self) -> Lease:
        holder, duration = self.spec.get("holderIdentity", ""), self.spec.get("leaseDurationSeconds", 0)
        return Lease(self.metadata["name"], holder, duration, self.metadata["resourceVersion"])


class _List(msgspec.Struct):
    items: list[_Stored]


_LIST = msgspec.json.Decoder(_List)


class HeldLease(NamedTuple):
    namespace: str
    holder: str
    duration_seconds: int


class LeaseStore(Leases):
    def __init__(self, connection: Connection, namespace: str) -> None:
        self._connection = connection
        self._path = collection("coordination.k8s.io/v1", "leases", namespace)
        # The last version seen of each Lease, by name, so that a renewal needs no read first.
        self._latest: dict[str, _Stored] = {}

    async def read_lease(self, name: str) -> Lease | None:
        return await self._call(Request("GET", f"{self._path}/{name}"), 404)

    async def held(self, name: str) -> list[HeldLease]:
        """The Leases of this name, in any namespace, that have a holder and have not expired by the local clock."""
        path = f"{collection('coordination.k8s.io/v1', 'leases')}?fieldSelector=metadata.name%3D{name}"
        held = []
        # A tenant may make a Lease of this name, with managedFields of any depth.
        for stored in decode_pruned(_LIST, (await self._connection.call(Request("GET", path))).body).items:
            lease = stored.lease
            renewed = datetime.fromisoformat(stored.spec.get("renewTime") or stored.metadata["creationTimestamp"])
            if lease.holder and time.time() < renewed.timestamp() + lease.duration_seconds:
                held.append(HeldLease(stored.metadata["namespace"], lease.holder, lease.duration_seconds))
        return held

    async def write_lease(self, lease: Lease) -> Lease | None:
        if not lease.version:
            return await self._call(Request("POST", self._path, _updated(_Stored({"name": lease.name}), lease)), 409)
        cached = self._latest.get(lease.name)
        if cached is None or cached.lease.version != lease.version:
            current = await self.read_lease(lease.name)
            if current is None or current.version != lease.version:
                return None
        body = _updated(self._latest[lease.name], lease)
        return await self._call(Request("PUT", f"{self._path}/{lease.name}", body), 404, 409)

    async def _call(self, request: Request, *expected: int) -> Lease | None:
        if stored := await self._connection.fetch(request, _Stored, *expected):
            self._latest[stored.metadata["name"]] = stored
        return stored.lease if stored else None


def _updated(before: _Stored, lease: Lease) -> bytes:
    now = micro_time(time.time())
    spec = {
        **before.spec,
        "holderIdentity": lease.holder,
        "leaseDurationSeconds": lease.duration_seconds,
        "renewTime": now,
    }
    if lease.holder and lease.holder != before.spec.get("holderIdentity"):
        spec["acquireTime"] = now
        spec["leaseTransitions"] = before.spec.get("leaseTransitions", 0) + 1 if lease.version else 0
    return msgspec.json.encode(_Stored(before.metadata, spec))
