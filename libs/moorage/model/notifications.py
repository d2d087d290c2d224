"""How code that does no I/O says what happened, from any depth. Its host listens, and counts, traces or logs it.

A report goes one way, so it cannot change a decision. With nobody listening it is dropped.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from moorage.model.meta import Ref, Struct

Verdict = Literal[
    "accepted",  # it offered nodes, and was committed
    "conflict",  # it offered nodes, and none would do any more
    "provisioning",  # it offered no nodes, and was committed
    "outdated",  # it offered no nodes, and no longer holds
    "refused",  # the workload cannot start
]
DeniedRequest = Literal["start", "suspend", "restore", "annotate", "pods"]


class PolicyFailed(Struct, frozen=True):
    """A policy raised an error, or gave an answer that makes no sense."""

    # The extension point, as it is spelled in manifests.
    point: str
    policy: str
    # Empty if it was not working for one.
    cluster_queue: str
    message: str


class Judged(Struct, frozen=True):
    """The binder has answered a proposal for the pending workload with this id."""

    workload: str
    verdict: Verdict


class GaveUp(Struct, frozen=True):
    """A search for a workload of this ClusterQueue has run out of steps."""

    cluster_queue: str


class Denied(Struct, frozen=True):
    """The API server has denied a write to a workload's controller, or the pods that the controller makes."""

    request: DeniedRequest
    object: Ref
    message: str


class Contested(Struct, frozen=True):
    """Another scheduler allocates from a pool of devices that Moorage allocates from."""

    message: str


Report = PolicyFailed | Judged | GaveUp | Denied | Contested
Listener = Callable[[Report], None]

_listeners = ContextVar[tuple[Listener, ...]]("listeners", default=())


def report(what: Report) -> None:
    for listener in _listeners.get():
        listener(what)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hears what is reported inside the block, and by tasks started there. Outer listeners hear it too."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)
