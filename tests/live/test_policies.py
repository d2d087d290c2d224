"""The example package, built and installed, on a real API server."""

import subprocess
import sys
import zipfile
from pathlib import Path

from tests.live.objects import manifest
from tests.live.team import STAMP, Team, annotation, pod_spec, resource_group
from tests.rig.checks import QUEUE_LABEL

EXAMPLE = Path(__file__).parents[2] / "examples/shortest-first"
BROKEN = """
from moorage.policies import Policy

class Broken(Policy):
    def reason_to_wait(self, demand, cluster):
        return demand.labels["owner"]
"""


def install(package, folder):
    """A wheel of pure Python is installed by unpacking it."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=package, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_an_installed_policy_changes_the_order_without_a_restart(cluster, prefix, tmp_path):
    site = install(EXAMPLE, tmp_path)
    (tmp_path / "broken.py").write_text(BROKEN)
    cluster.install_crds()
    [process] = cluster.run(env={"PYTHONPATH": str(site)}, configuration={"policyModules": ["broken.py"]})
    team = Team(cluster, prefix.rstrip("."))
    team.add_flavor("f")
    cluster.add_nodes(*team.nodes("f", 1, cpu=4))
    team.add_queues({"f": 1}, policies={"queueOrder": {"name": "ShortestFirst", "args": {"defaultSeconds": "long"}}})
    team.wait_active("InvalidPolicy", "ClusterQueue")

    def choose(cpu=1, **policies):
        team.patch("ClusterQueue", team.name, {"spec": {"policies": policies, **resource_group({"f": cpu})}})

    def started():
        return [each["metadata"]["name"] for each in team.api.list("Job", team.name) if annotation(each, STAMP)]

    for name, seconds in (("oldest", 9000), ("long", 8000), ("short", 7000)):
        labels = {QUEUE_LABEL: team.name, "moorage.dev/max-exec-time-seconds": str(seconds)}
        spec = {"suspend": True, "template": {"spec": pod_spec(schedulerName="moorage")}}
        team.create(manifest("batch/v1", "Job", name, labels, spec=spec))
    team.wait_waiting("short", "bad args for ShortestFirst: Expected `int`, got `str`")

    choose(queueOrder=None, admissionFilters=[{"name": "Broken"}])
    team.wait_waiting("short", "admissionFilters Broken failed: KeyError: 'owner' (broken.py:6)")
    team.wait(lambda: "PolicyFailed" in str(team.get("ClusterQueue")["status"]), "the status to tell of the failure")
    labels = {"point": "admissionFilters", "policy": "Broken", "cluster_queue": team.name}
    assert process.metric("moorage_policy_errors_total", **labels) >= 1

    choose(admissionFilters=None)
    assert team.wait(started, "a Job to start") == ["oldest"]
    team.wait_active("Ready", "ClusterQueue")

    # By age, the quota that is added would go to "long".
    choose(2, queueOrder={"name": "ShortestFirst"})
    assert team.wait(lambda: [name for name in started() if name != "oldest"], "the next to start") == ["short"]
