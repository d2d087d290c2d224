"""What a pod's fact says, and what it must never say."""

from unittest.mock import Mock

import msgspec
import pytest

from moorage.config.settings import Settings
from moorage.events.facts import Terms
from moorage.model.queueing import Queueing
from moorage.watcher import shape_cache
from tests.simulator.support import claim_spec, job, pod, pod_group

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def test_a_queued_pod_has_terms_and_a_charge_and_another_has_neither(watching):
    watched = watching(queueing=Queueing(exclude_resource_prefixes=("memory",)))
    member = watched.fact(pod_group("g", "q", 2, 1, "1Gi", priority_class="high")[0])
    assert (member.terms, member.shape.charge) == (Terms("high", group="g", group_size=2), {"cpu": 1000})
    plain = watched.fact(pod("p", labels={"moorage.dev/priority-class": "high"}))
    assert (plain.terms, plain.shape.charge, plain.shape.pod_set_name) == (Terms(), {}, "")


def test_only_a_queued_pod_becoming_ready_reaches_the_log(watching):
    running = {"phase": "Running"}
    watched = watching(pod("plain", on="n", status=running), pod("queued", on="n", queue="q", status=running))
    [record] = watched.see(pod("plain", on="n", status=READY), pod("queued", on="n", queue="q", status=READY))
    assert (record.id, record.fact.ready) == ("queued", True)


def test_a_hold_is_told_from_a_gate_and_counts_on_a_node_too(watching):
    gated = watching().fact(pod("p", spec={"schedulingGates": [{"name": "wait"}]}))
    on_hold = watching().fact(pod("p", on="n", queue="q", meta={"annotations": {"moorage.dev/hold": "true"}}))
    assert [(fact.gated, fact.on_hold) for fact in (gated, on_hold)] == [(True, False), (False, True)]


@pytest.mark.parametrize("format", [1, 2])
def test_a_pod_set_name_outlasts_binding_resizing_and_a_flavors_tolerations(watching, format):
    resized = READY | {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": 3}}}]}
    tolerating = {"tolerations": [{"key": "spot", "operator": "Exists"}]}
    name = watching().fact(pod("a", queue="q")).shape.pod_set_name
    grant = {"role": name, "count": 1, "flavors": {"cpu": "spot"}, "charge": {"cpu": 1000}}
    stamp = {"uid": "a", "attempt": 0, "clusterQueue": "q", "at": 1, "grants": [grant]}
    stamp |= {"role": name} if format == 2 else {}
    stamped = {"annotations": {"moorage.dev/admission": msgspec.json.encode(stamp).decode()}}
    after = watching().fact(pod("a", queue="q", on="n", meta=stamped, spec=tolerating, status=resized)).shape
    assert (after.requests, after.pod_set_name) == ({"cpu": 3000}, name)
    assert watching().fact(pod("b", queue="q", spec=tolerating)).shape.pod_set_name != name


def test_pods_that_need_different_room_have_different_pod_set_names(watching):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "Exists"}]}]}
    ported = {"name": "main", "resources": {"requests": {"cpu": 1}}, "ports": [{"hostPort": 80}]}
    changes = [
        {},
        {"cpu": 2},
        {"priority": 5},
        {"spec": {"nodeSelector": {"disk": "ssd"}}},
        {"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}},
        {"spec": {"containers": [ported]}},
    ]
    assert len({watching().fact(pod("p", queue="q", **change)).shape.pod_set_name for change in changes}) == len(
        changes
    )


def test_a_bad_group_size_is_the_reason_that_it_cannot_start(watching):
    shape = watching().fact(pod_group("g", "q", 1, size="many")[0]).shape
    assert shape.local_queue == "q"
    assert "moorage.dev/pod-group-total-count must be a whole number" in shape.unsupported


def test_a_pod_too_large_for_the_log_still_takes_its_room_and_quota(watching):
    shape = watching().fact(pod("p", queue="q", on="n", labels={f"k{n}": "v" * 63 for n in range(9000)})).shape
    assert (shape.requests, shape.charge, shape.local_queue, shape.labels) == ({"cpu": 1000}, {"cpu": 1000}, "q", {})
    assert "more than 512 labels" in shape.unsupported


@pytest.mark.parametrize("kind", ["Pod", "Job"])
def test_no_environment_command_or_secret_name_reaches_a_fact(watching, kind):
    container = {
        "name": "main",
        "image": "public-image",
        "command": ["private-command"],
        "args": ["private-argument"],
        "env": [
            {"name": "A", "value": "private-value"},
            {"name": "B", "valueFrom": {"secretKeyRef": {"name": "private-secret", "key": "private-key"}}},
        ],
        "envFrom": [{"secretRef": {"name": "private-secret"}}],
    }
    spec = {
        "containers": [container],
        "imagePullSecrets": [{"name": "private-secret"}],
        "volumes": [{"name": "v", "secret": {"secretName": "private-secret"}}],
    }
    meta = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "private-value"}}
    made = pod("w", queue="q", spec=spec, meta=meta) if kind == "Pod" else job("w", "q", template=spec, meta=meta)
    written = msgspec.json.encode(watching().see(made))
    assert b"public-image" in written
    assert b"private" not in written


def test_replicas_share_one_working_out_of_their_shape_as_they_are_bound_and_annotated(watching, monkeypatch):
    def replica(name, **options):
        return pod(name, spec={"volumes": [{"name": f"token-{name}", "projected": {}}]}, **options)

    watched, worked_out = watching(), Mock(wraps=shape_cache.shape_of)
    monkeypatch.setattr(shape_cache, "shape_of", worked_out)
    watched.see(replica("a"), replica("b"))
    watched.see(replica("a", on="n", status=READY, meta={"annotations": {"example.com/address": "10.0.0.1"}}))
    assert worked_out.call_count == 1


@pytest.mark.parametrize(
    "options",
    [
        {"labels": {"app": "web"}},
        {"namespace": "other"},
        {"meta": {"deletionTimestamp": "2024-01-01T00:00:00Z"}},
        {"meta": {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": True}]}},
        {"meta": {"annotations": {"moorage.dev/profile": "spot"}}},
        {"meta": {"annotations": {"moorage.dev/podset-required-topology": "rack"}}},
        {"meta": {"annotations": {"moorage.dev/pod-group-total-count": "2"}}},
        {"spec": {"volumes": [{"name": "v", "gcePersistentDisk": {"pdName": "disk"}}]}},
        {"spec": {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]}},
        {"status": {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": 2}}}]}},
        {
            "status": {
                "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}}],
                "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
            }
        },
    ],
)
def test_a_pod_that_differs_from_those_before_it_has_its_own_shape(watching, options):
    watched, other = watching(), pod("other", queue="q", **options)
    usual = watched.fact(pod("usual", queue="q")).shape
    assert usual != watched.fact(other).shape == shape_cache.shape_of(watched.stored(other), Settings())
