"""The fault simulation on a cluster whose GPUs are devices. Odd seeds add shares, named claims and a rival."""

from random import Random

import msgspec
from msgspec.structs import replace

from moorage.model.device_mappings import DeviceClassMapping
from moorage.model.devices import ResourceClaim, ResourceSlice
from moorage.model.pods import Pod
from moorage.simulator.cluster import resource_claims
from tests.claims import objects as claims
from tests.faults.checks.devices import WHOLE, ChecksWithDevices
from tests.faults.checks.plain import GROUP
from tests.faults.simulation import Simulation
from tests.faults.troubles import DYING_NODES, FAILED_INDEXES, HANGING_PODS, LONG_GRACE, template_of, work_in
from tests.oracle.model import GPU
from tests.rig.device_checks import results_of
from tests.simulator.support import pod

_TYPE = f"device.attributes['{claims.DRIVER}'].type"
_FREE = "free.example.com/device"
_NAMED = ("first", "second")


class SimulationWithDevices(Simulation):
    def __init__(self, seed, trace=None, rates=None):
        self._dice = dice = Random(f"devices {seed}")
        self._only_whole, self._gpus = seed % 2 == 0, {}
        troubles = [each for each in (DYING_NODES, LONG_GRACE, HANGING_PODS, FAILED_INDEXES) if dice.random() < 0.3]
        super().__init__(seed, trace, rates, troubles)
        self.cluster.controllers.claim_lag = dice.choice([0, 0.5, 3])
        for kind in (ResourceSlice, ResourceClaim):
            self.cluster.store.listen(kind, self._changed)

    def _finish_scene(self, objects):
        dice, added = self._dice, []
        for node in (each for each in objects if isinstance(each, dict) and each["kind"] == "Node"):
            name = node["metadata"]["name"]
            node["status"]["allocatable"].pop(GPU, None)
            self._gpus[name] = dice.choice([1, 2, 2, 4])
            whole = [claims.gpu(index, type="whole") for index in range(self._gpus[name])]
            added.append(claims.slice_of(name, [*whole, claims.gpu(9, shared=True, type="shared")]))
        of_groups = {}
        for item in work_in(objects):
            spec, own = template_of(item)["spec"], item["metadata"].get("labels", {}).get(GROUP) or id(item)
            gpus, sort = of_groups.setdefault(own, (dice.choice([0, 1, 1, 1, 2]), dice.random()))
            spec["containers"][0]["resources"]["limits"] = {GPU: gpus} if gpus and sort < 0.2 else {}
            if sort > 0.6 and not self._only_whole:
                spec |= claims.making("share") if sort > 0.8 else claims.using(_NAMED[gpus % 2])
            elif gpus and sort >= 0.2:
                spec |= claims.making(f"{WHOLE}{gpus}")
        share = claims.asking(claims.wanting(of="share", memory="15Gi"))
        objects += [
            *added,
            claims.device_class("gpu", f"{_TYPE} == 'whole'", extendedResourceName=GPU),
            claims.device_class("share", f"{_TYPE} == 'shared'"),
            *(claims.template(f"{WHOLE}{count}", claims.asking(claims.wanting(count))) for count in (1, 2)),
            claims.template("share", share),
            *(claims.claim(name, share) for name in _NAMED),
        ]
        mappings = DeviceClassMapping(GPU, ("gpu",)), DeviceClassMapping(_FREE, ("share",))
        queueing = replace(self.settings.queueing, device_class_mappings=mappings, exclude_resource_prefixes=(_FREE,))
        self.settings = replace(self.settings, queueing=queueing)

    def _new_checks(self, *arguments):
        return ChecksWithDevices(*arguments, gpus=self._gpus, only_whole=self._only_whole)

    def _actors(self):
        (usual, *how), *others = super()._actors()
        # It may give a node GPUs of a device plugin's, which the checks would take for these.
        del usual["node resized"]
        store, agenda = self.cluster.store, self.cluster.agenda
        own = {
            "slice gone for a while": (lambda: store.all(ResourceSlice), self._remove),
            "claim deleted": (lambda: store.all(ResourceClaim), lambda it: resource_claims.delete(it, store, agenda)),
            "device taken by another scheduler": (lambda: store.all(ResourceSlice), self._intrude),
        }
        return [(usual, *how), *others, (own, self._dice, 0 if self._only_whole else 0.25)]

    def _remove(self, item):
        self.cluster.store.remove(item)
        again = replace(item, metadata=replace(item.metadata, uid=""))
        self.cluster.agenda.after(self._dice.uniform(0, 10), self.cluster.store.create, again)

    def _intrude(self, item):
        """It takes a GPU that no claim has yet, whatever Moorage has decided."""
        store, node = self.cluster.store, item.metadata.name
        taken = [each for claim in msgspec.to_builtins(store.all(ResourceClaim)) for each in results_of(claim)]
        if any((each["pool"], each["device"]) == (node, "gpu-0") for each in taken):
            return False
        name = f"rival-{self._dice.getrandbits(32)}"
        status = {"allocation": claims.allocation(node, 0), "reservedFor": [claims.consumer(name, name)]}
        meta = {"finalizers": [claims.FINALIZER]}
        store.create(msgspec.convert(claims.claim(name, namespace="default", meta=meta, status=status), ResourceClaim))
        rival = pod(name, on=node, namespace="default", meta={"uid": name}, spec=claims.using(name))
        return store.create(msgspec.convert(rival, Pod))
