"""Lays a PlacementProfile's plugins, their arguments and its sampling over a scheduler profile."""

from msgspec.structs import replace

from moorage.config.fields import Place
from moorage.config.known_plugins import Points
from moorage.config.labels import check_key, check_labels
from moorage.config.node_policies import apply_policies, extension_points
from moorage.config.plugin_args import override_arguments
from moorage.config.plugins import apply_plugins, overlay_plugins
from moorage.config.settings import Settings
from moorage.model.errors import BadInput
from moorage.model.plugins import PluginConfig, Plugins
from moorage.model.policies import Registry
from moorage.model.profiles import PlacementProfile, ProfileSpec, Replicas
from moorage.placement.profile import PACKING, Profile

# Without one of these, two pods could be given the same CPU, port, attachment, disk or volume.
_GUARDS = ("NodeResourcesFit", "NodePorts", "NodeVolumeLimits", "VolumeRestrictions", "VolumeBinding")
# No kube-scheduler has to read the same file, so what would have no effect is an error.
_SPEC = Place("", "spec", strict=True)


def check_profile(profile: PlacementProfile, settings: Settings) -> None:
    """Raises BadInput unless it can be laid over some scheduler profile, which may supply a policy's arguments."""
    if profile.spec.replicas:
        _check_replicas(profile.spec.replicas, _SPEC / "replicas")
    errors = []
    for base in settings.profiles:
        try:
            overlay(base, profile.spec, settings.policies)
        except BadInput as error:
            errors.append(error)
    if len(errors) == len(settings.profiles):
        raise errors[0]


def overlay(base: Profile, spec: ProfileSpec, registry: Registry) -> Profile:
    """What `spec` does not mention stays as it is in `base`. Raises BadInput."""
    profile, points = base, extension_points(registry)
    if spec.percentage_of_nodes_to_score is not None:
        profile = replace(profile, percentage_of_nodes_to_score=spec.percentage_of_nodes_to_score)
    if spec.plugins:
        _check_plugins(spec.plugins, points, _SPEC / "plugins")
        profile = overlay_plugins(profile, spec.plugins, points)
    place = _SPEC / "pluginConfig"
    profile = override_arguments(profile, spec.plugin_config, points, place)
    for index, config in enumerate(spec.plugin_config):
        _check_nothing_ignored(config, place / index / "args")
    profile = replace(
        profile,
        ignored_resources=base.ignored_resources,
        ignored_resource_groups=base.ignored_resource_groups,
        stated_scores=_stated_scores(base, spec),
    )
    return apply_policies(profile, spec.plugin_config, registry, place)


def annotations_read(base: Profile, spec: ProfileSpec, registry: Registry) -> set[str]:
    """Empty if it cannot be laid over `base`."""
    try:
        return {key for policy in overlay(base, spec, registry).policies for key in policy.annotations}
    except BadInput:
        return set()


def _stated_scores(base: Profile, spec: ProfileSpec) -> frozenset[str]:
    """Packing gives way to the plugins that `spec` sets. If `spec` also enables packing, their weights decide."""
    plugins = spec.plugins or Plugins()
    enabled = {plugin.name for plugin in (*plugins.multi_point.enabled, *plugins.score.enabled)}
    named = enabled | {config.name for config in spec.plugin_config}
    return base.stated_scores - named if PACKING in enabled else base.stated_scores | (named - {PACKING})


def _check_plugins(plugins: Plugins, points: Points, place: Place) -> None:
    left = overlay_plugins(Profile(), plugins, points).filters
    if lost := [name for name in _GUARDS if name not in left]:
        raise place.error(f"{', '.join(lost)} cannot be disabled as a filter, or a node could be overcommitted")
    # The rest of the rules are the same as in a configuration.
    apply_plugins(Profile(), plugins, points, place, live=True)


def _check_nothing_ignored(config: PluginConfig, place: Place) -> None:
    for field in ("ignoredResources", "ignoredResourceGroups"):
        if config.name == "NodeResourcesFit" and config.args.get(field):
            raise (place / field).error("NodeResourcesFit cannot ignore a resource, or a node could be overcommitted")


def _check_replicas(replicas: Replicas, place: Place) -> None:
    for index, key in enumerate(replicas.group_by):
        check_key(key, place / "groupBy" / index)
    for index, target in enumerate(replicas.targets):
        check_labels(target.node_selector, place / "targets" / index / "nodeSelector")
