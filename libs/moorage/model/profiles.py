"""PlacementProfiles, and which of them apply to a pod."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from moorage.model.meta import Object, ObjectMeta, Struct
from moorage.model.names import API_VERSION, GROUP, NAMESPACE_NAME
from moorage.model.plugins import PluginConfig, Plugins
from moorage.model.pods import Resources
from moorage.model.selectors import LabelSelector, flatten, matches

PROFILE = f"{GROUP}/profile"
OPENFAAS_PROFILE = "com.openfaas.profile"
# In the order in which they apply.
PROFILE_ANNOTATIONS = (OPENFAAS_PROFILE, PROFILE)
# Written with the changes that they make.
APPLIED_PROFILES = f"{GROUP}/applied-profiles"

MOST_TARGETS = 256


class ReplicaTarget(Struct, frozen=True):
    """So many replicas on one node, or among the nodes that have some labels."""

    count: Annotated[int, Meta(ge=0, le=2**31 - 1)]
    node_name: Annotated[str, Meta(max_length=253)] = ""
    node_selector: dict[str, str] = {}

    def __post_init__(self) -> None:
        if bool(self.node_name) == bool(self.node_selector):
            raise ValueError("give either nodeName or nodeSelector")


class Replicas(Struct, frozen=True):
    """Fills the targets in order. Pods are counted together if they agree on the groupBy labels, or else by owner."""

    targets: Annotated[tuple[ReplicaTarget, ...], Meta(min_length=1, max_length=MOST_TARGETS)]
    group_by: tuple[str, ...] = ()
    overflow: Literal["Anywhere", "Pending"] = "Anywhere"


class Merge(Struct, frozen=True):
    """Departures from how Kubernetes merges podSpec."""

    tolerations: Literal["Replace", "Append"] = "Replace"
    affinity: Literal["Merge", "Replace"] = "Merge"


class ProfileSpec(Struct, frozen=True):
    # Absent, every namespace may use it.
    namespace_selector: LabelSelector | None = None
    # Absent, it applies only to pods that name it.
    pod_selector: LabelSelector | None = None
    # A strategic merge patch. It stays plain JSON, since a struct would drop what it does not declare.
    pod_spec: dict[str, Any] = {}
    merge: Merge = Merge()
    resources: Resources = Resources()
    percentage_of_nodes_to_score: Annotated[int, Meta(ge=0, le=100)] | None = None
    plugins: Plugins | None = None
    plugin_config: tuple[PluginConfig, ...] = ()
    replicas: Replicas | None = None

    @property
    def needs_moorage(self) -> bool:
        """Whether it asks for what no other scheduler would do."""
        given = (self.replicas, self.plugins, self.percentage_of_nodes_to_score)
        return bool(self.plugin_config) or any(value is not None for value in given)


class PlacementProfile(Object, frozen=True, kw_only=True):
    """Where and how the pods that use it are placed."""

    api_version = API_VERSION
    plural = "placementprofiles"

    spec: ProfileSpec = ProfileSpec()


class Applying(NamedTuple):
    """A pod's profiles. A later one wins."""

    profiles: tuple[PlacementProfile, ...] = ()
    # Names in its annotations that are not among `profiles`.
    unknown: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()

    def refusal(self, namespace: str) -> str:
        """Empty if the pod may be created."""
        reasons = [f"there is no PlacementProfile {name!r:.300}" for name in self.unknown]
        reasons += (f"namespace {namespace} may not use the PlacementProfile {name!r}" for name in self.forbidden)
        return "; ".join(reasons)


_NOTHING = Applying()


def named_profiles(annotations: Mapping[str, str]) -> list[str]:
    """A name that is given twice counts where it stands last."""
    names = [name.strip() for key in PROFILE_ANNOTATIONS if key in annotations for name in annotations[key].split(",")]
    return [name for name in dict.fromkeys(reversed(names)) if name][::-1]


class Catalogue:
    """A cluster's profiles at one moment."""

    def __init__(self, profiles: Iterable[PlacementProfile] = ()) -> None:
        self.by_name = {profile.metadata.name: profile for profile in profiles}
        self._selecting = [
            (name, selector)
            for name in sorted(self.by_name)
            if (selector := flatten(self.by_name[name].spec.pod_selector)) is not None
        ]

    def applying(self, pod: ObjectMeta, namespace: str, namespace_labels: Mapping[str, str]) -> Applying:
        """First those whose podSelector matches, by name. Then those that the pod or template names, left to right."""
        annotations = pod.annotations
        if not self._selecting and PROFILE not in annotations and OPENFAAS_PROFILE not in annotations:
            return _NOTHING
        named = named_profiles(annotations)
        selected = [name for name, selector in self._selecting if name not in named and matches(selector, pod.labels)]
        labels = {**namespace_labels, NAMESPACE_NAME: namespace}
        usable = {
            name: profile
            for name in (*selected, *named)
            if (profile := self.by_name.get(name)) and matches(flatten(profile.spec.namespace_selector) or (), labels)
        }
        return Applying(
            tuple(usable.values()),
            unknown=tuple(name for name in named if name not in self.by_name),
            forbidden=tuple(name for name in named if name in self.by_name and name not in usable),
        )
