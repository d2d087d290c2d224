"""Whatever a pod or a Job holds, it is accounted for, and its record fits in a Kafka message."""

import copy
import json

import msgspec
import pytest

from moorage.events.admissions import Admission, Grant, Template, stamp_text
from moorage.events.codec import encode_record
from moorage.events.observations import Seen
from moorage.events.shape import EVERY_PORT, HostPort
from moorage.kinds.templates import template_of
from moorage.model.meta import ObjectMeta
from moorage.model.provisioning_requests import REQUESTED, ProvisioningRequest
from moorage.model.taints import Toleration
from tests.simulator.support import GPU, claim, controller, job, manifest, node, owned_by, pod
from tests.watcher.odd import LIMITS, RECORD_BYTES, container, host_ports, made_up, observed, repelling

STAMP = "moorage.dev/admission"
UNKNOWN = {"tolerations": [{"key": "a", "operator": "Matches"}, {"key": "b"}]}
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def stamp(uid, **fields):
    grants = (Grant("main", 1, {"cpu": "f"}, {"cpu": 1000}),)
    queue = {"namespace": "default", "local_queue": "q", "cluster_queue": "q"}
    return stamp_text(
        Admission(id=uid, attempt=0, priority=0, queued_at=0, at=1, grants=grants, **queue), uid, **fields
    )


def largest(records):
    return max(len(encode_record(record)[1] or b"") for record in records)


@pytest.mark.parametrize("what", LIMITS)
def test_a_pod_at_a_limit_is_accepted_and_one_past_it_is_refused_by_name(watching, what):
    limit, having = LIMITS[what]
    refusal = f"Moorage does not support a pod with more than {limit:,} {what}"
    assert watching().fact(pod("p", spec=having(limit))).shape.unsupported == ""
    assert watching().fact(pod("p", spec=having(limit + 1))).shape.unsupported == refusal
    assert watching().fact(job("j", "q", template=having(limit + 1))).shape.unsupported == refusal


@pytest.mark.parametrize("what", LIMITS)
def test_a_running_pod_past_a_limit_is_exported_within_it(watching, what):
    limit, having = LIMITS[what]
    template = template_of(watching().fact(pod("p", on="n", spec=having(limit + 1))).shape, 30)
    exported = watching().fact(pod("p", spec=json.loads(msgspec.json.encode(template.spec)))).shape
    assert (exported.unsupported, exported.requests["cpu"]) == ("", 1000)


def test_a_running_pod_that_is_cut_down_keeps_all_that_accounts_for_it(watching):
    meta = owned_by("Job", "train") | DELETED | {"annotations": {STAMP: stamp("p", pod_set_name="main")}}
    spec = repelling(2000) | host_ports([80])
    fact = watching().fact(pod("p", on="n", priority=7, queue="q", spec=spec, meta=meta))
    shape = fact.shape
    assert (shape.peer_terms, shape.labels) == ((), {"moorage.dev/queue-name": "q"})
    assert (shape.requests, shape.charge, shape.ports) == ({"cpu": 1000}, {"cpu": 1000}, (HostPort("TCP", 80),))
    assert (shape.priority, shape.owner, shape.terminating) == (7, "Job/default/train", True)
    assert (fact.stamp.cluster_queue, shape.pod_set_name) == ("q", "main")


@pytest.mark.parametrize(("count", "kept"), [(2000, range(1, 2001)), (60000, [EVERY_PORT])])
def test_a_running_pod_never_loses_a_host_port(watching, count, kept):
    shape = watching().fact(pod("p", on="n", spec=host_ports(range(1, count + 1)))).shape
    assert [each.port for each in shape.ports] == list(kept)


@pytest.mark.parametrize("node_first", [True, False])
def test_a_real_resource_cannot_be_hidden_among_made_up_ones(watching, node_first):
    greedy = pod("p", on="n", queue="q", spec={"containers": [container(requests=made_up(30000) | {GPU: "3"})]})
    watched = watching()
    for each in (node("n", gpus=8), greedy)[:: 1 if node_first else -1]:
        assert largest(watched.see(each)) < 16384
    shape = watched.state.pods["p"].shape
    assert (shape.requests["cpu"], shape.requests[GPU], shape.charge[GPU]) == (1000, 3, 3)


def texts_in(value, path=()):
    if isinstance(value, str):
        yield path
    elif isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(part, (*path, key))


def with_each_text_huge(document):
    """The API server itself bounds what names an object, its node, its labels and its annotations."""
    for *parents, last in texts_in(document):
        if (
            parents not in ([], ["metadata"], ["metadata", "labels"])
            and last != "nodeName"
            and "annotations" not in parents
        ):
            changed = part = copy.deepcopy(document)
            for key in parents:
                part = part[key]
            part[last] = "x" * 1_100_000
            yield (*parents, last), changed


RICH = repelling(1, namespaces=["other"]) | {
    "containers": [container(ports=[{"hostPort": 80, "hostIP": "10.0.0.1", "protocol": "TCP"}])],
    "schedulerName": "moorage",
    "priorityClassName": "high",
    "runtimeClassName": "safe",
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"}],
    "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
    "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}, {"name": "b", "iscsi": {"iqn": "b"}}],
}
UNSCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
TENANTS_OBJECTS = {
    "running pod": pod("p", on="n", queue="q", spec=RICH, meta=owned_by("Job", "j"), status={"phase": "Running"}),
    "pending pod": pod("p", spec=RICH, status={"conditions": [UNSCHEDULED], "nominatedNodeName": "n"}),
    "job": job("p", "q", template=RICH, spec={"managedBy": "other"}),
    "claim": claim("p", "fast", meta=owned_by("Pod", "p")),
    "replica set": controller("ReplicaSet", "p"),
    "service": manifest("v1", "Service", "p", spec={"selector": {"app": "web"}}),
    "budget": manifest("policy/v1", "PodDisruptionBudget", "p", spec={"selector": {"matchLabels": {"app": "web"}}}),
    "local queue": manifest("moorage.dev/v1", "LocalQueue", "p", spec={"clusterQueue": "q"}),
}


@pytest.mark.parametrize("name", TENANTS_OBJECTS)
def test_no_field_makes_a_record_too_large_or_hides_a_pod_or_a_job(watching, name):
    for path, document in with_each_text_huge(TENANTS_OBJECTS[name]):
        watched = watching()
        assert largest(watched.step(observed(document))) < RECORD_BYTES, path
        if name == "running pod":
            assert watched.state.occupants["p"].shape.requests["cpu"] >= 1000, path
        elif name in ("pending pod", "job"):
            assert watched.state.object("p"), path


def test_a_job_with_every_part_as_large_as_it_can_be_fits_in_a_record(watching):
    own = {f"k{n}": "v" * 63 for n in range(2900)}
    annotations = {STAMP: stamp("j", restore=Template(1, own)), "moorage.dev/waiting": "\x01" * 32768}
    labels = {f"{'d' * 180}/k{n}": "v" * 63 for n in range(500)}
    template = host_ports(range(1, 2049)) | {"nodeSelector": own}
    watched = watching()
    records = watched.see(job("j", "q", labels=labels, template=template, meta={"annotations": annotations}))
    assert 700_000 < largest(records) < RECORD_BYTES
    assert watched.state.controllers["j"].template.node_selector == own


@pytest.mark.parametrize("forged", [{"grants": []}, {"attempt": 10**30}, {"at": 1e300}, {"localQueue": "q" * 9000}])
def test_a_stamp_that_moorage_cannot_have_written_is_not_believed(watching, forged):
    def stamped(changes):
        annotations = {STAMP: json.dumps(json.loads(stamp("j")) | changes)}
        return watching().fact(job("j", "q", meta={"annotations": annotations})).stamp

    assert stamped({})
    assert not stamped(forged)


@pytest.mark.parametrize("odd", [UNKNOWN, {"nodeSelector": {f"k{n}": "v" * 63 for n in range(9000)}}])
@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}, "finished"),
        ({"spec": {"suspend": True}}, "suspended"),
        ({"meta": DELETED}, "finished"),
    ],
)
def test_the_end_of_a_job_is_seen_however_odd_it_has_become(watching, odd, change, field):
    meta = {"annotations": {STAMP: stamp("j", restore=Template(1))}}
    watched = watching(job("j", "q", meta=meta))
    assert not getattr(watched.state.controllers["j"], field)
    watched.step(observed(job("j", "q", template=odd, **change | {"meta": meta | change.get("meta", {})})))
    fact = watched.state.controllers["j"]
    assert getattr(fact, field)
    assert fact.stamp.cluster_queue == "q"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"spec": UNKNOWN}, "'Matches' - at `$.spec.tolerations[0].operator`"),
        ({"spec": {"preemptionPolicy": "Politely"}}, "'Politely' - at `$.spec.preemptionPolicy`"),
        ({"spec": {"containers": [container(restartPolicy="Twice")]}}, "'Twice'"),
        ({"status": {"phase": "Hibernating"}}, "'Hibernating' - at `$.status.phase`"),
        ({"spec": {"overhead": {"memory": "-1"}}}, "-1 is negative"),
    ],
)
def test_a_pod_with_an_unknown_value_is_refused_by_name_and_still_takes_its_room_and_quota(watching, fields, named):
    watched = watching()
    watched.step(observed(pod("p", on="n", queue="q", priority=3, **fields)))
    shape = watched.state.occupants["p"].shape
    assert named in shape.unsupported
    assert (shape.requests, shape.charge, shape.priority) == ({"cpu": 1000}, {"cpu": 1000}, 3)


def test_an_unreadable_selector_selects_nothing(watching):
    selector = {"matchExpressions": [{"key": "app", "operator": "Matches", "values": ["w.*"]}]}
    watched = watching()
    watched.step(observed(pod("p", on="n", spec=repelling(1, labelSelector=selector))))
    assert [term.peers.selector for term in watched.state.pods["p"].shape.peer_terms] == [None]


def test_a_node_with_an_unknown_value_is_kept_and_named(watching):
    watched = watching()
    watched.step(observed(node("n", spec={"taints": [{"key": "a", "effect": "NoAdmit"}]})))
    assert (watched.state.nodes["n"].unreadable, watched.state.is_down("n")) == (True, False)
    assert "'NoAdmit'" in watched.state.flaws["node/n"].message
    watched.see(node("n"))
    assert not watched.state.nodes["n"].unreadable
    assert not watched.state.flaws


def test_an_unknown_value_in_a_part_that_is_never_read_does_not_matter(watching):
    watched = watching()
    watched.step(observed(controller("ReplicaSet", "web", template={"containers": [container()]} | UNKNOWN)))
    watched.step(observed(job("unqueued", None, template=UNKNOWN)))
    assert (list(watched.state.owners), list(watched.state.flaws)) == (["ReplicaSet/default/web"], [])


@pytest.mark.parametrize(
    ("wanted", "reason", "held"), [("1", "", 3000), ("5", "Deferred", 5000), ("5", "Infeasible", 3000)]
)
def test_a_pod_that_is_resized_as_a_whole_holds_the_larger_of_what_it_wants_and_has(watching, wanted, reason, held):
    status = {
        "resources": {"requests": {"cpu": "3"}},
        "allocatedResources": {"cpu": "2"},
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else [],
    }
    resized = pod("p", on="n", spec={"resources": {"requests": {"cpu": wanted}}}, status=status)
    assert watching().fact(resized).shape.requests == {"cpu": held}


def tolerated_keys(watched, name):
    return {each.key for each in watched.state.controllers[name].shape.tolerations if each.effect == "NoSchedule"}


def test_a_job_expects_its_resources_toleration_until_a_pod_of_its_own_namespace_lacks_it(watching):
    watched = watching(job("ours", "q", gpus=1), job("theirs", "q", gpus=1, namespace="other"), job("plain", "q"))
    assert [tolerated_keys(watched, name) for name in ("ours", "theirs", "plain")] == [{GPU}, {GPU}, set()]
    assert watched.state.controllers["ours"].template.tolerations == ()
    watched.see(pod("tolerant", gpus=1, spec={"tolerations": [{"operator": "Exists"}]}), pod("no-gpu"))
    assert tolerated_keys(watched, "ours") == {GPU}
    watched.see(pod("proof", gpus=1))
    watched.delete(pod("proof"))
    assert [tolerated_keys(watched, name) for name in ("ours", "theirs")] == [set(), {GPU}]


def test_a_job_expects_the_default_tolerations_of_its_namespace(watching):
    annotations = {"scheduler.alpha.kubernetes.io/defaultTolerations": '[{"key": "team", "value": "a"}]'}
    watched = watching(job("j", "q"))
    watched.see(manifest("v1", "Namespace", "default", meta={"annotations": annotations}))
    assert Toleration("team", value="a") in watched.state.controllers["j"].shape.tolerations


def test_a_request_whose_annotation_is_too_deep_to_decode_is_not_moorages(watching):
    deep = '{"x":' + "[" * 50_000 + "]" * 50_000 + "}"
    request = ProvisioningRequest(metadata=ObjectMeta("r", namespace="default", annotations={REQUESTED: deep}))
    assert watching().step(Seen(request)) == []
