"""Pods and Jobs that are huge, past a limit or unreadable, on a real API server with the real Job controller."""

import asyncio
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web

from tests.kube.proxy import Proxy
from tests.live.objects import manifest, node, pod
from tests.live.team import Team, pod_spec
from tests.rig.checks import QUEUE_LABEL
from tests.rig.moorage import Moorage
from tests.watcher.odd import container, made_up, repelling

# The API server stores the first of each pair, and Moorage is shown the second, as a newer server might send it.
NEWER = {
    b'"key":"newer","operator":"Exists"': b'"key":"newer","operator":"Matches"',
    b'"key":"newer","effect":"PreferNoSchedule"': b'"key":"newer","effect":"NoAdmit"',
    b'"hostname":"grouped"': b'"schedulingGroup":{"podGroupName":"workers"}',
    b'"operator":"Equal","value":"900"': b'"operator":"Gt","value":"900"',
    b'"activeDeadlineSeconds":98765': b'"activeDeadlineSeconds":"a day"',
}
UNKNOWN = {"tolerations": [{"key": "newer", "operator": "Exists"}]}


@pytest.fixture(scope="module", autouse=True)
def _jobs(shared_control_plane):
    shared_control_plane.start_controllers("job")


@contextmanager
def newer_server(plane, folder):
    """Yields a kubeconfig."""
    loop, proxy = asyncio.new_event_loop(), Proxy(plane, folder)

    async def intercept(request):
        async with await proxy.forward(request) as upstream:
            response, rest = web.StreamResponse(status=upstream.status), b""
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                lines, newline, rest = (rest + chunk).rpartition(b"\n")
                for stored, shown in NEWER.items():
                    lines = lines.replace(stored, shown)
                await response.write(lines + newline)
            await response.write(rest)
            return response

    proxy.intercept = intercept
    loop.run_until_complete(proxy.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield proxy.kubeconfig
    finally:
        asyncio.run_coroutine_threadsafe(proxy.__aexit__(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture
def on_newer_server(cluster, tmp_path):
    cluster.install_crds()
    with newer_server(cluster.plane, tmp_path) as kubeconfig:
        cluster.processes.append(Moorage(Path(kubeconfig), log_dir=tmp_path).start().wait_deciding())
        yield cluster
        cluster.stop()


def team_with_quota(cluster, name, cpu):
    team = Team(cluster, name)
    team.create(manifest("moorage.dev/v1", "ResourceFlavor", name))
    team.add_queues({name: cpu})
    team.wait_active()
    return team


def submit(team, name, **spec):
    """As without the webhook."""
    template = {"spec": pod_spec(**{"schedulerName": "moorage"} | spec)}
    job = manifest("batch/v1", "Job", name, {QUEUE_LABEL: team.name}, spec={"suspend": True, "template": template})
    team.create(job)


def resident_mib(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def test_no_pod_or_job_is_too_large_for_kafka(cluster, on_kafka):
    cluster.install_crds()
    huge = pod("huge", cpu=3, nodeName="n", schedulerName="other")
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "uid": "u" * 1_050_000, "controller": True}
    huge["metadata"]["ownerReferences"] = [owner]
    cluster.create(node("n", cpu=4), huge)
    cluster.run(**on_kafka)
    cluster.create(pod("fits"))
    assert cluster.wait_bound("fits") == "n"
    cluster.create(pod("late"))
    cluster.wait_refused("late", "Insufficient cpu")

    # The stamp repeats a Job's tolerations, so the second of these would pass 512 KiB only once it had started.
    team = team_with_quota(cluster, "large", 1)
    cluster.add_nodes(node("for-jobs", cpu=8))
    for name, count in ("largest", 250), ("past-the-limits", 550):
        submit(team, name, tolerations=[{"key": f"{'d.' * 120}com/{n:063}", "value": "v" * 63} for n in range(count)])
    team.wait_waiting("past-the-limits", "more than 256 tolerations")
    team.wait_running("largest")
    team.finish("largest")
    team.wait_status(pending=1, admitted=0, usage={})


def test_pods_past_the_limits_are_refused_by_name_and_cost_little_memory(cluster):
    cluster.api.create_all(node(f"n{n}") for n in range(1000))
    [moorage] = cluster.run()
    cluster.wait_nodes_seen(1000)
    before = resident_mib(moorage)

    for n in range(20):
        terms = repelling(2000, f"k{n}-")
        cluster.create(pod(f"terms-{n}", **terms, **({"nodeName": f"n{n}"} if n % 2 else {})))
    for n in range(4):
        resources = {"containers": [container(requests=made_up(5000, f"r{n}-"))]}
        cluster.create(pod(f"resources-{n}", **resources, **({"nodeName": f"n{2 * n}"} if n % 2 else {})))
    cluster.create(pod("plain"))

    cluster.wait_refused("terms-0", "more than 100 pod affinity and anti-affinity terms")
    cluster.wait_refused("resources-0", "more than 64 resources")
    assert cluster.wait_bound("plain")
    for name in ("terms-1", "resources-1"):
        cluster.create(pod(f"beside-{name}", nodeSelector={"kubernetes.io/hostname": cluster.node_of(name)}))
        cluster.wait_refused(f"beside-{name}", "1 Insufficient cpu")
    assert resident_mib(moorage) < before + 100


def test_newer_values_are_honoured_or_refused_by_name_and_take_their_room(on_newer_server):
    cluster = on_newer_server
    odd_node = node("odd", cpu=64, taints=[{"key": "newer", "effect": "PreferNoSchedule"}])
    cluster.add_nodes(
        node("n", cpu=4), odd_node, node("sla", taints=[{"key": "sla", "value": "950", "effect": "NoSchedule"}])
    )
    cluster.create(pod("running", cpu=4, nodeName="n", **UNKNOWN), pod("plain"), pod("odd", **UNKNOWN))
    tolerant = [{"key": "sla", "operator": "Equal", "value": "900"}]
    cluster.create(pod("member", hostname="grouped"), pod("greater", tolerations=tolerant))

    message = cluster.wait_refused("plain", "Insufficient cpu")["message"]

    assert "1 node(s) had a value that Moorage does not support" in message
    assert "'NoAdmit'" in cluster.wait_event("odd", "Refused", "Node")["note"]
    cluster.wait_refused("odd", "'Matches' - at `$.spec.tolerations[0].operator`")
    cluster.wait_refused("member", "does not support spec.schedulingGroup")
    assert cluster.wait_bound("greater") == "sla"


def test_a_job_that_becomes_unreadable_gives_its_quota_back_when_it_ends(on_newer_server):
    team = team_with_quota(on_newer_server, "unreadable", 1)
    on_newer_server.add_nodes(node("n", cpu=4))
    submit(team, "first")
    team.wait_running("first")
    team.patch("Job", "first", {"spec": {"activeDeadlineSeconds": 98765}})
    submit(team, "second")
    team.wait_waiting("second", "quota")

    team.finish("first")

    assert team.wait_running("second") == ["n"]


def test_a_job_whose_template_names_a_node_waits_for_room_there(cluster):
    cluster.install_crds()
    cluster.run()
    team = team_with_quota(cluster, "named", 100)
    cluster.add_nodes(node("named", cpu=16), node("roomy", cpu=64))
    submit(team, "first", cpu=12, nodeName="named", schedulerName="default-scheduler")
    submit(team, "second", cpu=12, nodeName="named")

    assert team.wait_running("first") == ["named"]
    team.wait_waiting("second", "1 Insufficient cpu")
    assert team.pods("second") == []

    team.finish("first")
    assert team.wait_running("second") == ["named"]
    team.wait_status(pending=0, admitted=1, usage={"named": 12})
