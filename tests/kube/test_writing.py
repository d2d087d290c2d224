"""Each write does one guarded thing, at the pace that the server allows."""

import asyncio

import pytest
from aiohttp import web

from moorage.events.writes import Announce, Bind, DeletePod, MarkPod, ReserveVolume, SelectNode
from moorage.kube import connection, writing
from moorage.kube.client import connect
from moorage.kube.port import Lease
from moorage.model.pods import Condition
from tests.kube.objects import manifest, pod, ref, unique, until, version
from tests.kube.proxy import answering, drop, hang, status

AT = 1_800_000_000.0
UNSCHEDULABLE = Condition("PodScheduled", "False", "Unschedulable", "0/3 nodes are available")


def announce(regarding, note="placed", related=None):
    return Announce(regarding, "Normal", "Scheduled", "Binding", note, "moorage", AT, related)


def events_about(api, item):
    return [e for e in api.list("events.k8s.io/v1/Event") if e["regarding"]["uid"] == item["metadata"]["uid"]]


def touch(api, item):
    return api.patch(item["kind"], item["metadata"]["name"], {"metadata": {"labels": {"touched": unique("t")}}})


@pytest.fixture
def created(api):
    return api.create(pod())


@pytest.fixture
def claim(api):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return api.create(manifest("PersistentVolumeClaim", spec=spec))


async def test_a_bind_sets_the_node_and_the_annotations(client, api, created):
    written = await client.write(Bind(ref(created), version(created), "n1", {"moorage.dev/admission": "é"}))

    bound = api.get("Pod", ref(created).name)
    assert written.status == 201
    assert bound["spec"]["nodeName"] == "n1"
    assert bound["metadata"]["annotations"] == {"moorage.dev/admission": "é"}


async def test_a_bind_is_refused_once_the_pod_has_changed(client, api, created):
    touch(api, created)

    written = await client.write(Bind(ref(created), version(created), "n1"))

    assert written.status == 409
    assert written.message.startswith("Operation cannot be fulfilled")
    assert "nodeName" not in api.get("Pod", ref(created).name)["spec"]


async def test_no_write_reaches_another_pod_of_the_same_name(client, api, created):
    old = ref(created)
    api.delete("Pod", old.name)
    assert (await client.write(DeletePod(old))).status == 404
    again = api.create(pod(old.name))

    writes = [Bind(old, version(again), "n1"), MarkPod(old, UNSCHEDULABLE, AT, True), DeletePod(old)]

    assert [(await client.write(write)).status for write in writes] == [409, 422, 409]
    assert api.get("Pod", old.name) == again


async def test_a_mark_changes_only_its_own_condition_and_empty_text_clears(client, api, created):
    name, ready = ref(created).name, {"type": "Ready", "status": "False"}
    api.patch("Pod", name, {"status": {"conditions": [ready]}}, subresource="status")

    await client.write(MarkPod(ref(created), UNSCHEDULABLE, AT + 0.5, True, nominated_node="n1"))
    first = api.get("Pod", name)["status"]
    await client.write(MarkPod(ref(created), Condition("PodScheduled", "False"), AT + 1, False))
    second = api.get("Pod", name)["status"]
    await client.write(MarkPod(ref(created), UNSCHEDULABLE, AT + 2, False, nominated_node=""))

    before, after = ({c["type"]: c for c in status["conditions"]} for status in (first, second))
    kept = {"type": "PodScheduled", "status": "False", "lastTransitionTime": "2027-01-15T08:00:00Z"}
    text = {"reason": "Unschedulable", "message": "0/3 nodes are available"}
    assert before["PodScheduled"] == {**kept, **text, "lastProbeTime": "2027-01-15T08:00:00Z"}
    assert after["PodScheduled"] == {**kept, "lastProbeTime": "2027-01-15T08:00:01Z"}
    assert "Ready" in after
    assert second["nominatedNodeName"] == "n1"
    assert "nominatedNodeName" not in api.get("Pod", name)["status"]


async def test_a_mark_with_a_version_needs_that_version(client, api, created):
    touched = touch(api, created)

    assert (await client.write(MarkPod(ref(created), UNSCHEDULABLE, AT, True, version(created)))).status == 409
    assert (await client.write(MarkPod(ref(created), UNSCHEDULABLE, AT, True, version(touched)))).ok


async def test_a_delete_gives_the_pod_its_grace_period(client, api, created):
    await client.write(Bind(ref(created), version(created), "n1"))

    assert (await client.write(DeletePod(ref(created)))).ok
    assert api.get("Pod", ref(created).name)["metadata"]["deletionGracePeriodSeconds"] == 30


async def test_a_node_is_selected_for_a_volume_claim_at_its_version(client, api, claim):
    assert (await client.write(SelectNode(ref(claim), version(claim), "n1"))).ok
    assert (await client.write(SelectNode(ref(claim), version(claim), "n2"))).status == 409

    annotations = api.get("PersistentVolumeClaim", ref(claim).name)["metadata"]["annotations"]
    assert annotations == {"volume.kubernetes.io/selected-node": "n1"}


async def test_a_volume_is_reserved_for_a_volume_claim_at_its_version(client, api, claim, created):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    volume = api.create(manifest("PersistentVolume", spec=spec))

    assert (await client.write(ReserveVolume(ref(volume), version(volume), ref(claim)))).ok
    assert (await client.write(ReserveVolume(ref(volume), version(volume), ref(created)))).status == 409

    reserved = api.get("PersistentVolume", ref(volume).name)
    identity = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    assert reserved["spec"]["claimRef"] == {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}
    assert reserved["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}


async def test_an_event_reads_as_kube_schedulers_do(plane, client, api, created, claim):
    await client.write(announce(ref(created), related=ref(claim)))

    [event] = events_about(api, created)
    assert (event["type"], event["reason"], event["action"]) == ("Normal", "Scheduled", "Binding")
    assert event["eventTime"] == "2027-01-15T08:00:00.000000Z"
    assert event["related"]["name"] == ref(claim).name
    described = plane.kubectl("describe", "pod", ref(created).name)
    assert described.split()[-2:] == ["moorage", "placed"]


@pytest.mark.parametrize(("note", "kept"), [("x" * 1024, "x" * 1024), ("x" + "€" * 400, "x" + "€" * 339 + " ...")])
async def test_a_long_note_is_cut_between_characters(client, api, created, note, kept):
    await client.write(announce(ref(created), note))

    assert [event["note"] for event in events_about(api, created)] == [kept]


@pytest.mark.parametrize("name", ["a." * 126 + "a", "a" + "-" * 251 + "a"], ids=["dots", "dashes"])
async def test_events_about_the_longest_name_are_valid_and_distinct(client, api, name):
    item = api.create(pod(name))

    await asyncio.gather(*(client.write(announce(ref(item))) for _ in range(3)))

    assert len(events_about(api, item)) == 3


async def test_an_event_about_a_cluster_scoped_object_goes_to_default(client, api):
    node = api.create(manifest("Node"))

    await client.write(announce(ref(node)))

    assert [event["metadata"]["namespace"] for event in events_about(api, node)] == ["default"]


@pytest.mark.parametrize(
    ("code", "headers"),
    [
        (429, {"Retry_After": "1"}),
        (429, {}),
        (503, {"Retry_After": "Mon, 01 Jan 2001 00:00:01 GMT", "Date": "Mon, 01 Jan 2001 00:00:00 GMT"}),
    ],
)
async def test_a_wait_that_the_server_asks_for_holds_back_every_write(proxy, proxied, created, code, headers):
    proxy.once(lambda request: True, answering(status(code, **headers)))
    throttled = asyncio.create_task(proxied.write(Bind(ref(created), version(created), "n1")))
    await until(lambda: proxy.requests)
    await asyncio.sleep(0.1)

    other = asyncio.create_task(proxied.write(announce(ref(created))))
    await asyncio.sleep(0.1)
    assert len(proxy.requests) == 1

    assert (await throttled).ok
    assert (await other).ok


async def test_throttling_without_end_becomes_an_answer(proxy, proxied, created):
    async def throttle(_):
        return status(429, "too many requests", Retry_After="0")

    proxy.intercept = throttle

    written = await proxied.write(DeletePod(ref(created)))

    assert (written.status, written.message) == (429, "too many requests")
    assert len(proxy.requests) == writing.TRIES


async def test_a_failure_with_no_retry_after_is_not_retried(proxy, proxied, created):
    proxy.once(lambda request: True, answering(web.Response(status=502, text="<html>")))

    written = await proxied.write(DeletePod(ref(created)))

    assert (written.status, written.message) == (502, "Bad Gateway")


@pytest.mark.parametrize("fault", [drop, hang])
async def test_no_answer_is_status_0(proxy, created, monkeypatch, fault):
    monkeypatch.setattr(connection, "REQUEST_TIMEOUT", 1.0)
    async with connect(proxy.kubeconfig) as client:
        proxy.intercept = fault
        written = await client.write(Bind(ref(created), version(created), "n1"))

    assert written.status == 0
    assert proxy.url in written.message


async def test_past_the_burst_writes_wait_and_leases_do_not(plane, api, created):
    async with connect(str(plane.kubeconfig), qps=0.001, burst=3) as client:
        writes = [asyncio.create_task(client.write(announce(ref(created)))) for _ in range(5)]
        await asyncio.gather(*writes[:3])

        assert await client.leases.write_lease(Lease(unique("lease"), "me", 15))
        assert len(events_about(api, created)) == 3
        for write in writes[3:]:
            assert write.cancel()


async def test_leases_do_not_queue_behind_writes_that_hang(proxy, proxied, created):
    async def hang_events(request):
        return await hang(request) if "events" in request.path else None

    proxy.intercept = hang_events
    writes = [asyncio.create_task(proxied.write(announce(ref(created)))) for _ in range(3 * writing.IN_FLIGHT)]
    await until(lambda: len(proxy.requests) >= writing.IN_FLIGHT)

    assert await proxied.leases.write_lease(Lease(unique("lease"), "me", 15))
    assert len(proxy.requests) == writing.IN_FLIGHT + 1
    assert all(write.cancel() for write in writes)
