"""Leader election on Kubernetes Leases."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol


class LeaseLost(Exception):
    """Another process may now be the leader."""


class Elector(Protocol):
    def lead(self, services: Sequence[str]) -> AbstractAsyncContextManager[None]:
        """Waits until this process holds the Lease of each service, and releases them all on leaving.

        If one is lost, the body is cancelled and `LeaseLost` is raised.
        """
