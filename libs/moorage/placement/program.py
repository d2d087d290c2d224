"""A pod's filters and scores, built once for each shape."""

from moorage.events.shape import Shape
from moorage.placement.cluster import Cluster
from moorage.placement.kernel import kernel
from moorage.placement.plugins import FILTERS, PRE_FILTERS, SCORES
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected

# Those that depend on nothing but the node and the pods on it.
_LOCAL = ("NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit")


class Program:
    """The kernel objects read live columns, so a program follows pods as they come and go."""

    def __init__(self, cluster: Cluster, profile: Profile, shape: Shape) -> None:
        self.profile = profile
        self.filters: list[kernel.Filter] = []
        self.local_filters: list[kernel.Filter] = []
        # Set if no node need be looked at.
        self.rejection: Reason | None = None
        self._cluster = cluster
        self._shape = shape
        self._scores: dict[str, tuple[kernel.Score, int]] | None = None
        try:
            for name in profile.pre_filters:
                self.filters += PRE_FILTERS[name](cluster, profile, shape)
            for name in profile.filters:
                if filters := FILTERS[name](cluster, profile, shape):
                    self.filters += filters
                    if name in _LOCAL:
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
