"""Node filters and node scores among a profile's plugins."""

from collections.abc import Sequence

from msgspec.structs import replace

from moorage.config.fields import Place
from moorage.config.known_plugins import BUILT_IN, Points
from moorage.config.labels import check_key
from moorage.model.names import LAST_APPLIED
from moorage.model.plugins import PluginConfig
from moorage.model.policies import PolicyChoice, Registry
from moorage.placement.points import NodeFilter, NodeScore, ReadsAnnotations
from moorage.placement.profile import NodePolicy, Profile

_PROTOCOLS = {"filter": NodeFilter, "score": NodeScore}


def extension_points(registry: Registry) -> Points:
    """Where each plugin can run: the built-in ones, and then the registered policies."""
    points: dict[str, tuple[str, ...]] = {}
    for point, protocol in _PROTOCOLS.items():
        for name in registry.fitting(protocol):
            points[name] = (*points.get(name, ()), point)
    return points | BUILT_IN


def apply_policies(profile: Profile, configs: Sequence[PluginConfig], registry: Registry, place: Place) -> Profile:
    """Adds the profile's node policies. `place` is where `configs` is written.

    A policy that `configs` names is made with those arguments. Any other that the profile runs, and does not have yet,
    is made with its defaults.
    """
    points = extension_points(registry)
    made = {each.name: each for each in profile.policies}
    for index, config in enumerate(configs):
        if config.name in points and config.name not in BUILT_IN:
            made[config.name] = _make(config, points[config.name][0], registry, place / index)
    for name in (*profile.filters, *dict(profile.scores)):
        if name not in made and name not in BUILT_IN:
            made[name] = _make(PluginConfig(name), points[name][0], registry, place)
    return replace(profile, policies=tuple(made.values()))


def _make(config: PluginConfig, point: str, registry: Registry, place: Place) -> NodePolicy:
    try:
        policy = registry.make(PolicyChoice(config.name, config.args), _PROTOCOLS[point])
        keys = tuple(policy.node_annotations()) if isinstance(policy, ReadsAnnotations) else ()
    except ValueError as error:
        raise place.error(str(error)) from None
    except Exception as error:
        raise place.error(f"{config.name} failed with {type(error).__name__}: {error}") from None
    for key in keys:
        # Unlike a label's, an annotation's domain may have capitals.
        check_key(str(key).lower(), place)
        # It repeats the whole object.
        if key == LAST_APPLIED:
            raise place.error(f"{config.name} may not read {LAST_APPLIED}")
    return NodePolicy(config.name, policy, keys)
