"""Where Kueue 0.19.2 placed a Job on generated racks, replayed through `moorage simulate -o json`."""

import gzip
import json

from tests.conformance.test_recordings import recordings
from tests.simulator.support import simulate


@recordings("topology")
def test_a_job_has_kueues_state_and_spans_no_more_domains(path):
    recording = json.loads(gzip.decompress(path.read_bytes()))
    items, [expected] = recording["cluster"]["items"], recording["expected"].values()
    result = simulate(items, config=recording["config"])
    [workload] = result["workloads"]
    assert workload["state"] == expected["state"]
    if expected["state"] == "Pending":
        assert "lacks room for" in workload["message"]
        return
    labels = {item["metadata"]["name"]: item["metadata"]["labels"] for item in items if item["kind"] == "Node"}
    pods = sorted((int(pod["name"].split("-")[1]), pod["node"]) for pod in result["pods"] if pod["name"][:5] == "train")
    paths = [tuple(labels[node][level] for level in expected["domains"]) for _, node in pods]
    spanned = [len({path[:depth] for path in paths}) for depth in (1, 2, 3)]
    assert len(paths) == sum(expected["assignment"].values())
    assert spanned <= list(expected["domains"].values())
    assert spanned == list(workload["topology"][0]["domains"].values())
    assert paths == sorted(paths)
