"""Generates storage classes, drivers and volumes, and gives pods claims and disks."""

from tests.conformance.differential.dice import (
    HOSTNAME,
    NODE_LABELS,
    OLD_REGION,
    OLD_ZONE,
    REGION,
    ZONE,
    manifest,
    owned_by,
    terminating,
)

_STORAGE = "storage.k8s.io/v1"
_DISK, _POOL, _EBS, _PD = "disk.example.com", "pool.example.com", "ebs.csi.aws.com", "pd.csi.storage.gke.io"
_PROVISIONERS = {
    "local": "kubernetes.io/no-provisioner",
    "anywhere": _DISK,
    "zonal": _DISK,
    "pooled": _POOL,
    "in-tree": "kubernetes.io/aws-ebs",
    "immediate": _DISK,
}
_GRADES = {"grade": ["gold", "silver"]}


class Storage:
    def __init__(self, dice, nodes):
        self._dice = dice
        self._nodes = nodes
        self._count = 0
        # The claims of placed pods.
        self._in_use = []
        self.objects = [manifest(_STORAGE, "CSIDriver", _POOL, spec={"storageCapacity": dice.chance(0.9)})]
        self.objects += [self._class(name) for name in _PROVISIONERS]
        self.objects += [self._limits(node) for node in nodes]
        self.objects += dice.several(self._capacity, 5, 2)
        for _ in range(dice.randint(8, 16)):
            self._spare_volume()

    def equip(self, pod):
        dice, namespace, node = self._dice, pod["metadata"]["namespace"], pod["spec"].get("nodeName")
        volumes = pod["spec"]["volumes"] = []
        for index in range(dice.choice([1, 1, 2, 3])):
            name, roll = f"v{index}", dice.random()
            if roll < 0.2:
                source = self._inline_disk()
            elif roll < 0.32:
                source = self._ephemeral(pod, name)
            elif roll < 0.47 and (shareable := self._shareable(namespace, node)):
                source = {"persistentVolumeClaim": {"claimName": dice.choice(shareable)}}
            else:
                claim = self._claim(self._name("claim"), namespace, node)
                source = {"persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
                if node:
                    self._in_use.append(claim)
            volumes.append({"name": name, **source})

    def _shareable(self, namespace, node):
        """A probe may want a ReadWriteOncePod claim that is in use, but no second placed pod can have got it."""
        return [
            claim["metadata"]["name"]
            for claim in self._in_use
            if claim["metadata"]["namespace"] == namespace
            and not (node and "ReadWriteOncePod" in claim["spec"]["accessModes"])
        ]

    def _name(self, prefix):
        self._count += 1
        return f"{prefix}-{self._count}"

    def _class(self, name):
        def term():
            keys = self._dice.some([ZONE, "rack"], 2)
            return {"matchLabelExpressions": [{"key": k, "values": self._dice.some(NODE_LABELS[k], 2)} for k in keys]}

        first, second = term(), {"matchLabelExpressions": [{"key": "disk", "values": ["ssd"]}]}
        restricted = name == "zonal" or self._dice.chance(0.2)
        return manifest(
            _STORAGE,
            "StorageClass",
            name,
            provisioner=_PROVISIONERS[name],
            volumeBindingMode="Immediate" if name == "immediate" else "WaitForFirstConsumer",
            allowedTopologies=[first, second][: self._dice.randint(1, 2)] if restricted else [],
        )

    def _limits(self, node):
        dice = self._dice
        drivers = [
            {"name": driver, "nodeID": node, **dice.maybe(0.85, allocatable={"count": dice.randint(0, 4)})}
            for driver in (_DISK, _POOL, _EBS, _PD)
            if dice.chance(0.9)
        ]
        # As every kubelet writes it.
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs,kubernetes.io/gce-pd"}
        return manifest(_STORAGE, "CSINode", node, meta={"annotations": migrated}, spec={"drivers": drivers})

    def _capacity(self):
        dice = self._dice
        return manifest(
            _STORAGE,
            "CSIStorageCapacity",
            self._name("capacity"),
            "blue",
            storageClassName=dice.choice(["pooled"] * 5 + ["anywhere"]),
            **dice.maybe(0.9, nodeTopology=dice.selector({ZONE: NODE_LABELS[ZONE]}), capacity=self._size()),
            **dice.maybe(0.6, maximumVolumeSize=self._size()),
        )

    def _size(self):
        return self._dice.choice(["1Gi", "2G", "2Gi", "5Gi", "8Gi"])

    def _volume(self, storage_class, phase, source, meta=None, **spec):
        name = self._name("volume")
        # No two are of one size, since kube-scheduler picks among equals at random.
        size = self._dice.choice([1, 2, 5, 10]) * 2**30 + self._count
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": str(size)},
            "accessModes": ["ReadWriteOnce"],
            **source,
            **spec,
        }
        self.objects.append(manifest("v1", "PersistentVolume", name, meta=meta, spec=spec, status={"phase": phase}))
        return name

    def _csi(self):
        dice = self._dice
        # Two volumes may be one disk.
        handle = "twin" if dice.chance(0.1) else self._name("handle")
        return {"csi": {"driver": dice.choice([_DISK, _DISK, _POOL]), "volumeHandle": handle}}

    def _reachable(self):
        """A volume's source, and where it can be used."""
        dice = self._dice
        if dice.chance(0.4):
            term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": dice.some(self._nodes, 2)}]}
            return {"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
        terms = dice.several(lambda: dice.node_term(self._nodes), 2)
        return self._csi() | dice.maybe(0.6, nodeAffinity={"required": {"nodeSelectorTerms": terms}})

    def _spare_volume(self):
        dice, source = self._dice, self._reachable()
        self._volume(
            dice.choice(["local"] * 4 + ["zonal", "pooled"]),
            dice.choice(["Available"] * 7 + ["Failed"]),
            source,
            {"labels": dice.labels(_GRADES, 0.8), **(terminating() if dice.chance(0.08) else {})},
            **dice.maybe(0.3, accessModes=["ReadWriteOnce", "ReadWriteMany"]),
            **dice.maybe(0.12, volumeMode="Block"),
            **dice.maybe(0.2 * ("csi" in source), volumeAttributesClassName="fast"),
            **dice.maybe(0.08, claimRef={"namespace": "red", "name": "someone-else"}),
        )

    def _claim(self, name, namespace, node, meta=None):
        """`node` is where its pod is, if that is placed."""
        dice, meta = self._dice, meta or {}
        storage_class = dice.choice(["local", "local", "local", "anywhere", "zonal", "pooled", "pooled", "in-tree"])
        spec = _claim_spec(storage_class, self._size())
        claim = manifest("v1", "PersistentVolumeClaim", name, namespace, meta, spec=spec)
        if dice.chance(0.85 if node else 0.35):
            self._bind(claim, node)
        else:
            self._leave_unbound(claim)
        if dice.chance(0.015):
            claim["metadata"] |= terminating()
        if dice.chance(0.98):
            self.objects.append(claim)
        return claim

    def _bind(self, claim, node):
        dice, metadata, spec = self._dice, claim["metadata"], claim["spec"]
        spec["accessModes"] = [dice.choice(["ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"])]
        source = self._reachable() if dice.chance(0.4) else self._csi()
        zones = "__".join(dice.some(NODE_LABELS[ZONE], 2))
        labels = dice.maybe(0.15, **{ZONE: zones, OLD_ZONE: zones, REGION: dice.choice(["north", "south"])})
        if dice.chance(0.2):
            source, labels = (self._cloud_disk(), {}) if dice.chance(0.4) else (self._zonal_disk(), labels)
        reference = {"namespace": metadata["namespace"], "name": metadata["name"]}
        volume = self._volume(spec["storageClassName"], "Bound", source, {"labels": labels}, claimRef=reference)
        spec["volumeName"] = "gone" if dice.chance(0.04) else volume
        metadata["annotations"] = dice.maybe(0.98, **{"pv.kubernetes.io/bind-completed": "yes"})
        claim["status"] = {"phase": "Lost" if spec["volumeName"] == "gone" and dice.chance(0.4) else "Bound"}
        if "csi" in source and dice.chance(0.6):
            # Elsewhere, it is left over from an earlier pod.
            where = node if node and dice.chance(0.6) else dice.choice(self._nodes)
            attached = {"attacher": source["csi"]["driver"], "nodeName": where}
            attached["source"] = {"persistentVolumeName": volume}
            self.objects.append(manifest(_STORAGE, "VolumeAttachment", self._name("attachment"), spec=attached))

    def _leave_unbound(self, claim):
        dice, metadata, spec = self._dice, claim["metadata"], claim["spec"]
        if spec["storageClassName"] == "local":
            spec |= dice.maybe(0.3, selector=dice.selector(_GRADES))
            spec |= dice.maybe(0.1, volumeMode="Block", volumeAttributesClassName="fast", accessModes=["ReadWriteMany"])
        if dice.chance(0.04):
            spec["storageClassName"] = dice.choice(["immediate", "no-such-class", ""])
        elif dice.chance(0.12):
            metadata["annotations"] = {"volume.kubernetes.io/selected-node": dice.choice(self._nodes)}
        elif dice.chance(0.15):
            reference = {"namespace": metadata["namespace"], "name": metadata["name"]}
            self._volume(spec["storageClassName"], "Available", self._reachable(), claimRef=reference)

    def _ephemeral(self, pod, volume):
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        # A placed pod that does not own its claim makes kube-scheduler fail on every pod that has a volume.
        owner = owned_by("v1", "Pod", metadata["name"]) if node or self._dice.chance(0.9) else {}
        self._claim(f"{metadata['name']}-{volume}", metadata["namespace"], node, owner)
        return {"ephemeral": {"volumeClaimTemplate": {"spec": _claim_spec("anywhere", "1Gi")}}}

    def _cloud_disk(self):
        dice = self._dice
        number, read_only = dice.randint(1, 3), dice.chance(0.5)
        ebs = {"volumeID": dice.choice(["", "", "aws://a/"]) + f"vol-{number}", "readOnly": read_only}
        pd = {"pdName": f"pd-{number}", "readOnly": read_only}
        return dice.choice([{"awsElasticBlockStore": ebs}, {"gcePersistentDisk": pd}])

    def _zonal_disk(self):
        """As the in-tree provisioners made them."""
        dice, name = self._dice, self._name("vol")
        zone, region = dice.choice([(ZONE, REGION), (OLD_ZONE, OLD_REGION)])
        where = [{"key": zone, "operator": "In", "values": dice.some(NODE_LABELS[ZONE], 2)}]
        where += [{"key": region, "operator": "In", "values": ["north"]}] if dice.chance(0.5) else []
        source = dice.choice([{"awsElasticBlockStore": {"volumeID": name}}, {"gcePersistentDisk": {"pdName": name}}])
        return source | dice.maybe(0.6, nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": where}]}})

    def _inline_disk(self):
        dice = self._dice
        read_only = dice.maybe(0.5, readOnly=True)
        iscsi = {"targetPortal": "portal.test:3260", "iqn": "iqn.2001-04.com.example:one", "lun": dice.randint(0, 1)}
        rbd = {"monitors": dice.some(["m1.test", "m2.test", "m3.test"], 2), "image": "one", **dice.maybe(0.2, pool="p")}
        others = [{"iscsi": iscsi | read_only}, {"rbd": rbd | read_only}] * 2 + [{"csi": {"driver": _DISK}}]
        return self._cloud_disk() if dice.chance(0.35) else dice.choice(others)


def _claim_spec(storage_class, size):
    resources = {"requests": {"storage": size}}
    return {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": resources}
