"""A small, nearly full cluster and one pending workload, from a seed. Amounts are in cores, GiB and GPUs."""

from collections import Counter
from dataclasses import replace
from math import inf
from random import Random
from typing import NamedTuple

from tests.oracle.model import (
    FINAL_SHARE,
    GPU,
    HOSTNAME,
    INITIAL_SHARE,
    ZONE,
    Cluster,
    Node,
    Pending,
    Plan,
    Quota,
    Running,
    Shape,
    Tenant,
    Term,
)
from tests.oracle.nodes import objection
from tests.oracle.quota import usage_of
from tests.oracle.search import Search, on_flavors, required_start

# The pending workload's queue.
HOME = "home"
_ALL, _HOST = (GPU, "cpu", "memory"), ("cpu", "memory")
# The node labels of each flavor. Those with none share all the nodes.
_FLAVORS = {"a": {"pool": "a"}, "b": {"pool": "b"}, "any": {}, "plain": {}}
# Each is the resource groups that a queue may have. The home queue has the first.
_LAYOUTS = [
    [((_ALL, ("any",)),)],
    [((_ALL, ("any",)),), ((_HOST, ("plain",)),)],
    [((_ALL, ("a", "b")),), ((_ALL, ("b", "a")),)],
    [((_ALL, ("a", "b")),), ((_ALL, ("a",)),), ((_HOST, ("plain",)),)],
    [(((GPU,), ("a", "b")), (_HOST, ("plain",)))],
    [(((GPU,), ("any",)), (_HOST, ("plain",))), ((_HOST, ("plain",)),)],
]
# Each gives the parent of every queue and cohort, children first.
_TREES = [
    {HOME: "", "q1": ""},
    {HOME: "root", "q1": "root", "root": ""},
    {HOME: "root", "q1": "root", "q2": "root", "root": ""},
    {HOME: "left", "q1": "left", "q2": "root", "left": "root", "root": ""},
    {HOME: "root", "q1": "right", "q2": "right", "right": "root", "root": ""},
    {HOME: "left", "q1": "left", "q2": "right", "q3": "right", "left": "root", "right": "root", "root": ""},
]
STRATEGIES = [(), (), (), (FINAL_SHARE,), (INITIAL_SHARE,), (FINAL_SHARE, INITIAL_SHARE)]
_FUNGIBILITY = [
    {},
    {},
    {"whenCanPreempt": "MayStopSearch"},
    {"whenCanBorrow": "TryNextFlavor"},
    {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor", "preference": "PreemptionOverBorrowing"},
]
_OWN, _LEADER, _NOISY = {"app": ("new",)}, {"set": ("0",)}, {"app": ("noisy",)}


class Case(NamedTuple):
    cluster: Cluster
    pending: Pending
    # The rest bears on which way is chosen, and not on which ways there are.
    is_job: bool
    fungibility: dict
    kube_scheduler_profile: bool


def generate(seed):
    random = Random(seed)
    # Most cases drawn blindly are hopeless or easy, so most seeds draw again until they have a harder one.
    is_wanted = random.choice([None, _needs_victims, _needs_victims, _needs_victims, _needs_victims, _barely_fits])
    for _ in range(40):
        case = _case(random, roomy=is_wanted is _barely_fits)
        if not is_wanted or is_wanted(case.cluster, case.pending):
            break
    return case


def _needs_victims(cluster, pending):
    start = required_start(cluster, pending)
    return start and start[1]


def _barely_fits(cluster, pending):
    """Several pods fit in free room, and would not with one more."""
    start = sum(pending.counts) > 2 and required_start(cluster, pending)
    if not start or start[1]:
        return False
    plan = start[0]._replace(counts=(*start[0].counts[:-1], start[0].counts[-1] + 1))
    return not Search(cluster, pending, plan).has_nodes(())


def _case(random, roomy):
    nodes = {f"n{index}": _node(random, index) for index in range(random.randint(2, 5))}
    parents, layout = random.choice(_TREES), random.choice(_LAYOUTS)
    queues = [name for name in parents if name not in parents.values()]
    groups = {name: layout[0] if name == HOME else random.choice(layout) for name in queues}
    running = _fill(random, nodes, groups, random.randint(0, 3) if roomy else random.randint(len(nodes) + 2, 9))
    quotas = _quotas(random, parents, groups, usage_of(running), roomy)
    tenants = {name: _tenant(random, name, parents[name], quotas[name], groups.get(name, ())) for name in parents}
    cluster = Cluster(nodes, _FLAVORS, tenants, running, random.choice(STRATEGIES))
    is_job = random.random() < 0.45
    pending = _pending(random, nodes, is_job)
    return Case(cluster, pending, is_job, random.choice(_FUNGIBILITY), random.random() < 0.3)


def _node(random, index):
    allocatable = {
        GPU: random.choice([2, 4, 4, 6, 8]),
        "cpu": random.choice([6, 8, 12]),
        "memory": random.choice([8, 12]),
    }
    labels = {HOSTNAME: f"n{index}", ZONE: f"z{random.randrange(3)}", "pool": "ab"[index % 2]}
    return Node(allocatable, labels, schedulable=random.random() > 0.03)


def _fill(random, nodes, groups, workloads):
    """Each workload starts on the node with the most GPUs free, so that few are left."""
    running, placed, uncordoned = [], [], {name: node._replace(schedulable=True) for name, node in nodes.items()}
    for index in range(workloads):
        queue = "" if random.random() < 0.15 else random.choice(list(groups))
        free = {
            name: node.allocatable[GPU] - sum(shape.requests.get(GPU, 0) for shape, there in placed if there == name)
            for name, node in nodes.items()
        }
        first = max(free, key=free.get)
        flavors = {}
        for resources, names in groups.get(queue, ()):
            suiting = [name for name in names if _FLAVORS[name].items() <= nodes[first].labels.items()]
            flavors |= dict.fromkeys(resources, (suiting or names)[0])
        gpus = min(free[first], random.choice([0, 1, 2, 2, 3, 4, 4, 6])) if GPU in flavors or not queue else 0
        shape = _running_shape(random, gpus)
        flavors = {resource: flavor for resource, flavor in flavors.items() if resource in shape.requests}
        shape = on_flavors(shape, [label for flavor in flavors.values() for label in _FLAVORS[flavor].items()])
        pods, more = [], random.choice([0, 0, 1, 2, 3]) if queue else 0
        for name in [first, *random.choices(list(nodes), k=more)]:
            if not objection(uncordoned, placed + pods, shape, name):
                pods.append((shape, name))
        if pods:
            placed += pods
            usage = Plan((flavors,), (len(pods),)).usage([shape])
            priority = random.choice([0, 0, 1, 1, 2, 3]) if queue else shape.priority
            protected = bool(queue) and random.random() < 0.03
            running.append(Running(f"r{index}", tuple(pods), priority, queue, usage, index, protected=protected))
    return tuple(running)


def _requests(random, gpus):
    return ({GPU: gpus} if gpus else {}) | {"cpu": random.randint(1, 4), "memory": random.randint(1, 4)}


def _running_shape(random, gpus):
    return Shape(
        _requests(random, gpus),
        labels={"app": random.choice(["old", "old", "old", "noisy"])},
        ports=(80,) if random.random() < 0.15 else (),
        anti_affinity=(Term(random.choice([HOSTNAME, ZONE]), _OWN),) if random.random() < 0.05 else (),
        priority=random.choice([0, 0, 1, 2]),
    )


def _quotas(random, parents, groups, usage, roomy):
    """By tenant and quota key. A tree's quota is what it uses and a little more, but is owned by others than use it."""
    quotas = {name: {} for name in parents}
    slack = {resource: random.choice([0, 1, 2, 4, 40] if resource == GPU else [2, 6, 40, 40, 40]) for resource in _ALL}
    slack = dict.fromkeys(_ALL, 16) if roomy else slack
    listed = {
        name: [(flavor, resource) for resources, flavors in each for flavor in flavors for resource in resources]
        for name, each in groups.items()
    }
    appetite = {name: random.choice([1, 2, 4] if name == HOME else [0.01, 0.01, 1]) for name in parents}
    for key in dict.fromkeys(key for keys in listed.values() for key in keys):
        users = [name for name in groups if key in listed[name]]
        if not parents[HOME]:
            for name in users:
                quotas[name][key] = Quota(usage[name, key] + slack[key[1]])
            continue
        owners = [*users, *(name for name in parents if name not in groups and appetite[name] == 1)]
        total = sum(usage[name, key] for name in users) + slack[key[1]]
        nominal = Counter(random.choices(owners, [appetite[name] for name in owners], k=total))
        for name in owners:
            quotas[name][key] = (
                _limited(random, nominal[name], usage[name, key]) if parents[name] else Quota(nominal[name])
            )
    return quotas


def _limited(random, nominal, used):
    borrowing = max(0, used - nominal) + random.randint(0, 6) if random.random() < 0.12 else inf
    lending = max(0, nominal - random.randint(0, 3)) if random.random() < 0.12 else inf
    return Quota(nominal, borrowing, lending)


def _tenant(random, name, parent, quotas, groups):
    tenant = Tenant(parent, quotas, random.choice([1, 1, 1, 1, 2, 3, 0]), groups)
    if name != HOME:
        return replace(tenant, stopped=bool(groups) and random.random() < 0.04)
    within = random.choice(["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"])
    reclaim = random.choice(["Never", "LowerPriority", "LowerPriority", "Any", "Any", "Any"]) if parent else "Never"
    threshold = random.choice([None, None, None, inf, 0, 1]) if reclaim != "Never" else None
    return replace(tenant, within=within, reclaim=reclaim, borrow_threshold=threshold)


def _pending(random, nodes, is_job):
    counts = (
        (random.randint(1, 4),)
        if is_job
        else random.choice([(1, 1), (1, 2), (1, 2), (1, 3), (2, 2), (1, 1, 1), (1, 2, 1)])
    )
    common = {"priority": random.choice([0, 1, 3, 3]), "preempts": random.random() < 0.9}
    shapes = []
    while len(shapes) < len(counts):
        requests = _requests(random, random.choice([0, 1, 1, 2, 2, 3, 4]))
        if all(requests != each.requests for each in shapes):
            shapes.append(Shape(requests, {"app": "new", "set": str(len(shapes))}, **common))
    for _ in range(random.choice([0, 1, 1, 2])):
        shapes = _constrained(random, nodes, shapes)
    min_count = random.randrange(1, counts[0]) if is_job and counts[0] > 1 and random.random() < 0.4 else None
    return Pending(HOME, tuple(shapes), counts, min_count, random.choice([1, 2, 2, 3, 4]), random.randrange(9) + 0.5)


def _constrained(random, nodes, shapes):
    """Adds one constraint to all the pod sets, or to some."""
    key, label = random.choice([HOSTNAME, ZONE]), random.choice([HOSTNAME, ZONE, "pool"])
    everyone, followers = range(len(shapes)), range(1, len(shapes))
    some = random.choice([everyone, [random.choice(everyone)]])
    counted = random.choice([_OWN, _OWN, {"app": ("new", "noisy")}])
    chosen, fields = random.choice(
        [
            (some, {"node_selector": {label: (random.choice(list(nodes.values())).labels[label],)}}),
            (some, {"ports": (80,)}),
            (everyone, {"affinity": (Term(random.choice([key, ZONE]), _OWN),)}),
            (followers, {"affinity": (Term(key, _LEADER),)}),
            (some, {"anti_affinity": (Term(key, _OWN),)}),
            (some, {"anti_affinity": (Term(key, _NOISY),)}),
            (some, {"spread": (Term(key, counted, random.choice([1, 1, 2])),)}),
        ]
    )
    return [replace(shape, **fields) if index in chosen else shape for index, shape in enumerate(shapes)]
