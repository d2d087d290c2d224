"""In-tree disks, most of which CSI drivers now attach."""

from collections.abc import Iterator

from moorage.model.storage import Disks

# By in-tree plugin, which is also what a StorageClass may name as its provisioner.
MIGRATED_TO = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}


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
