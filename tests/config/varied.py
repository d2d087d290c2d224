"""Random configurations that kube-scheduler accepts and that Moorage supports."""

from moorage.config.known_plugins import EXTENSION_POINTS
from tests.config.documents import PREFERRED, REQUIRED, off, on, scheduler

FIXED = ("SchedulingGates", "PrioritySort", "DefaultBinder")
FREE = [name for name in EXTENSION_POINTS if name not in FIXED]


def configuration(random, profiles):
    return scheduler(
        profiles=[_profile(random, f"profile-{index}") for index in range(profiles)],
        clientConnection=_some(random, qps=random.choice([-1, 0, 0.5, 200]), burst=random.choice([0, 7])),
        leaderElection=_some(
            random,
            leaseDuration=random.choice(["0s", "1m30s", "20s"]),
            renewDeadline=random.choice(["0s", "12.5s"]),
            retryPeriod=random.choice(["0s", "250ms"]),
        ),
        **_some(
            random,
            percentageOfNodesToScore=random.randrange(101),
            podInitialBackoffSeconds=random.randint(1, 10),
            podMaxBackoffSeconds=random.randint(10, 99),
        ),
    )


def _some(random, **fields):
    return {name: value for name, value in fields.items() if random.random() < 0.6}


def _few(random, choices):
    return random.sample(choices, random.randint(0, min(4, len(choices))))


def _profile(random, name):
    return {
        "schedulerName": name,
        "plugins": _plugins(random),
        "pluginConfig": [{"name": plugin, "args": args} for plugin, args in _args(random).items()],
        **_some(random, percentageOfNodesToScore=random.choice([0, 40, 100])),
    }


def _plugin_set(random, names):
    weights = {name: random.choice([None, 0, 1, 4, 250]) for name in _few(random, names)}
    return on(**weights) | off(*(["*"] if random.random() < 0.2 else _few(random, names)))


def _at(point):
    return [name for name in FREE if point in EXTENSION_POINTS[name]]


def _plugins(random):
    sets = _some(random, **{point: _plugin_set(random, _at(point)) for point in ("filter", "postFilter", "score")})
    enabled = {plugin["name"] for each in sets.values() for plugin in each["enabled"]}
    # What is enabled at one point may be missing from multiPoint, and then needs its earlier point too.
    for point, optional in (("preFilter", ["NodeAffinity", "VolumeZone"]), ("preScore", ["NodeResourcesFit"])):
        sets[point] = on(*(name for name in _at(point) if name in enabled)) | off(*_few(random, optional))
    if random.random() < 0.7:
        sets["multiPoint"] = _plugin_set(random, FREE)
        sets["multiPoint"]["enabled"] += on(*FIXED)["enabled"]
    return sets


def _args(random):
    def resources(*weights):
        names = _few(random, ["cpu", "memory", "example.com/tpu", "attachable-volumes"])
        return [{"name": name, **_some(random, weight=random.choice(weights))} for name in names]

    points = sorted(random.sample(range(101), random.randint(1, 4)))
    strategy = {
        "type": random.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]),
        "requestedToCapacityRatio": {"shape": [{"utilization": at, "score": random.randrange(11)} for at in points]},
        **_some(random, resources=resources(0, 1, 7, 100)),
    }
    term = _some(
        random,
        matchExpressions=[{"key": "example.com/size", "operator": random.choice(["In", "Gt"]), "values": ["4"]}],
        matchFields=[{"key": "metadata.name", "operator": "NotIn", "values": ["node-1"]}],
    )
    constraints = [
        {"maxSkew": random.randint(1, 5), "topologyKey": key, "whenUnsatisfiable": action}
        | _some(random, nodeTaintsPolicy="Honor", nodeAffinityPolicy="Ignore")
        for key, action in _few(random, [("a", "DoNotSchedule"), ("a", "ScheduleAnyway"), ("b", "DoNotSchedule")])
    ]
    affinity = {REQUIRED: {"nodeSelectorTerms": [term]}, PREFERRED: [{"weight": 30, "preference": term}]}
    return _some(
        random,
        NodeResourcesFit=_some(
            random, scoringStrategy=strategy, ignoredResources=["example.com/a"], ignoredResourceGroups=["example.org"]
        ),
        NodeResourcesBalancedAllocation=random.choice([None, {"resources": resources(0, 1)}]),
        NodeAffinity=_some(random, addedAffinity=_some(random, **affinity)),
        PodTopologySpread=random.choice(
            [{}, {"defaultingType": "System"}, {"defaultingType": "List", "defaultConstraints": constraints}]
        ),
        InterPodAffinity=_some(
            random,
            kind="InterPodAffinityArgs",
            hardPodAffinityWeight=random.choice([0, 100]),
            ignorePreferredTermsOfExistingPods=True,
        ),
        DefaultPreemption=_some(
            random, minCandidateNodesPercentage=random.choice([0, 100]), minCandidateNodesAbsolute=random.randint(1, 9)
        ),
        VolumeBinding=_some(random, bindTimeoutSeconds=random.choice([0, 30])),
        DynamicResources=_some(random, filterTimeout="3s"),
    )
