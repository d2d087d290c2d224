"""One request of the API server, and what the rules need to know to judge it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args

import msgspec

from moorage.config.settings import Settings
from moorage.model.controllers import TemplateOwner
from moorage.model.meta import Json, Object, ObjectMeta, Path, Struct, part_of
from moorage.model.pod_defaults import RuntimeScheduling
from moorage.model.profiles import PlacementProfile
from moorage.rules.errors import FieldError, split_error
from moorage.rules.known_kinds import KINDS
from moorage.rules.mutation import Work, is_managed, mutate

_POD_TEMPLATE = ("spec", "template")
# By built-in kind, the paths of its templates, outermost first.
TEMPLATES: dict[str, tuple[Path, ...]] = {kind.__name__: (_POD_TEMPLATE,) for kind in get_args(TemplateOwner)}
TEMPLATES["CronJob"] = (("spec", "jobTemplate"), ("spec", "jobTemplate", *_POD_TEMPLATE))


class Kind(Struct, frozen=True):
    kind: str
    group: str = ""


class User(Struct, frozen=True):
    username: str = ""


class Request(Struct, frozen=True):
    """The objects stay plain JSON, since a struct would drop what it does not declare."""

    uid: str
    kind: Kind
    object: Json
    # None at creation.
    old_object: Json | None = None
    namespace: str = ""
    user_info: User = User()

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

    def decode(self, content: Json) -> Object | FieldError:
        """Decodes the new or the old version of a built-in object, or says why it cannot."""
        metadata = part_of(content, "metadata") | {"namespace": self.namespace}
        try:
            return msgspec.convert(content | {"metadata": metadata}, KINDS[self.builtin])
        except msgspec.ValidationError as error:
            problem, path = split_error(error)
            return FieldError(f"{path}: {problem}" if path else problem)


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


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    namespace: str
    namespace_labels: Mapping[str, str]
    has_default_queue: bool
    is_autoscaled: Callable[[str], bool]
    from_moorage: bool
    placement: Placement = _UNPLACED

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

    def created(self, work: Work) -> Work:
        return mutate(
            work,
            queueing=self.settings.queueing,
            kueue_labels=self.settings.kueue_labels,
            scheduler_names=self.scheduler_names,
            namespace_labels=self.namespace_labels,
            has_default_queue=self.has_default_queue,
            is_autoscaled=self.is_autoscaled,
        )
