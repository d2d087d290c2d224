"""A watch lists, then misses nothing, whatever happens to the connection or the server."""

import asyncio
import json
from contextlib import aclosing

import pytest
from aiohttp import web

from moorage.events.observations import Gone, Listed, Listing, Malformed, Seen
from moorage.kube import discovery, reading, watching
from moorage.kube.client import connect
from moorage.manifests.crds import crds
from moorage.model.adapters import operator_kind
from moorage.model.cluster import Namespace, Node
from moorage.model.devices import RESOURCE_API, DeviceClass, DeviceTaintRule
from moorage.model.queues import ClusterQueue, ResourceFlavor
from tests.kube.objects import custom, manifest, ref, until, version
from tests.kube.proxy import answering, drop, hang, status
from tests.webhook.objects import crd

LISTING, LISTED = Listing(Node), Listed(Node)


class Follower:
    """Gathers a watch. In `log`, a `Seen` is just the object's name."""

    def __init__(self, client, kind):
        self.batches = []
        self.task = asyncio.create_task(self._gather(client.watch(kind)))

    async def _gather(self, watch):
        async with aclosing(watch):
            async for batch in watch:
                self.batches.append([o.object.metadata.name if isinstance(o, Seen) else o for o in batch])

    @property
    def log(self):
        if self.task.done():
            self.task.result()
        return [observation for batch in self.batches for observation in batch]

    async def sees(self, observation, times=1):
        await until(lambda: self.log.count(observation) >= times)


@pytest.fixture
async def follow(api, monkeypatch):
    monkeypatch.setattr(watching, "LONGEST_BACKOFF", 0.4)
    monkeypatch.setattr(discovery, "CRD_POLL", 0.1)
    api.request("DELETE", "/api/v1/nodes")
    followers = []

    def start(client, kind=Node):
        followers.append(Follower(client, kind))
        return followers[-1]

    yield start
    for follower in followers:
        follower.task.cancel()
    await asyncio.wait([follower.task for follower in followers])


def add_nodes(api, names):
    return [api.create(manifest("Node", name)) for name in names]


def empower(api, account, role_name="system:kube-scheduler"):
    rbac = "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": role_name}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": "default"}]
    api.create(manifest("ClusterRoleBinding", None, f"{rbac}/v1", roleRef=role, subjects=subjects))


def is_watch(request):
    return "watch" in request.query


def own_crd(kind):
    return next(each for each in crds() if each["spec"]["names"]["kind"] == kind)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.name.startswith("moorage")]


async def test_it_lists_by_the_page_and_then_follows_changes(client, api, follow, monkeypatch):
    monkeypatch.setattr(reading, "PAGE_SIZE", 2)
    a, *_ = add_nodes(api, "abc")
    nodes = follow(client)
    await nodes.sees(LISTED)
    assert nodes.batches == [[LISTING, "a", "b"], ["c", LISTED]]

    add_nodes(api, "d")
    api.patch("Node", "b", {"spec": {"unschedulable": True}})
    api.delete("Node", "a")

    await nodes.sees(Gone(ref(a)))
    assert nodes.log[5:] == ["d", "b", Gone(ref(a))]


async def test_an_expired_continue_token_starts_the_list_again(proxy, proxied, api, follow, monkeypatch):
    monkeypatch.setattr(reading, "PAGE_SIZE", 2)
    add_nodes(api, "abc")
    proxy.once(lambda request: request.query.get("continue"), answering(status(410)))

    nodes = follow(proxied)

    await nodes.sees(LISTED)
    assert nodes.log == [LISTING, "a", "b", LISTING, "a", "b", "c", LISTED]


@pytest.mark.parametrize("ending", ["dropped", "closed", "silent"])
async def test_a_watch_cut_in_mid_line_resumes_with_no_relist(proxy, proxied, api, follow, monkeypatch, ending):
    monkeypatch.setattr(watching, "WATCH_LENGTH", (1, 1))
    monkeypatch.setattr(watching, "SILENCE_MARGIN", 0.1)

    async def cut(request):
        add_nodes(api, "abc")
        async with await proxy.forward(request) as upstream:
            lines = b"".join([await upstream.content.readline() for _ in "abc"])
        response = web.StreamResponse()
        await response.prepare(request)
        for piece in (lines[:20], lines[20:-20]):
            await response.write(piece)
            await asyncio.sleep(0.02)
        if ending != "closed":
            await (drop if ending == "dropped" else hang)(request)
        return response

    proxy.once(is_watch, cut)
    nodes = follow(proxied)

    await nodes.sees("c")
    assert nodes.batches == [[LISTING, LISTED], ["a", "b"], ["c"]]


async def test_a_bookmark_moves_the_point_to_resume_from(proxy, proxied, api, follow):
    bookmarks = []

    async def bookmark(_):
        bookmarks.append(version(api.create(manifest("ConfigMap"))))
        event = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": bookmarks[0]}}}
        add_nodes(api, "a")
        return web.Response(text=json.dumps(event) + "\n")

    proxy.once(is_watch, bookmark)
    nodes = follow(proxied)

    await nodes.sees("a")
    first, second = filter(is_watch, proxy.requests)
    assert first.query["allowWatchBookmarks"]
    assert second.query["resourceVersion"] == bookmarks[0]
    assert nodes.log == [LISTING, LISTED, "a"]


async def test_a_410_status_lists_again(proxy, proxied, follow, caplog):
    proxy.once(is_watch, answering(status(410)))

    nodes = follow(proxied)

    await nodes.sees(LISTED, 2)
    assert nodes.log == [LISTING, LISTED] * 2
    assert not warnings(caplog)


async def test_throttling_is_waited_out_with_one_warning(proxy, proxied, api, follow, caplog):
    answers = [status(429, "slow down", Retry_After="0") for _ in range(3)]

    async def throttle(_):
        return answers.pop() if answers else None

    proxy.intercept = throttle
    add_nodes(api, "a")
    nodes = follow(proxied)

    await nodes.sees(LISTED)
    assert nodes.log == [LISTING, "a", LISTED]
    [warning] = warnings(caplog)
    assert f"{proxy.url} answered 429" in warning


async def test_a_version_from_the_servers_future_lists_again(proxy, proxied, api, follow):
    async def from_before_a_restore(_):
        proxy.once(is_watch, answering(status(503)))
        return web.json_response({"metadata": {"resourceVersion": "999999999"}, "items": []})

    add_nodes(api, "a")
    proxy.once(lambda request: True, from_before_a_restore)
    nodes = follow(proxied)

    await nodes.sees(LISTED, 2)
    assert nodes.log == [LISTING, LISTED, LISTING, "a", LISTED]


async def test_a_missing_permission_is_named_and_never_counts_as_listed(api, powerless, follow, caplog):
    name, path = powerless
    async with connect(path) as client:
        nodes = follow(client)
        await until(lambda: warnings(caplog))
        await asyncio.sleep(0.3)
        assert nodes.log == []

        empower(api, name)

        await nodes.sees(LISTED)
    [warning] = warnings(caplog)
    assert "permission to list and watch nodes" in warning


async def test_a_kind_is_empty_while_its_crd_is_missing(client, api, follow, caplog):
    empty = [Listing(ResourceFlavor), Listed(ResourceFlavor)]
    flavors = follow(client, ResourceFlavor)
    await flavors.sees(empty[1])
    await asyncio.sleep(0.3)
    assert flavors.log == empty
    [warning] = warnings(caplog)
    assert warning.endswith("run `moorage crds | kubectl apply -f -`")

    api.create(own_crd("ResourceFlavor"))
    spot = api.create(custom("ResourceFlavor", {}, "spot"))
    await flavors.sees("spot")
    api.delete("CustomResourceDefinition", "resourceflavors.moorage.dev")

    await flavors.sees(empty[1], 3)
    assert flavors.log[-3:] == [Gone(ref(spot)), *empty]
    assert warnings(caplog).count(warning) == 2


async def test_a_kind_of_a_newer_kubernetes_is_empty_and_is_read_at_any_of_its_versions(
    client, api, follow, caplog, monkeypatch
):
    absent = follow(client, DeviceTaintRule)
    await absent.sees(Listed(DeviceTaintRule))

    # This server has no DeviceTaintRules at any version, so another kind stands in.
    monkeypatch.setattr(DeviceClass, "api_version", DeviceTaintRule.api_version)
    monkeypatch.setitem(reading._LATER_VERSIONS, DeviceClass, (RESOURCE_API,))
    later = follow(client, DeviceClass)
    await later.sees(Listed(DeviceClass))
    api.create(manifest("DeviceClass", "gpu", RESOURCE_API, spec={}))

    await later.sees("gpu")
    assert (len(absent.log), warnings(caplog)) == (2, [])


def in_house(api, name, version="v1", *, installed=True):
    kind = operator_kind(f"example.com/{version}", name, f"{name.lower()}s")
    if installed:
        api.create(crd("example.com", name))
        api.create(manifest(name, "one", "example.com/v1"))
    return kind, [Listing(kind), Listed(kind)]


async def test_absent_kinds_share_one_look_and_come_and_go_unremarked(proxied, proxy, api, follow, caplog):
    kinds = [in_house(api, f"Absent{index}", installed=False) for index in range(10)]
    followers = [follow(proxied, kind) for kind, _ in kinds]
    await until(lambda: all(each.log for each in followers))
    proxy.requests.clear()
    started = asyncio.get_running_loop().time()
    await until(lambda: len(proxy.requests) >= 5)
    assert {request.path for request in proxy.requests} == {"/apis"}
    assert len(proxy.requests) <= 2 + (asyncio.get_running_loop().time() - started) / discovery.CRD_POLL

    _, empty = in_house(api, "Absent3")
    await followers[3].sees("one")
    api.delete("CustomResourceDefinition", "absent3s.example.com")
    await followers[3].sees(empty[1], 3)
    assert followers[3].log[-2:] == empty
    assert warnings(caplog) == []


async def test_a_kind_that_is_served_at_another_version_is_empty_and_says_so_once(client, api, follow, caplog):
    kind, empty = in_house(api, "Newer", "v2")
    follower = follow(client, kind)
    await until(lambda: warnings(caplog))
    await asyncio.sleep(0.5)
    assert follower.log == empty
    [warning] = warnings(caplog)
    assert "serves newers as example.com/v1" in warning


async def test_an_operators_kind_that_may_not_be_listed_is_empty_until_it_may(
    api, powerless, follow, caplog, monkeypatch
):
    monkeypatch.setattr(watching, "REFUSED_POLL", 0.1)
    (account, path), rbac = powerless, "rbac.authorization.k8s.io"
    kinds = in_house(api, "Secretive"), in_house(api, "Missing", installed=False)
    async with connect(path) as client:
        followers = [follow(client, kind) for kind, _ in kinds]
        await until(lambda: warnings(caplog) and all(each.log for each in followers))
        await asyncio.sleep(0.5)
        assert [each.log for each in followers] == [empty for _, empty in kinds]

        rules = [{"apiGroups": ["example.com"], "resources": ["secretives"], "verbs": ["list", "watch"]}]
        api.create(manifest("ClusterRole", account, f"{rbac}/v1", rules=rules))
        empower(api, account, account)
        await followers[0].sees("one")
    [warning] = warnings(caplog)
    assert "permission to list and watch secretives.example.com" in warning


async def test_an_operators_kind_that_the_server_keeps_failing_to_list_is_empty(
    proxied, proxy, api, follow, monkeypatch
):
    monkeypatch.setattr(watching, "STARTING", 0.3)
    monkeypatch.setattr(watching, "REFUSED_POLL", 0.1)
    kind, empty = in_house(api, "Broken")

    async def conversion_fails(request):
        return status(500, "conversion webhook failed") if request.path.endswith("brokens") else None

    proxy.intercept = conversion_fails
    follower = follow(proxied, kind)
    await follower.sees(empty[1])
    assert follower.log == empty
    proxy.intercept = None
    await follower.sees("one")


async def test_a_malformed_object_never_stops_the_others(client, api, follow):
    quota = {"name": "spot", "resources": [{"name": "cpu", "nominalQuota": 1, "lendingLimit": 2}]}
    overlent = {"cohortName": "all", "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [quota]}]}
    api.create(own_crd("ClusterQueue"))
    listed = api.create(custom("ClusterQueue", overlent, "a"))
    api.create(custom("ClusterQueue", {}, "b"))
    queues = follow(client, ClusterQueue)
    await queues.sees(Listed(ClusterQueue))

    watched = api.create(custom("ClusterQueue", overlent, "c"))
    api.create(custom("ClusterQueue", {}, "d"))
    api.delete("ClusterQueue", "a")

    await queues.sees(Gone(ref(listed)))
    message = "resourceGroups: cpu of flavor spot: lendingLimit 2 is above nominalQuota 1 - at `$.spec`"
    assert queues.log == [
        *(Listing(ClusterQueue), Malformed(ref(listed), message), "b", Listed(ClusterQueue)),
        *(Malformed(ref(watched), message), "d", Gone(ref(listed))),
    ]


async def test_nesting_too_deep_for_python_stops_nothing(proxy, proxied, api, follow):
    def node(name):
        nested = '{"a]\\"": [' * 4000 + "]}" * 4000
        return f'{{"extra": {nested}, "metadata": {{"name": "{name}", "resourceVersion": "{now}"}}}}'

    async def listed(_):
        proxy.once(is_watch, answering(web.Response(text=f'{{"type": "ADDED", "object": {node("b")}}}\n')))
        return web.Response(text=f'{{"metadata": {{"resourceVersion": "{now}"}}, "items": [{node("a")}]}}')

    now = version(api.create(manifest("ConfigMap")))
    add_nodes(api, "c")
    proxy.once(lambda request: True, listed)
    nodes = follow(proxied)

    await nodes.sees("c")
    assert nodes.log == [LISTING, "a", LISTED, "b", "c"]


async def test_a_restart_is_survived_with_one_warning_for_all_kinds(plane, powerless, api, follow, caplog, monkeypatch):
    # On a busy machine the server can take longer than usual to read its roles.
    monkeypatch.setattr("moorage.kube.watching.STARTING", 300.0)
    # Not as the admin, whom a starting server never forbids.
    name, path = powerless
    empower(api, name)
    async with connect(path) as client:
        nodes, namespaces = follow(client), follow(client, Namespace)
        add_nodes(api, "a")
        await nodes.sees("a")
        await namespaces.sees(Listed(Namespace))
        caplog.clear()

        plane.stop_api_server()
        await asyncio.to_thread(plane.start_api_server)
        add_nodes(api, "b")
        api.create(manifest("Namespace", "after"))

        await nodes.sees("b")
        await namespaces.sees("after")
    [warning] = warnings(caplog)
    assert f"cannot reach the Kubernetes API server at {plane.url}" in warning
