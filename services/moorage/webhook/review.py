"""One request of the API server, and what the rules need to know to judge it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

import msgspec

from moorage.config.settings import Settings
from moorage.events.admissions import read_stamp
from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import TemplateOwner
from moorage.model.meta import Json, Object, ObjectMeta, OwnerReference, Path, Struct, part_of
from moorage.model.names import ADMISSION
from moorage.model.pod_defaults import RuntimeScheduling
from moorage.model.profiles import PlacementProfile
from moorage.rules.errors import FieldError, problem_with_path
from moorage.rules.known_kinds import KINDS
from moorage.rules.mutation import DEFAULT_QUEUE, Work, is_managed, mutate, mutate_operated, queue_of_operated
from moorage.rules.operators import Reading

_POD_TEMPLATE = ("spec", "template")
# By built-in kind, the paths of its templates, outermost first.
TEMPLATES: dict[str, tuple[Path, ...]] = {kind.__name__: (_POD_TEMPLATE,) for kind in get_args(TemplateOwner)}
TEMPLATES["CronJob"] = (("spec", "jobTemplate"), ("spec", "jobTemplate", *_POD_TEMPLATE))


class Kind(Struct, frozen=True):
    kind: str
    group: str = ""
    version: str = ""


class Resource(Struct, frozen=True):
    resource: str = ""
    group: str = ""
    version: str = ""


class User(Struct, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class Request(Struct, frozen=True):
    """The objects stay plain JSON, since a struct would drop what it does not declare."""

    uid: str
    kind: Kind
    # The first is None at deletion, and the second at creation.
    new_object: Json | None = msgspec.field(name="object")
    old_object: Json | None = None
    operation: str = ""
    namespace: str = ""
    user_info: User = User()
    # What the request is addressed to. With the subresource `scale`, the objects above are Scales.
    resource: Resource = Resource()
    sub_resource: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        if self.new_object is None and self.operation != "DELETE":
            raise ValueError("it has no object")

    @property
    def object(self) -> Json:
        return self.new_object or {}

    @property
    def builtin(self) -> str:
        """The kind's name, unless it is from a CRD, whose Job is not the one we know."""
        return self.kind.kind if self.kind.group in ("", "apps", "batch") else ""

    @property
    def pod_path(self) -> Path:
        """Where its pod template is. Empty for a pod."""
        return TEMPLATES[self.builtin][-1] if self.builtin in TEMPLATES else ()

    @property
    def metadata_owners(self) -> tuple[Path, ...]:
        """The paths of everything in it that has metadata: the object itself, and then its templates."""
        return (), *TEMPLATES.get(self.builtin, ())

    @property
    def controller(self) -> OwnerReference | None:
        """An update that gives the object a controller, or takes it away, is judged as if it had none."""
        versions = (each for each in (self.object, self.old_object) if each is not None)
        references = ({"ownerReferences": part_of(each, "metadata").get("ownerReferences") or ()} for each in versions)
        new, *old = (msgspec.convert(each, ObjectMeta).controller for each in references)
        return new if old in ([], [new]) else None

    def adapter_in(self, settings: Settings) -> Adapter | None:
        """The adapter for its kind, at the version that it is written in."""
        if self.sub_resource == "scale":
            wanted = f"{self.resource.group}/{self.resource.version}", self.resource.resource
            return next((a for a in settings.adapters if (a.api_version, a.object_kind.plural) == wanted), None)
        wanted = f"{self.kind.group}/{self.kind.version}", self.kind.kind
        return next((each for each in settings.adapters if (each.api_version, each.kind) == wanted), None)

    def decode(self, content: Json, kind: type[Object] | None = None) -> Object | FieldError:
        """Decodes the new or the old version, by default as a built-in object, or says why it cannot."""
        metadata = part_of(content, "metadata") | {"namespace": self.namespace}
        try:
            return msgspec.convert(content | {"metadata": metadata}, kind or KINDS[self.builtin])
        except msgspec.ValidationError as error:
            return FieldError(problem_with_path(error))


class Review(Struct, frozen=True):
    request: Request


class Placement(Struct, frozen=True):
    """The PlacementProfiles that a request's pod, or pod template, has yet to take."""

    pod: ObjectMeta = ObjectMeta()
    profiles: tuple[PlacementProfile, ...] = ()
    # Why no such pod may be created.
    refusal: str = ""
    # Of the pod's own RuntimeClass, if a profile replaces it.
    replaced_runtime: RuntimeScheduling | None = None


_UNPLACED = Placement()


class Owner(NamedTuple):
    """What matters of an operator's object that is in a queue, to the objects that it owns."""

    queue: str
    # Whether it leaves its pods to another scheduler.
    foreign: bool


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    namespace: str
    namespace_labels: Mapping[str, str]
    has_default_queue: bool
    is_autoscaled: Callable[[str], bool]
    from_moorage: bool
    adapter: Adapter | None = None
    placement: Placement = _UNPLACED
    # For an operator's object, by the path of each template.
    placements: Mapping[Path, Placement] = field(default_factory=dict)
    # The rest is read by `owners.Owners`, for the requests that need it.
    owner: Owner | None = None
    # The labels and annotations that a new pod's PodGroup stands for, if that is in a queue.
    pod_group: ObjectMeta | None = None
    # A TrainJob's runtime, and the object that a Scale belongs to.
    runtime: OperatorObject | None = None
    scaled: OperatorObject | None = None

    @property
    def managed(self) -> bool:
        return is_managed(self.namespace, self.namespace_labels, self.settings.queueing)

    @property
    def kueue(self) -> bool:
        """Whether Kueue's spellings count here."""
        return self.settings.kueue_labels and self.managed

    @property
    def scheduler_names(self) -> list[str]:
        return [profile.name for profile in self.settings.profiles]

    @property
    def managing(self) -> bool:
        """Whether work with no queue label must wait for one here."""
        return self.managed and self.settings.queueing.manage_jobs_without_queue_name

    def created(self, work: Work) -> Work:
        return mutate(work, **self._options)

    def created_operated(self, item: OperatorObject) -> OperatorObject:
        assert self.adapter
        return mutate_operated(self.adapter, item, **self._options)

    def operated(self, request: Request, content: Json | None) -> OperatorObject | None:
        """The new or the old version, if it is an operator's object that can be decoded."""
        item = request.decode(content, self.adapter.object_kind) if self.adapter and content else None
        return item if isinstance(item, OperatorObject) else None

    def reading(self, item: OperatorObject) -> Reading:
        assert self.adapter
        return Reading(self.adapter, item, self.lookup)

    def lookup(self, kind: type[OperatorObject], name: str) -> OperatorObject | None:
        return self.runtime if isinstance(self.runtime, kind) else None

    def queue_of(self, adapter: Adapter, item: OperatorObject) -> str:
        """One that is admitted stays in a queue, even if it has lost its label."""
        queue = queue_of_operated(adapter, item, kueue=self.kueue, managing=self.managing)
        return queue or (DEFAULT_QUEUE if is_stamped(item) else "")

    @property
    def _options(self) -> dict[str, Any]:
        return {
            "queueing": self.settings.queueing,
            "kueue_labels": self.settings.kueue_labels,
            "scheduler_names": self.scheduler_names,
            "namespace_labels": self.namespace_labels,
            "has_default_queue": self.has_default_queue,
            "is_autoscaled": self.is_autoscaled,
        }


def is_stamped(item: Object) -> bool:
    """A stamp that was copied from another object does not count."""
    return read_stamp(item.metadata.annotations.get(ADMISSION), item.metadata.uid) is not None
