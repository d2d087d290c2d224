"""In-tree disks, most of which CSI drivers now attach."""

from collections.abc import Iterator

from msgspec.structs import replace

from moorage.model.names import ZONE
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from moorage.model.storage import Disks, PersistentVolume

# By in-tree plugin, which is also what a StorageClass may name as its provisioner.
MIGRATED_TO = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
# The node label that takes the zone label's place, for those whose drivers have their own.
_CSI_ZONES = {
    "kubernetes.io/aws-ebs": "topology.ebs.csi.aws.com/zone",
    "kubernetes.io/gce-pd": "topology.gke.io/zone",
    "kubernetes.io/cinder": "topology.cinder.csi.openstack.org/zone",
}
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_REGION, _OLD_REGION = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"


def csi_identity(plugin: str, name: str) -> tuple[str, str]:
    """A migrated disk's driver and handle. An EBS volume may be written `vol-1` or `aws://ZONE/vol-1`."""
    return MIGRATED_TO[plugin], name.rpartition("/")[2] if plugin == "kubernetes.io/aws-ebs" else name


def migrated_affinity(volume: PersistentVolume) -> NodeSelector | None:
    """A bound in-tree disk is found by its CSI driver's zone label, since new nodes lack the old ones."""
    affinity, labels = volume.spec.node_affinity.required, volume.metadata.labels
    csi_zone = next((_CSI_ZONES.get(plugin) for plugin, _, _ in disks_in(volume.spec)), None)
    if csi_zone is None or volume.status.phase == "Available":
        return affinity
    terms = affinity.node_selector_terms if affinity else (NodeSelectorTerm(),)
    keys = {each.key for term in terms for each in term.match_expressions}
    zone = next((key for known in (keys, labels) for key in (ZONE, _OLD_ZONE) if key in known), None)
    if zone is None:
        return affinity
    renamed = {zone: csi_zone} | ({_OLD_REGION: _REGION} if zone == _OLD_ZONE else {})
    added = () if zone in keys else (Requirement(csi_zone, "In", tuple(labels[zone].split("__"))),)

    def migrated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        expressions = (replace(each, key=renamed.get(each.key, each.key)) for each in term.match_expressions)
        return replace(term, match_expressions=(*expressions, *added))

    return NodeSelector(tuple(map(migrated, terms)))


def disks_in(source: Disks) -> Iterator[tuple[str, str, bool]]:
    """The plugin, the disk's name, and whether it is read-only. An RBD image has a name at each monitor."""
    if disk := source.aws_elastic_block_store:
        yield "kubernetes.io/aws-ebs", disk.volume_id, disk.read_only
    if disk := source.gce_persistent_disk:
        yield "kubernetes.io/gce-pd", disk.pd_name, disk.read_only
    if disk := source.azure_disk:
        yield "kubernetes.io/azure-disk", disk.disk_uri, disk.read_only
    if disk := source.cinder:
        yield "kubernetes.io/cinder", disk.volume_id, disk.read_only
    if disk := source.portworx_volume:
        yield "kubernetes.io/portworx-volume", disk.volume_id, disk.read_only
    if disk := source.iscsi:
        yield "kubernetes.io/iscsi", disk.iqn, disk.read_only
    if disk := source.rbd:
        for monitor in disk.monitors:
            yield "kubernetes.io/rbd", f"{monitor}/{disk.pool}/{disk.image}", disk.read_only
