"""An adapter says, as data, what one kind of operator's object means as a workload. See docs/kinds.md."""

import re
from functools import cache
from importlib.resources import files
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta, field

from moorage.model.field_paths import ROOT, FieldPath
from moorage.model.meta import Json, Object, Struct
from moorage.model.quantity import Quantity

# Stands for a pod set's name in a path or in a label's value.
NAME = "{name}"


class Test(Struct, frozen=True):
    """With only a path, it holds if there is a value there other than false, 0 or an empty one."""

    path: FieldPath = ""
    among: tuple[str, ...] = field(default=(), name="in")
    # The type of a condition in the object's status, which must be True.
    condition: str = ""
    negated: bool = field(default=False, name="not")
    also: "Test | None" = field(default=None, name="and")

    def __post_init__(self) -> None:
        if bool(self.path) == bool(self.condition):
            raise ValueError("give either a path or a condition")


class Factor(Struct, frozen=True):
    """A pod set's count is the product of its factors."""

    path: FieldPath
    default: Annotated[int, Meta(ge=0)] = 1
    at_least: FieldPath = ""
    at_most: FieldPath = ""
    minus: Annotated[int, Meta(ge=0)] = 0
    # How many of them have succeeded, and will not be made again unless the whole workload restarts.
    done: FieldPath = ""
    # The label that numbers the pods along this factor, and its lowest value.
    index_label: str = ""
    first_index: int = 0


class Sidecar(Struct, frozen=True):
    """A container that the operator adds to the template's."""

    when: Test
    requests: dict[str, Quantity]


class PodSetRule(Struct, frozen=True):
    """Gives one pod set, or one for each item of a list or a map. Its paths then start at that item."""

    template: FieldPath
    each: FieldPath = ""
    # A fixed name, or where to read it. With neither, it is the item's key in the map.
    name: str = ""
    name_from: FieldPath = ""
    # The order of a map's keys. Others follow in alphabetical order.
    order: tuple[str, ...] = ()
    when: Test | None = None
    default_template: Json | None = None
    count: tuple[Factor, ...] = ()
    # By these a pod is known as one of this pod set. A pod set with none has the pods that no other has.
    pod_labels: dict[str, str] = {}
    # If any holds, some of its pods come only after others have been bound.
    late: tuple[Test, ...] = ()
    # If any holds, a pod that is being deleted is not replaced until it has gone, as when it has a fixed name.
    replaces_late: tuple[Test, ...] = ()
    sidecars: tuple[Sidecar, ...] = ()

    def __post_init__(self) -> None:
        if not (self.name or self.name_from or self.each):
            raise ValueError("give a name or a nameFrom")
        if self.template.startswith(ROOT) or not self.template:
            raise ValueError("template: must be a path that does not begin with $")


class Replicas(Struct, frozen=True):
    """Makes one object several workloads, which are all alike."""

    # Their number is the largest of these.
    count: Annotated[tuple[Factor, ...], Meta(min_length=1)]
    # On each pod, the index of the workload that it belongs to.
    index_label: str


class Exclusive(Struct, frozen=True):
    """The operator can give each group of pods a topology domain to itself, by adding pod affinity to them.

    A group is one replica, or else the pods with one index of a pod set's first factor, such as one Job of a JobSet.
    """

    # The first of these that has a value gives the node label. With none, the operator adds nothing.
    topology_key: tuple[FieldPath, ...]
    # The label that tells the groups apart. Its value is the SHA-1 of this text, with {namespace}, {object}, {name} and
    # {index} filled in.
    label: str
    hash_of: str
    all_namespaces: bool = False
    unless: Test | None = None


class Simulated(Struct, frozen=True):
    """What its operator does, as far as only a simulation must know. Paths start where a pod set's do."""

    # It succeeds once these pod sets have, and the others run until then. Where to read more such names. If it has
    # none of them, all its pod sets count.
    ends_with: tuple[str, ...] = ()
    ends_with_from: FieldPath = ""
    # If this holds, one group of their pods is enough, such as one Job of a JobSet.
    ends_with_any: Test | None = None
    # A list of the pod sets that this one waits for, each with its `name` and a `status` of Ready or Complete.
    depends_on: FieldPath = ""
    # How many pods must succeed along the last factor of the count, if that is more than run at once.
    completions: FieldPath = ""


class Refusal(Struct, frozen=True):
    when: Test
    # It follows "Moorage does not support".
    feature: str


class Adapter(Struct, frozen=True):
    api_version: Annotated[str, Meta(pattern=r"^[a-z0-9.-]+\.[a-z0-9-]+/[a-z0-9]+$")]
    kind: Annotated[str, Meta(pattern=r"^[A-Z][A-Za-z0-9]*$")]
    pod_sets: Annotated[tuple[PodSetRule, ...], Meta(min_length=1)]
    # By default, the kind in lower case with an "s".
    plural: str = ""
    # With none, its pods are made at once and wait unbound, and it is evicted by deleting them.
    suspend: FieldPath = ""
    # The most seconds that its operator lets it run from each start.
    deadline: FieldPath = ""
    # Whether its pod sets may be made smaller while it is admitted.
    shrinks: bool = False
    # The label in which its pods have the object's name.
    name_label: str = ""
    succeeded: tuple[Test, ...] = ()
    failed: tuple[Test, ...] = ()
    refuse: tuple[Refusal, ...] = ()
    replicas: Replicas | None = None
    exclusive: Exclusive | None = None
    simulated: Simulated = Simulated()
    # The one part that is not data: a TrainJob's pod sets are read once its runtime has been merged into it.
    merge: Literal["", "TrainingRuntime"] = ""

    def __post_init__(self) -> None:
        if self.kind in ("Job", "Pod", "PodGroup"):
            raise ValueError(f"kind: {self.kind} is the name of one of Moorage's own kinds of workload")
        if self.suspend and not re.fullmatch(r"spec(\.[\w-]+)+", self.suspend):
            raise ValueError("suspend: must begin with spec, and lead through mappings alone")
        if self.replicas and self.suspend:
            raise ValueError("suspend: one field cannot suspend each of the replicas alone")

    @property
    def object_kind(self) -> type["OperatorObject"]:
        return operator_kind(self.api_version, self.kind, self.plural or f"{self.kind.lower()}s")


class OperatorObject(Object, frozen=True, kw_only=True):
    """An object of a kind that a CRD defines. The cluster may not have that CRD."""

    namespaced: ClassVar[bool] = True

    spec: Json = {}
    status: Json = {}


@cache
def operator_kind(api_version: str, kind: str, plural: str, *, namespaced: bool = True) -> type[OperatorObject]:
    """The one class for a kind, named as every `Object` is."""
    about = {"api_version": api_version, "plural": plural, "namespaced": namespaced}
    made = msgspec.defstruct(kind, [], bases=(OperatorObject,), namespace=about, frozen=True, kw_only=True)
    assert issubclass(made, OperatorObject)
    return made


@cache
def built_in_adapters() -> tuple[Adapter, ...]:
    return msgspec.yaml.decode((files("moorage.model") / "adapters.yaml").read_bytes(), type=tuple[Adapter, ...])


# It has no templates, so it needs no adapter. See `rules.pod_groups`.
POD_GROUP_KIND = operator_kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")
