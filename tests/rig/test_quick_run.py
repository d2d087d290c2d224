"""`pytest --quick` leaves out the tests that are known to need a server, and fails any other that starts one."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SAMPLE = """
import pytest
from playwright.sync_api import sync_playwright
from tests.rig.kafka import Kafka

@pytest.fixture
def address(kafka):
    return kafka.address

def test_plain(): ...
def test_with_a_servers_fixture(address): ...

@pytest.mark.slow
def test_slow(): ...

def test_unmarked_server():
    Kafka()

def test_unmarked_browser():
    sync_playwright().start()
"""


def test_a_quick_run_starts_no_server_and_installs_nothing(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    options = "--quick", "-p", "tests.conftest", "-p", "no:cacheprovider", "-c", ROOT / "pyproject.toml", "--tb=line"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, tmp_path / "test_sample.py"],
        cwd=ROOT,
        env=os.environ | {"MOORAGE_RIG_CACHE": str(tmp_path / "rig")},
        capture_output=True,
        text=True,
    )
    assert "2 failed, 1 passed, 2 deselected" in done.stdout
    assert "mark this test with pytest.mark.server" in done.stdout
    assert "mark this test `browser`" in done.stdout
    assert not (tmp_path / "rig").exists()
