"""Manifests for a churn that uses every feature, on the simulated and the real API server alike.

No name, label or size of one generation is that of another.
"""

from tests.claims import objects as claims
from tests.simulator.support import cohort, flavor, job, manifest, node, pod, pod_group, queues, resource_quota
from tests.topology.support import OURS, RACK, asking, topology

DEVICES = "example.com/gpu"
CONFIGURATION = {
    "fairSharing": {},
    "admissionFairSharing": {"usageHalfLifeTime": "30s", "usageSamplingInterval": "5s"},
    "resources": {"deviceClassMappings": [claims.mapping(DEVICES)]},
}
_USER, _LIMIT = "example.com/user", "moorage.dev/max-exec-time-seconds"
_BUDGETS = [{"resource": "cpu", "hours": 10**6, "period": "Day"}]
_BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
_BY_USER = {"policies": {"queueOrder": {"name": "FairShareByLabel", "args": {"label": _USER}}}}


def lasting():
    """What outlives every generation, and so could gather their traces."""
    quotas = {"lasting": {"cpu": 100, DEVICES: 100}}
    return [
        claims.device_class(),
        topology(),
        cohort("all"),
        flavor("lasting", nodeLabels={"pool": "lasting"}, topologyName="net", costPerHour={"cpu": "1"}),
        node("lasting", 64, labels={"pool": "lasting", "block": "a", RACK: "a"}),
        *queues("lasting", quotas, cohortName="all", budgets=_BUDGETS, **_BY_USAGE, **_BY_USER),
        job("waits-for-ever", "lasting", 1, 99, template=OURS, spec={"suspend": True}),
    ]


def generation(n, team=""):
    """A namespace with its nodes, queues and work, and a guest in the lasting queue. Some work runs, and some waits.

    `team` names the namespace, its queues and its flavor.
    """
    team, cpu = team or f"team-{n}", f"{100 + n % 800}m"
    own = {"namespace": team, "labels": {_USER: f"user-{n}", _LIMIT: str(3600 + n), f"key-{n}": f"value-{n}"}}
    place = {"pool": team, "block": f"block-{n}", RACK: f"rack-{n}", f"feature-{n}": "yes"}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {f"key-{n}": f"value-{n}"}}}
    rules = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}}
    wanted = claims.asking(claims.wanting(1, f"device.attributes['{claims.DRIVER}'].model == 'model-{n}'"))

    def queued(name, queue, pods, cpu, template=None, pod_annotations=None):
        made = job(f"{name}-{n}", queue, pods, cpu, template=OURS | (template or {}), spec={"suspend": True}, **own)
        made["spec"]["template"]["metadata"] = {"labels": {"app": f"{name}-{n}"}, "annotations": pod_annotations or {}}
        return made

    timed = {"queueingStrategy": "Backfill", "budgets": _BUDGETS, "cohortName": f"cohort-{n}"}
    return [
        manifest("v1", "Namespace", team, labels={f"owner-{n}": "yes"}),
        *(node(f"node-{n}-{i}", 4, zone=f"zone-{n}", labels=place) for i in range(2)),
        claims.slice_of(f"node-{n}-0", [claims.gpu(i, model=f"model-{n}") for i in range(2)]),
        claims.template(f"gpu-{n}", wanted, namespace=team),
        resource_quota({"pods": "100"}, namespace=team, name=f"limits-{n}")
        | {"status": {"hard": {"pods": "100"}, "used": {"pods": "0"}}},
        cohort(f"cohort-{n}", parent="all"),
        flavor(team, nodeLabels={"pool": team}, topologyName="net", costPerHour={"cpu": str(n + 1)}),
        *queues(team, {team: {"cpu": 6, DEVICES: 2}}, namespace=team, **timed),
        manifest("moorage.dev/v1", "LocalQueue", "guest", namespace=team, spec={"clusterQueue": "lasting"}),
        queued("gang", team, 2, 1, pod_annotations=asking(required=RACK)),
        queued("device", team, 1, cpu, claims.making(f"gpu-{n}")),
        queued("holder", team, 2, 3),
        queued("guest", "guest", 1, cpu),
        *pod_group(f"group-{n}", "guest", 2, cpu, spec=OURS, **own),
        pod(f"apart-{n}", cpu, spec=OURS | rules | {"nodeSelector": {"pool": "lasting"}}, **own),
        pod(f"huge-{n}", 100 + n, spec=OURS, **own),
    ]


def bystanders(n):
    """Objects that ask nothing of Moorage, so that no search runs and takes their changes in."""
    team = f"others-{n}"
    held = {"allocation": claims.allocation(team, 0), "reservedFor": [claims.consumer(team, f"uid-{team}")]}
    return [
        manifest("v1", "Namespace", team),
        node(team, 1, labels={f"feature-{n}": "yes"}),
        claims.slice_of(team, 1),
        claims.claim(team, namespace=team, status=held),
        resource_quota({"pods": "100"}, namespace=team),
        flavor(team),
        *queues(team, {team: {"cpu": 1}}, namespace=team, budgets=_BUDGETS),
        pod(team, "1m", on=team, namespace=team, labels={f"key-{n}": "yes"}, meta={"uid": f"uid-{team}"}),
        job(team, "", 0, namespace=team) | {"metadata": {"name": team, "namespace": team}},
    ]
