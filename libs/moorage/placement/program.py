"""A pod's filters and scores, built once for each shape."""

from moorage.events.shape import Shape
from moorage.placement.cluster import Cluster
from moorage.placement.kernel import kernel
from moorage.placement.plugins import FILTERS, PRE_FILTERS, SCORES
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected

# Those that depend on nothing but the node and the pods on it.
_LOCAL = ("NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit")
_OF_VOLUMES = ("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone")


class Plugins:
    """A profile's filter plugins in order, each with whether it is local."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        named = [(name, PRE_FILTERS[name], False) for name in profile.pre_filters]
        named += [(name, FILTERS[name], name in _LOCAL) for name in profile.filters]
        self.with_volumes = [(plugin, local) for _, plugin, local in named]
        self.without_volumes = [(plugin, local) for name, plugin, local in named if name not in _OF_VOLUMES]


class Program:
    """The kernel objects read live columns, so a program follows pods as they come and go."""

    def __init__(self, cluster: Cluster, plugins: Plugins, shape: Shape) -> None:
        self.profile = profile = plugins.profile
        self.filters: list[kernel.Filter] = []
        self.local_filters: list[kernel.Filter] = []
        # Set if no node need be looked at.
        self.rejection: Reason | None = None
        self._cluster = cluster
        self._shape = shape
        self._scores: dict[str, tuple[kernel.Score, int]] | None = None
        try:
            for plugin, local in plugins.with_volumes if shape.claims or shape.disks else plugins.without_volumes:
                if filters := plugin(cluster, profile, shape):
                    self.filters += filters
                    if local:
                        self.local_filters += filters
        except Rejected as rejected:
            self.rejection = rejected.reason

    @property
    def scores(self) -> dict[str, tuple[kernel.Score, int]]:
        """With their weights, by plugin. Built only when asked for, since the binder never does."""
        if self._scores is None:
            self._scores = {}
            for name, weight in self.profile.scores:
                if score := SCORES[name](self._cluster, self.profile, self._shape):
                    self._scores[name] = score, weight
        return self._scores
