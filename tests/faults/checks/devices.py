"""Who has which device, as each write lands. The other checks run too, and take a whole GPU for a plain resource."""

import json

from tests.faults.checks import Checks, charges, commits, rest
from tests.faults.checks.view import is_reservation
from tests.faults.checks.violation import require
from tests.oracle.model import GPU
from tests.rig.device_checks import DeviceChecks, results_of

FINALIZER = "resource.kubernetes.io/delete-protection"
# A template of this name and a number asks for so many whole GPUs.
WHOLE = "gpus-"


def _whole_gpus(entries, field):
    names = (each.get(field, "") for each in entries)
    return sum(int(name.removeprefix(WHOLE)) for name in names if name.startswith(WHOLE))


def _counted(value):
    """A fact in which each shape requests the whole GPUs that it claims."""
    if isinstance(value, list):
        return list(map(_counted, value))
    if not isinstance(value, dict):
        return value
    if "digest" in value and (gpus := _whole_gpus(value.get("resourceClaims", ()), "template")):
        return value | {"requests": value["requests"] | {GPU: gpus}}
    return {key: _counted(each) for key, each in value.items()}


def _whole(choices, node):
    """A slot leaves out the name of its node's pool."""
    devices = (each for choice in choices for each in choice.get("devices", ()))
    return [(each["pool"] or node, each["device"]) for each in devices if "consumed" not in each]


def _holder(view, uid):
    """The pod's workload, or the pod itself if it is in no queue."""
    return (uid in view.pods and view.workload_of(view.pods[uid])) or uid


def _holdings(view):
    """Each whole device with its holder. Those who wait for victims have none yet."""
    for uid, placement in view.placements.items():
        if "waitsFor" not in placement:
            yield from ((device, _holder(view, uid)) for device in _whole(placement.get("devices", ()), ""))
    for claim in view.facts["resource-claim"].values():
        for consumer in claim.get("reservedFor", ()):
            if (pod := view.pods.get(consumer["uid"])) and view.node_of(pod):
                yield from ((device, _holder(view, pod["id"])) for device in _whole([claim], ""))
    for id, admission in view.admissions.items():
        for slots in () if "evicted" in admission or is_reservation(admission) else admission.get("slots", ()):
            for node, positions in slots.get("devices", {}).items():
                yield from ((device, id) for each in positions for device in _whole(slots["deviceSets"][each], node))


def _check_chosen(commit):
    """A pending workload is given no device that another's claim, placement or slot has."""
    after = commit.after
    started = {*commits.new_admissions(commit), *commits.new_placements(commit)} & commit.before.pending.keys()
    holdings = set(_holdings(after))
    # A pod whose own claim is allocated already has no choice. The binder gives way for it before it binds.
    claims = (each for each in after.facts["resource-claim"].values() if each.get("owner") in after.pods)
    pinned = {(device, _holder(after, each["owner"])) for each in claims for device in _whole([each], "")}
    for device, holder in holdings - pinned:
        others = [other for same, other in holdings if same == device and other != holder]
        require(not (holder in started and others), "devices", f"{holder} is given {device}, which {others} have")


class ChecksWithDevices(Checks):
    def __init__(self, *arguments, gpus, only_whole):
        """`gpus` is by node. Unless pods claim `only_whole` GPUs, the oracle cannot say who could start."""
        super().__init__(*arguments)
        self._gpus, self._only_whole = gpus, only_whole
        # The log as it is written.
        self._written = []
        # The uids of the pods that Moorage has bound, and of the claims that it has allocated on the present log.
        self._bound, self._allocated = set(), set()
        self._slices = {}

    def committed(self, writer, first, encoded, read):
        self._act(f"{writer} commits, having read to {read}")
        records = []
        for offset, (key, value) in enumerate(encoded, first):
            self.note(f"    {offset} {key.decode()} {value and value.decode()}")
            (tag, id), fact = key.decode().split("/", 1), value and json.loads(value)
            self._written.append((offset, tag, id, fact))
            if fact and tag == "node":
                fact = fact | {"allocatable": fact["allocatable"] | {GPU: self._gpus[id]}}
            records.append((offset, tag, id, _counted(fact)))
        self._note_preemptors(records)
        # Order and victims are not judged: a device is still taken for a while after its pod has gone.
        if commit := self.log.append(writer, records, read):
            _check_chosen(commit)
            # A count would be too strict: a preemptor has its victim's device, and a claim may be seen freed first.
            for name, node in commit.after.nodes.items():
                commit.after.nodes[name] = node | {"allocatable": node["allocatable"] | {GPU: 99}}
            self._tally.update(commits.check(commit))
            self._tally.update(charges.check(commit))
            if any("waitsFor" in each and "devices" in each for each in commit.after.placements.values()):
                self._tally["placement that waits for a victim's devices"] += 1

    def lost(self, offset):
        super().lost(offset)
        self._written = [each for each in self._written if each[0] < offset]

    def facts(self):
        tables = {}
        for _, tag, id, fact in self._written:
            tables.setdefault(tag, {})[id] = fact
        return {tag: {id: fact for id, fact in table.items() if fact} for tag, table in tables.items()}

    def changed(self, kind, item, *, gone):
        metadata, writer = item["metadata"], self._api.writer
        old = self._api.objects[kind].get(metadata["uid"], {})
        if kind == "Node":
            allocatable = item["status"]["allocatable"] | {GPU: self._gpus[metadata["name"]]}
            item["status"] = item["status"] | {"allocatable": allocatable}
        elif kind == "Pod" and (
            gpus := _whole_gpus(item["spec"].get("resourceClaims", ()), "resourceClaimTemplateName")
        ):
            item["spec"]["containers"][0]["resources"]["requests"] |= {GPU: gpus}
        elif kind == "ResourceSlice":
            self._slices[metadata["name"]] = item
        super().changed(kind, item, gone=gone)
        if writer and kind == "ResourceClaim":
            self._claim_written(old, item, writer)
        elif writer and kind == "Pod" and "nodeName" in item["spec"].keys() - old["spec"].keys():
            self._bound.add(metadata["uid"])
            self._check_running(self._devices())

    def at_rest(self, quiet_since, now):
        devices, view = self._devices(), self.log.view()
        self._check_running(devices)
        require(not (found := devices.given_twice(devices.claims.values())), "devices", f"at rest, {found}")
        require(not (found := devices.leaked()), "leaks", f"{found}")
        if self._only_whole:
            super().at_rest(quiet_since, now)
            return
        require(self._last_act < quiet_since, "quiet", f"it was still busy at {self._last_act:.0f} s")
        require(not view.placements, "finished", f"{[*view.placements]} are placed, and not bound")
        rest.check_real_pods(view, self._api, now)

    def _devices(self):
        objects = self._api.objects
        return DeviceChecks(self._slices.values(), objects["ResourceClaim"].values(), objects["Pod"].values())

    def _check_running(self, devices):
        """No pod that Moorage has bound lacks a device, or has one that another running pod has."""
        ours = [pod for uid, pod in devices.running.items() if uid in self._bound]
        require(not (found := devices.unserved(ours)), "served", f"{found}")
        claims = (claim for pod in devices.running.values() for claim in devices.claims_of(pod) if claim)
        in_use = {claim["metadata"]["uid"]: claim for claim in claims}
        require(not (found := devices.given_twice(in_use.values())), "devices", f"among running pods, {found}")

    def _claim_written(self, old, new, writer):
        uid, devices = new["metadata"]["uid"], self._devices()
        self._check_running(devices)
        if results_of(old) and not results_of(new):
            self._tally["claim deallocated by the binder"] += 1
        elif results_of(new) and not results_of(old):
            self._tally["claim allocated" if writer == "binder" else "claim allocated by a lost decision"] += 1
            require(FINALIZER in new["metadata"].get("finalizers", ()), "leaks", f"{uid} is allocated unprotected")
            # The binder cannot know at once of a late write, or of another scheduler's.
            self._allocated = self._allocated | {uid} if writer == "binder" else self._allocated - {uid}
            ours = (each for each in devices.claims.values() if each["metadata"]["uid"] in self._allocated)
            require(not (found := devices.given_twice(ours)), "devices", f"{found}")
        elif len(new.get("status", {}).get("reservedFor", ())) > len(old.get("status", {}).get("reservedFor", ())):
            self._tally["shared claim reserved"] += 1
