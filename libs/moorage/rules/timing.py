"""The annotations that say when an object changes or goes in a simulation, and how long a Job's pods run."""

from functools import lru_cache
from typing import NamedTuple

from moorage.model.adapters import OperatorObject
from moorage.model.cluster import Namespace, Node
from moorage.model.controllers import Job
from moorage.model.devices import RESOURCE_API
from moorage.model.duration import parse_duration
from moorage.model.meta import Object
from moorage.model.names import (
    API_VERSION,
    SIMULATE_DELETE,
    SIMULATE_ORPHAN,
    SIMULATE_RESUME,
    SIMULATE_RUNTIMES,
    SIMULATE_SUBMIT,
    SIMULATE_UPDATE,
)
from moorage.model.pods import Pod
from moorage.model.resource_quotas import ResourceQuota
from moorage.rules.errors import FieldError

# In a list of runtimes.
UNSTATED = "-"


class Timing(NamedTuple):
    """In seconds from the start of a simulation."""

    submit: float = 0.0
    # Whether it is a later version of the object that has the same name.
    update: bool = False
    delete: float | None = None


_AT_ONCE = Timing()


def timing_of(item: Object) -> Timing:
    """Raises FieldError."""
    annotations = item.metadata.annotations
    if not annotations:
        return _AT_ONCE
    for key in (SIMULATE_RUNTIMES, SIMULATE_RESUME, SIMULATE_ORPHAN):
        if key in annotations and not isinstance(item, Job | OperatorObject):
            raise _fault("belongs on a Job or an operator's object", key)
    for key in (SIMULATE_UPDATE, SIMULATE_DELETE):
        if key in annotations and not (
            isinstance(item, Pod | Job | OperatorObject | Node | Namespace | ResourceQuota)
            or item.api_version in (API_VERSION, RESOURCE_API)
        ):
            kinds = "Pods, Jobs, Nodes, Namespaces, ResourceQuotas, the kinds of resource.k8s.io, operators' objects"
            raise _fault(f"only {kinds} and Moorage's own kinds can change or go", key)
    update, delete = annotations.get(SIMULATE_UPDATE), annotations.get(SIMULATE_DELETE)
    if update and SIMULATE_SUBMIT in annotations:
        raise _fault(f"give it or {SIMULATE_SUBMIT}, not both", SIMULATE_UPDATE)
    submit = parse_duration(update or annotations.get(SIMULATE_SUBMIT, "0"))
    return Timing(submit, bool(update), parse_duration(delete) if delete else None)


@lru_cache(maxsize=1024)
def parse_runtimes(text: str) -> tuple[float | None, ...]:
    """Raises ValueError."""
    return tuple(None if part == UNSTATED else parse_duration(part) for part in map(str.strip, text.split(",")))


def _fault(problem: str, key: str) -> FieldError:
    return FieldError(problem, "metadata", "annotations", key)
