"""Manifest, shape, export, shape: the two shapes are the same."""

import pytest
from msgspec.structs import replace

from moorage.events import audit
from tests.simulator.support import GPU, ZONE, flavor, job, manifest, node, owned_by, pod, pod_group, queues
from tests.whatif.support import audited, exported

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
WEB = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
ELSEWHERE = WEB | {"namespaces": ["other"], "namespaceSelector": {}, "matchLabelKeys": ["tier"]}
NODES = {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]}
SPREAD = {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
LIMITED = {"resources": {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {"cpu": 2, "memory": "3Gi"}}}


def container(name, **requests):
    return {"name": name, "image": f"{name}:1", "resources": {"requests": requests}}


SPECS = {
    "plain": {},
    "nothing": {"containers": [container("a"), container("b")]},
    "some": {"containers": [container("a", cpu="250m"), container("b", memory="1Gi"), container("c")]},
    "init": {"initContainers": [container("a", cpu=3), container("b", memory="1Gi") | {"restartPolicy": "Always"}]},
    "limits": {"containers": [container(name) | LIMITED for name in "ab"]},
    "some-limits": {"initContainers": [container("a")], "containers": [container("b") | LIMITED]},
    "scopes": {"activeDeadlineSeconds": 60, "priorityClassName": "system-node-critical"},
    "overhead": {"containers": [container("a")], "overhead": {"cpu": "50m"}},
    "pod-level": {"containers": [container("a")], "resources": {"requests": {"cpu": 2, "memory": "1Gi"}}},
    "extended": {"containers": [container("a") | {"resources": {"limits": {GPU: 2, "hugepages-2Mi": "4Mi"}}}]},
    "selector": {"nodeSelector": {"b": "2", "a": ""}, "priority": -5, "preemptionPolicy": "Never"},
    "tolerations": {"tolerations": [{"operator": "Exists"}, {"key": "k", "value": "no", "effect": "NoSchedule"}]},
    "ports": {
        "containers": [
            container("a") | {"ports": [{"containerPort": 1, "hostPort": 80}]},
            container("b") | {"ports": [{"containerPort": 2, "hostPort": 53, "protocol": "UDP", "hostIP": "10.0.0.1"}]},
        ]
    },
    "affinity": {
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [NODES]}, PREFERRED: [{"weight": 3, "preference": NODES}]},
            "podAffinity": {REQUIRED: [WEB], PREFERRED: [{"weight": 5, "podAffinityTerm": ELSEWHERE}]},
            "podAntiAffinity": {REQUIRED: [{"topologyKey": ZONE}], PREFERRED: [{"weight": 7, "podAffinityTerm": WEB}]},
        }
    },
    "spread": {
        "topologySpreadConstraints": [
            SPREAD | {"minDomains": 3, "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["tier"]},
            SPREAD | {"whenUnsatisfiable": "ScheduleAnyway", "nodeAffinityPolicy": "Ignore"},
        ]
    },
    "features": {
        "hostNetwork": True,
        "hostUsers": False,
        "containers": [
            container("a") | {"restartPolicyRules": [{"action": "RestartAllContainers"}]},
            container("b") | {"volumeMounts": [{"bindMountOptions": ["nosuid"]}]},
        ],
    },
    "gated": {"schedulingGates": [{"name": "later"}], "terminationGracePeriodSeconds": 5},
}
OTHERS = {
    "owned": pod("owned", meta=owned_by("ReplicaSet", "web")),
    "profiled": pod("profiled", meta={"annotations": {"moorage.dev/profile": "pinned"}}),
    "kueue": pod("kueue", labels={"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/max-exec-time-seconds": "60"}),
    "group-0": pod_group("group", "q", 1, size=2, priority_class="high"),
    "partial": job("partial", "q", pods=4, min_pods=2, labels={"team": "x"}),
}


def requests(events):
    def comparable(request):
        # A pod set's name hashes the affinity as it was spelled, and a Job's template leaves out the API's defaults.
        return replace(request, arrival=0, template=None, shape=replace(request.shape, pod_set_name="", key=""))

    submitted = (event.data for event in events if isinstance(event, audit.Submitted))
    return {(each.pod or each.workload).name: comparable(each.request) for each in submitted}


@pytest.fixture(scope="module")
def round_trip():
    profile = manifest("moorage.dev/v1", "PlacementProfile", "pinned", spec={"podSpec": {"nodeSelector": {"a": "b"}}})
    events = audited(
        *(node("full", pods=0), flavor("f"), queues("q", {"f": {"cpu": 0}}), profile, *OTHERS.values()),
        [pod(name, spec=spec, labels={"tier": "1"}) for name, spec in SPECS.items()],
        [job(f"job-{name}", "q", template=spec) for name, spec in SPECS.items()],
    )
    return requests(events), requests(audited(exported(events).documents))


@pytest.mark.parametrize("name", [*SPECS, *(f"job-{name}" for name in SPECS), *OTHERS])
def test_a_request_survives(round_trip, name):
    before, after = round_trip
    assert after[name] == before[name]
