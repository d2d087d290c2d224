"""Certificates that expire and authorities that change, on an API server that takes client certificates."""

import asyncio
import json
import tempfile
from base64 import b64encode
from datetime import timedelta

import pytest
from yarl import URL

from moorage.kube import credentials
from moorage.kube.client import connect
from moorage.model.errors import Unavailable
from tests.kube.objects import until
from tests.kube.proxy import kubeconfig
from tests.rig.certificates import Authority
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import Moorage

pytestmark = pytest.mark.server

VERSION = "client.authentication.k8s.io/v1"
CLIENTS = Authority("Clients")


class Server:
    """Under the name localhost, it shows a certificate from an authority that can be replaced."""

    def __init__(self, folder):
        self._folder = folder
        self._certify()
        (folder / "clients.crt").write_bytes(CLIENTS.certificate)
        flags = [
            f"--client-ca-file={folder}/clients.crt",
            f"--tls-sni-cert-key={folder}/tls.crt,{folder}/tls.key:localhost",
        ]
        self.plane = ControlPlane(flags, log_dir=folder)
        self.url = str(URL(self.plane.url).with_host("localhost"))

    def rotate(self):
        self.plane.stop_api_server()
        self._certify()
        self.plane.start_api_server()

    def _certify(self):
        self.authority = Authority("Cluster", key_identifiers=False)
        for name, content in zip(("tls.crt", "tls.key"), self.authority.issue("localhost"), strict=True):
            (self._folder / name).write_bytes(content)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("rotation"))
    with server.plane:
        yield server


@pytest.fixture
def signed_in_as(server, tmp_path):
    def write(user):
        authority = {"certificate-authority-data": b64encode(server.authority.certificate).decode()}
        return kubeconfig(tmp_path / "kubeconfig", server.url, user, **authority)

    return write


class Plugin:
    """Prints the credential that it was last given."""

    def __init__(self, folder):
        self._answer, self._runs = folder / "answer", folder / "runs"
        script = f"cat {self._answer} && echo >> {self._runs}"
        self.user = {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script]}}

    @property
    def runs(self):
        return len(self._runs.read_text())

    def give(self, **status):
        self._answer.write_text(json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))

    def certify(self, name, seconds):
        certificate, key = CLIENTS.issue(name, lifetime=timedelta(seconds=seconds))
        self.give(clientCertificateData=certificate.decode(), clientKeyData=key.decode())


async def who(client):
    return await client.objects.username()


async def becomes(client, name):
    """No request may fail meanwhile."""
    async with asyncio.timeout(60):
        while await who(client) != name:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


async def test_a_plugins_certificate_is_replaced_when_it_expires_and_no_key_reaches_a_file(
    signed_in_as, tmp_path, monkeypatch
):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(credentials, "SHORTEST_PERIOD", 3600)
    plugin = Plugin(tmp_path)
    plugin.certify("first", 4)

    async with connect(signed_in_as(plugin.user)) as client:
        assert await who(client) == "first"
        plugin.certify("second", 3600)
        await becomes(client, "second")

        assert (plugin.runs, list(scratch.iterdir())) == (2, [])


async def test_a_certificate_is_renewed_with_no_request_to_prompt_it(signed_in_as, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "SHORTEST_PERIOD", 0.1)
    plugin = Plugin(tmp_path)
    plugin.certify("first", 4)

    async with connect(signed_in_as(plugin.user)) as client:
        plugin.certify("second", 3600)
        await until(lambda: plugin.runs == 2)
        await becomes(client, "second")


async def test_certificate_files_are_followed_and_half_a_rotation_changes_nothing(
    signed_in_as, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(credentials, "REFRESH_PERIOD", 0.02)
    for name, content in zip(("tls.crt", "tls.key"), CLIENTS.issue("first"), strict=True):
        (tmp_path / name).write_bytes(content)
    certificate, key = CLIENTS.issue("second")

    async with connect(signed_in_as({"client-certificate": "tls.crt", "client-key": "tls.key"})) as client:
        (tmp_path / "tls.crt").write_bytes(certificate)
        await until(lambda: "are not an unencrypted pair" in caplog.text)
        assert await who(client) == "first"

        (tmp_path / "tls.key").write_bytes(key)
        await becomes(client, "second")


async def test_a_new_authority_is_trusted_once_the_kubeconfig_or_the_pod_has_it(
    server, signed_in_as, tmp_path, monkeypatch
):
    def distribute():
        (tmp_path / "ca.crt").write_bytes(server.authority.certificate)
        return signed_in_as({"token": server.plane.token})

    (tmp_path / "token").write_text(server.plane.token)
    (tmp_path / "namespace").write_text("default")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(server.url).port))

    async with connect(distribute()) as outside, connect(None) as inside:
        await asyncio.to_thread(server.rotate)
        for client in (outside, inside):
            with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
                await who(client)

        distribute()

        assert [await who(outside), await who(inside)] == ["admin", "admin"]


def test_both_probes_fail_through_lasting_rejections_and_then_recover(server, signed_in_as, tmp_path):
    def probes():
        return [moorage.get(path).status for path in ("/healthz", "/readyz")]

    (scratch := tmp_path / "tmp").mkdir()
    token, plugin = server.plane.token, Plugin(tmp_path)
    plugin.give(token=token, expirationTimestamp="2000-01-01T00:00:00Z")

    with Moorage(signed_in_as(plugin.user), env={"TMPDIR": str(scratch)}, log_dir=tmp_path) as moorage:
        moorage.wait_deciding()
        assert probes() == [200, 200]

        plugin.certify("expired", -60)
        moorage.wait_until(lambda: probes() == [503, 503], 90, "the probes to fail")
        assert moorage.status()["kubernetes"] == "locked out"

        plugin.give(token=token)
        moorage.wait_until(lambda: probes() == [200, 200], 90, "the probes to pass")
        moorage.kill()

    assert list(scratch.iterdir()) == []
