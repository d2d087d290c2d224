"""Which plugins a profile runs, in what order and with what weight."""

from collections.abc import Callable, Iterable
from itertools import product

from msgspec.structs import fields, replace

from moorage.config.fields import Place, refuse_repeats
from moorage.config.known_plugins import (
    EXTENSION_POINTS,
    PREREQUISITES,
    Points,
    require_known,
    warn_if_unknown,
)
from moorage.model.plugins import Plugin, Plugins, PluginSet
from moorage.placement.profile import (
    DEFAULT_FILTERS,
    DEFAULT_PRE_FILTERS,
    DEFAULT_SCORES,
    DEVICES,
    PACKING,
    PACKING_WEIGHT,
    Profile,
)

_ALL = "*"
_MULTI_POINT = "multiPoint"
_DEFAULT_WEIGHTS = dict(DEFAULT_SCORES)
_DEFAULTS = [Plugin(name, _DEFAULT_WEIGHTS.get(name, 0)) for name in EXTENSION_POINTS]
# Moorage always does the work of these.
_FIXED = (("preEnqueue", "SchedulingGates"), ("queueSort", "PrioritySort"), ("bind", "DefaultBinder"))

# By extension point, in order.
Running = dict[str, list[Plugin]]


def apply_plugins(profile: Profile, plugins: Plugins, points: Points, place: Place, *, live: bool) -> Profile:
    """Starts from kube-scheduler's defaults, whatever `profile` had."""
    for point, written in _sets(plugins).items():
        _check_names(point, written, points, place / point)
    running = _running(plugins, points, lambda point: _DEFAULTS)
    _check_supported(running, place, live=live)
    profile = _with(profile, running)
    for name, weight in profile.scores:
        if weight < 0:
            raise place.error(f"Moorage does not support the negative weight of {name}")
    return profile


def overlay_plugins(profile: Profile, plugins: Plugins, points: Points) -> Profile:
    """Starts from what `profile` runs. It checks nothing."""
    before = {
        "preFilter": [Plugin(name) for name in profile.pre_filters],
        "filter": [Plugin(name) for name in profile.filters],
        "postFilter": [Plugin("DefaultPreemption")] * profile.preemption,
        "score": [Plugin(name, weight) for name, weight in profile.scores],
    }
    return _with(profile, _running(plugins, points, lambda point: before.get(point, ())))


def _with(profile: Profile, running: Running) -> Profile:
    def at(point: str, built_in: Iterable[str]) -> list[Plugin]:
        return [each for each in running[point] if each.name in built_in or each.name not in EXTENSION_POINTS]

    # VolumeBinding scores only behind an alpha gate.
    return replace(
        profile,
        pre_filters=tuple(plugin.name for plugin in at("preFilter", DEFAULT_PRE_FILTERS)),
        filters=tuple(plugin.name for plugin in at("filter", DEFAULT_FILTERS)),
        scores=tuple((plugin.name, _weight(plugin)) for plugin in at("score", _DEFAULT_WEIGHTS)),
        preemption=any(plugin.name == "DefaultPreemption" for plugin in running["postFilter"]),
    )


def _weight(plugin: Plugin) -> int:
    """kube-scheduler's rule is that no weight means 1. Packing is exempt, since at 1 other scores would undo it."""
    return plugin.weight or (PACKING_WEIGHT if plugin.name == PACKING else 1)


def _sets(plugins: Plugins) -> dict[str, PluginSet]:
    return {field.encode_name: getattr(plugins, field.name) for field in fields(plugins)}


def _running(plugins: Plugins, points: Points, before: Callable[[str], Iterable[Plugin]]) -> Running:
    return {
        point: _running_at(point, written, _over(before(point), plugins.multi_point), points)
        for point, written in _sets(plugins).items()
        if point != _MULTI_POINT
    }


def _check_names(point: str, written: PluginSet, points: Points, place: Place) -> None:
    for index, plugin in enumerate(written.enabled):
        require_known(plugin.name, points, place / "enabled" / index)
        if point != _MULTI_POINT and point not in points[plugin.name]:
            runs_at = ", ".join(points[plugin.name])
            raise (place / "enabled" / index).error(f"{plugin.name} has no {point}; it runs at {runs_at}")
    refuse_repeats((plugin.name for plugin in written.enabled), place / "enabled")
    for index, plugin in enumerate(written.disabled):
        if plugin.name != _ALL:
            warn_if_unknown(plugin.name, points, place / "disabled" / index)


def _over(before: Iterable[Plugin], multi_point: PluginSet) -> list[Plugin]:
    """One that is enabled again keeps its place. One that is disabled and enabled goes last."""
    plugins = {plugin.name: plugin for plugin in before if not multi_point.disables(plugin.name)}
    return list((plugins | {plugin.name: plugin for plugin in multi_point.enabled}).values())


def _running_at(point: str, written: PluginSet, everywhere: list[Plugin], points: Points) -> list[Plugin]:
    """Those that a point overrides go first, then the rest of multiPoint's, then those that only the point has."""
    inherited = {
        plugin.name: plugin
        for plugin in everywhere
        if point in points.get(plugin.name, ()) and not written.disables(plugin.name)
    }
    overriding = {plugin.name: plugin for plugin in written.enabled if plugin.name in inherited}
    kept = [plugin for name, plugin in inherited.items() if name not in overriding]
    added = [plugin for plugin in written.enabled if plugin.name not in inherited]
    return [*overriding.values(), *kept, *added]


def _check_supported(running: Running, place: Place, *, live: bool) -> None:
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
    for name, point in product(("VolumeBinding", DEVICES), ("reserve", "preBind")):
        if live and ("filter", name) in runs and (point, name) not in runs:
            raise place.error(f"Moorage does not support {name}'s filter without its {point}")
