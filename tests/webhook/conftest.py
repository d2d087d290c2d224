import pytest

from tests.rig.moorage import Moorage, find_defects
from tests.rig.webhook import MANIFESTS, Impersonating, install_webhook, wait_answering


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    return shared_control_plane


@pytest.fixture(scope="module")
def webhook(plane, tmp_path_factory):
    plane.kubectl("apply", "-f", MANIFESTS.with_name("crds.yaml"))
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    configuration = {"adoptKueueLabels": True, "webhook": install_webhook(plane) | {"trustedUsers": ["friend"]}}
    with Moorage(
        plane.kubeconfig, ["webhook"], configuration=configuration, log_dir=tmp_path_factory.mktemp("log")
    ) as it:
        wait_answering(plane)
        yield it
        assert find_defects(it.log) == []


@pytest.fixture
def ns(plane, prefix):
    name = prefix.rstrip(".")
    plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


@pytest.fixture(scope="module")
def user(plane):
    return Impersonating(plane, "alice")
