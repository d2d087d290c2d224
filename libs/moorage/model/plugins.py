"""kube-scheduler's `plugins` and `pluginConfig`, as its configuration and a PlacementProfile both write them."""

from typing import Annotated, Any

from msgspec import Meta

from moorage.model.meta import Struct


class Plugin(Struct, frozen=True):
    name: str
    # 0 counts as 1, and not as the plugin's default weight.
    weight: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)] = 0


class PluginSet(Struct, frozen=True):
    enabled: tuple[Plugin, ...] = ()
    disabled: tuple[Plugin, ...] = ()

    def disables(self, name: str) -> bool:
        return any(plugin.name in (name, "*") for plugin in self.disabled)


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


class PluginConfig(Struct, frozen=True):
    name: str
    args: dict[str, Any] = {}
