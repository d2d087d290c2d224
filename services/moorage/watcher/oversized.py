"""Keeps facts small, whatever a tenant writes. One record that Kafka refuses would stop Moorage for everyone.

A pod or a Job that is too large may be running already, so its shape is cut down to what accounts for it. Any other
object that is too large is not used.
"""

from collections.abc import Container, Sized
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import facts, storage
from moorage.events.records import Fact
from moorage.events.shape import EVERY_PORT, HostPort, Shape, derive, size_of
from moorage.model.quantity import Amounts
from moorage.model.resources import CONTAINER_RESOURCES
from moorage.quota.charges import charge_of
from moorage.rules import pod_limits

S = TypeVar("S", bound=Sized)

# All in bytes. A Job's record has a shape, its labels, its template and its annotations, and must stay below 1 MB.
MAX_SHAPE = 128 * 1024
MAX_FACT = 512 * 1024
# A shape that is cut down keeps each optional part, such as its labels, only up to this size.
_MAX_PART = 16 * 1024
# A pod with more host ports than this is taken to have them all.
_MAX_PORTS_KEPT = 2048

TOO_LARGE = f"Moorage does not support more than {MAX_SHAPE // 1024} KiB of labels and scheduling constraints"


def finished(shape: Shape, settings: Settings, offered: Container[str] = ()) -> Shape:
    """The shape with its key. One that is past a limit is cut down, and is unsupported."""
    if size_of(shape) > MAX_SHAPE or (shape.unsupported and _has_too_many(shape)):
        return _cut_down(shape, settings, offered)
    return derive(shape)


def checked_size(fact: Fact | None) -> Fact | None:
    """For any fact but a pod's or a Job's. Raises ValueError if it is past a limit."""
    if size_of(fact) > MAX_FACT:
        raise ValueError(f"Moorage does not support more than {MAX_FACT // 1024} KiB of fields that it must read")
    selecting = facts.Service, facts.Owner, facts.DisruptionBudget, storage.Claim
    if isinstance(fact, selecting) and len(fact.selector) > pod_limits.MAX_REQUIREMENTS:
        raise ValueError(
            f"Moorage does not support a selector of more than {pod_limits.MAX_REQUIREMENTS:,} requirements"
        )
    return fact


def _has_too_many(shape: Shape) -> bool:
    """Whether it would burden the indexes that count running pods."""
    return (
        len(shape.requests) > pod_limits.MAX_RESOURCES
        or len(shape.labels) > pod_limits.MAX_LABELS
        or len(shape.ports) > pod_limits.MAX_HOST_PORTS
        or len(shape.peer_terms) > pod_limits.MAX_TERMS
        or len(shape.volume_claims) + len(shape.disks) > pod_limits.MAX_VOLUMES
    )


def _cut_down(shape: Shape, settings: Settings, offered: Container[str]) -> Shape:
    """Keeps its room and its quota, and as far as they are small, the parts that bear on other pods."""
    requests = _requests(shape.requests, offered)
    uses = tuple(replace(each, wanted=None) for each in shape.resource_claims)
    smaller = Shape(
        namespace=shape.namespace,
        requests=requests,
        scored=shape.scored,
        scored_placed=shape.scored_placed,
        profile=shape.profile,
        local_queue=shape.local_queue,
        pod_set_name=shape.pod_set_name,
        priority=shape.priority,
        preempts=shape.preempts,
        terminating=shape.terminating,
        labels=_if_small(shape.labels, pod_limits.MAX_LABELS) or {},
        owner=shape.owner,
        ports=_ports(shape.ports),
        peer_terms=_if_small(shape.peer_terms, pod_limits.MAX_TERMS) or (),
        volume_claims=_if_small(shape.volume_claims[: pod_limits.MAX_VOLUMES], pod_limits.MAX_VOLUMES) or (),
        disks=_if_small(shape.disks[: pod_limits.MAX_VOLUMES], pod_limits.MAX_VOLUMES) or (),
        resource_claims=_if_small(uses, len(uses)) or (),
        unsupported=shape.unsupported[:_MAX_PART] or TOO_LARGE,
    )
    return derive(smaller, charge=charge_of(smaller, settings.queueing) if shape.local_queue else {})


def _if_small(part: S, most: int) -> S | None:
    return part if len(part) <= most and size_of(part) <= _MAX_PART else None


def _requests(requests: Amounts, offered: Container[str]) -> Amounts:
    """All that take room on some node, so that none can be hidden among made-up ones, and others up to the limit."""
    real = {name for name in requests if name in CONTAINER_RESOURCES or name in offered}
    others = islice((name for name in requests if name not in real), max(pod_limits.MAX_RESOURCES - len(real), 0))
    return {name: requests[name] for name in sorted(real.union(others))}


def _ports(ports: tuple[HostPort, ...]) -> tuple[HostPort, ...]:
    """Ports too many or too long to keep are widened to every address, or to every port, so no conflict is lost."""
    if _if_small(ports, _MAX_PORTS_KEPT) is not None:
        return ports
    numbers = dict.fromkeys(HostPort(each.protocol, each.port) for each in ports)
    if len(numbers) > _MAX_PORTS_KEPT:
        numbers = dict.fromkeys(HostPort(each.protocol, EVERY_PORT) for each in ports)
    return tuple(numbers)
