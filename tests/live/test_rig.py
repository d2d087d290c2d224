"""The rig itself works, so a failure in another live test is about Moorage."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.api import ApiError
from tests.rig.process import Process, ProcessError, wait_for


def test_the_client_finds_a_custom_kind_and_reports_the_servers_errors(shared_control_plane):
    api = shared_control_plane.api
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Buoy", "plural": "buoys"}
    api.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "buoys.rig.test"},
            "spec": {"group": "rig.test", "scope": "Cluster", "names": names, "versions": [version]},
        }
    )

    api.create_all({"apiVersion": "rig.test/v1", "kind": "Buoy", "metadata": {"name": name}} for name in "ab")
    api.delete("Buoy", "a")

    assert [buoy["metadata"]["name"] for buoy in api.list("Buoy")] == ["b"]
    with pytest.raises(ApiError, match=r'404.*"a" not found'):
        api.get("Buoy", "a")


def test_a_restart_keeps_the_objects_and_compaction_expires_their_versions(shared_control_plane):
    control_plane, api = shared_control_plane, shared_control_plane.api
    created = api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kept"}})
    version = created["metadata"]["resourceVersion"]

    control_plane.stop_api_server()
    control_plane.compact()
    control_plane.start_api_server()

    assert api.get("ConfigMap", "kept") == created
    event = api.request("GET", f"/api/v1/configmaps?watch=1&timeoutSeconds=5&resourceVersion={version}")
    assert event["object"]["code"] == 410


def test_a_program_that_cannot_start_raises_with_its_log():
    process = Process("broken", [sys.executable, "-c", "raise SystemExit('no such berth')"], ready="listening")

    with pytest.raises(ProcessError, match=r"(?s)exited with status 1.*no such berth"):
        process.start()


def test_a_program_that_is_never_ready_is_killed():
    process = Process("stuck", ["sleep", "60"], ready="listening", timeout=0.2)

    with pytest.raises(ProcessError, match=r"waited 0\.2 s"):
        process.start()

    assert not process.alive


def test_a_killed_run_leaves_nothing_behind(pytestconfig, tmp_path):
    # The child holds the write end of a named pipe, so reading reaches the end only once the child is gone.
    script = """
import os, signal, sys
from tests.rig.process import Process
child = Process("child", ["sh", "-c", 'exec 3>"$0"; echo up; exec sleep 600', sys.argv[1]], ready="up").start()
print(child.log_path.parent, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    command = [sys.executable, "-c", script, pipe]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True) as run:
        assert pipe.read_text() == ""
        scratch = Path(run.stdout.readline().strip())

    wait_for(lambda: not scratch.exists(), what="the scratch directory to go")
