"""Fixtures for the real servers, and `--quick`, which leaves out the tests that need one.

The servers' logs stay in pytest's temporary directory.
"""

import os
import secrets

import pytest

from tests.rig.install import QUICK_RUN
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane

# The programs that tests start live briefly, so they are tuned for a cheap start. Benchmarks do not read this.
os.environ.setdefault("GOGC", "600")
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The admin is exempt from it anyway. tests/deploying keeps it, since there Moorage runs with its own rights.
_NO_FLOW_CONTROL = ["--enable-priority-and-fairness=false"]
# A test that uses one of these, directly or through another fixture, gets the `server` marker.
_SERVER_FIXTURES = {"control_plane", "shared_control_plane", "kafka"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked server, browser or slow")


def pytest_configure(config):
    if config.getoption("quick"):
        os.environ[QUICK_RUN] = "1"
        # Playwright cannot start a browser without its driver, and its error quotes this path.
        os.environ["PLAYWRIGHT_NODEJS_PATH"] = "/a quick run starts no browser, so mark this test `browser`"


# First, so that `-m server` sees the marker.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)


def _is_quick(item):
    return not any(item.get_closest_marker(name) for name in ("server", "browser", "slow"))


@pytest.fixture
def control_plane(tmp_path_factory):
    """An empty cluster for one test."""
    with ControlPlane(_NO_FLOW_CONTROL, log_dir=tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture(scope="module")
def shared_control_plane(tmp_path_factory):
    """One cluster for a module whose tests keep out of each other's way."""
    with ControlPlane(_NO_FLOW_CONTROL, log_dir=tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker for the whole run. Tests keep apart by `prefix`."""
    with Kafka(log_dir=tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def prefix():
    """A topic prefix that no other test uses."""
    return f"t{secrets.token_hex(4)}."
