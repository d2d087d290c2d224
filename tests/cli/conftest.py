import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from moorage.manifests.crds import crds


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    shared_control_plane.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(crds()))
    shared_control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    return shared_control_plane


@pytest.fixture
def moorage():
    """Runs the command, which knows of no cluster but the one it is given."""
    command = Path(sys.executable).with_name("moorage")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("KUBE", "MOORAGE"))}

    def run(*arguments, stdin=""):
        return subprocess.run([command, *arguments], input=stdin, env=env, capture_output=True, text=True, check=False)

    return run
