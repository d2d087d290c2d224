"""VolumeBinding: checks that a node can reach the pod's bound volumes, and finds volumes for its unbound claims.

A pod in no queue is treated exactly as kube-scheduler treats it. A queued workload's pods are all given nodes before
any volume is made, so two things are added for them. A template counts as a new volume claim of each pod. And pods
that share a new volume which spans nodes may go wherever it will reach, and not only to the node that it is made for.
"""

from itertools import chain
from typing import NamedTuple

from msgspec.structs import asdict

from moorage.events.decisions import VolumeChoice
from moorage.events.shape import ClaimRequest, Shape
from moorage.events.storage import Claim, Volume
from moorage.model.meta import Ref, qualified
from moorage.model.names import ZONE
from moorage.model.selectors import NodeSelector, Requirement, Selector
from moorage.placement.index import masks
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected
from moorage.placement.snapshot import Cluster
from moorage.rules.pod_limits import MAX_UNBOUND_CLAIMS

_UNREACHABLE = Reason("node(s) didn't match PersistentVolume's node affinity", "storage", hopeless=True)
_NO_VOLUME = Reason("node(s) didn't find available persistent volumes to bind", "storage", hopeless=True, joins=True)
NO_SPACE = _NO_VOLUME._replace(text="node(s) did not have enough free storage")
_VOLUME_GONE = _NO_VOLUME._replace(text="node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")

_NOT_MADE = Ref("v1", "PersistentVolumeClaim", "", "", "")
_MAX_REQUESTS = 64

# An existing volume, and the rows of the nodes that reach it.
_Candidate = tuple[Volume, Ints]


class _Match(NamedTuple):
    """The existing volume, if any, that one unbound volume claim would get on each node."""

    claim: Claim
    volumes: list[Volume]
    # The node that the volume is already being provisioned for, if any.
    selected: str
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
    no_volume, no_space = _check_unbound(cluster, shape, [claim for claim in claims if not claim.bound])
    verdicts = {_UNREACHABLE: unreachable, _NO_VOLUME: no_volume, NO_SPACE: no_space, _VOLUME_GONE: gone}
    # A filter that refuses no node is left out, except the first. The other reasons join the one before them, so
    # without the first they would be reported together with another plugin's reason.
    nowhere = masks.nowhere(table)
    return [kernel.Marked(reason, mask) for reason, mask in verdicts.items() if mask is not nowhere or not reason.joins]


def choose_volumes(cluster: Cluster, shape: Shape, node: str) -> tuple[VolumeChoice, ...]:
    """Chooses a volume, or provisioning, for each unbound volume claim. The node must have passed the filter."""
    row, unbound = cluster.table.rows[node], [claim for claim in _claims(cluster, shape) if not claim.bound]
    return tuple(
        VolumeChoice(claim.id, volumes[chosen[row] - 1].id if chosen[row] else "")
        for claim, volumes, _, chosen in _match(cluster, shape, unbound)
    )


def node_to_select(cluster: Cluster, claim: Claim, node: str) -> str:
    """The node to provision a gang's shared volume for: `node`, unless only another pod's node has the capacity."""
    full, rows = _full(cluster, claim), cluster.table.rows
    nodes = chain([node], cluster.volume_supply.provisioning_nodes(claim))
    return next((each for each in nodes if not full[rows[each]]), node)


def _claims(cluster: Cluster, shape: Shape) -> list[Claim]:
    """The pod's distinct volume claims. Raises Rejected if one is unusable, or must be bound before scheduling."""
    state, claims = cluster.state, {}
    for use in shape.volume_claims:
        if use.template:
            if claim := _from_template(cluster, use.name, use.template):
                claims[use.name] = claim
            continue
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
        claims[use.name] = claim
    if sum(not claim.bound for claim in claims.values()) > MAX_UNBOUND_CLAIMS:
        problem = f"Moorage does not support a pod with more than {MAX_UNBOUND_CLAIMS} volume claims that are not bound"
        raise Rejected(problem, "storage")
    for claim in claims.values():
        storage_class = state.storage_classes.get(claim.storage_class)
        if claim.id and not claim.bound and (claim.volume or not (storage_class and storage_class.waits_for_consumer)):
            raise Rejected("pod has unbound immediate PersistentVolumeClaims", "storage")
    return list(claims.values())


def _from_template(cluster: Cluster, name: str, template: ClaimRequest) -> Claim | None:
    """The volume claim that a pod will get, with no id. None if it will be provisioned whatever the pod's node."""
    claim = Claim(id="", object=_NOT_MADE, version="", **asdict(template))
    storage_class = cluster.state.storage_classes.get(claim.storage_class)
    if storage_class:
        return None if _can_provision(cluster, claim) and not storage_class.waits_for_consumer else claim
    # Kubernetes binds a volume claim to a volume that names the same class, even if there is no such class.
    if _candidates(cluster, claim):
        return claim
    missing = (
        f'StorageClass "{claim.storage_class}" does not exist' if claim.storage_class else "it has no StorageClass"
    )
    volume = name.removeprefix("*-")
    raise Rejected(f'no persistent volume can be found or made for ephemeral volume "{volume}": {missing}', "storage")


def _can_provision(cluster: Cluster, claim: Claim) -> bool:
    storage_class = cluster.state.storage_classes.get(claim.storage_class)
    return bool(storage_class and storage_class.provisioner and not claim.volume)


def _is_shared(shape: Shape, claim: Claim) -> bool:
    """True if the pod is in a queue, and other pods may use the volume claim from other nodes."""
    return bool(shape.pod_set_name and claim.id) and claim.spans_nodes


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


def _check_unbound(cluster: Cluster, shape: Shape, claims: list[Claim]) -> tuple[Ints, Ints]:
    """Two masks: the nodes for which no volume can be found or provisioned, and those that lack storage capacity.

    A node is in at most one of them, according to the first volume claim that fails there.
    """
    table, matches = cluster.table, _match(cluster, shape, claims)
    no_volume = masks.any_of(table, (_too_far(cluster, shape, m.claim, m.selected) for m in matches if m.selected))
    no_space = masks.nowhere(table)
    for claim, _, selected, chosen in matches:
        undecided = kernel.unless(kernel.below(chosen, 1), kernel.either(no_volume, no_space))
        if not _can_provision(cluster, claim):
            no_volume = kernel.either(no_volume, undecided)
            continue
        outside = masks.failing_terms(table, cluster.state.storage_classes[claim.storage_class].topologies)
        no_volume = kernel.either(no_volume, kernel.both(undecided, outside))
        # A shared volume needs capacity only where it is made.
        full = masks.nowhere(table) if selected and _is_shared(shape, claim) else _full(cluster, claim)
        if full is not masks.nowhere(table):
            no_space = kernel.either(no_space, kernel.both(kernel.unless(undecided, outside), full))
    return no_volume, no_space


def _too_far(cluster: Cluster, shape: Shape, claim: Claim, selected: str) -> Ints:
    """A mask of the nodes on which the pod cannot count on a volume that is provisioned for the node `selected`.

    A shared volume is taken to reach the nodes that agree with that node on the keys of the class's allowedTopologies,
    or on the zone if it has none. Only the driver knows for sure, so the binder checks once the volume exists.
    """
    node = cluster.state.nodes.get(selected)
    if not (node and _is_shared(shape, claim)):
        return masks.not_named(cluster.table, selected)
    allowed = cluster.state.storage_classes[claim.storage_class].topologies
    keys = [each.key for term in allowed.node_selector_terms for each in term.match_expressions] if allowed else [ZONE]
    alike = (
        Requirement(key, "In", (node.labels[key],)) if key in node.labels else Requirement(key, "DoesNotExist")
        for key in dict.fromkeys(keys)
    )
    return masks.failing_labels(cluster.table, tuple(alike))


def _full(cluster: Cluster, claim: Claim) -> Ints:
    """A mask of the nodes for which no CSIStorageCapacity is large enough, if the claim's driver reports them."""
    storage_class = cluster.state.storage_classes.get(claim.storage_class)
    driver = cluster.state.drivers.get(storage_class.provisioner) if storage_class else None
    if not (driver and driver.reports_capacity):
        return masks.nowhere(cluster.table)
    roomy = cluster.table.ints()
    for capacity in cluster.volume_supply.capacities_for(claim):
        kernel.fill_at(roomy, _rows(cluster.table, capacity.nodes), 1, [])
    return kernel.below(roomy, 1)


def _match(cluster: Cluster, shape: Shape, claims: list[Claim]) -> list[_Match]:
    """Matches unbound volume claims to existing volumes, for all nodes at once.

    On each node the smallest claim chooses first, and takes the smallest volume that is left. A claim whose volume is
    already being provisioned takes none.
    """
    table = cluster.table
    positions: dict[str, int] = {}
    volumes: list[Volume] = []
    matches: list[_Match] = []
    with_nodes = [(claim, _selected_node(cluster, shape, claim)) for claim in claims]
    for claim, selected in sorted(with_nodes, key=lambda each: (not each[1], each[0].size)):
        chosen, rivals = table.ints(), [match.chosen for match in matches]
        tried: dict[int, int] = {}
        for volume, rows in () if selected else _candidates(cluster, claim, _by_reach(shape, claim, claims)):
            # Volumes with the same node affinity have the same list of rows. The pod can use at most one for each of
            # its volume claims, so the larger ones after that need not be tried.
            count = tried[id(rows)] = tried.get(id(rows), 0) + 1
            if count <= len(claims):
                if volume.id not in positions:
                    volumes.append(volume)
                    positions[volume.id] = len(volumes)
                kernel.fill_at(chosen, rows, positions[volume.id], rivals)
        matches.append(_Match(claim, volumes, selected, chosen))
    return matches


def _selected_node(cluster: Cluster, shape: Shape, claim: Claim) -> str:
    if _is_shared(shape, claim):
        # Fast path. All the pods that wait for it are in one domain, so any of their nodes will do.
        return claim.selected_node or next(cluster.volume_supply.provisioning_nodes(claim), "")
    return cluster.volume_supply.selected_node(claim)


def _candidates(cluster: Cluster, claim: Claim, by_reach: int = 0) -> list[_Candidate]:
    """The existing volumes that the volume claim could take, smallest first.

    With a `by_reach` of 1 those that reach the fewest nodes come first instead, and with -1 those that reach the most.
    """
    table, supply = cluster.table, cluster.volume_supply
    if kept := supply.kept_for(claim):
        return [(kept, _rows(table, kept.node_affinity or ()))]
    # All of a gang's pods ask the same, so the list is cached until a node or a volume changes.
    known: dict[object, tuple[int, list[_Candidate]]] = table.remember("volumes by request", dict)
    key = ClaimRequest.of(claim), by_reach
    version, suitable = known.get(key, (-1, []))
    if version != supply.version:
        suitable = [(volume, _rows(table, volume.node_affinity or ())) for volume in supply.available_for(claim)]
        suitable.sort(key=lambda each: by_reach * len(each[1]))
        if len(known) == _MAX_REQUESTS:
            known.clear()
        known[key] = supply.version, suitable
    return [each for each in suitable if each[0].id not in supply.chosen_volumes]


def _by_reach(shape: Shape, claim: Claim, claims: list[Claim]) -> int:
    """The order of `_candidates` for one of the pod's unbound `claims`.

    Taking the smallest volume could shut out the rest of a gang. So a shared volume should reach as many nodes as it
    can, and a template's as few. Size alone decides if another of `claims` has the class, and may need the larger one.
    """
    if sum(each.storage_class == claim.storage_class for each in claims) > 1:
        return 0
    return -1 if _is_shared(shape, claim) else 0 if claim.id else 1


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
