"""The simulated API server: what it stores, what a watch sees, and what a write must satisfy."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from moorage.events.observations import Gone, Listed, Listing, Seen
from moorage.events.writes import Bind, DeletePod, MarkPod
from moorage.model.cluster import Namespace
from moorage.model.errors import BadInput
from moorage.model.pods import Condition, Pod
from tests.simulator.support import controller, deployment, manifest, node, pod, pod_spec

UNSCHEDULABLE = Condition("PodScheduled", "False", "Unschedulable", "no room")


def created(day):
    return {"creationTimestamp": f"2025-03-{day:02}T00:00:00Z"}


def test_objects_are_created_by_timestamp_and_then_in_file_order(cluster):
    bench = cluster(pod("c"), deployment("d", 1), pod("b", meta=created(2)), pod("a", meta=created(1)), pod("e"))
    pods = bench.store.all(Pod)
    assert [each.metadata.name[0] for each in pods] == ["a", "c", "d", "b", "e"]
    versions = [int(each.metadata.resource_version) for each in pods]
    assert versions == sorted(set(versions))
    assert bench.start == bench.pod("c").metadata.creation_timestamp == datetime(2025, 3, 2, tzinfo=UTC)


def test_a_uid_from_the_input_is_kept_and_never_given_to_another(cluster):
    generated = cluster(pod("a")).pod("a").metadata.uid
    bench = cluster(pod("a"), pod("b", meta={"uid": generated}))
    assert bench.pod("b").metadata.uid == generated != bench.pod("a").metadata.uid


def test_a_watch_lists_and_then_follows(cluster):
    bench = cluster(pod("first"), pod("late", submit="90s"))
    watch, first = bench.api.watch(Pod), bench.pod("first")

    async def next_batch():
        return await anext(watch)

    assert bench.run(next_batch()) == [Listing(Pod), Seen(first), Listed(Pod)]
    assert bench.run(next_batch()) == [Seen(bench.pod("late"))]
    assert bench.pod("late").metadata.creation_timestamp == bench.start + timedelta(seconds=90)
    bench.bind("late")
    bench.delete("first")
    assert bench.run(next_batch()) == [Seen(bench.pod("late")), Gone(first.ref)]


def test_a_namespace_exists_once_used_and_takes_the_labels_of_its_manifest(cluster):
    bench = cluster(pod("p", namespace="a"), manifest("v1", "Namespace", "a", labels={"tier": "gold"}, submit="1s"))
    assert bench.get(Namespace, "a").metadata.labels == {"kubernetes.io/metadata.name": "a"}
    bench.advance()
    assert bench.get(Namespace, "a").metadata.labels == {"kubernetes.io/metadata.name": "a", "tier": "gold"}


def test_a_binding_starts_the_pod_and_gives_it_its_annotations(cluster):
    bench = cluster(node("n"), pod("p", runtime="1h"))
    bench.advance(7)
    bench.write(MarkPod(bench.pod("p").ref, UNSCHEDULABLE, 0, True, nominated_node="n"))
    before = bench.pod("p")
    assert bench.write(Bind(before.ref, before.metadata.resource_version, "n", {"stamp": "x"})) == 201
    after = bench.pod("p")
    assert after.spec.node_name == "n"
    assert after.metadata.annotations == before.metadata.annotations | {"stamp": "x"}
    assert after.status.conditions == (Condition("PodScheduled", "True"), Condition("Ready", "True"))
    assert (after.status.phase, after.status.nominated_node_name) == ("Running", "")
    assert after.status.start_time == bench.start + timedelta(seconds=7)


@pytest.mark.parametrize(
    ("subject", "ref", "version", "status"),
    [
        pytest.param(pod("p"), {"name": "other"}, None, 404, id="missing"),
        pytest.param(pod("p"), {"uid": "other"}, None, 409, id="another uid"),
        pytest.param(pod("p"), {}, "999", 409, id="another version"),
        pytest.param(pod("p", on="m"), {}, None, 409, id="bound"),
        pytest.param(pod("p", spec={"schedulingGates": [{"name": "g"}]}), {}, None, 409, id="gated"),
        pytest.param(pod("p", meta={"deletionTimestamp": "2025-01-01T00:00:00Z"}), {}, None, 409, id="terminating"),
    ],
)
def test_a_refused_binding_changes_nothing(cluster, subject, ref, version, status):
    bench = cluster(subject)
    before = bench.pod("p")
    binding = Bind(replace(before.ref, **ref), version or before.metadata.resource_version, "n")

    async def attempt():
        return (await bench.api.write(binding)).status, bench.pod("p")

    assert bench.run(attempt()) == (status, before)


def test_a_mark_changes_the_version_so_that_an_earlier_binding_fails(cluster):
    bench = cluster(pod("p"))
    ref, version = bench.pod("p").ref, bench.pod("p").metadata.resource_version
    assert bench.write(MarkPod(ref, UNSCHEDULABLE, 0, True, version, nominated_node="n")) == 200
    assert bench.write(MarkPod(ref, UNSCHEDULABLE, 1, False, version)) == 409
    assert bench.write(Bind(ref, version, "n")) == 409
    assert bench.write(MarkPod(ref, UNSCHEDULABLE, 1, False)) == 200
    assert bench.pod("p").status.conditions == (UNSCHEDULABLE,)
    assert bench.pod("p").status.nominated_node_name == "n"


def test_a_deletion_is_guarded_by_uid(cluster):
    bench = cluster(pod("p"))
    ref = bench.pod("p").ref
    assert [bench.write(DeletePod(each)) for each in (replace(ref, uid="other"), ref, ref)] == [409, 200, 404]


def test_a_gated_pod_says_so(cluster):
    bench = cluster(pod("p", spec={"schedulingGates": [{"name": "g"}]}))
    assert bench.pod("p").status.condition("PodScheduled").reason == "SchedulingGated"


def test_a_pending_pod_loses_what_another_scheduler_said_of_it(cluster):
    stale = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/9 nodes"}
    assert cluster(pod("p", status={"conditions": [stale]})).pod("p").status.conditions == ()


def test_pods_get_the_api_servers_defaults_whoever_makes_them(cluster):
    high, named = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=7), {"priorityClassName": "high"}
    bench = cluster(pod("p", spec=named), deployment("d", 1, template=pod_spec(**named)), high)
    assert [each.spec.priority for each in bench.store.all(Pod)] == [7, 7]


def test_a_pod_that_the_api_server_would_refuse_names_its_file_object_and_field(cluster):
    with pytest.raises(BadInput, match=r"cluster.json, Job default/j: .*spec.priorityClassName.*nope"):
        cluster(controller("Job", "j", template=pod_spec(priorityClassName="nope")))
