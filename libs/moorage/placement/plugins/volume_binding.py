"""VolumeBinding: checks that a node can reach the pod's bound volumes, and finds volumes for its unbound claims."""

from collections import Counter
from typing import NamedTuple

from moorage.events.decisions import VolumeChoice
from moorage.events.shape import Shape
from moorage.events.storage import Claim, Volume
from moorage.model.meta import qualified
from moorage.model.selectors import NodeSelector, Selector
from moorage.placement.index import masks
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected
from moorage.placement.snapshot import Cluster

_UNREACHABLE = Reason("node(s) didn't match PersistentVolume's node affinity", "storage", hopeless=True)
_NO_VOLUME = Reason("node(s) didn't find available persistent volumes to bind", "storage", hopeless=True, joins=True)
_NO_SPACE = _NO_VOLUME._replace(text="node(s) did not have enough free storage")
_VOLUME_GONE = _NO_VOLUME._replace(text="node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")


class _Match(NamedTuple):
    """The existing volume, if any, that one unbound volume claim would get on each node."""

    claim: Claim
    volumes: list[Volume]
    # For each node, the position of the volume in `volumes`, counting from 1. It is 0 if one must be provisioned.
    chosen: Ints


def claims_are_usable(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    _claims(cluster, shape)
    return []


def binding(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    if not shape.volume_claims:
        return []
    table, claims = cluster.table, _claims(cluster, shape)
    unreachable, gone = _check_bound(cluster, [claim for claim in claims if claim.bound])
    no_volume, no_space = _check_unbound(cluster, [claim for claim in claims if not claim.bound])
    verdicts = {_UNREACHABLE: unreachable, _NO_VOLUME: no_volume, _NO_SPACE: no_space, _VOLUME_GONE: gone}
    # A filter that refuses no node is left out, except the first. The other reasons join the one before them, so
    # without the first they would be reported together with another plugin's reason.
    nowhere = masks.nowhere(table)
    return [kernel.Marked(reason, mask) for reason, mask in verdicts.items() if mask is not nowhere or not reason.joins]


def choose_volumes(cluster: Cluster, shape: Shape, node: str) -> tuple[VolumeChoice, ...]:
    """Chooses a volume, or provisioning, for each unbound volume claim. The node must have passed the filter."""
    row = cluster.table.rows[node]
    return tuple(
        VolumeChoice(claim.id, volumes[chosen[row] - 1].id if chosen[row] else "")
        for claim, volumes, chosen in _match(cluster, [claim for claim in _claims(cluster, shape) if not claim.bound])
    )


def _claims(cluster: Cluster, shape: Shape) -> list[Claim]:
    """The pod's distinct volume claims. Raises Rejected if one is unusable, or must be bound before scheduling."""
    state, claims = cluster.state, {}
    for use in shape.volume_claims:
        claim = state.volume_claims.get(qualified(shape.namespace, use.name))
        name = f'persistentvolumeclaim "{use.name}"'
        if claim is None:
            missing = f"waiting for ephemeral volume controller to create the {name}"
            raise Rejected(missing if use.owner else f"{name} not found", "storage")
        if claim.lost:
            raise Rejected(f'{name} bound to non-existent persistentvolume "{claim.volume}"', "storage")
        if claim.terminating:
            raise Rejected(f"{name} is being deleted", "storage")
        if use.owner and use.owner != claim.owner:
            pod = qualified(shape.namespace, owner.name if (owner := state.pods.get(use.owner)) else use.owner)
            raise Rejected(f"PVC {claim.id} was not created for pod {pod} (pod is not owner)", "storage")
        claims[claim.id] = claim
    for claim in claims.values():
        storage_class = state.storage_classes.get(claim.storage_class)
        if not claim.bound and (claim.volume or not (storage_class and storage_class.waits_for_consumer)):
            raise Rejected("pod has unbound immediate PersistentVolumeClaims", "storage")
    return list(claims.values())


def _check_bound(cluster: Cluster, claims: list[Claim]) -> tuple[Ints, Ints]:
    """Two masks: the nodes that cannot reach a bound volume, and those that fail because a volume does not exist."""
    table = cluster.table
    failures: list[Ints] = []
    for claim in claims:
        volume = cluster.state.volumes.get(claim.volume)
        if volume is None:
            unreachable = masks.any_of(table, failures)
            return unreachable, kernel.below(unreachable, 1)
        if volume.node_affinity:
            failures.append(masks.failing_terms(table, volume.node_affinity))
    return masks.any_of(table, failures), masks.nowhere(table)


def _check_unbound(cluster: Cluster, claims: list[Claim]) -> tuple[Ints, Ints]:
    """Two masks: the nodes for which no volume can be found or provisioned, and those that lack storage capacity.

    A node is in at most one of them, according to the first volume claim that fails there.
    """
    table = cluster.table
    selected = [node for claim in claims if (node := cluster.volume_supply.selected_node(claim))]
    no_volume = masks.any_of(table, (masks.not_named(table, node) for node in selected))
    no_space = masks.nowhere(table)
    for claim, _, chosen in _match(cluster, claims):
        undecided = kernel.unless(kernel.below(chosen, 1), kernel.either(no_volume, no_space))
        storage_class = cluster.state.storage_classes[claim.storage_class]
        if not storage_class.provisioner:
            no_volume = kernel.either(no_volume, undecided)
            continue
        outside = masks.failing_terms(table, storage_class.topologies)
        no_volume = kernel.either(no_volume, kernel.both(undecided, outside))
        driver = cluster.state.drivers.get(storage_class.provisioner)
        if driver and driver.reports_capacity:
            no_space = kernel.either(no_space, kernel.both(kernel.unless(undecided, outside), _full(cluster, claim)))
    return no_volume, no_space


def _full(cluster: Cluster, claim: Claim) -> Ints:
    """A mask of the nodes for which no CSIStorageCapacity is large enough for the volume claim."""
    roomy = cluster.table.ints()
    for capacity in cluster.volume_supply.capacities_for(claim):
        kernel.fill_at(roomy, _rows(cluster.table, capacity.nodes), 1, [])
    return kernel.below(roomy, 1)


def _match(cluster: Cluster, claims: list[Claim]) -> list[_Match]:
    """Matches unbound volume claims to existing volumes, for all nodes at once.

    On each node the smallest claim chooses first, and takes the smallest volume that is left. A claim whose volume is
    already being provisioned takes none.
    """
    table, volume_supply = cluster.table, cluster.volume_supply
    positions: dict[str, int] = {}
    volumes: list[Volume] = []
    matches: list[_Match] = []
    for claim in sorted(claims, key=lambda claim: (not volume_supply.selected_node(claim), claim.size)):
        chosen, tried = table.ints(), Counter[NodeSelector | None]()
        for volume in () if volume_supply.selected_node(claim) else volume_supply.volumes_for(claim):
            tried[volume.node_affinity] += 1
            # Volumes with the same node affinity reach the same nodes. The pod can use at most one for each of its
            # volume claims, so the larger ones after that need not be tried.
            if tried[volume.node_affinity] <= len(claims):
                if volume.id not in positions:
                    volumes.append(volume)
                    positions[volume.id] = len(volumes)
                rivals = [match.chosen for match in matches]
                kernel.fill_at(chosen, _rows(table, volume.node_affinity or ()), positions[volume.id], rivals)
        matches.append(_Match(claim, volumes, chosen))
    return matches


def _rows(table: NodeTable, nodes: NodeSelector | Selector) -> Ints:
    """The rows of the nodes that match a selector.

    Local storage has a selector for every node. A cached mask for each would take too much memory and overflow the
    table's cache, so these are short lists of rows, all in one cache entry.
    """
    known: dict[NodeSelector | Selector, Ints] = table.remember("rows by selector", dict)
    if nodes not in known:
        if isinstance(nodes, NodeSelector):
            mask = masks.no_term_holds(table, nodes)
        else:
            mask = masks.some_label_fails(table, nodes)
        known[nodes] = kernel.rows_of(kernel.below(mask, 1))
    return known[nodes]
