"""A small, crowded cluster and its work, from a seed."""

from copy import deepcopy

from tests.oracle.model import GPU, HOSTNAME, ZONE
from tests.simulator.support import cohort, flavor, job, manifest, node, pod, pod_group, priority_class, queues

FLAVORS = ("a", "b")
# By resource, the quantity of which every amount is a small multiple.
UNITS = {"cpu": 1, "memory": 2**30, GPU: 1}
# Work arrives, and faults strike, for this many seconds.
STORM = 30


def _selecting(app):
    return {"labelSelector": {"matchLabels": {"app": app}}}


_SHUNNED = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["alone", "shunned"]}]}
_APART = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, "labelSelector": _SHUNNED}]}
_EVEN = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **_selecting("spread")}
_APPS = {
    "plain": {},
    "port": {},
    "spread": {"topologySpreadConstraints": [_EVEN]},
    "alone": {"affinity": {"podAntiAffinity": _APART}},
    "choosy": {"nodeSelector": {"pool": "b"}},
    "pinned": {},
}
_PINNING = {
    "podSelector": {"matchLabels": {"app": "pinned"}},
    "replicas": {"targets": [{"nodeName": "n0", "count": 1}, {"nodeName": "n1", "count": 2}], "overflow": "Pending"},
}
_POLICIES = {
    "queueOrder": [
        {"name": "SortKeys", "args": {"by": [{"key": "PodCount"}]}},
        {"name": "Ageing", "args": {"every": "5s"}},
    ],
    "admissionFilters": [[{"name": "MaxRunningPerLabel", "args": {"label": "team", "max": 1}}]],
    "flavorOrder": [{"name": "MinimizeBorrowing"}],
    "victimOrder": [{"name": "LeastWorkLost"}, {"name": "MinimumRuntime", "args": {"duration": "5s"}}],
    "requeue": [{"name": "ExponentialBackoff", "args": {"base": "2s"}}, {"name": "Immediate"}],
}


def generate(random):
    objects = [_node(random, index) for index in range(random.randint(3, 7))]
    objects.append(manifest("moorage.dev/v1", "PlacementProfile", "pinning", spec=_PINNING))
    names = [f"q{index}" for index in range(random.choice([0, 1, 2, 2, 3, 3]))]
    # Rivals share a cohort, and one comes early and stays, so that the others must take their quota back.
    rivals = len(names) > 1 and random.random() < 0.6
    if names:
        objects += [flavor(name, nodeLabels={"pool": name}) for name in FLAVORS]
        objects += [priority_class(f"class{value}", value) for value in range(3)]
        order = random.choice([None, None, None, "RoundRobin", "DominantResourceShare"])
        objects.append(cohort("all", policies={"tenantOrder": {"name": order}} if order else {}))
        objects += [cohort("some", {"a": _quotas(random, True, poor=rivals)}, parent="all")]
        flavors = FLAVORS[: random.choice([1, 2, 2])]
        objects += [_queue(random, name, flavors, rivals) for name in names]
    makers = random.choice([[_pod, _job, _group], [_pod, _job, _job, _queued_pod], [_job, _group, _queued_pod]])
    for index in range(random.randint(8, 20)):
        timing = {
            "submit": f"{random.choice([0, random.randint(0, STORM), random.randint(0, STORM)])}s",
            "runtime": random.choice([None, f"{random.randint(1, STORM)}s", f"{random.randint(1, 10)}s"]),
        }
        early = rivals and index < 5
        if rivals:
            timing = {"submit": "0s", "runtime": None} if early else timing | {"submit": f"{random.randint(5, STORM)}s"}
        make = random.choice(makers) if names else _pod
        objects.append(make(random, index, names[:1] if early else names, timing))
    return objects


def _node(random, index):
    late = f"{random.randint(1, STORM)}s" if index > 1 and random.random() < 0.2 else None
    labels = {"pool": FLAVORS[index % 2]}
    cpu, memory, gpus = random.choice([2, 4, 4, 6]), random.choice([4, 6, 12]), random.choice([None, 2, 2, 4])
    return node(f"n{index}", cpu, memory * UNITS["memory"], gpus=gpus, zone=f"z{index % 3}", labels=labels, submit=late)


def _quotas(random, shared, poor=False):
    most = {"cpu": 1, "memory": 4, GPU: 1} if poor else {"cpu": 5, "memory": 12, GPU: 4}
    return {each: _quota(random, random.randint(1, most[each]), UNITS[each], shared) for each in UNITS}


def _quota(random, nominal, unit, shared):
    quota = {"nominalQuota": nominal}
    if shared and random.random() < 0.2:
        quota["borrowingLimit"] = random.randint(0, 3)
    if shared and random.random() < 0.15:
        quota["lendingLimit"] = random.randint(0, nominal)
    return {field: amount * unit for field, amount in quota.items()}


def _queue(random, name, flavors, rivals):
    parent = random.choice(["all", "all", "all", "some"] if rivals else ["", "", "all", "all", "some"])
    spec = {
        "queueingStrategy": random.choice(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"]),
        "preemption": {
            "withinClusterQueue": random.choice(
                ["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"]
            ),
            "reclaimWithinCohort": random.choice(["Never", "LowerPriority", "Any", "Any"]) if parent else "Never",
        },
        "fairSharing": {"weight": random.choice([1, 1, 1, 2, 0])},
    }
    if spec["preemption"]["reclaimWithinCohort"] != "Never" and random.random() < 0.25:
        spec["preemption"]["borrowWithinCohort"] = {
            "policy": "LowerPriority",
            "maxPriorityThreshold": random.randrange(2),
        }
    if random.random() < 0.4:
        spec["policies"] = {point: random.choice(each) for point, each in _POLICIES.items() if random.random() < 0.4}
    quotas = {each: _quotas(random, parent, poor=rivals and name == "q0") for each in flavors}
    return queues(name, quotas, **spec, **({"cohortName": parent} if parent else {}))


def _spec(random, app="plain"):
    return _APPS[app] | {
        "terminationGracePeriodSeconds": random.choice([0, 1, 4]),
        "priority": random.choice([0, 0, 0, 5, 10]),
        "preemptionPolicy": random.choice(["PreemptLowerPriority", "Never"]),
    }


def _requests(random, most_cpu):
    memory = random.choice([None, UNITS["memory"], 2 * UNITS["memory"]])
    return {"cpu": random.randint(1, most_cpu), "memory": memory, "gpus": random.choice([None, None, None, 1, 1, 2])}


def _near(random, labels):
    """For a pod's spec: required affinity to the pods with these labels."""
    term = {"topologyKey": random.choice([ZONE, ZONE, HOSTNAME]), "labelSelector": {"matchLabels": labels}}
    return {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def _pod(random, index, names, timing):
    app = random.choice(["plain", *_APPS])
    copies = random.choice([None, None, 3])
    made = pod(
        f"p{index}", **_requests(random, 3), labels={"app": app}, spec=_spec(random, app), copies=copies, **timing
    )
    if app == "port":
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


def _queued_pod(random, index, names, timing):
    return pod(f"s{index}", **_requests(random, 3), queue=random.choice(names), spec=_spec(random), **timing)


def _job(random, index, names, timing):
    queue, pods, own = random.choice(names), random.randint(1, 3), {"gang": f"j{index}"}
    app = random.choice(["plain", "plain", "plain", "alone", "choosy"])
    together = app == "plain" and random.random() < 0.3
    made = job(
        f"j{index}",
        queue,
        pods,
        **_requests(random, 2),
        template=_spec(random, app) | (_near(random, own) if together else {}),
        priority_class=f"class{random.randrange(3)}",
        min_pods=1 if pods > 1 and random.random() < 0.15 else None,
        labels={"team": random.choice("xxy")},
        spec={"completions": pods + random.choice([0, 0, 0, 2])},
        **timing,
    )
    made["spec"]["template"]["metadata"] = {"labels": {"app": app} | (own if together else {})}
    variants = 0 if together else random.choice([0, 0, 0, 1, 3])
    return [made, *(_variant(random, made, run) for run in range(variants))]


def _variant(random, original, run):
    """Quota cannot tell it from the original, but the anti-affinity of other pods may."""
    made = deepcopy(original)
    made["metadata"]["name"] += f"v{run}"
    made["spec"]["template"]["metadata"]["labels"] = {"app": random.choice(["plain", "shunned"]), "run": str(run % 2)}
    return made


def _group(random, index, names, timing):
    """Its pods are alike, or it has a leader and workers. All may want each other's company, or the leader's."""
    name, queue, spec = f"g{index}", random.choice(names), _spec(random)
    counts = random.choice([[1], [2], [3], [1, 1], [1, 2], [1, 2]])
    options = {"size": sum(counts), "priority_class": f"class{random.randrange(3)}", **timing}
    together, following = _near(random, {"gang": name}), _near(random, {"gang": name, "part": "0"})
    affinities = random.choice([({}, {}), ({}, {}), (together, together), ({}, following)])
    pod_sets = [
        pod_group(
            name,
            queue,
            count,
            **_requests(random, 2),
            first=part,
            labels={"gang": name, "part": str(part)},
            spec=spec | affinities[part],
            **options,
        )
        for part, count in enumerate(counts)
    ]
    return [each for pods in random.sample(pod_sets, len(counts)) for each in pods]
