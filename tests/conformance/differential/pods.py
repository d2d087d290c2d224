"""Generates pods, apart from their volumes."""

from tests.conformance.differential.dice import (
    FPGA,
    GPU,
    HUGEPAGES,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    PRIORITIES,
    TOPOLOGY_KEYS,
    manifest,
    owned_by,
)

# Each selects its pods by the label owner=NAME.
OWNERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}
TAINTS = {"dedicated": ["batch", "web"], "flaky": [""], "spot": ["yes"]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule", "PreferNoSchedule"]

_CPU = ["0", "50m", "100m", "0.25", "333m", "500m", "1", "1500u", "1e-1", "1.0005"]
_MEMORY = ["0", "64Mi", "129e6", "500M", "0.5Gi", "1Gi", "123456789", "1.1Gi", "100m", "262144Ki"]
_IMAGES = ["app", "app:latest", "db:1", "db:2", "registry.test:5000/ml", "tiny:2", "docker.io/library/app"]


def pod(dice, name, nodes, *, demanding):
    """`demanding`, from 0 to 1, is how likely it is to have each kind of constraint."""
    meta = {"labels": dice.labels(POD_LABELS, 0.75)}
    if dice.chance(0.4):
        kind = dice.choice(list(OWNERS))
        meta |= owned_by(OWNERS[kind], kind, kind.lower())
        meta["labels"]["owner"] = kind.lower()
    spec = {
        "containers": [_container(dice, f"app-{i}", demanding) for i in range(dice.choice([1, 1, 2]))],
        **dice.maybe(0.8, priorityClassName=dice.choice([*PRIORITIES, *PRIORITIES, "patient"])),
        **dice.maybe(0.15, runtimeClassName="sandboxed"),
        **dice.maybe(0.5, tolerations=dice.several(lambda: _toleration(dice), 3)),
        **dice.maybe(demanding / 2, nodeSelector=dice.labels(NODE_LABELS, 0.3)),
        **dice.maybe(demanding, topologySpreadConstraints=_spread(dice)),
        "affinity": dice.maybe(
            demanding, nodeAffinity=dice.node_affinity(nodes), podAffinity=_peers(dice), podAntiAffinity=_peers(dice)
        ),
    }
    if dice.chance(0.25):
        spec["initContainers"] = [
            _container(dice, f"init-{i}", demanding) | dice.maybe(0.5, restartPolicy="Always")
            for i in range(dice.randint(1, 3))
        ]
    if dice.chance(0.15):
        _add_pod_level(dice, spec)
    return manifest("v1", "Pod", name, dice.choice(["red"] * 4 + ["green", "blue"]), meta, spec=spec)


def enlarge(dice, pod):
    """Makes it too large for most nodes, as they are filled."""
    if "resources" not in pod["spec"]:
        requests = dice.maybe(0.7, cpu=dice.choice(["3", "5", "7"]), memory=dice.choice(["5Gi", "9Gi", "14Gi"]))
        pod["spec"]["containers"][0]["resources"] = {"requests": requests}


def add_hard_spread(dice, pod):
    """A constraint that many placed pods count in."""
    selector = {"matchExpressions": [{"key": dice.choice(["app", "tier"]), "operator": "Exists"}]}
    hard = {"topologyKey": dice.choice(TOPOLOGY_KEYS), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    roll = dice.random()
    hard |= {"labelSelector": selector if roll < 0.9 else {}, "minDomains": 5 if roll < 0.3 else 1}
    hard |= dice.maybe(0.4, nodeTaintsPolicy="Honor")
    pod["spec"]["topologySpreadConstraints"] = [hard]


def resizing(dice, spec):
    """The status of a running pod whose containers have other resources than it asks for."""

    def amounts():
        return dice.maybe(0.8, cpu=dice.choice(_CPU), memory=dice.choice(_MEMORY))

    def statuses(containers):
        return [
            {
                "name": each["name"],
                "image": each["image"],
                **dice.maybe(0.8, resources={"requests": amounts()}, allocatedResources=amounts()),
            }
            for each in containers
        ]

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.choice(["Infeasible", "Deferred"])}
    return {
        "containerStatuses": statuses(spec["containers"]),
        "initContainerStatuses": statuses(spec.get("initContainers", [])),
        **dice.maybe(0.6, conditions=[pending]),
    }


def _container(dice, name, demanding):
    amounts = dice.maybe(0.7, cpu=dice.choice(_CPU), memory=dice.choice(_MEMORY))
    amounts |= dice.maybe(0.1, **{"ephemeral-storage": dice.choice(["1Gi", "7G"])})
    # These cannot be overcommitted, so they are given as limits. Huge pages need cpu or memory beside them.
    whole = dice.maybe(0.03 + demanding / 6, **{GPU: dice.choice("0112"), FPGA: "1", HUGEPAGES: "256Mi"})
    if HUGEPAGES in whole:
        amounts.setdefault("memory", "64Mi")
    resources = {"limits": amounts | whole} if dice.chance(0.15) else {"requests": amounts, "limits": whole}
    container = {"name": name, "image": dice.choice(_IMAGES), "resources": resources}
    # A pod may not ask for one port twice.
    if name.endswith("-0") and dice.chance(0.3):
        port = {"containerPort": 80, "hostPort": 8080, "protocol": "UDP" if name == "init-0" else "TCP"}
        container["ports"] = [port | dice.maybe(0.6, hostIP=dice.choice(["0.0.0.0", "127.0.0.1", "127.0.0.2"]))]
    return container


def _add_pod_level(dice, spec):
    """The API server wants a pod's own amounts to cover its containers'."""
    for container in (*spec["containers"], *spec.get("initContainers", [])):
        requests = dice.maybe(0.4, cpu="100m", memory="64Mi")
        container["resources"] = {"requests": requests}
    amounts = dice.maybe(0.7, cpu=dice.choice(["600m", "2"]), memory=dice.choice(["400Mi", "3G"])) or {"cpu": "1"}
    if dice.chance(0.2):
        spec["resources"] = {"limits": amounts | dice.maybe(0.5, **{HUGEPAGES: "128Mi"})}
    else:
        spec["resources"] = {"requests": amounts}


def _toleration(dice):
    effect = dice.maybe(0.4, effect=dice.choice(EFFECTS))
    if dice.chance(0.2):
        return {"operator": "Exists", **effect, **dice.maybe(0.4, key="node.kubernetes.io/unschedulable")}
    key = dice.choice(list(TAINTS))
    return {"key": key, **effect, **dice.choice([{"operator": "Exists"}, {"value": dice.choice(TAINTS[key])}])}


def _selecting(dice, key_fields):
    """A label selector, or rarely none. The API server refuses a key that is in the selector already."""
    if dice.chance(0.04):
        return {}
    selector = dice.selector({key: POD_LABELS[key] for key in ("app", "tier")})
    return {"labelSelector": selector, **dice.maybe(0.2, **{dice.choice(key_fields): ["release"]})}


def _spread(dice):
    return [each | _selecting(dice, ["matchLabelKeys"]) for each in dice.spread_constraints()]


def _peers(dice):
    def term():
        # No NotIn or DoesNotExist for namespaces, which kube-scheduler gets wrong: see docs/kube-scheduler.md.
        namespaces = dice.choice([{}, {"matchLabels": {"team": dice.choice("xy")}}])
        return {
            "topologyKey": dice.choice(TOPOLOGY_KEYS),
            **_selecting(dice, ["matchLabelKeys", "mismatchLabelKeys"]),
            **dice.maybe(0.2, namespaces=dice.some(NAMESPACES, 2), namespaceSelector=namespaces),
        }

    def preference():
        return {"weight": dice.randint(1, 100), "podAffinityTerm": term()}

    return {
        **dice.maybe(0.45, requiredDuringSchedulingIgnoredDuringExecution=dice.several(term, dice.choice([1, 2]))),
        **dice.maybe(0.6, preferredDuringSchedulingIgnoredDuringExecution=dice.several(preference, 2)),
    }
