"""Generates a case in which devices decide: pools, classes, allocated claims, and probes with claims of their own.

It keeps clear of kube-scheduler 1.34's faults. A device that can be shared is alone in its slice and is asked for one
at a time, `All` is never an alternative, and no constraint is on distinct attributes. No partition has a constraint or
a taint, either of which leaks its counters. Where a node's device plugin offers an extended resource, no pod asks for
both that and a claim, which kube-scheduler would refuse there. All pods have one priority, since only Moorage would
preempt for a device.
"""

from tests.conformance.differential.dice import GPU, HOSTNAME, ZONE, Dice, manifest
from tests.conformance.differential.generator import Case
from tests.placement.support import scheduler_config

API, DRIVER, NAMESPACE, PROBES = "resource.k8s.io/v1", "gpu.example.com", "red", 50
_OWN = f"device.attributes['{DRIVER}']"
_SELECTORS = [
    f"{_OWN}.model == 'large'",
    f"{_OWN}.model in ['small', 'large'] && {_OWN}.numa == 0",
    f"{_OWN}.model.startsWith('s') || {_OWN}.numa > 0",
    f"{_OWN}.firmware.isGreaterThan(semver('1.5.0'))",
    f"device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0",
    f"cel.bind(own, {_OWN}, has(own.fast) && own.fast)",
    f"{_OWN}.?fast.orValue(false) == false",
]
_TAINT = {"key": "example.com/hot", "value": "yes", "effect": "NoSchedule"}
_TYPES = ("gpu", "partition", "share", "link")


def generate(seed):
    dice, has_plugins = Dice(seed), seed % 2
    zones = {f"node-{index}": dice.choice("ab") for index in range(dice.randint(4, 7))}
    slices = [each for name in zones for each in _slices(dice, name)]
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]}
    slices.append(_slice("links", [_device(dice, f"link-{i}", "link") for i in range(2)], nodeSelector=in_zone))
    running = list(_running(dice, slices))
    shared = [each["metadata"]["name"] for each in running if each["kind"] == "ResourceClaim"]
    probes = [each for index in range(PROBES) for each in _probe(dice, f"probe-{index}", shared, has_plugins)]
    nodes = [_node(dice, name, zone, has_plugins) for name, zone in zones.items()]
    config = scheduler_config(schedulerName="plain")
    return Case(config, [*nodes, *map(_class, _TYPES), *slices, *running, *probes])


def _node(dice, name, zone, has_plugins):
    allocatable = {"cpu": "16", "memory": "64Gi", "pods": "110", **dice.maybe(0.4 * has_plugins, **{GPU: "2"})}
    labels = {HOSTNAME: name, ZONE: zone}
    return manifest("v1", "Node", name, meta={"labels": labels}, status={"allocatable": allocatable})


def _class(type):
    spec = {"selectors": [{"cel": {"expression": f"{_OWN}.type == '{type}'"}}]}
    return manifest(API, "DeviceClass", type, spec=spec | ({"extendedResourceName": GPU} if type == "gpu" else {}))


def _device(dice, name, type, **fields):
    attributes = {
        "type": {"string": type},
        "model": {"string": dice.choice(["small", "large"])},
        "numa": {"int": dice.randrange(2)},
        "firmware": {"version": dice.choice(["1.2.0", "1.10.0"])},
        **dice.maybe(0.4, fast={"bool": True}),
    }
    capacity = {"memory": {"value": dice.choice(["16Gi", "40Gi", "80G"])}}
    return {
        "name": name,
        "attributes": attributes,
        "capacity": capacity,
        **dice.maybe(0.15 * (type != "partition"), taints=[_TAINT]),
        **fields,
    }


def _slice(name, devices, generation=2, pool=None, **spec):
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": 1}
    return manifest(API, "ResourceSlice", name, spec={"driver": DRIVER, "pool": pool, "devices": devices, **spec})


def _slices(dice, node):
    yield _slice(node, [_device(dice, f"gpu-{index}", "gpu") for index in range(dice.randint(0, 4))], nodeName=node)
    if dice.chance(0.3):
        yield _slice(f"{node}-outdated", [_device(dice, "gpu-9", "gpu")], generation=1, pool=node, nodeName=node)
    if dice.chance(0.6):

        def drawing(units):
            return [{"counterSet": "card", "counters": {"units": {"value": str(units)}}}]

        parts = [
            _device(dice, f"part-{i}", "partition", consumesCounters=drawing(n)) for i, n in enumerate([2, 1, 2, 4])
        ]
        counters = [{"name": "card", "counters": {"units": {"value": "4"}}}]
        yield _slice(f"{node}-parts", parts, nodeName=node, sharedCounters=counters)
    if dice.chance(0.7):
        steps = {"default": "8Gi", "validRange": {"min": "4Gi", "max": "32Gi", "step": "4Gi"}}
        policy = dice.choice([steps, {"default": "10Gi", "validValues": ["10Gi", "20Gi"]}, None])
        capacity = {"memory": {"value": "40Gi", **({"requestPolicy": policy} if policy else {})}}
        share = _device(dice, "share-0", "share", allowMultipleAllocations=True, capacity=capacity)
        yield _slice(f"{node}-shares", [share], nodeName=node)


def _pod(name, claims, **spec):
    entries = [{"name": f"claim-{index}", "resourceClaimName": each} for index, each in enumerate(claims)]
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}}
    return manifest("v1", "Pod", name, NAMESPACE, spec={"containers": [container], "resourceClaims": entries, **spec})


def _running(dice, slices):
    """A claim is always reserved, or kube-scheduler would try to deallocate it, which the oracle does not allow."""
    for spec in (each["spec"] for each in slices):
        if not (spec["devices"] and spec["pool"]["generation"] == 2 and "nodeName" in spec and dice.chance(0.6)):
            continue
        device, name = dice.choice(spec["devices"]), f"using-{spec['pool']['name']}"
        result = {"request": "r0", "driver": DRIVER, "pool": spec["pool"]["name"], "device": device["name"]}
        if device.get("allowMultipleAllocations"):
            result |= {"shareID": "6f1c9a52-0000-4000-8000-000000000000", "consumedCapacity": {"memory": "20Gi"}}
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [spec["nodeName"]]}]}
        status = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}},
            "reservedFor": [{"apiGroup": "example.com", "resource": "holders", "name": name, "uid": name}],
        }
        requests = [{"name": "r0", "exactly": {"deviceClassName": device["attributes"]["type"]["string"]}}]
        yield manifest(API, "ResourceClaim", name, NAMESPACE, spec={"devices": {"requests": requests}}, status=status)


def _probe(dice, name, shared, has_plugins):
    claims = [_claim(dice, f"{name}-{index}") for index in range(dice.choice([0, 1, 1, 1, 1, 2]))]
    names = [each["metadata"]["name"] for each in claims] + (dice.some(shared, 1) if dice.chance(0.15) else [])
    pod = _pod(name, names, schedulerName="plain")
    if not names or dice.chance(0.15 * (not has_plugins)):
        pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(dice.randint(1, 3))}
    return [*claims, pod]


def _claim(dice, name):
    if dice.chance(0.25):
        wanted = [_wanted(dice, "gpu") for _ in range(dice.randint(1, 2))]
        requests = [{"name": f"r{index}", "exactly": each} for index, each in enumerate(wanted)]
        devices = {
            "requests": requests,
            "constraints": [{"matchAttribute": f"{DRIVER}/{dice.choice(['numa', 'fast'])}"}],
        }
    else:
        devices = {"requests": [_request(dice, f"r{index}") for index in range(dice.choice([1, 1, 2]))]}
    return manifest(API, "ResourceClaim", name, NAMESPACE, spec={"devices": devices})


def _request(dice, name):
    def any_wanted():
        return _wanted(dice, dice.choice(["gpu", *_TYPES]))

    if dice.chance(0.25):
        return {"name": name, "firstAvailable": [{"name": f"a{index}", **any_wanted()} for index in range(2)]}
    if dice.chance(0.15):
        return {"name": name, "exactly": _wanted(dice, "gpu") | {"allocationMode": "All", "count": None}}
    return {"name": name, "exactly": _wanted(dice, "missing") if dice.chance(0.04) else any_wanted()}


def _wanted(dice, type):
    wanted = {"deviceClassName": type, "count": 1 if type == "share" else dice.choice([1, 1, 2])}
    wanted |= dice.maybe(0.4, selectors=[{"cel": {"expression": dice.choice(_SELECTORS)}}])
    wanted |= dice.maybe(0.4, tolerations=[{"key": _TAINT["key"], "operator": "Exists"}])
    if type == "share":
        wanted |= dice.maybe(0.8, capacity={"requests": {"memory": dice.choice(["3Gi", "11Gi", "21Gi", "33Gi"])}})
    return wanted
