import pytest

from moorage.kube.client import connect
from tests.kube.proxy import Proxy, kubeconfig


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch):
    """Whatever cluster the machine knows of is never the one under test."""
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def plane(shared_control_plane):
    return shared_control_plane


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
async def client(plane):
    async with connect(str(plane.kubeconfig)) as client:
        yield client


@pytest.fixture
async def proxy(plane, tmp_path):
    async with Proxy(plane, tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def proxied(proxy):
    """A client behind the proxy."""
    async with connect(proxy.kubeconfig) as client:
        proxy.requests.clear()
        yield client


@pytest.fixture
def signed_in_as(plane, tmp_path):
    """Writes a kubeconfig with this `user` section."""
    authority = {"certificate-authority": str(plane.ca_file)}
    return lambda user: kubeconfig(tmp_path / "kubeconfig", plane.url, user, **authority)


@pytest.fixture
def powerless(api, signed_in_as, prefix):
    """The name and kubeconfig of a service account with no roles."""
    name = prefix.rstrip(".")
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    issued = api.request("POST", f"/api/v1/namespaces/default/serviceaccounts/{name}/token", {"spec": {}})
    return name, signed_in_as({"token": issued["status"]["token"]})
