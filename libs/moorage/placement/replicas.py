"""A PlacementProfile's `replicas`: the first pods of a group go to one set of nodes, the next to another, and so on.

Each set of nodes, with its count, is a *target*. No pod is assigned to a target for good. Which targets are unfilled is
worked out from where the group's pods are, so when a pod dies its target is unfilled again.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from moorage.events.shape import Shape
from moorage.model.profiles import PlacementProfile, Replicas, ReplicaTarget
from moorage.model.selectors import Selector, having, matches
from moorage.placement.applied_profiles import AppliedProfiles
from moorage.placement.index import masks
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.index.tallies import tally
from moorage.placement.kernel import kernel
from moorage.placement.reasons import Reason
from moorage.state.occupancy import Occupant

# The indexes of the targets that a node belongs to.
Membership = tuple[int, ...]
# Identifies a group: the profile, the namespace, and then either the owner or the values of the `groupBy` labels.
GroupKey = tuple[str | None, ...]


class UnfilledTarget(NamedTuple):
    target: int
    missing: int
    # A new pod in any of these targets fills this one. They are the target itself, and overlapping targets in which the
    # new pod would take over from a pod that can then count for this one.
    through: list[int]


def unfilled_targets(counts: list[int], pods: Mapping[Membership, int]) -> Iterator[UnfilledTarget]:
    """Yields the targets that lack pods, in order. `counts` is how many each wants, and `pods` is where the pods are.

    Targets may share nodes, but a pod counts for only one target. So this is a bipartite matching of pods to targets,
    found by augmenting paths, in which earlier targets are filled first.
    """
    spare = Counter(pods)
    assigned = [Counter[Membership]() for _ in counts]
    for target, missing in enumerate(counts):
        while missing:
            # Search breadth first for a pod that no target counts yet. `gives` maps each target that could give up a
            # pod to the target that would take it, and to that pod's membership.
            gives: dict[int, tuple[int, Membership]] = {}
            reached, free = [target], None
            for taker in reached:
                kinds = [kind for kind in pods if taker in kind]
                if free := next((kind for kind in kinds if spare[kind]), None):
                    break
                for kind in kinds:
                    for giver in kind:
                        if assigned[giver][kind] and giver not in reached:
                            gives[giver] = taker, kind
                            reached.append(giver)
            if not free:
                yield UnfilledTarget(target, missing, reached)
                break
            # Move as many pods as possible along the path that was found, from the spare ones to `target`.
            chain = [taker]
            while chain[-1] != target:
                chain.append(gives[chain[-1]][0])
            moved = min(missing, spare[free], *(assigned[giver][gives[giver][1]] for giver in chain[:-1]))
            spare[free] -= moved
            assigned[taker][free] += moved
            for giver in chain[:-1]:
                receiver, kind = gives[giver]
                assigned[giver][kind] -= moved
                assigned[receiver][kind] += moved
            missing -= moved


class Targets:
    """The nodes in each of one profile's targets. This is valid until a node changes."""

    def __init__(self, table: NodeTable, targets: tuple[ReplicaTarget, ...]) -> None:
        self._table = table
        self._wanted = [(target.node_name, having(target.node_selector)) for target in targets]
        self.outside = [
            masks.not_named(table, name) if name else masks.some_label_fails(table, selector)
            for name, selector in self._wanted
        ]
        self.inside_any = kernel.below(reduce(kernel.both, self.outside), 1)

    def membership(self, name: str) -> Membership:
        row = self._table.rows.get(name)
        if row is None or not (node := self._table.nodes[row]):
            return ()
        wanted = enumerate(self._wanted)
        return tuple(i for i, (named, labels) in wanted if named in ("", name) and matches(labels, node.labels))


class _Group:
    """How many of one group's pods are on each node, and in each combination of targets."""

    def __init__(self) -> None:
        self.by_node: dict[str, int] = {}
        self._targets: Targets | None = None
        self._by_membership = Counter[Membership]()

    def count(self, node: str, sign: int) -> None:
        tally(self.by_node, node, sign)
        if self._targets:
            self._by_membership[self._targets.membership(node)] += sign

    def by_membership(self, targets: Targets) -> Mapping[Membership, int]:
        if targets is not self._targets:
            self._targets, self._by_membership = targets, Counter()
            for node, pods in self.by_node.items():
                self._by_membership[targets.membership(node)] += pods
        return self._by_membership


class Tier(NamedTuple):
    """A set of nodes to try before those of any later tier. There is one tier for each unfilled target."""

    # A mask of the nodes that are not in the tier.
    outside: Ints
    # The reason that those nodes report while a node in the tier fits.
    reason: Reason


class ReplicaGroups:
    """Tracks where each group's pods are. Counting starts only when a pod with `replicas` first needs a node."""

    def __init__(self, table: NodeTable, profiles: AppliedProfiles, occupants: Mapping[str, Occupant]) -> None:
        self._table = table
        self._profiles = profiles
        self._occupants = occupants
        self._groups: dict[GroupKey, _Group] = {}
        # The version of the PlacementProfiles for which `_groups` is correct.
        self._counted_for = -1

    def count(self, occupant: Occupant, sign: int) -> None:
        if self._counted_for != self._profiles.version or occupant.shape.terminating:
            return
        if profile := self._profiles.of(occupant.shape).replica_profile:
            key = _group_key(profile, occupant.shape)
            group = self._groups.get(key) or self._groups.setdefault(key, _Group())
            group.count(occupant.node, sign)
            if not group.by_node:
                del self._groups[key]

    def choice(
        self, profile: PlacementProfile, shape: Shape, siblings: Selector
    ) -> tuple[list[kernel.Filter], list[Tier]]:
        """Where the group's next pod may go: the filters that always apply, and the tiers to try in order.

        `siblings` must select at least the pods of the group, since their coming or going clears a refusal.
        """
        if self._counted_for != self._profiles.version:
            self._groups, self._counted_for = {}, self._profiles.version
            for occupant in self._occupants.values():
                self.count(occupant, 1)
        table, name, replicas = self._table, profile.metadata.name, _replicas(profile)
        targets = table.remember(("targets", name, self._counted_for), lambda: Targets(table, replicas.targets))
        group = self._groups.get(_group_key(profile, shape))
        pods = group.by_membership(targets) if group else {}

        def reason(text: str) -> Reason:
            return Reason(f"node(s) {text} of PlacementProfile {name}", "peers", hopeless=True, watches=(siblings,))

        tiers = []
        for index, missing, through in unfilled_targets([target.count for target in replicas.targets], pods):
            target = replicas.targets[index]
            which = f"{_described(target)}, with {target.count - missing} of {target.count}"
            outside = reduce(kernel.both, (targets.outside[each] for each in through))
            tiers.append(Tier(outside, reason(f"weren't in the next replica target ({which})")))
        if replicas.overflow == "Anywhere":
            return [], [*tiers, Tier(targets.inside_any, reason("were in a filled replica target"))]
        closed = reduce(kernel.both, (tier.outside for tier in tiers), masks.everywhere(table))
        text = "weren't in an unfilled replica target" if tiers else "couldn't take overflow from the filled targets"
        return [kernel.Marked(reason(text), closed)], tiers


def _replicas(profile: PlacementProfile) -> Replicas:
    assert profile.spec.replicas
    return profile.spec.replicas


def _group_key(profile: PlacementProfile, shape: Shape) -> GroupKey:
    keys = _replicas(profile).group_by
    return profile.metadata.name, shape.namespace, *(map(shape.labels.get, keys) if keys else [shape.owner])


def _described(target: ReplicaTarget) -> str:
    return target.node_name or ",".join(f"{key}={value}" for key, value in target.node_selector.items())
