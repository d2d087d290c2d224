"""Credentials are found as kubectl finds them, and every failure says what is wrong."""

import json
import os
import shutil
import sys

import pytest
from yarl import URL

from moorage.kube import client as client_module
from moorage.kube import credentials, reading
from moorage.kube.client import connect
from moorage.kube.port import Lease
from moorage.model.cluster import Namespace
from moorage.model.errors import BadInput, Unavailable
from moorage.model.pods import Pod
from moorage.model.queues import ClusterQueue
from tests.kube.objects import pod, until
from tests.kube.proxy import answering, hang, kubeconfig, status
from tests.rig.process import free_port, run


async def namespaces(path):
    async with connect(path) as client:
        return {seen.object.metadata.name for seen in await client.snapshot([Namespace])}


def test_the_librarys_generated_models_are_loaded_only_on_connecting():
    script = """
import asyncio, contextlib, sys
import moorage.cli.serving
from moorage.kube.client import connect
from moorage.model.errors import BadInput

print("kubernetes_asyncio" in sys.modules)
with contextlib.suppress(BadInput):
    asyncio.run(connect(None).__aenter__())
print(sys.modules["kubernetes_asyncio"].client.V1Pod(kind="Pod").kind)
"""
    assert run([sys.executable, "-c", script]).split() == ["False", "Pod"]


async def test_with_no_credentials_it_says_what_to_pass():
    with pytest.raises(BadInput, match=r"--kubeconfig.*KUBECONFIG"):
        await namespaces(None)


@pytest.mark.parametrize(
    "content",
    [None, b"", b"{ not yaml", b"- a list", b"\xff\x00", b"clusters: 3", b"current-context: gone\ncontexts: []"],
)
async def test_a_missing_or_malformed_kubeconfig_is_named(tmp_path, content):
    path = tmp_path / "broken"
    if content is not None:
        path.write_bytes(content)

    with pytest.raises(BadInput, match=str(path)):
        await namespaces(str(path))


@pytest.mark.parametrize(
    ("server", "user", "cluster", "cause"),
    [
        ("localhost", {}, {}, "must be a URL"),
        (None, {}, {"certificate-authority-data": "anVuaw=="}, "certificates"),
        (None, {"exec": {"apiVersion": "v1", "command": "false"}}, {}, "returned 1"),
    ],
)
async def test_an_unusable_kubeconfig_gives_the_cause(tmp_path, plane, server, user, cluster, cause):
    path = kubeconfig(tmp_path / "unusable", server or plane.url, user, **cluster)

    with pytest.raises(BadInput, match=cause) as raised:
        await namespaces(path)

    assert path in str(raised.value)


@pytest.mark.parametrize("flaw", ['users: [{name: u, token: "hunter2"}]', "users: [{name: u, token: hunter2: ]"])
async def test_an_error_never_quotes_a_token(tmp_path, flaw):
    path = tmp_path / "kubeconfig"
    path.write_text(f"current-context: x\ncontexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n{flaw}")

    with pytest.raises(BadInput) as raised:
        await namespaces(str(path))

    assert "hunter2" not in str(raised.value)


async def test_a_kubeconfig_saved_on_windows_works(tmp_path, plane):
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(json.loads(plane.kubeconfig.read_text()), indent=1), "utf-8-sig", newline="\r\n")

    assert "default" in await namespaces(str(path))


async def test_in_a_list_of_kubeconfigs_the_first_to_set_a_value_wins(tmp_path, plane, monkeypatch):
    (tmp_path / "empty").touch()
    later = kubeconfig(tmp_path / "later", f"https://127.0.0.1:{free_port()}", {})
    paths = [tmp_path / "missing", tmp_path / "empty", plane.kubeconfig, later]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))

    assert "default" in await namespaces(None)
    with pytest.raises(Unavailable):
        await namespaces(later)


async def test_an_unreachable_server_is_named_with_the_cause(tmp_path):
    url = f"https://127.0.0.1:{free_port()}"

    with pytest.raises(Unavailable, match=f"^cannot reach the Kubernetes API server at {url}: .*onnect"):
        await namespaces(kubeconfig(tmp_path / "kubeconfig", url, {}))


async def test_a_server_that_never_answers_is_unreachable(proxy, monkeypatch):
    monkeypatch.setattr(client_module, "CHECK_TIMEOUT", 0.1)
    proxy.intercept = hang

    with pytest.raises(Unavailable, match=f"cannot reach .* {proxy.url}: no answer"):
        await namespaces(proxy.kubeconfig)


async def test_a_server_of_an_unknown_authority_is_not_trusted(tmp_path, plane):
    with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        await namespaces(kubeconfig(tmp_path / "kubeconfig", plane.url, {"token": plane.token}))


async def test_rejected_credentials_have_their_own_message(signed_in_as):
    path = signed_in_as({"token": "wrong"})

    with pytest.raises(Unavailable, match=f"rejected the credentials from kubeconfig {path} .401"):
        await namespaces(path)


async def test_a_plugin_is_run_again_when_its_token_is_rejected(tmp_path, plane, signed_in_as):
    version = "client.authentication.k8s.io/v1"
    script = f"""
import json, pathlib
ran = pathlib.Path({str(tmp_path / "ran")!r})
token = {plane.token!r} if ran.exists() else "revoked"
ran.touch()
print(json.dumps({{"apiVersion": {version!r}, "kind": "ExecCredential", "status": {{"token": token}}}}))
"""
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script]}

    assert "default" in await namespaces(signed_in_as({"exec": plugin}))


async def test_in_a_pod_it_follows_the_token_file_and_keeps_leases_in_its_namespace(
    tmp_path, plane, powerless, monkeypatch, caplog
):
    (tmp_path / "token").write_text(plane.token)
    (tmp_path / "namespace").write_text("default")
    shutil.copy(plane.ca_file, tmp_path / "ca.crt")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "REFRESH_PERIOD", 0.02)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(plane.url).port))
    name, _ = powerless

    async def rotate():
        while True:
            await client.leases.read_lease("in-cluster")

    async with connect(None) as client:
        await client.leases.write_lease(Lease("in-cluster", "me", 15))
        assert plane.api.get("Lease", "in-cluster", "default")["spec"]["holderIdentity"] == "me"

        (tmp_path / "token").unlink()
        await until(lambda: "cannot refresh the token" in caplog.text)
        assert await client.leases.read_lease("in-cluster")

        [user] = json.loads((tmp_path / "kubeconfig").read_text())["users"]
        (tmp_path / "token").write_text(user["user"]["token"])
        with pytest.raises(Unavailable, match=f"403.*{name}"):
            await rotate()


async def test_a_snapshot_has_every_page_and_nothing_for_a_missing_crd(client, api, monkeypatch):
    monkeypatch.setattr(reading, "PAGE_SIZE", 2)
    api.create_all(pod(name) for name in "abcde")

    snapshot = await client.snapshot([ClusterQueue, Pod])

    assert [seen.object.metadata.name for seen in snapshot] == list("abcde")


async def test_a_snapshot_raises_instead_of_retrying(proxy, proxied):
    proxy.once(lambda request: True, answering(status(503, "restarting")))

    with pytest.raises(Unavailable, match=f"pods.*{proxy.url}.*restarting"):
        await proxied.snapshot([Pod])


async def test_a_forbidden_snapshot_names_the_permission(powerless):
    with pytest.raises(Unavailable, match="permission to list and watch namespaces"):
        await namespaces(powerless[1])
