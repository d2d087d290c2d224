"""Small tight cases, and an allocator that tries everything. It shares no code with Moorage's."""

from itertools import combinations, product
from random import Random
from typing import NamedTuple

from tests.simulator.support import manifest, node, pod

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
CPU, MEMORY, SLOTS = 4, 8, 4


class Device(NamedTuple):
    pool: str
    name: str
    nodes: tuple
    model: str
    root: int
    shared: bool = False
    tainted: bool = False
    # For a partition: its GPU, and the memory slots that it takes of that.
    parent: str = ""
    slots: tuple = ()


class Option(NamedTuple):
    # 0 is All.
    count: int = 1
    model: str = ""
    memory: int = 0
    tolerates: bool = False


class Claim(NamedTuple):
    requests: tuple
    # "matchAttribute", "distinctAttribute" or "", and the positions of the requests that it covers.
    constraint: str = ""
    covers: tuple = ()


class Holder(NamedTuple):
    name: str
    node: str
    priority: int
    cpu: int
    takes: tuple


class Case(NamedTuple):
    nodes: tuple
    devices: list
    holders: list
    # For each pending pod, its CPU and its claims. All of them also use the claim `common`, if there is one.
    pods: list
    common: Claim | None = None
    one_rack: bool = False


def rack(name):
    return int(name[1:]) // 2


def is_free(device, amount, taken):
    if device.shared:
        return amount + sum(each for other, each in taken if other == device) <= MEMORY
    same_gpu = (
        other for other, _ in taken if device.parent and (other.pool, other.parent) == (device.pool, device.parent)
    )
    return all(other != device for other, _ in taken) and all(set(e.slots).isdisjoint(device.slots) for e in same_gpu)


def ways(claim, reach, taken, chosen=()):
    """Every allocation in Kubernetes' order, as (request, alternative, device, amount)."""
    position = chosen[-1][0] + 1 if chosen else 0
    if position == len(claim.requests):
        roots = [device.root for request, _, device, _ in chosen if request in claim.covers or not claim.covers]
        most = {"matchAttribute": min(len(roots), 1), "distinctAttribute": len(roots), "": len(set(roots))}
        if len(set(roots)) == most[claim.constraint]:
            yield chosen
        return
    for index, option in enumerate(claim.requests[position]):
        suiting = [each for each in reach if option.model in ("", each.model)]
        for devices in combinations(suiting, option.count or max(len(suiting), 1)):
            now, amount = list(taken), option.memory or MEMORY
            for device in devices:
                if not is_free(device, amount, now) or (device.tainted and not option.tolerates):
                    break
                now.append((device, amount))
            else:
                yield from ways(claim, reach, now, (*chosen, *((position, index, each, amount) for each in devices)))


def first_allocation(case, claims, taken, failed):
    """`claims` are pairs of a claim and the nodes that must reach its devices. No dead end is entered twice."""
    if not claims:
        return []
    (claim, nodes), *others = claims
    if (state := (len(claims), *sorted(taken))) in failed:
        return None
    failed.add(state)
    for way in ways(claim, [each for each in case.devices if set(nodes) <= set(each.nodes)], taken):
        if (rest := first_allocation(case, others, [*taken, *(each[2:] for each in way)], failed)) is not None:
            return [way, *rest]
    return None


def allocation_on(case, nodes, gone=()):
    """For the pending pods on these nodes, once some holders have gone."""
    staying = [each for each in case.holders if each.name not in gone]
    for name in set(nodes):
        new = sum(cpu for (cpu, _), at in zip(case.pods, nodes, strict=True) if at == name)
        if new + sum(each.cpu for each in staying if each.node == name) > CPU:
            return None
    if case.one_rack and len(set(map(rack, nodes))) > 1:
        return None
    claims = [(claim, [at]) for (_, own), at in zip(case.pods, nodes, strict=True) for claim in own]
    # Fast path. What cannot be had on one node alone cannot be had at all.
    taken = [take for each in staying for take in each.takes]
    parts = ([each for each in claims if each[1] == [name]] for name in set(nodes))
    if nodes[1:] and any(first_allocation(case, part, taken, set()) is None for part in parts):
        return None
    claims += [(case.common, nodes)] if case.common else []
    return first_allocation(case, claims, taken, set())


def fits(case, gone=()):
    return any(allocation_on(case, nodes, gone) is not None for nodes in product(case.nodes, repeat=len(case.pods)))


def generate(seed, *, gang):
    random = Random(seed)
    nodes = tuple(f"n{index}" for index in range(random.randint(2, 4 if gang else 3)))
    kinds = random.choice([["whole"], ["shared"], ["cut"], ["whole", "shared"], ["whole", "shared", "cut"]])
    alike = random.random() < 0.4
    roaming = random.random() < 0.25
    devices = []
    if roaming:
        reach = random.choice([nodes, nodes[:2]])
        devices += [Device("fabric", f"d{i}", reach, random.choice("ab"), i % 2) for i in range(random.randint(1, 2))]
    for name in nodes:
        devices += _node_devices(Random(seed) if alike else random, name, kinds)
    holders, taken = [], []
    for index in range(random.randint(1, 7)):
        at, takes = random.choice(nodes), []
        for device in random.sample(own := [e for e in devices if at in e.nodes], min(len(own), random.randint(1, 2))):
            amount = random.choice([2, 3, 5]) if device.shared else MEMORY
            if is_free(device, amount, taken + takes):
                takes.append((device, amount))
        if takes and sum(each.node == at for each in holders) < 3:
            holders.append(
                Holder(f"h{index}", at, random.choice([0, 1, 1, 20]), random.choice([0, 0, 1]), tuple(takes))
            )
            taken += takes
    sizes = [(random.choice([1, 1, 2]), [_claim(random, small=gang) for _ in range(n)]) for n in (1, 1 if gang else 2)]
    pods = [random.choice(sizes) for _ in range(random.randint(2, 4) if gang else 1)]
    common = Claim(((Option(1, random.choice(["", "a"]), 2),),)) if gang and random.random() < 0.12 else None
    return Case(nodes, devices, holders, pods, common, one_rack=gang and random.random() < 0.3)


def _node_devices(random, name, kinds):
    devices = []
    for index in range(random.randint(1, 3)):
        kind, tainted = random.choice(kinds), random.random() < 0.08
        gpu = Device(name, f"d{index}", (name,), random.choice("aab"), random.randint(0, 1), kind == "shared", tainted)
        cuts = {"a": (0, 1, 2, 3), "b": (0, 1), "b ": (1, 2), "b  ": (2, 3)} if kind == "cut" and index < 2 else {}
        parts = [
            gpu._replace(name=f"{gpu.name}-{part}", model=model.strip(), parent=gpu.name, slots=slots)
            for part, (model, slots) in enumerate(cuts.items())
        ]
        devices += parts or [gpu]
    return devices


def _claim(random, *, small):
    def option():
        count = random.choice([1, 1, 1, 1, 1, 2, 2] + ([] if small else [3]) + [0] * (random.random() < 0.4))
        return Option(count, random.choice(["", "", "a", "b"]), random.choice([0, 2, 3, 5]), random.random() < 0.3)

    count = random.choice([1, 1, 1, 2] if small else [1, 2, 2])
    requests = tuple(tuple(option() for _ in range(random.choice([1, 1, 1, 2]))) for _ in range(count))
    constraint = random.choice(["", "", "", "matchAttribute", "distinctAttribute"])
    return Claim(requests, constraint, random.choice([(), (), (0,)]))


def cluster_objects(case):
    objects = [manifest("v1", "Namespace", "default"), manifest(API, "DeviceClass", "gpu")]
    objects += (node(name, CPU, labels={"rack": str(rack(name))}) for name in case.nodes)
    for pool in dict.fromkeys(each.pool for each in case.devices):
        objects.append(_slice(pool, [each for each in case.devices if each.pool == pool]))
    for holder in case.holders:
        results = [
            {"request": "r0", "driver": DRIVER, "pool": device.pool, "device": device.name}
            | ({"shareID": holder.name, "consumedCapacity": {"memory": amount}} if device.shared else {})
            for device, amount in holder.takes
        ]
        consumer = {"resource": "pods", "name": holder.name, "uid": holder.name}
        status = {"allocation": {"devices": {"results": results}}, "reservedFor": [consumer]}
        meta = {"finalizers": ["resource.kubernetes.io/delete-protection"]}
        spec = claim_spec(Claim(((Option(len(results)),),)))
        objects.append(manifest(API, "ResourceClaim", f"of-{holder.name}", spec=spec, status=status, meta=meta))
        using = {"resourceClaims": [{"name": "c", "resourceClaimName": f"of-{holder.name}"}]}
        objects.append(pod(holder.name, holder.cpu, on=holder.node, priority=holder.priority, spec=using))
    claims = dict.fromkeys(claim for _, own in case.pods for claim in own)
    objects += (
        manifest(API, "ResourceClaimTemplate", f"t{i}", spec={"spec": claim_spec(c)}) for i, c in enumerate(claims)
    )
    return objects + ([manifest(API, "ResourceClaim", "common", spec=claim_spec(case.common))] if case.common else [])


def pod_fields(case, position):
    claims = list(dict.fromkeys(claim for _, own in case.pods for claim in own))
    own = enumerate(case.pods[position][1])
    uses = [{"name": f"c{index}", "resourceClaimTemplateName": f"t{claims.index(each)}"} for index, each in own]
    return {"resourceClaims": uses + [{"name": "common", "resourceClaimName": "common"}] * bool(case.common)}


def claim_spec(claim):
    def fields(option):
        size = {"count": option.count} if option.count else {"allocationMode": "All"}
        expression = f"device.attributes['{DRIVER}'].model == '{option.model}'"
        return {
            "deviceClassName": "gpu",
            "selectors": [{"cel": {"expression": expression}}] * bool(option.model),
            "tolerations": [{"operator": "Exists"}] * option.tolerates,
            "capacity": {"requests": {"memory": option.memory} if option.memory else {}},
        } | size

    requests = [
        {"name": f"r{position}", "firstAvailable": [{"name": f"s{i}"} | fields(each) for i, each in enumerate(options)]}
        if options[1:]
        else {"name": f"r{position}", "exactly": fields(options[0])}
        for position, options in enumerate(claim.requests)
    ]
    constraint = {claim.constraint: f"{DRIVER}/root", "requests": [f"r{each}" for each in claim.covers]}
    return {"devices": {"requests": requests, "constraints": [constraint] * bool(claim.constraint)}}


def _slice(pool, devices):
    def counters(slots):
        return {f"slot-{each}": {"value": 1} for each in slots}

    listed = [
        {
            "name": each.name,
            "attributes": {"model": {"string": each.model}, "root": {"int": each.root}},
            "capacity": {"memory": {"value": MEMORY}},
            "allowMultipleAllocations": each.shared,
            "taints": [{"key": "hot", "effect": "NoSchedule"}] * each.tainted,
            "consumesCounters": [{"counterSet": each.parent, "counters": counters(each.slots)}] * bool(each.parent),
        }
        for each in devices
    ]
    parents = dict.fromkeys(each.parent for each in devices if each.parent)
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": list(devices[0].nodes)}]}
    spec = {
        "driver": DRIVER,
        "pool": {"name": pool, "resourceSliceCount": 1},
        "devices": listed,
        "sharedCounters": [{"name": each, "counters": counters(range(SLOTS))} for each in parents],
    }
    reach = {"nodeSelector": {"nodeSelectorTerms": [term]}} if pool == "fabric" else {"nodeName": pool}
    return manifest(API, "ResourceSlice", pool, spec=spec | reach)
