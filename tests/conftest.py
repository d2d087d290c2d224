"""Fixtures for the real servers. Their logs stay in pytest's temporary directory."""

import os
import secrets

import pytest

from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane

# The programs that tests start live briefly, so they are tuned for a cheap start. Benchmarks do not read this.
os.environ.setdefault("GOGC", "600")
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The admin is exempt from it anyway. tests/deploying keeps it, since there Moorage runs with its own rights.
_NO_FLOW_CONTROL = ["--enable-priority-and-fairness=false"]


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
