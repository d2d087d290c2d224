"""A small, crowded cluster and its work, from a seed."""

from copy import deepcopy

from tests.simulator.support import ZONE, cohort, flavor, job, manifest, node, pod, pod_group, priority_class, queues

HOSTNAME = "kubernetes.io/hostname"
FLAVORS = ("a", "b")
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
    if names:
        objects += [flavor(name, nodeLabels={"pool": name}) for name in FLAVORS]
        objects += [priority_class(f"p{value}", value) for value in range(3)]
        order = random.choice([None, None, None, "RoundRobin", "DominantResourceShare"])
        objects.append(cohort("all", policies={"tenantOrder": {"name": order}} if order else {}))
        objects += [cohort("some", {"a": {"cpu": _quota(random, True)}}, parent="all")]
        objects += [_queue(random, name) for name in names]
    makers = random.choice([[_pod, _job, _group], [_pod, _job, _job, _queued_pod], [_job, _group, _queued_pod]])
    for index in range(random.randint(8, 20)):
        timing = {
            "submit": f"{random.choice([0, random.randint(0, STORM), random.randint(0, STORM)])}s",
            "runtime": random.choice([None, f"{random.randint(1, STORM)}s", f"{random.randint(1, 10)}s"]),
        }
        objects.append(
            random.choice(makers)(random, index, names, timing) if names else _pod(random, index, [], timing)
        )
    return objects


def _node(random, index):
    late = f"{random.randint(1, STORM)}s" if index > 1 and random.random() < 0.2 else None
    labels = {"pool": FLAVORS[index % 2]}
    return node(f"n{index}", random.choice([2, 4, 4, 6]), zone=f"z{index % 3}", labels=labels, submit=late)


def _quota(random, shared):
    quota = {"nominalQuota": (nominal := random.randint(1, 5))}
    if shared and random.random() < 0.4:
        quota["borrowingLimit"] = random.randint(0, 3)
    if shared and random.random() < 0.3:
        quota["lendingLimit"] = random.randint(0, nominal)
    return quota


def _queue(random, name):
    parent = random.choice(["", "all", "all", "all", "some"])
    spec = {
        "queueingStrategy": random.choice(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"]),
        "preemption": {
            "withinClusterQueue": random.choice(["Never", "LowerPriority"]),
            "reclaimWithinCohort": random.choice(["Never", "LowerPriority", "Any"]) if parent else "Never",
        },
    }
    if random.random() < 0.4:
        spec["policies"] = {point: random.choice(each) for point, each in _POLICIES.items() if random.random() < 0.4}
    quotas = {each: {"cpu": _quota(random, parent)} for each in FLAVORS}
    return queues(name, quotas, **spec, **({"cohortName": parent} if parent else {}))


def _spec(random, app="plain"):
    return _APPS[app] | {
        "terminationGracePeriodSeconds": random.choice([0, 1, 4]),
        "priority": random.choice([0, 0, 0, 5, 10]),
        "preemptionPolicy": random.choice(["PreemptLowerPriority", "Never"]),
    }


def _pod(random, index, names, timing):
    app = random.choice(["plain", *_APPS])
    copies = random.choice([None, None, 3])
    made = pod(f"p{index}", random.randint(1, 3), labels={"app": app}, spec=_spec(random, app), copies=copies, **timing)
    if app == "port":
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


def _queued_pod(random, index, names, timing):
    return pod(f"s{index}", random.randint(1, 3), queue=random.choice(names), spec=_spec(random), **timing)


def _gang(random, names):
    return random.choice(names), random.randint(1, 3), random.randint(1, 2)


def _job(random, index, names, timing):
    queue, pods, cpu = _gang(random, names)
    app = random.choice(["plain", "plain", "plain", "alone", "choosy"])
    made = job(
        f"j{index}",
        queue,
        pods,
        cpu,
        template=_spec(random, app),
        priority_class=f"p{random.randrange(3)}",
        min_pods=1 if pods > 1 and random.random() < 0.15 else None,
        labels={"team": random.choice("xxy")},
        spec={"completions": pods + random.choice([0, 0, 0, 2])},
        **timing,
    )
    made["spec"]["template"]["metadata"] = {"labels": {"app": app}}
    return [made, *(_variant(random, made, run) for run in range(random.choice([0, 0, 0, 1, 3])))]


def _variant(random, original, run):
    """Quota cannot tell it from the original, but the anti-affinity of other pods may."""
    made = deepcopy(original)
    made["metadata"]["name"] += f"v{run}"
    made["spec"]["template"]["metadata"]["labels"] = {"app": random.choice(["plain", "shunned"]), "run": str(run % 2)}
    return made


def _group(random, index, names, timing):
    return pod_group(
        f"g{index}", *_gang(random, names), spec=_spec(random), priority_class=f"p{random.randrange(3)}", **timing
    )
