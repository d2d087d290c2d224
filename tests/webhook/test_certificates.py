"""Making, sharing, rotating and reloading certificates."""

import socket
import ssl
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest

from moorage.config import load_settings
from moorage.config.webhook import WebhookSettings
from moorage.kube.client import connect
from moorage.model.errors import BadInput, Unavailable
from moorage.runtime.tls import GivenFiles, Tls
from moorage.webhook.certificates import Keyring
from moorage.webhook.tls import SharedSecret
from tests.rig.moorage import Moorage, find_defects
from tests.rig.process import free_port, wait_for
from tests.rig.webhook import NAME, NAMESPACE, REGISTRATIONS, install_webhook, wait_answering
from tests.webhook.objects import QUEUE, pod

HOST = f"{NAME}.{NAMESPACE}.svc"
YEAR = timedelta(days=365)


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    return shared_control_plane


@pytest.fixture(scope="module")
def block(plane):
    return install_webhook(plane)


def webhook(plane, log_dir, block, services=("webhook",), kafka=None):
    return Moorage(plane.kubeconfig, services, kafka=kafka, configuration={"webhook": block}, log_dir=log_dir)


def bundles(plane):
    hooks = [hook for kind in REGISTRATIONS for hook in plane.api.get(kind, NAME)["webhooks"]]
    return {b64decode(hook["clientConfig"].get("caBundle", "")) for hook in hooks}


def served(block, bundle):
    """The certificate on a new connection, which must verify."""
    context = ssl.create_default_context(cadata=bundle.decode())
    plain = socket.create_connection((block["address"], block["port"]))
    with context.wrap_socket(plain, server_hostname=HOST) as connection:
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode()


def fresh(now=None):
    return Keyring().advanced(HOST, YEAR, now or datetime.now(UTC), trusted=False)


def test_a_successor_waits_to_be_trusted_and_the_old_ca_stays_until_it_expires():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    first = fresh(start)
    assert first.advanced(HOST, YEAR, start + YEAR * 0.6, trusted=True) == first
    both = first.advanced(HOST, YEAR, start + YEAR * 0.7, trusted=True)
    assert both.certificate == first.certificate
    assert both.bundle.startswith(first.bundle)
    assert both.advanced(HOST, YEAR, start + YEAR * 0.8, trusted=False) == both
    second = both.advanced(HOST, YEAR, start + YEAR * 0.8, trusted=True)
    assert (second.certificate, second.bundle) == (both.next_certificate, both.bundle)
    assert first.bundle + second.advanced(HOST, YEAR, start + YEAR * 1.1, trusted=True).bundle == both.bundle


@pytest.mark.parametrize(("host", "later"), [(HOST, 2 * YEAR), ("other.svc", timedelta())])
def test_a_useless_certificate_is_replaced_at_once(host, later):
    first = fresh()
    second = first.advanced(host, YEAR, datetime.now(UTC) + later, trusted=False)
    assert second.certificate not in (b"", first.certificate)


def test_racing_replicas_rotate_without_a_gap(plane, block, tmp_path):
    blocks = [block | {"certificateLifetime": "15s", "port": port} for port in (block["port"], free_port())]
    with webhook(plane, tmp_path, blocks[0]) as one, webhook(plane, tmp_path, blocks[1]) as other:
        one.wait_deciding(), other.wait_deciding(), wait_answering(plane)
        seen = [[], []]

        def rotated():
            made = plane.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod({QUEUE: "q"}))
            assert made["spec"]["schedulerName"] == "moorage"
            for bundle in bundles(plane):
                for replica, certificates in zip(blocks, seen, strict=True):
                    certificates.append(served(replica, bundle))
            return seen[0][0] != seen[0][-1] == seen[1][-1]

        wait_for(rotated, 60, "both replicas to serve a second certificate")
        stored = plane.api.get("Secret", f"{NAME}-tls", NAMESPACE)["data"]
        assert b64decode(stored["tls.crt"]) == seen[0][-1]
        assert len({*seen[0], *seen[1]}) == 2
        assert find_defects(one.log + other.log) == []


def test_given_files_are_reloaded_and_the_registrations_left_alone(plane, block, tmp_path):
    first, second, before = fresh(), fresh(datetime.now(UTC) - timedelta(days=1)), bundles(plane)
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    certificate.write_bytes(first.certificate), key.write_bytes(first.key)
    files = {"certFile": str(certificate), "keyFile": str(key)}
    # No broker is there, and none is needed.
    with webhook(plane, tmp_path, block | files, kafka=f"127.0.0.1:{free_port()}") as process:
        process.wait_deciding()
        certificate.write_bytes(second.certificate)
        process.wait_until(lambda: "not a PEM certificate and its unencrypted key" in process.log)
        assert served(block, first.bundle) == first.certificate
        key.write_bytes(second.key)
        process.wait_until(lambda: served(block, first.bundle + second.bundle) == second.certificate)
    assert bundles(plane) == before


def test_it_is_not_ready_until_it_has_a_certificate(plane, block, tmp_path):
    """Configured but not named, it runs beside the other services."""
    with webhook(plane, tmp_path, block | {"namespace": "later", "serviceName": "other"}, services=()) as process:
        process.wait_until(lambda: 'namespaces "later" not found' in process.log and "binder" in process.status())
        ready = process.get("/readyz")
        assert (ready.status, ready.json()["webhook"]) == (503, "starting")
        plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}})
        process.wait_until(lambda: process.get("/readyz").status == 200)
        assert "the webhook other is not registered" in process.log


async def test_someone_elses_secret_is_left_alone(plane, block):
    metadata, data = {"name": "theirs-tls", "namespace": NAMESPACE}, {"tls.crt": "", "tls.key": ""}
    plane.api.create(
        {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "data": data}
    )
    async with connect(str(plane.kubeconfig)) as client:
        with pytest.raises(Unavailable, match="is not the webhook's own"):
            await SharedSecret(WebhookSettings(service_name="theirs"), Tls("webhook"), client.objects).refresh()
    assert plane.api.get("Secret", "theirs-tls", NAMESPACE)["data"] == data


def test_missing_files_are_bad_input(tmp_path):
    settings = WebhookSettings(cert_file=str(tmp_path / "absent.crt"), key_file=str(tmp_path / "absent.key"))
    with pytest.raises(BadInput, match=r"absent\.crt.*No such file"):
        GivenFiles(settings, Tls("webhook"))


@pytest.mark.parametrize(
    ("block", "why"),
    [
        ("{certFile: a}", "both certFile and keyFile"),
        ("{address: 'host:443'}", "not an IP address"),
        ("{certificateLifetime: 1s}", "from 10 seconds"),
        ("{namespace: A_B}", "is not a name"),
        ("{trustedUser: [a]}", "did you mean trustedUsers"),
    ],
)
def test_a_bad_block_is_refused(tmp_path, block, why):
    path = tmp_path / "config.yaml"
    path.write_text(f"apiVersion: moorage.dev/v1\nkind: Configuration\nwebhook: {block}\n")
    with pytest.raises(BadInput, match=f"webhook: .*{why}"):
        load_settings([str(path)], live=True)
