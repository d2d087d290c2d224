"""Every fixture here fails its test if Moorage logs a traceback or an asyncio warning, or exits uncleanly."""

import pytest

from tests.live.cluster import Cluster


@pytest.fixture
def fresh_cluster(control_plane, tmp_path):
    """A control plane of the test's own, for one that fills or breaks it."""
    cluster = Cluster(control_plane, tmp_path)
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(shared_control_plane, tmp_path):
    """The module's control plane, with no pods, no nodes and no Moorage."""
    cluster = Cluster(shared_control_plane, tmp_path)
    yield cluster
    try:
        cluster.stop()
    finally:
        cluster.empty()
        # A killed process would otherwise keep the next test waiting.
        cluster.api.delete_all("Lease", "kube-system")


@pytest.fixture(scope="module")
def _served(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.run()
    yield cluster
    cluster.stop()


@pytest.fixture
def served(_served):
    """The module's control plane, with no pods and no nodes, and the module's one Moorage process at work on it."""
    yield _served
    _served.empty()
    # Kubernetes orders nothing across kinds, so the next test's pods could otherwise meet this one's nodes.
    _served.wait_nodes_seen(0)
    _served.check_logs()


@pytest.fixture
def on_kafka(kafka, prefix):
    """Options for `Cluster.start`."""
    return {"kafka": kafka.address, "prefix": prefix}
