"""Counts kept up to date through any series of changes give the answers that counting afresh gives."""

from random import Random

import msgspec
import pytest

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.observations import Gone, Seen
from moorage.model import cluster, pods, profiles, storage
from moorage.model.policies import Registry
from moorage.placement.explanation import explain
from moorage.policies.node_metric import NodeMetric
from moorage.state.fold import State
from moorage.watcher.core import Watcher, whole_cluster
from moorage.watcher.pods import shape_of
from tests.placement.bench import PERF, plugin, profile
from tests.simulator.support import ZONE, claim, manifest, mounting, node, pod, storage_class, volume

SETTINGS = Settings(policies=Registry([NodeMetric]), claim_every_pod=True)
KINDS = vars(cluster) | vars(pods) | vars(profiles) | vars(storage)
BOUND = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}


def random_pod(random, name, on=None):
    selector = {"labelSelector": {"matchLabels": {"app": random.choice("ab")}}}
    term = {"topologyKey": random.choice([ZONE, "kubernetes.io/hostname"]), **selector}
    if random.random() < 0.5:
        term["namespaceSelector"] = {"matchLabels": {"tier": "x"}}
    when = random.choice(["DoNotSchedule", "ScheduleAnyway"])
    spec = random.choice(
        [
            {},
            mounting(f"c{random.randrange(4)}"),
            {"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when, **selector}]},
            {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
            {
                "affinity": {
                    "podAffinity": {
                        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "podAffinityTerm": term}]
                    }
                }
            },
        ]
    )
    # Now and then more than a double can add exactly.
    memory = random.choice(["1Gi", "1Gi", "333333333", "7Ei" if on else "2Gi"])
    labels = {"app": random.choice("ab")}
    made = pod(name, random.randint(0, 2), memory, on=on, labels=labels, spec=spec, namespace="default", priority=0)
    made["spec"]["containers"][0]["ports"] = [{"hostPort": 80}] if random.random() < 0.2 else []
    return made


def random_object(random):
    n, c = f"n{random.randrange(24)}", random.randrange(4)
    taints = [{"key": "k", "effect": random.choice(["NoSchedule", "PreferNoSchedule"])}] * (random.random() < 0.2)
    limits = {"drivers": [{"name": "disk.example.com", "allocatable": {"count": random.randint(1, 2)}}]}
    attached = {"attacher": "disk.example.com", "nodeName": n, "source": {"persistentVolumeName": f"v{c}"}}
    made_node = node(n, random.choice([2, 8]), zone=random.choice(["z1", "z2", None]), spec={"taints": taints})
    made_node["status"]["images"] = [{"names": ["app:latest"], "sizeBytes": 2**30}] * (random.random() < 0.5)
    made_node["metadata"]["annotations"] = {PERF: random.choice(["1", "2", "3", "none"])}
    targets = [{"nodeName": n, "count": 1}, {"nodeSelector": {ZONE: "z1"}, "count": random.randrange(4)}]
    placing = profile(
        podSelector={"matchLabels": {"app": random.choice("ab")}},
        namespaceSelector={"matchLabels": {"tier": "x"}},
        replicas={"targets": targets, "overflow": random.choice(["Anywhere", "Pending"])},
        **plugin("score", "NodeMetric", annotation=PERF),
    )
    return random.choice(
        [
            placing,
            made_node,
            made_node,
            *[random_pod(random, f"p{random.randrange(30)}", n)] * 4,
            manifest("v1", "Namespace", "default", labels={"tier": random.choice("xy")}),
            manifest("v1", "Service", "s", namespace="default", spec={"selector": {"app": random.choice("ab")}}),
            manifest("storage.k8s.io/v1", "CSINode", n, spec=limits),
            manifest("storage.k8s.io/v1", "VolumeAttachment", f"a{c}", spec=attached),
            storage_class("late", wait=True),
            volume(f"v{c}", "late", status={"phase": "Available"}),
            claim(f"c{c}", "late", namespace="default"),
            claim(f"c{c}", "late", namespace="default", spec={"volumeName": f"v{c}"}, meta=BOUND),
        ]
    )


def as_object(document):
    document["metadata"]["uid"] = document["metadata"]["name"]
    return msgspec.convert(document, KINDS[document["kind"]])


def verdicts(placer, shape):
    return [(each.name, each.reasons, each.total) for each in explain(placer, shape).nodes]


@pytest.mark.parametrize("seed", range(20))
def test_an_old_placer_agrees_with_a_new_one(seed):
    random, state = Random(seed), State()
    watcher, old = Watcher(state, SETTINGS, 0), placer_for(state, SETTINGS, 0)
    watcher.step(0, whole_cluster([]))
    probes = [shape_of(as_object(random_pod(random, "probe")), SETTINGS) for _ in range(6)]
    feasible = 0
    for _ in range(60):
        objects = [as_object(random_object(random)) for _ in range(random.randint(1, 8))]
        for record in watcher.step(0, [Gone(o.ref) if random.random() < 0.2 else Seen(o) for o in objects]).records:
            state.apply(state.offset + 1, record)
        new = placer_for(state, SETTINGS, 0)
        old.cluster.sync()
        new.cluster.sync()
        for probe in probes:
            expected = verdicts(new, probe)
            assert verdicts(old, probe) == expected
            feasible += sum(not reasons for _, reasons, _ in expected)
    assert feasible
