"""VolumeRestrictions, NodeVolumeLimits and VolumeZone."""

from collections.abc import Iterator

from msgspec.structs import replace

from moorage.events.records import tag
from moorage.events.shape import Shape
from moorage.events.storage import Claim, Volume
from moorage.model.meta import qualified
from moorage.model.selectors import Requirement
from moorage.placement.index import masks
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected
from moorage.placement.snapshot import Cluster

_DISK_TAKEN = Reason("node(s) had no available disk", "room")
_CLAIM_TAKEN = Reason(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
    "peers",
)
_TOO_MANY = Reason("node(s) exceed max volume count", "room")
_WRONG_ZONE = Reason("node(s) had no available volume zone", "storage", hopeless=True)

_SHARED_IF_READ_ONLY = ("kubernetes.io/gce-pd", "kubernetes.io/iscsi", "kubernetes.io/rbd")
# Maps each zone or region label of a volume to the newer label that a node may have in its place.
_ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("failure-domain.beta", "topology")
    for level in ("zone", "region")
}


def claims_exist(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    _named_claims(cluster, shape)
    return []


def volumes_exist(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    list(_volumes(cluster, shape))
    return []


def restrictions(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    with_trait = cluster.pod_counts.with_trait
    filters: list[kernel.Filter] = []
    for disk in shape.disks:
        if disk.source in _SHARED_IF_READ_ONLY and disk.read_only:
            filters.append(kernel.Marked(_DISK_TAKEN, with_trait(replace(disk, read_only=False))))
        elif disk.source in (*_SHARED_IF_READ_ONLY, "kubernetes.io/aws-ebs"):
            filters.append(kernel.Marked(_DISK_TAKEN, with_trait(("disk", disk.source, disk.name))))
    for claim in _named_claims(cluster, shape):
        if "ReadWriteOncePod" in claim.access_modes:
            # A user on any node blocks the volume claim, so all nodes are put in one topology domain.
            users = with_trait(("claim", shape.namespace, claim.object.name))
            anywhere = kernel.DomainCounts(users, masks.everywhere(cluster.table), 2)
            filters.append(kernel.DomainOccupied(_CLAIM_TAKEN, anywhere))
    return filters


def limits(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    filters: list[kernel.Filter] = [
        kernel.Marked(Reason(f"{driver} CSI driver is not installed on the node", "storage", hopeless=True), missing)
        for driver, missing in cluster.attachments.missing_drivers(shape).items()
    ]
    return filters + [kernel.TooManyVolumes(_TOO_MANY, *driver) for driver in cluster.attachments.columns(shape)]


def zones(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    return [
        kernel.Marked(_WRONG_ZONE, _outside(cluster.table, key, values))
        for volume in _volumes(cluster, shape)
        for key in _ZONE_LABELS
        # A label lists its zones with "__" between them. If the label is missing or has an empty part, it is ignored.
        if all(values := tuple(part.strip() for part in volume.labels.get(key, "").split("__")))
    ]


def _outside(table: NodeTable, key: str, values: tuple[str, ...]) -> Ints:
    """A mask of the nodes outside the volume's zones. A node with no zone or region label at all is never outside."""

    def failing(*selector: Requirement) -> Ints:
        return masks.failing_labels(table, selector)

    by_own = failing(Requirement(key, "In", values))
    by_newer = failing(Requirement(key, "DoesNotExist"), Requirement(_ZONE_LABELS[key], "In", values))
    has_zones = failing(*(Requirement(each, "DoesNotExist") for each in _ZONE_LABELS))
    return kernel.both(has_zones, kernel.both(by_own, by_newer))


def _named_claims(cluster: Cluster, shape: Shape) -> list[Claim]:
    """The volume claims that the pod names. These plugins ignore generic ephemeral volumes, as kube-scheduler's do."""
    claims = []
    for use in shape.volume_claims:
        if not (use.owner or use.template):
            claim = cluster.state.volume_claims.get(qualified(shape.namespace, use.name))
            if claim is None:
                why = _absence(cluster, Claim, qualified(shape.namespace, use.name))
                raise Rejected(f'persistentvolumeclaim "{use.name}" {why}', "storage")
            claims.append(claim)
    return claims


def _absence(cluster: Cluster, kind: type[Claim | Volume], id: str) -> str:
    flaw = cluster.state.flaws.get(f"{tag(kind)}/{id}")
    return f"is not used by Moorage: {flaw.message}" if flaw else "not found"


def _volumes(cluster: Cluster, shape: Shape) -> Iterator[Volume]:
    state = cluster.state
    for claim in _named_claims(cluster, shape):
        storage_class = state.storage_classes.get(claim.storage_class)
        if volume := state.volumes.get(claim.volume):
            yield volume
        elif claim.volume:
            raise Rejected(f'persistentvolume "{claim.volume}" {_absence(cluster, Volume, claim.volume)}', "storage")
        elif not (storage_class and storage_class.waits_for_consumer):
            raise Rejected("PersistentVolume had no name", "storage")
