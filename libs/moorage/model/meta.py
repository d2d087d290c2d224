"""What every Kubernetes object has."""

from datetime import datetime
from typing import Any, ClassVar, TypeVar

import msgspec

# An object, or a part of one, that has not been decoded.
Json = dict[str, Any]
# The keys that lead to a part of it.
Path = tuple[str, ...]
# No object has a longer name, kind or uid. A reference to one is often not validated, so it is cut to this length.
LONGEST_NAME = 253

T = TypeVar("T")


class Struct(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Spelled in JSON as Kubernetes spells it. It is plain data that forms no cycle, so the collector passes it by."""


class Ref(Struct, frozen=True):
    """Names one object, well enough to write to it or about it."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind} {qualified(self.namespace, self.name)}"


class OwnerReference(Struct, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Struct, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    # For a pod on a node, this is when its grace period ends.
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    # No API server sends this. It says why parts of the object were left out as it was read. See `rules.salvage`.
    unreadable: str = msgspec.field(default="", name="moorage.dev/unreadable")

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Struct, frozen=True, kw_only=True):
    """A subclass is named as its kind is."""

    api_version: ClassVar[str]
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = False
    # If set, only the objects that match these are listed and watched.
    field_selector: ClassVar[str] = ""
    label_selector: ClassVar[str] = ""

    metadata: ObjectMeta

    @property
    def ref(self) -> Ref:
        return reference(type(self), self.metadata)


def reference(kind: type[Object], metadata: ObjectMeta) -> Ref:
    return Ref(kind.api_version, kind.__name__, metadata.namespace, metadata.name, metadata.uid)


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def read_json(text: str | bytes, shape: type[T]) -> T:
    """For text that anybody may have written, such as an annotation. Raises ValueError, whatever is wrong with it."""
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def part_of(value: Any, *path: str) -> Json:
    """The mapping at `path`, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def typed_name(kind: str, name: str) -> str:
    """A workload's name as users type and read it, such as job/train."""
    return f"{'group' if kind == 'PodGroup' else kind.lower()}/{name}"
