"""Nodes, namespaces, ResourceQuotas, devices and Moorage's own kinds, as the manifests that would make them."""

from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from moorage.auditor.devices import class_spec, slice_spec
from moorage.events import audit, devices, facts
from moorage.events.records import Fact, tag
from moorage.model.devices import RESOURCE_API
from moorage.model.names import API_VERSION
from moorage.model.quantity import format_amount
from moorage.rules.resource_quotas import format_use
from moorage.state.fold import State

# By tag.
KINDS = {
    tag(facts.Node): "Node",
    tag(facts.Namespace): "Namespace",
    tag(facts.ResourceQuota): "ResourceQuota",
    tag(facts.Flavor): "ResourceFlavor",
    tag(facts.Topology): "Topology",
    tag(facts.PriorityClass): "WorkloadPriorityClass",
    tag(facts.Cohort): "Cohort",
    tag(facts.ClusterQueue): "ClusterQueue",
    tag(facts.LocalQueue): "LocalQueue",
    tag(facts.PlacementProfile): "PlacementProfile",
    tag(devices.Slice): "ResourceSlice",
    tag(devices.DeviceClass): "DeviceClass",
}


def is_news(old: Fact | None, new: Fact) -> bool:
    """A node's images change with every pull, so they are told only along with something else."""
    if isinstance(old, facts.Node) and isinstance(new, facts.Node):
        return replace(old, images=new.images, kept_by=new.kept_by) != new
    if isinstance(old, facts.ResourceQuota) and isinstance(new, facts.ResourceQuota):
        # Its usage changes with every pod.
        return not old.limits_alike(new)
    return old != new


def described(state: State, fact: Fact) -> audit.Object:
    kind = KINDS[tag(type(fact))]
    namespace, _, name = fact.id.rpartition("/")
    metadata: dict[str, Any] = {"name": name, **({"namespace": namespace} if namespace else {})}
    manifest: dict[str, Any] = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata}
    match fact:
        case facts.Node():
            measured = state.node_annotations.get(name)
            metadata |= {"labels": fact.labels, "annotations": measured.values if measured else {}}
            manifest |= {"apiVersion": "v1", **_node(fact)}
        case facts.Namespace():
            metadata["labels"] = fact.labels
            manifest["apiVersion"] = "v1"
        case facts.ResourceQuota():
            spec: dict[str, Any] = {"hard": {key: format_use(key, value) for key, value in fact.hard.items()}}
            spec |= {"scopeSelector": {"matchExpressions": to_builtins(fact.scopes)}} if fact.scopes else {}
            manifest |= {"apiVersion": "v1", "spec": spec}
        case devices.Slice():
            manifest |= {"apiVersion": RESOURCE_API, "spec": to_builtins(slice_spec(fact))}
        case devices.DeviceClass():
            manifest |= {"apiVersion": RESOURCE_API, "spec": to_builtins(class_spec(fact))}
        case facts.PriorityClass():
            manifest["value"] = fact.value
        case (
            facts.Flavor()
            | facts.Topology()
            | facts.Cohort()
            | facts.ClusterQueue()
            | facts.LocalQueue()
            | facts.PlacementProfile()
        ):
            manifest["spec"] = to_builtins(fact.spec)
    return audit.Object(kind=kind, namespace=namespace, name=name, manifest=manifest)


def _node(node: facts.Node) -> dict[str, Any]:
    return {
        "spec": {"taints": to_builtins(node.taints), "unschedulable": node.cordoned or node.unreadable},
        "status": {
            "allocatable": {resource: format_amount(resource, value) for resource, value in node.allocatable.items()},
            "images": [{"names": [name], "sizeBytes": size} for name, size in node.images.items()],
            **({"declaredFeatures": list(node.features)} if node.features else {}),
            **({"conditions": [{"type": "Ready", "status": "Unknown"}]} if node.down else {}),
        },
    }
