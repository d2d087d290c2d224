"""Projects the kinds that describe volumes."""

from moorage.events import storage as facts
from moorage.model import storage
from moorage.model.disks import MIGRATED_TO, csi_identity, disks_in, migrated_affinity
from moorage.model.meta import LONGEST_NAME, qualified
from moorage.model.names import BETA_CLASS, BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE
from moorage.model.quantity import amount
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, flatten


def volume_claim(id: str, item: storage.PersistentVolumeClaim) -> facts.Claim:
    metadata, spec = item.metadata, item.spec
    return facts.Claim(
        id=id,
        object=item.ref,
        version=metadata.resource_version,
        size=amount("storage", spec.resources.requests.get("storage", 0)),
        storage_class=metadata.annotations.get(BETA_CLASS, spec.storage_class_name or ""),
        attributes_class=spec.volume_attributes_class_name,
        access_modes=spec.access_modes,
        block=spec.volume_mode == "Block",
        selector=flatten(spec.selector) or (),
        owner=metadata.controller.uid[:LONGEST_NAME] if metadata.controller else "",
        volume=spec.volume_name,
        bound=bool(spec.volume_name) and BIND_COMPLETED in metadata.annotations,
        selected_node=metadata.annotations.get(SELECTED_NODE, "")[:LONGEST_NAME],
        lost=item.status.phase == "Lost",
        terminating=metadata.deletion_timestamp is not None,
    )


def volume(id: str, item: storage.PersistentVolume) -> facts.Volume:
    metadata, spec = item.metadata, item.spec
    migrated = (csi_identity(plugin, name) for plugin, name, _ in disks_in(spec) if plugin in MIGRATED_TO)
    driver, handle = (spec.csi.driver, spec.csi.volume_handle) if spec.csi else next(migrated, ("", ""))
    return facts.Volume(
        id=id,
        object=item.ref,
        version=metadata.resource_version,
        size=amount("storage", spec.capacity.get("storage", 0)),
        storage_class=metadata.annotations.get(BETA_CLASS, spec.storage_class_name),
        attributes_class=spec.volume_attributes_class_name,
        access_modes=spec.access_modes,
        block=spec.volume_mode == "Block",
        labels=metadata.labels,
        node_affinity=_by_labels(migrated_affinity(item)),
        claim=qualified(spec.claim_ref.namespace, spec.claim_ref.name) if spec.claim_ref else "",
        claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
        available=item.status.phase == "Available",
        terminating=metadata.deletion_timestamp is not None,
        driver=driver,
        handle=handle,
    )


def _by_labels(affinity: NodeSelector | None) -> NodeSelector | None:
    """A volume's node affinity without its `matchFields`, or None if it then accepts every node.

    Kubernetes tests this affinity against a node's labels alone, and treats every `matchFields` as satisfied.
    """
    if affinity is None or any(t.match_fields and not t.match_expressions for t in affinity.node_selector_terms):
        return None
    return NodeSelector(tuple(NodeSelectorTerm(term.match_expressions) for term in affinity.node_selector_terms))


def storage_class(id: str, item: storage.StorageClass) -> facts.StorageClass:
    terms = tuple(
        NodeSelectorTerm(tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions))
        for term in item.allowed_topologies
    )
    provisioner = MIGRATED_TO.get(item.provisioner, item.provisioner)
    return facts.StorageClass(
        id=id,
        provisioner="" if provisioner == NO_PROVISIONER else provisioner,
        waits_for_consumer=item.volume_binding_mode == "WaitForFirstConsumer",
        topologies=NodeSelector(terms) if terms else None,
    )


def volume_limits(id: str, item: storage.CSINode) -> facts.VolumeLimits:
    counts = {driver.name: driver.allocatable.count for driver in item.spec.drivers or ()}
    limits = {name: count for name, count in counts.items() if count is not None}
    return facts.VolumeLimits(id=id, limits=limits, unlimited=tuple(name for name in counts if name not in limits))


def driver(id: str, item: storage.CSIDriver) -> facts.Driver:
    spec = item.spec
    return facts.Driver(
        id=id, reports_capacity=spec.storage_capacity, must_be_installed=spec.prevent_pod_scheduling_if_missing
    )


def capacity(id: str, item: storage.CSIStorageCapacity) -> facts.Capacity | None:
    size = item.capacity if item.maximum_volume_size is None else item.maximum_volume_size
    nodes = flatten(item.node_topology)
    if size is None or nodes is None:
        return None
    return facts.Capacity(id=id, storage_class=item.storage_class_name, nodes=nodes, size=amount("storage", size))


def attachment(id: str, item: storage.VolumeAttachment) -> facts.Attachment | None:
    name = item.spec.source.persistent_volume_name
    return facts.Attachment(id=id, node=item.spec.node_name, volume=name) if name else None
