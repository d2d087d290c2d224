"""Runs `moorage explain` and `moorage get` in this process."""

import json
import tempfile
from pathlib import Path

from typer.testing import CliRunner

from moorage.cli.main import app
from tests.simulator.support import flavor, node, pod, queues, write


def moorage(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def printed(command, *objects):
    with tempfile.TemporaryDirectory() as folder:
        return moorage(*command.split(), "-f", write(Path(folder, "cluster.json"), *objects)).stdout


def parsed(command, *objects):
    return json.loads(printed(f"{command} -o json", *objects))


def rows(text):
    return [line.split() for line in text.splitlines()]


def cluster(*, cpu=8, quota=4, **spec):
    """One node, and the queue q with the flavor f."""
    return [node("n", cpu), flavor("f"), *queues("q", {"f": {"cpu": quota}}, **spec)]


def stamp(uid, cpu, *, pods=1, role="main", queue="q", at=1.0):
    """The annotation of a workload that was admitted on the flavor f."""
    grant = {"role": role, "count": pods, "flavors": {"cpu": "f"}, "charge": {"cpu": cpu * 1000}}
    admission = {"uid": uid, "attempt": 0, "clusterQueue": queue, "at": at, "grants": [grant]}
    return {"moorage.dev/admission": json.dumps(admission)}


def running(name, cpu, queue="q", **options):
    """A pod that Kueue started."""
    return pod(name, cpu, on="n", labels={"kueue.x-k8s.io/queue-name": queue}, **options)
