"""A workload, and the questions that only its kind can answer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import Any, Literal, NamedTuple, cast

from moorage.events.admissions import Admission, Grant
from moorage.events.decisions import Attempt
from moorage.events.facts import Job, Pod
from moorage.events.shape import Shape
from moorage.events.writes import Write
from moorage.kinds.members import Members
from moorage.kinds.pods import creation_order, is_living, is_over, is_staying
from moorage.model.meta import Struct

# The object that carries a workload's name, queue and annotations. Outside this package the type checker allows only
# the fields that all of them have.
WorkloadObject = Job | Pod
Outcome = Literal["Succeeded", "Failed", "Deleted"]


class PodSet(Struct, frozen=True):
    """A workload's identical pods."""

    # If the pods exist already, this is the first one's shape.
    shape: Shape
    size: int
    # The uids of the pods by rank, unless a controller has yet to make them.
    pods: tuple[str, ...] = ()
    # How many of its pods must have come before any of the workload's is bound. None stands for all of them.
    early: int | None = None


class Asked(NamedTuple):
    """What a workload asks to be admitted with."""

    # Its priority, age and other terms are read from this object.
    object: WorkloadObject
    pod_sets: tuple[PodSet, ...]
    # Why it cannot be admitted, whatever quota and nodes are free.
    problem: str = ""


class Workload(Struct, frozen=True):
    """What starts together through a queue, whether it is pending, admitted or finished."""

    # The uid of its controller or of its only pod, or group/NAMESPACE/NAME.
    id: str
    kind: "WorkloadKind"
    # The object that makes its pods, such as a Job. Pods that join a queue by their own labels have none.
    controller: WorkloadObject | None
    # By uid, finished pods included. Nothing may depend on their order, which differs between two processes if one of
    # them replayed a compacted log.
    pods: Members
    admission: Admission | None
    # The pods that it had and that are now stranded, by uid. They are not among `pods`.
    stranded: Mapping[str, Pod]

    @property
    def object(self) -> WorkloadObject:
        """Its controller, or else its oldest living pod. There is neither if only its admission is left."""
        return self.controller or cast(Pod, self.pods.least(_living_first))

    @property
    def objects(self) -> Iterable[WorkloadObject]:
        """Those that speak for it: its controller, or else each of its pods."""
        return [self.controller] if self.controller else self.pods.values()

    @property
    def living(self) -> Collection[Pod]:
        return self.pods.where(is_living).values()

    @property
    def staying(self) -> Mapping[str, Mapping[str, Pod]]:
        """Its pods that have neither finished nor been deleted, by pod set and uid."""
        return self.pods.by(_pod_set_staying, self.kind)

    @property
    def oldest_living(self) -> Pod | None:
        pod = self.pods.least(_living_first)
        return None if is_over(pod) else pod

    @property
    def longest_grace(self) -> int:
        """Among its `objects`."""
        return self.controller.grace_seconds if self.controller else max(self.pods.by(_grace))

    @property
    def longest_deadline(self) -> float:
        """The longest activeDeadlineSeconds among its `objects`, which is infinite for one that has none."""
        return _deadline(self.controller) if self.controller else max(self.pods.by(_deadline))

    @property
    def ended(self) -> bool:
        """True once it has finished and has given its quota back."""
        return self.admission is None and self.kind.is_finished(self)


def _living_first(pod: Pod) -> object:
    return is_over(pod), creation_order(pod)


def _pod_set_staying(kind: "WorkloadKind", pod: Pod) -> str | None:
    return kind.pod_set_of(pod) if is_staying(pod) else None


def _grace(pod: Pod) -> int:
    return pod.grace_seconds


def _deadline(item: WorkloadObject) -> float:
    return item.terms.deadline_seconds or inf


class WorkloadKind(ABC):
    """How to read, start and stop one kind of workload.

    The methods with a body are right for pods that have no controller. Those are started by binding them and stopped
    by deleting them, so they need no other write.
    """

    # Whether it has an object that is suspended to stop it, and that carries its stamp and its messages.
    suspends = False
    # Whether that object's template gives its pods their flavors' node selector and tolerations.
    changes_template = False
    # Whether pods that have succeeded may be made again, so that it may ask again for the quota that it gave back.
    may_restart = False

    def __init__(self, name: str, *, makes_pods: bool = False) -> None:
        self.name = name
        # Whether pods belong to the workload by naming it as their controller.
        self.makes_pods = makes_pods

    # What it asks for.

    @abstractmethod
    def name_of(self, item: WorkloadObject) -> str: ...

    @abstractmethod
    def size(self, item: WorkloadObject) -> int:
        """How many pods it runs at once."""

    def labels(self, item: WorkloadObject) -> Mapping[str, str]:
        """The labels that it has beside those of its pods."""
        return {}

    @abstractmethod
    def asked(self, workload: Workload, attempt: Attempt) -> Asked | None:
        """The pod sets to admit it with. None if it is not asking to be admitted."""

    @abstractmethod
    def why_not_asking(self, workload: Workload) -> str:
        """For a workload that is neither pending, admitted, finished nor on hold."""

    @abstractmethod
    def pod_set_of(self, pod: Pod) -> str:
        """The name of the pod set that one of its pods belongs to."""

    def by_rank(self, pods: Iterable[Pod]) -> list[Pod]:
        """Its pods in the order in which they take their pod set's slots. Any after the last are spare."""
        return sorted(pods, key=creation_order)

    def takes_slots(self, workload: Workload) -> bool:
        """False if another scheduler places its pods, so that Moorage gives it quota only."""
        return True

    # How far it has come.

    @abstractmethod
    def is_on_hold(self, workload: Workload) -> bool: ...

    def is_suspended(self, workload: Workload) -> bool:
        return False

    def was_stopped_by_owner(self, workload: Workload) -> bool:
        """True if Moorage started it under its present admission, and somebody has suspended it since."""
        return False

    def has_stopped(self, workload: Workload) -> bool:
        """For an evicted workload: true once it will make no more pods."""
        return True

    @abstractmethod
    def is_ready(self, workload: Workload, pods: int) -> bool:
        """Whether its pods are all ready, given how many it is admitted for."""

    @abstractmethod
    def is_finished(self, workload: Workload) -> bool: ...

    @abstractmethod
    def has_run(self, workload: Workload) -> bool:
        """For an admitted workload that has no pod on a node: true if it has no more use for its admission."""

    def may_grow(self, workload: Workload) -> bool:
        """True if pods beyond those that it was admitted for may have free quota."""
        return False

    def replaces_stranded(self, workload: Workload) -> bool:
        """True if a new pod is sure to come for one that is stranded, so that its quota should be kept."""
        return False

    def why_not_replaced(self, workload: Workload) -> str:
        """For a workload that has stranded pods, and does not replace them."""
        pod = min(workload.stranded.values(), key=creation_order)
        return f"pod {pod.name} is stranded on node {pod.node}, and has not been replaced"

    @abstractmethod
    def expects_pods(self, workload: Workload) -> bool:
        """False once the pods that are left will not be replaced, so that its vacant slots can go."""

    @abstractmethod
    def succeeded(self, workload: Workload, besides: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The uids of succeeded pods that its admission must remember, because no controller counts them."""

    @abstractmethod
    def pods_needed(self, workload: Workload, grant: Grant) -> int:
        """How many pods of this pod set it can still run at once."""

    # Adopting it, if it runs with no admission on the log.

    @abstractmethod
    def started(self, workload: Workload) -> WorkloadObject | None:
        """The object with its newest stamp, if it runs or its pods do, and Moorage or Kueue may have started it."""

    @abstractmethod
    def recorded(self, workload: Workload) -> Attempt | None:
        """The newest attempt that is written on its objects."""

    @abstractmethod
    def running(self, workload: Workload, started: WorkloadObject, attempt: Attempt) -> Asked:
        """The pod sets that it is running with."""

    # Writing to it. Each method gives the next write that is needed, or None if the object is as it should be.

    def start(self, workload: Workload, admission: Admission, attempt: Attempt | None) -> Write | None:
        return None

    def stop(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        """For a workload that may not run."""
        return None

    @abstractmethod
    def restore(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        """For a workload that has stopped. Takes back what `start` changed, and records the attempt."""

    def set_message(self, workload: Workload, message: str) -> Write | None:
        """Tells its owner why it waits."""
        return None

    # What history and commands say of it.

    @abstractmethod
    def message(self, item: WorkloadObject) -> str:
        """Why it waits, as last written on the object."""

    @abstractmethod
    def outcome(self, item: WorkloadObject) -> Outcome:
        """How an object ended that has finished or has been deleted."""

    @abstractmethod
    def audit_fields(self, item: WorkloadObject) -> dict[str, Any]:
        """The fields of `audit.Request` that differ from kind to kind."""
