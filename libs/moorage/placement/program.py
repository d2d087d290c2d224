"""A Program is the kernel filters and scores for one shape. It is built by calling a profile's Plugins."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from moorage.events.shape import Shape
from moorage.model.names import BATCH_JOB_NAME
from moorage.model.profiles import PlacementProfile
from moorage.model.selectors import Selector, having
from moorage.placement.kernel import kernel
from moorage.placement.plugins import FILTERS, PRE_FILTERS, SCORES, devices, nodes, packing
from moorage.placement.profile import DEVICES, PACKING, NodePolicy, Profile
from moorage.placement.reasons import Reason, Rejected
from moorage.placement.replicas import Tier
from moorage.placement.snapshot import Cluster

if TYPE_CHECKING:
    from moorage.placement.devices.demands import Demand
    from moorage.placement.policy_plugin import PolicyPlugin

# The local filters: those that depend on nothing but the node itself and the pods on it.
_LOCAL = ("NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit")
_OF_VOLUMES = ("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone")


class Plugins:
    """A profile's plugin names resolved to functions, once for all the pods that use the profile."""

    def __init__(self, profile: Profile, replica_profile: PlacementProfile | None = None, problem: str = "") -> None:
        self.profile = profile
        self.replica_profile = replica_profile
        # Why no pod with this profile can be placed. Empty if they can.
        self.problem = problem
        named = [(name, PRE_FILTERS[name], False) for name in profile.pre_filters]
        named += [(name, FILTERS[name], name in _LOCAL) for name in profile.filters if name in FILTERS]
        # kube-scheduler 1.34 has no such plugin, so no profile names it and none can turn it off.
        named.append(("NodeDeclaredFeatures", nodes.features, True))
        # The filter plugins in order, each with whether it is local. A pod skips those for volumes or for devices if it
        # has none, so these lists are by whether it has volumes, and then by whether it asks for devices.
        self.filters = [
            [
                [(plugin, local) for name, plugin, local in named if name not in (*of_volumes, *of_devices)]
                for of_devices in ((DEVICES,), ())
            ]
            for of_volumes in (_OF_VOLUMES, ())
        ]
        # A score that has no built-in plugin is a policy.
        self.scores = [(name, SCORES.get(name), weight) for name, weight in profile.scores if name != PACKING]
        # 0 if the profile does not pack.
        self.packing_weight = dict(profile.scores).get(PACKING, 0)
        self.policies = {each.name: each for each in profile.policies}
        self.policy_filters = [self.policies[name] for name in profile.filters if name not in FILTERS]


class Program:
    """One shape's filters and scores.

    The built-in ones read the cluster's columns in place, so they stay correct as pods come and go. Policies and
    `replicas` work from copies. A program that has either sets `needs_refresh`, and must be refreshed before each use.
    """

    def __init__(self, cluster: Cluster, plugins: Plugins, shape: Shape) -> None:
        self.profile = profile = plugins.profile
        self.filters: list[kernel.Filter] = []
        self.local_filters: list[kernel.Filter] = []
        # Why the pod fits nowhere, if that is known without looking at any node.
        self.rejection = Reason(plugins.problem, "profiles", hopeless=True) if plugins.problem else None
        self.needs_refresh = bool(plugins.policies or plugins.replica_profile)
        self.policy_filters: list[PolicyPlugin] = []
        for policy in plugins.policy_filters:
            self.policy_filters.append(_policy_plugin(cluster, policy, shape))
        self.policy_scores: dict[str, PolicyPlugin] = {}
        self.tiers: list[Tier] = []
        self._cluster = cluster
        self._plugins = plugins
        self._shape = shape
        self._scores: dict[str, tuple[kernel.Score, int]] | None = None
        self._built_in = self.filters
        self._refreshed_at = -1, -1
        has_volumes = bool(shape.volume_claims or shape.disks)
        wants_devices = bool(shape.resource_claims or cluster.has_devices) and cluster.wants_devices(shape)
        # What it asks of devices, if anything.
        self.demand: Demand | None = None
        # False if it is built from what other pods have chosen, or from a volume claim or a resource claim that it
        # names. It then holds only until another pod comes or goes.
        self.lasts = not (has_volumes or (wants_devices and any(use.claim for use in shape.resource_claims)))
        try:
            for plugin, local in plugins.filters[has_volumes][wants_devices]:
                filters = plugin(cluster, profile, shape)
                if wants_devices and plugin is devices.allocatable:
                    self.demand = cluster.devices.demands.of(shape)
                    local = self.demand.is_local
                if filters:
                    self.filters += filters
                    if local:
                        self.local_filters += filters
        except Rejected as rejected:
            self.rejection = self.rejection or rejected.reason

    @property
    def scores(self) -> dict[str, tuple[kernel.Score, int]]:
        """Each score and its weight, by plugin name. They are built on first use, because the binder never scores."""
        scores = self._scores
        if scores is not None and not self.policy_scores:
            return scores
        cluster, profile, shape = self._cluster, self.profile, self._shape
        if scores is None:
            scores = self._scores = {}
            for name, plugin, weight in self._plugins.scores:
                if plugin is None:
                    self.policy_scores[name] = _policy_plugin(cluster, self._plugins.policies[name], shape)
                    scores[name] = self.policy_scores[name].score(), weight
                elif score := plugin(cluster, profile, shape):
                    scores[name] = score, weight
            # kube-scheduler 1.34 has no such score, so no profile names it.
            if self.demand and (preference := self.demand.need.preference):
                scores[DEVICES] = kernel.Proportion(preference, False), devices.ALTERNATIVES_WEIGHT
        else:
            for name, policy in self.policy_scores.items():
                scores[name] = policy.score(), scores[name][1]
        # Packing gives way to some of the other scores, so it is built after them, and again if a policy's may be new.
        weight = self._plugins.packing_weight
        if weight and (score := packing.score(cluster, profile, shape, self.demand, scores)):
            scores[PACKING] = score, weight
        return scores

    def refresh(self, sweep: kernel.Sweep) -> None:
        """Rebuilds the filters that come from policies and from `replicas`, if a pod or an annotation has changed.

        With `replicas`, the pod is restricted to the first tier of nodes in which some node passes every other filter.
        """
        cluster = self._cluster
        now = cluster.moves, cluster.metadata.version
        if self.rejection or now == self._refreshed_at:
            return
        self._refreshed_at = now
        self.filters = self._built_in + [each.filter() for each in self.policy_filters]
        if replica_profile := self._plugins.replica_profile:
            closed, self.tiers = cluster.replicas.choice(replica_profile, self._shape, self._siblings(replica_profile))
            self.filters = closed + self.filters
            for tier in self.tiers:
                within = [*self.filters, kernel.Marked(tier.reason, tier.outside)]
                sweep.narrow(within)
                if sweep.feasible:
                    self.filters = within
                    break

    @property
    def node_keys(self) -> set[str] | None:
        """The node labels and annotations that the filters read. None means any, as for a pod with volumes."""
        reads_any = not self.lasts or (
            self._cluster.wants_devices(self._shape) and self._cluster.devices.inventory.roaming
        )
        return None if reads_any else set(self._node_keys())

    @property
    def backed(self) -> Collection[str]:
        """The extended resources that a node need not list, since DeviceClasses back them."""
        return self._cluster.resources.backed

    @property
    def packs(self) -> bool:
        return bool(self._plugins.packing_weight)

    @property
    def filters_on_empty(self) -> list[kernel.Filter]:
        """Those that refuse a node whatever pods it has, apart from the resources. They may count too many pods."""
        fixed = [each for each in self.local_filters if each.reason.hopeless]
        return [*fixed, self.demand.need.filter_on_empty] if self.demand else fixed

    def _node_keys(self) -> Iterator[str]:
        shape, profile, replica_profile = self._shape, self.profile, self._plugins.replica_profile
        yield from (requirement.key for requirement in shape.node_selector)
        for required in filter(None, (shape.node_affinity.required, profile.added_affinity.required)):
            yield from (each.key for term in required.node_selector_terms for each in term.match_expressions)
        yield from (each.key for each in shape.spread)
        yield from (each.topology_key for each in profile.default_constraints or ())
        yield from (term.key for term in (*shape.peer_terms, *self._cluster.pod_counts.terms_selecting(shape)))
        yield from (key for policy in self.policy_filters for key in policy.keys)
        if replica_profile and replica_profile.spec.replicas:
            yield from (key for target in replica_profile.spec.replicas.targets for key in target.node_selector)

    def _siblings(self, replica_profile: PlacementProfile) -> Selector:
        """A selector for the pods in this pod's replica group. It may match other pods too."""
        shape, replicas = self._shape, replica_profile.spec.replicas
        keys = replicas.group_by if replicas else ()
        if not keys and (owner := self._cluster.state.owners.get(shape.owner)):
            return owner.selector
        keys = keys or ((BATCH_JOB_NAME,) if shape.owner.startswith("Job/") else ())
        return having({key: shape.labels[key] for key in keys if key in shape.labels})


def _policy_plugin(cluster: Cluster, policy: NodePolicy, shape: Shape) -> "PolicyPlugin":
    # numpy is slow to import, so it is loaded only once a pod uses a policy.
    from moorage.placement.policy_plugin import PolicyPlugin

    return PolicyPlugin(cluster, policy, shape)
