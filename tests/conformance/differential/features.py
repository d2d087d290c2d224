"""What the generated cases must exercise.

Agreement about a feature means something only if the feature decided an answer. So each has an edit that takes it out
of Moorage's input, and after which Moorage must disagree with kube-scheduler.
"""

import copy

from tests.conformance.differential.dice import CSI_ZONES, HUGEPAGES, OLD_ZONE, ZONE

# NAME stands for any name in quotes.
REASONS = [
    "node(s) were unschedulable",
    "node(s) had untolerated taint(s)",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't match scheduler-enforced node affinity",
    "node(s) didn't satisfy plugin(s) [NodeAffinity]",
    "pod affinity terms conflict",
    "node(s) didn't have free ports for the requested pod ports",
    "Too many pods",
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient ephemeral-storage",
    "Insufficient example.com/gpu",
    "Insufficient hugepages-2Mi",
    "node(s) had no available disk",
    "ReadWriteOncePod access mode already in-use by another pod",
    "node(s) exceed max volume count",
    "node(s) didn't match PersistentVolume's node affinity",
    "node(s) didn't find available persistent volumes to bind",
    "node(s) did not have enough free storage",
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
    "node(s) had no available volume zone",
    "pod has unbound immediate PersistentVolumeClaims",
    "bound to non-existent persistentvolume",
    'persistentvolume "NAME" not found',
    'persistentvolumeclaim "NAME" not found',
    "waiting for ephemeral volume controller to create the persistentvolumeclaim",
    "is being deleted",
    "(pod is not owner)",
    "node(s) didn't match pod topology spread constraints,",
    "node(s) didn't match pod topology spread constraints (missing required label)",
    "node(s) didn't match pod affinity rules",
    "node(s) didn't match pod anti-affinity rules",
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "No preemption victims found for incoming pod",
    "Preemption is not helpful for scheduling",
    "not eligible due to preemptionPolicy=Never",
]


def edit(kind, change, where=lambda item: True):
    """An edit that calls `change` on every mapping inside the objects of a kind, which may be "config"."""

    def apply(recording):
        def edited(item, own_kind):
            if own_kind != kind or not where(item):
                return item
            item = copy.deepcopy(item)
            for mapping in _mappings(item):
                change(mapping)
            return item

        dump = [edited(item, item["kind"]) for item in recording.dump]
        return recording._replace(dump=dump, config=edited(recording.config, "config"))

    return apply


def drop(kind, *keys, **options):
    def change(mapping):
        for key in keys:
            mapping.pop(key, None)

    return edit(kind, change, **options)


def swap(kind, key, old, new):
    return edit(kind, lambda mapping: mapping.update({key: new} if mapping.get(key) == old else {}))


def remove(kind):
    return lambda recording: recording._replace(dump=[item for item in recording.dump if item["kind"] != kind])


def _mappings(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _mappings(inner)


def _only_with(marker, change):
    return lambda mapping: change(mapping) if marker in mapping else None


def _owners(kind):
    """The controller stays, since the loader would otherwise make one up, but it selects no pod."""
    return swap(kind, "owner", kind.lower(), "nobody")


def _system_defaults(recording):
    profiles = [
        profile
        | {"pluginConfig": [each for each in profile.get("pluginConfig", []) if each["name"] != "PodTopologySpread"]}
        for profile in recording.config["profiles"]
    ]
    return recording._replace(config=recording.config | {"profiles": profiles})


def _least_allocated(strategy):
    def change(mapping):
        if mapping.get("type") == strategy:
            mapping["type"] = "LeastAllocated"
            mapping.pop("requestedToCapacityRatio", None)

    return edit("config", change)


def _inline(*sources):
    def change(spec):
        spec["volumes"] = [volume for volume in spec["volumes"] if volume.keys().isdisjoint(sources)]

    return edit("Pod", _only_with("volumes", change))


FEATURES = {
    "MostAllocated": _least_allocated("MostAllocated"),
    "RequestedToCapacityRatio": _least_allocated("RequestedToCapacityRatio"),
    "ignored resources": drop("config", "ignoredResources"),
    "ignored resource groups": drop("config", "ignoredResourceGroups"),
    "addedAffinity": drop("config", "addedAffinity"),
    "listed default constraints": drop("config", "defaultConstraints"),
    "defaultingType": _system_defaults,
    "plugin weights": drop("config", "score"),
    "hardPodAffinityWeight": drop("config", "hardPodAffinityWeight"),
    "ignorePreferredTermsOfExistingPods": drop("config", "ignorePreferredTermsOfExistingPods"),
    "overhead": drop("Pod", "overhead", "runtimeClassName"),
    "pod-level resources": edit("Pod", _only_with("containers", lambda spec: spec.pop("resources", None))),
    "init containers": drop("Pod", "initContainers", "initContainerStatuses"),
    "sidecars": edit("Pod", _only_with("image", lambda container: container.pop("restartPolicy", None))),
    "resize status": drop("Pod", "containerStatuses", "initContainerStatuses"),
    "infeasible resizes": swap("Pod", "reason", "Infeasible", "Deferred"),
    "huge pages": drop("Pod", HUGEPAGES),
    "quantities with exponents": swap("Pod", "memory", "129e6", "129"),
    "quantities in parts of a byte": swap("Pod", "memory", "1181116006400m", "1Gi"),
    "host IPs": drop("Pod", "hostIP"),
    "matchFields": edit("Pod", _only_with("matchFields", lambda term: term.update(matchFields=[]))),
    "terminating pods": drop("Pod", "deletionTimestamp", "deletionGracePeriodSeconds"),
    "finished pods": swap("Pod", "phase", "Succeeded", "Running"),
    "minDomains": drop("Pod", "minDomains"),
    "nodeTaintsPolicy": drop("Pod", "nodeTaintsPolicy"),
    "namespace selectors": drop("Pod", "namespaceSelector"),
    "spreading by ReplicaSet": _owners("ReplicaSet"),
    "spreading by StatefulSet": _owners("StatefulSet"),
    "spreading by ReplicationController": _owners("ReplicationController"),
    "spreading by Service": remove("Service"),
    "disruption budgets": remove("PodDisruptionBudget"),
    "static volumes": swap("PersistentVolume", "phase", "Available", "Failed"),
    "local volumes": drop("PersistentVolume", "nodeAffinity", where=lambda volume: "local" in volume["spec"]),
    "pre-bound volumes": drop("PersistentVolume", "claimRef", where=lambda v: v["status"]["phase"] == "Available"),
    "claim selectors": drop("PersistentVolumeClaim", "selector"),
    "zone labels on volumes": drop("PersistentVolume", ZONE, OLD_ZONE),
    "zones of in-tree volumes": drop("Node", *CSI_ZONES),
    "selected-node": drop("PersistentVolumeClaim", "volume.kubernetes.io/selected-node"),
    "ReadWriteOncePod": swap("PersistentVolumeClaim", "accessModes", ["ReadWriteOncePod"], ["ReadWriteOnce"]),
    "CSIStorageCapacity": remove("CSIStorageCapacity"),
    "maximumVolumeSize": drop("CSIStorageCapacity", "maximumVolumeSize"),
    "allowedTopologies": drop("StorageClass", "allowedTopologies"),
    "VolumeAttachments": remove("VolumeAttachment"),
    "generic ephemeral volumes": _inline("ephemeral"),
    "inline cloud disks": _inline("awsElasticBlockStore", "gcePersistentDisk"),
    "inline network disks": _inline("iscsi", "rbd"),
}
