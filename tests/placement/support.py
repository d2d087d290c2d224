"""Runs `moorage explain` in this process."""

import json
import tempfile
from pathlib import Path

from typer.testing import CliRunner

from moorage.cli.main import app
from tests.simulator.support import write


def run_explain(*objects, config=None, arguments=()):
    """What it prints."""
    with tempfile.TemporaryDirectory() as folder:
        configs = ["--config", write(Path(folder, "config.json"), config)] if config else []
        command = ["explain", "-f", write(Path(folder, "cluster.json"), *objects), *configs, *arguments]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def explain(*objects, config=None):
    """Every pending pod's entry, by NAMESPACE/NAME."""
    pods = json.loads(run_explain(*objects, config=config, arguments=["-A", "-o", "json"]))["pods"]
    return {f"{pod['namespace']}/{pod['name']}": pod for pod in pods}


def scheduler_config(**profile):
    """kube-scheduler's defaults with every node scored, and these fields in its one profile."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"percentageOfNodesToScore": 100, **profile}],
    }
