"""The `args` of each plugin. For kube-scheduler's plugins, a default here is kube-scheduler's."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from moorage.config.fields import (
    Percentage,
    Place,
    decode,
    quoted,
    refuse_repeats,
    seconds,
)
from moorage.config.known_plugins import (
    EXTENSION_POINTS,
    REMOVED,
    SCHEDULER_API_VERSION,
    Points,
    require_known,
    warn_if_unknown,
)
from moorage.config.labels import check_key, check_node_affinity
from moorage.model.affinity import NodeAffinity, TopologySpreadConstraint
from moorage.model.controllers import Count
from moorage.model.meta import Struct
from moorage.model.plugins import PluginConfig
from moorage.model.requests import is_extended
from moorage.placement.profile import DEFAULT_ACCELERATORS, PACKING, Profile
from moorage.rules.field_validation import is_label_key


class _Args(Struct, frozen=True):
    api_version: str = ""
    kind: str = ""

    def apply(self, profile: Profile, place: Place) -> Profile:
        raise NotImplementedError


class _Resource(Struct, frozen=True):
    name: str
    # 0 counts as 1.
    weight: Percentage = 1


_DEFAULT_RESOURCES = (_Resource("cpu"), _Resource("memory"))


class _Point(Struct, frozen=True):
    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class _Ratio(Struct, frozen=True):
    shape: Annotated[tuple[_Point, ...], Meta(min_length=1)]


class _Strategy(Struct, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[_Resource, ...] = ()
    requested_to_capacity_ratio: _Ratio | None = None

    def shape(self, place: Place) -> tuple[tuple[int, int], ...]:
        points = self.requested_to_capacity_ratio.shape if self.requested_to_capacity_ratio else ()
        if any(left.utilization >= right.utilization for left, right in pairwise(points)):
            raise (place / "shape").error("utilization must rise from each point to the next")
        if self.type != "RequestedToCapacityRatio":
            return ()
        if not points:
            raise (place / "shape").error(f"{self.type} needs at least one point")
        return tuple((point.utilization, point.score) for point in points)


class _Fit(_Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: _Strategy = _Strategy("LeastAllocated")

    def apply(self, profile: Profile, place: Place) -> Profile:
        for index, name in enumerate(self.ignored_resources):
            check_key(name, place / "ignoredResources" / index)
        for index, group in enumerate(self.ignored_resource_groups):
            if "/" in group:
                raise (place / "ignoredResourceGroups" / index).error(f"{quoted(group)} is not a group: it has a '/'")
            check_key(group, place / "ignoredResourceGroups" / index)
        strategy = self.scoring_strategy
        return replace(
            profile,
            ignored_resources=self.ignored_resources,
            ignored_resource_groups=self.ignored_resource_groups,
            fit_strategy=strategy.type,
            fit_resources=tuple((each.name, each.weight or 1) for each in strategy.resources or _DEFAULT_RESOURCES),
            fit_shape=strategy.shape(place / "scoringStrategy" / "requestedToCapacityRatio"),
        )


class _BalancedAllocation(_Args, frozen=True):
    resources: tuple[_Resource, ...] = ()

    def apply(self, profile: Profile, place: Place) -> Profile:
        for index, resource in enumerate(self.resources):
            if resource.weight > 1:
                raise (place / "resources" / index / "weight").error("must be 1")
        names = tuple(resource.name for resource in self.resources or _DEFAULT_RESOURCES)
        refuse_repeats(names, place / "resources")
        return replace(profile, balanced_resources=names)


class _Packing(_Args, frozen=True):
    resources: tuple[str, ...] = ()
    extra_resources: tuple[str, ...] = ()

    def apply(self, profile: Profile, place: Place) -> Profile:
        for field, patterns in (("resources", self.resources), ("extraResources", self.extra_resources)):
            for index, pattern in enumerate(patterns):
                if not is_extended(pattern) or not is_label_key(pattern.replace("*", "x")):
                    raise (place / field / index).error(
                        f"{quoted(pattern)} is not an extended resource, such as example.com/gpu or example.com/gpu-*"
                    )
            refuse_repeats(patterns, place / field)
        return replace(profile, accelerators=(self.resources or DEFAULT_ACCELERATORS) + self.extra_resources)


class _NodeAffinity(_Args, frozen=True):
    added_affinity: NodeAffinity = NodeAffinity()

    def apply(self, profile: Profile, place: Place) -> Profile:
        check_node_affinity(self.added_affinity, place / "addedAffinity")
        return replace(profile, added_affinity=self.added_affinity)


class _TopologySpread(_Args, frozen=True):
    defaulting_type: Literal["", "System", "List"] = "System"
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()

    def apply(self, profile: Profile, place: Place) -> Profile:
        if self.defaulting_type != "List":
            if self.default_constraints:
                raise (place / "defaultingType").error("must be List when there are defaultConstraints")
            return replace(profile, default_constraints=None)
        place /= "defaultConstraints"
        for index, constraint in enumerate(self.default_constraints):
            check_key(constraint.topology_key, place / index / "topologyKey")
            if constraint.label_selector is not None:
                raise (place / index / "labelSelector").error("must be absent, since it is worked out for each pod")
        refuse_repeats(((each.topology_key, each.when_unsatisfiable) for each in self.default_constraints), place)
        # kube-scheduler puts the pod's own selector in place of the one that it made from matchLabelKeys.
        constraints = tuple(replace(constraint, match_label_keys=()) for constraint in self.default_constraints)
        return replace(profile, default_constraints=constraints)


class _InterPodAffinity(_Args, frozen=True):
    hard_pod_affinity_weight: Percentage = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    def apply(self, profile: Profile, place: Place) -> Profile:
        return replace(
            profile,
            hard_pod_affinity_weight=self.hard_pod_affinity_weight,
            ignore_preferred_terms_of_existing_pods=self.ignore_preferred_terms_of_existing_pods,
        )


class _Preemption(_Args, frozen=True):
    min_candidate_nodes_percentage: Percentage = 10
    min_candidate_nodes_absolute: Count = 100

    def apply(self, profile: Profile, place: Place) -> Profile:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise place.error("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
        return replace(
            profile,
            min_candidate_nodes_percentage=self.min_candidate_nodes_percentage,
            min_candidate_nodes_absolute=self.min_candidate_nodes_absolute,
        )


class _VolumeBinding(_Args, frozen=True):
    bind_timeout_seconds: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 600
    shape: tuple[_Point, ...] = ()

    def apply(self, profile: Profile, place: Place) -> Profile:
        if self.shape:
            (place / "shape").warn("has no effect, since Moorage does not score storage capacity")
        return replace(profile, bind_timeout_seconds=self.bind_timeout_seconds)


class _DynamicResources(_Args, frozen=True):
    filter_timeout: str = "10s"

    def apply(self, profile: Profile, place: Place) -> Profile:
        # Checked, though Moorage has no use for it.
        seconds(self.filter_timeout, place / "filterTimeout")
        return profile


_ARGS: dict[str, type[_Args]] = {
    "NodeResourcesFit": _Fit,
    "NodeResourcesBalancedAllocation": _BalancedAllocation,
    "NodeAffinity": _NodeAffinity,
    "PodTopologySpread": _TopologySpread,
    "InterPodAffinity": _InterPodAffinity,
    "DefaultPreemption": _Preemption,
    "VolumeBinding": _VolumeBinding,
    "DynamicResources": _DynamicResources,
    PACKING: _Packing,
}


def apply_arguments(profile: Profile, configs: Sequence[PluginConfig], points: Points, place: Place) -> Profile:
    """A plugin that `configs` leaves out gets kube-scheduler's defaults, whatever `profile` had."""
    for defaults in _ARGS.values():
        profile = defaults().apply(profile, place)
    return override_arguments(profile, configs, points, place)


def override_arguments(profile: Profile, configs: Sequence[PluginConfig], points: Points, place: Place) -> Profile:
    """Replaces all the arguments of each built-in plugin that `configs` names."""
    refuse_repeats((config.name for config in configs), place)
    for index, config in enumerate(configs):
        if config.name in _ARGS:
            here = place / index / "args"
            profile = _decode_args(config, here).apply(profile, here)
        elif config.name in REMOVED:
            require_known(config.name, points, place / index)
        elif config.name in EXTENSION_POINTS and config.args:
            (place / index / "args").warn(f"{config.name} takes no args, so these have no effect")
        else:
            warn_if_unknown(config.name, points, place / index)
    return profile


def _decode_args(config: PluginConfig, place: Place) -> _Args:
    args = decode(config.args, _ARGS[config.name], place)
    if args.api_version not in ("", SCHEDULER_API_VERSION):
        raise (place / "apiVersion").error(f"must be {SCHEDULER_API_VERSION}")
    if args.kind not in ("", f"{config.name}Args"):
        raise (place / "kind").error(f"must be {config.name}Args")
    return args
