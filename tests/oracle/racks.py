"""Small, tight trees with a gang to place, and a search that tries every node for every pod and every set of victims.

It shares no code with the solver. `python -m tests.oracle.racks FIRST LAST` tries a range of seeds.
"""

import sys
from collections import Counter
from itertools import chain, combinations, combinations_with_replacement, groupby
from random import Random
from typing import NamedTuple

from moorage.events.admissions import Admission
from tests.simulator.support import pod
from tests.topology.support import (
    BLOCK,
    HOST,
    LEVELS,
    OURS,
    RACK,
    Bench,
    asking,
    host,
    racked_queues,
    with_gpu_requests,
)

ZONE, PRIORITY, RAN_OUT = "zone", 2, "ran out"


class Host(NamedTuple):
    name: str
    gpus: int
    cpu: int
    zone: str

    def domain(self, level):
        return self.zone if level == ZONE else self.name[: LEVELS.index(level) + 1]


class Running(NamedTuple):
    name: str
    priority: int
    nodes: tuple
    gpus: int


class Pods(NamedTuple):
    count: int
    gpus: int
    cpu: int
    required: str = ""
    preferred: str = ""
    slices: tuple = ()
    group: str = ""
    # One of: apart, together, spread, zone.
    rule: str = ""


class Case(NamedTuple):
    hosts: list
    running: list
    pod_sets: list


def generate(seed):
    dice = Random(seed)
    places = [f"{block}{rack}{name}" for block in "ab" for rack in "123" for name in "xyz"]
    dense = sorted(dice.sample(places, 9), key=lambda name: (name[1], dice.random()))[: dice.randint(4, 7)]
    hosts = [Host(name, dice.choice((2, 3, 4, 4)), dice.choice((4, 8)), dice.choice("eew")) for name in sorted(dense)]
    free, running, evictable = {each.name: each.gpus for each in hosts}, [], dice.random() < 0.45
    for index in range(dice.randint(3, 6) if evictable else dice.randint(0, 4)):
        gpus = dice.choice((1, 1, 2, 3))
        roomy = [name for name, left in free.items() if left >= gpus]
        if nodes := dice.sample(roomy, min(len(roomy), dice.choice((1, 1, 2, 3)))):
            free |= {name: free[name] - gpus for name in nodes}
            running.append(Running(f"r{index}", dice.choice((0, 0, 1, 2)) if evictable else 2, tuple(nodes), gpus))
    style = dice.choice(("one", "one", "leader", "mixed", "mixed"))
    if style == "leader":
        level = {dice.choice(("required", "required", "preferred")): dice.choice(LEVELS[:2] * 2 + LEVELS)}
        workers = Pods(dice.randint(2, 5), dice.choice((1, 2)), 1, group="g", rule=_rule(dice), **level)
        return Case(hosts, running, [Pods(1, dice.choice((0, 1, 2, 3)), 2, group="g", **level), workers])
    counts = [dice.randint(2, 7)] if style == "one" else [dice.randint(1, 3) for _ in range(dice.choice((2, 2, 3)))]
    counts = counts if sum(counts) <= 7 else counts[:2]
    return Case(hosts, running, [_pods(dice, count, cpu) for cpu, count in enumerate(counts, 1)])


def _rule(dice):
    return dice.choice(("",) * 7 + ("apart", "together", "spread", "zone"))


def _pods(dice, count, cpu):
    required = dice.choice(("", "", BLOCK, BLOCK, RACK, RACK, HOST))
    below = LEVELS[LEVELS.index(required) :] if required else LEVELS
    layers = dice.choice(([], [], [dice.choice(below)], [dice.choice(below)], below[-2:]))
    sizes = [dice.choice((2, 2, 3))] if len(layers) == 1 else [4, 2]
    slices = tuple(zip(layers, sizes, strict=False))
    preferred = dice.choice(("", below[-1])) if not slices else ""
    return Pods(count, dice.choice((1, 1, 2)), cpu, required, preferred, slices, rule=_rule(dice))


def decide(case):
    """The node of each pod by pod set, and the victims. None if the gang waits, or else RAN_OUT."""
    nodes = (host(each.name, each.gpus, each.cpu, {ZONE: each.zone}) for each in case.hosts)
    bench = Bench(*nodes, *racked_queues())
    for each in case.running:
        bench.run(each.name, each.priority, each.nodes, each.gpus, cpu=0)
    bench.adopt()
    bench.see(*_manifests(case.pod_sets))
    answer = bench.decide("group/default/g")
    if not isinstance(answer, Admission):
        return RAN_OUT if "ran out of steps" in answer.message else None
    slots = sorted(answer.slots, key=lambda each: each.shape.labels["set"])
    return [each.nodes for each in slots], [e for e in case.running if f"uid-{e.name}" in answer.waits_for_workloads]


def _manifests(pod_sets):
    size = str(sum(each.count for each in pod_sets))
    for index, pods in enumerate(pod_sets):
        own = {"labelSelector": {"matchLabels": {"set": str(index)}}}
        required = "requiredDuringSchedulingIgnoredDuringExecution"
        spread = own | {
            "topologyKey": ZONE if pods.count % 2 else HOST,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
        }
        spec = {
            "apart": {"affinity": {"podAntiAffinity": {required: [own | {"topologyKey": HOST}]}}},
            "together": {"affinity": {"podAffinity": {required: [own | {"topologyKey": ZONE}]}}},
            "spread": {"topologySpreadConstraints": [spread]},
            "zone": {"nodeSelector": {ZONE: "e"}},
        }.get(pods.rule, {})
        annotations = asking(*pods[3:7]) | {"moorage.dev/pod-group-total-count": size}
        for rank in range(pods.count):
            marks = {"pod-group-name": "g", "priority-class": f"p{PRIORITY}", "pod-group-pod-index": str(rank)}
            labels = {f"moorage.dev/{key}": value for key, value in marks.items()} | {"set": str(index)}
            options = {"labels": labels, "spec": OURS | spec, "meta": {"annotations": annotations}}
            yield with_gpu_requests(pod(f"g-{index}-{rank}", pods.cpu, gpus=pods.gpus, queue="q", **options))


def obeys(case, pods, nodes):
    """Whether one pod set may have these hosts, in rank order, room aside."""

    def share(level, some):
        return len({each.domain(level) for each in some}) == 1

    if pods.required and not share(pods.required, nodes):
        return False
    if not all(share(level, nodes[at : at + size]) for level, size in pods.slices for at in range(0, pods.count, size)):
        return False
    if pods.rule == "spread":
        level = ZONE if pods.count % 2 else HOST
        counts = Counter({each.domain(level): 0 for each in case.hosts})
        counts.update(each.domain(level) for each in nodes)
        return max(counts.values()) - min(counts.values()) <= 1
    rules = {"apart": len(set(nodes)) == len(nodes), "together": share(ZONE, nodes)}
    return (rules | {"zone": all(each.zone == "e" for each in nodes)}).get(pods.rule, True)


def teams(case, layout):
    return [tuple(chain(*layout))] if case.pod_sets[0].group else layout


def has_room(case, staying, layout):
    gpus, cpu = Counter(), Counter()
    for each in staying:
        gpus.update(dict.fromkeys(each.nodes, each.gpus))
    for pods, nodes in zip(case.pod_sets, layout, strict=False):
        for each in nodes:
            gpus[each.name] += pods.gpus
            cpu[each.name] += pods.cpu
    return all(gpus[each.name] <= each.gpus and cpu[each.name] <= each.cpu for each in case.hosts)


def keeps_its_group(case, layout):
    first = case.pod_sets[0]
    return not (first.group and first.required) or len({e.domain(first.required) for e in chain(*layout)}) == 1


def layouts(case, staying):
    """Every layout, but for the order of the pods within their smallest slice."""
    found = [()]
    for pods in case.pod_sets:
        size, ways = pods.slices[-1][1] if pods.slices else pods.count, [()]
        for start in range(0, pods.count, size):
            runs = list(combinations_with_replacement(case.hosts, min(size, pods.count - start)))
            runs = [run for run in runs if not pods.slices or len({e.domain(pods.slices[-1][0]) for e in run}) == 1]
            ways = [way + run for way in ways for run in runs]
        ways = list({tuple(sorted(way)): way for way in ways if obeys(case, pods, way)}.values())
        found = [longer for layout in found for way in ways if has_room(case, staying, longer := (*layout, way))]
    return [layout for layout in found if keeps_its_group(case, layout)]


def span(case, staying, layout):
    busy = {name[:depth] for each in staying for name in each.nodes for depth in (1, 2, 3)}
    domains = [sum(len({each.domain(level) for each in team}) for team in teams(case, layout)) for level in LEVELS]
    return domains, [len({each.domain(level) for each in chain(*layout)} - busy) for level in LEVELS]


def loss(victims):
    return max((each.priority for each in victims), default=-1), sum(each.gpus * len(each.nodes) for each in victims)


def is_in_rank_order(nodes):
    """Whether each domain's pods have ranks that follow each other."""
    runs = ([key for key, _ in groupby(each.domain(level) for each in nodes)] for level in LEVELS)
    return all(len(each) == len(set(each)) for each in runs)


def judge(case, decision):
    """What is wrong with the decision, or "", and what kind of case it was."""

    def without(victims):
        return [each for each in case.running if each not in victims]

    allowed = [each for each in case.running if each.priority < PRIORITY]
    possible = layouts(case, without(allowed))
    if decision in (None, RAN_OUT):
        return "it waits" if possible else "", decision or "waits"
    by_name, victims = {each.name: each for each in case.hosts}, decision[1]
    layout, staying = [tuple(map(by_name.get, nodes)) for nodes in decision[0]], without(victims)
    kind = "evicts" if victims else "fits"
    is_valid = has_room(case, staying, layout) and keeps_its_group(case, layout) and set(victims) <= set(allowed)
    if not (is_valid and all(obeys(case, *each) for each in zip(case.pod_sets, layout, strict=True))):
        return "it breaks a constraint", kind
    if not all(map(is_in_rank_order, layout)):
        return "its ranks are scattered", kind

    def suffice(some):
        return any(has_room(case, without(some), each) for each in possible)

    if any(map(suffice, combinations(victims, len(victims) - 1) if victims else ())):
        return "it evicts in vain", kind
    best = min(span(case, staying, each) for each in possible if has_room(case, staying, each))
    if span(case, staying, layout) != best:
        return f"it spans {span(case, staying, layout)}, and not {best}", kind
    sets = (some for size in range(len(allowed) + 1) for some in combinations(allowed, size))
    is_strict = any(each.required or each.slices for each in case.pod_sets)
    if victims and is_strict and (cheaper := next((e for e in sets if loss(e) < loss(victims) and suffice(e)), None)):
        return f"it evicts {victims}, and not {cheaper}", kind
    return "", kind


def try_seed(seed):
    case = generate(seed)
    return judge(case, decide(case))


if __name__ == "__main__":
    kinds = Counter()
    for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        failure, kind = try_seed(number)
        kinds[kind] += 1
        if failure or kind == RAN_OUT:
            print(f"seed {number}: {failure or kind}: {generate(number).pod_sets}")
    print(dict(kinds))
