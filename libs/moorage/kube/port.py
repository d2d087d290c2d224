"""What the runner needs of Kubernetes, real or simulated."""

from collections.abc import AsyncGenerator
from typing import Protocol

from moorage.events.observations import Observation
from moorage.events.writes import Write, Written
from moorage.model.meta import Object, Struct


class Kubernetes(Protocol):
    def watch(self, kind: type[Object]) -> AsyncGenerator[list[Observation]]:
        """Lists, then follows changes for ever, through outages. Starts with `Listing`.

        A kind whose CRD is missing is listed as empty, and listed again when the CRD appears. So is an operator's
        kind that the server refuses to list.
        """

    async def write(self, write: Write) -> Written:
        """Waits out throttling. A failure is an answer, not an exception."""


class Lease(Struct, frozen=True):
    name: str
    # Empty once released.
    holder: str
    duration_seconds: int
    # The resourceVersion, which changes at every renewal. Empty for a Lease that is yet to be created.
    version: str = ""


class Leases(Protocol):
    """Both calls raise `Unavailable` when there is no clear answer."""

    async def read_lease(self, name: str) -> Lease | None: ...

    async def write_lease(self, lease: Lease) -> Lease | None:
        """Creates or renews it, and returns it as stored. None if it is no longer at `lease.version`."""
