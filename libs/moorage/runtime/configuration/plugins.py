"""Which plugins a profile runs, in what order and with what weight."""

from msgspec.structs import fields, replace

from moorage.model.meta import Struct
from moorage.placement.profile import DEFAULT_FILTERS, DEFAULT_PRE_FILTERS, DEFAULT_SCORES, Profile
from moorage.runtime.configuration.fields import Int32, Place, refuse_repeats
from moorage.runtime.configuration.registry import EXTENSION_POINTS, PREREQUISITES, require_known, warn_if_unknown

_ALL = "*"
_MULTI_POINT = "multiPoint"
_DEFAULT_WEIGHTS = dict(DEFAULT_SCORES)
# Moorage always does the work of these.
_FIXED = (("preEnqueue", "SchedulingGates"), ("queueSort", "PrioritySort"), ("bind", "DefaultBinder"))


class Plugin(Struct, frozen=True):
    name: str
    # 0 counts as 1, and not as the plugin's default weight.
    weight: Int32 = 0


class PluginSet(Struct, frozen=True):
    enabled: tuple[Plugin, ...] = ()
    disabled: tuple[Plugin, ...] = ()

    def disables(self, name: str) -> bool:
        return any(plugin.name in (name, _ALL) for plugin in self.disabled)


class Plugins(Struct, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


def apply_plugins(profile: Profile, plugins: Plugins, place: Place, *, live: bool) -> Profile:
    sets = {field.encode_name: getattr(plugins, field.name) for field in fields(plugins)}
    for point, written in sets.items():
        _check_names(point, written, place / point)
    everywhere = _over_defaults(sets.pop(_MULTI_POINT))
    running = {point: _running_at(point, written, everywhere) for point, written in sets.items()}
    _check_supported(running, place, live=live)

    # DynamicResources filters only for claims, which Moorage refuses. VolumeBinding scores only behind an alpha gate.
    scores = tuple((plugin.name, plugin.weight or 1) for plugin in running["score"] if plugin.name in _DEFAULT_WEIGHTS)
    for name, weight in scores:
        if weight < 0:
            raise place.error(f"Moorage does not support the negative weight of {name}")
    return replace(
        profile,
        pre_filters=tuple(plugin.name for plugin in running["preFilter"] if plugin.name in DEFAULT_PRE_FILTERS),
        filters=tuple(plugin.name for plugin in running["filter"] if plugin.name in DEFAULT_FILTERS),
        scores=scores,
        preemption=any(plugin.name == "DefaultPreemption" for plugin in running["postFilter"]),
    )


def _check_names(point: str, written: PluginSet, place: Place) -> None:
    for index, plugin in enumerate(written.enabled):
        require_known(plugin.name, place / "enabled" / index)
        if point != _MULTI_POINT and point not in EXTENSION_POINTS[plugin.name]:
            points = ", ".join(EXTENSION_POINTS[plugin.name])
            raise (place / "enabled" / index).error(f"{plugin.name} has no {point}; it runs at {points}")
    refuse_repeats((plugin.name for plugin in written.enabled), place / "enabled")
    for index, plugin in enumerate(written.disabled):
        if plugin.name != _ALL:
            warn_if_unknown(plugin.name, place / "disabled" / index)


def _over_defaults(multi_point: PluginSet) -> list[Plugin]:
    """A default that is enabled again keeps its place. One that is disabled and enabled goes last."""
    plugins = {
        name: Plugin(name, _DEFAULT_WEIGHTS.get(name, 0)) for name in EXTENSION_POINTS if not multi_point.disables(name)
    }
    return list((plugins | {plugin.name: plugin for plugin in multi_point.enabled}).values())


def _running_at(point: str, written: PluginSet, everywhere: list[Plugin]) -> list[Plugin]:
    """Those that a point overrides go first, then the rest of multiPoint's, then those that only the point has."""
    inherited = {
        plugin.name: plugin
        for plugin in everywhere
        if point in EXTENSION_POINTS[plugin.name] and not written.disables(plugin.name)
    }
    overriding = {plugin.name: plugin for plugin in written.enabled if plugin.name in inherited}
    kept = [plugin for name, plugin in inherited.items() if name not in overriding]
    added = [plugin for plugin in written.enabled if plugin.name not in inherited]
    return [*overriding.values(), *kept, *added]


def _check_supported(running: dict[str, list[Plugin]], place: Place, *, live: bool) -> None:
    runs = {(point, plugin.name) for point, plugins in running.items() for plugin in plugins}
    for point, name in _FIXED:
        if (point, name) not in runs:
            raise place.error(f"Moorage does not support a {point} without {name}")
    for name, point, earlier in PREREQUISITES:
        if (point, name) in runs and (earlier, name) not in runs:
            raise place.error(
                f"{name} is enabled at {point} but not at {earlier}, so kube-scheduler would fail on every pod; "
                "enable or disable both"
            )
    for point in ("reserve", "preBind"):
        if live and ("filter", "VolumeBinding") in runs and (point, "VolumeBinding") not in runs:
            raise place.error(f"Moorage does not support VolumeBinding's filter without its {point}")
