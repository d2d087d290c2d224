"""Where Jobs settled under Kueue 0.17.0 and 0.19.2 on generated queues, replayed through `moorage simulate -o json`."""

import gzip
import json

from tests.conformance.test_recordings import recordings
from tests.simulator.support import simulate


def settled(workload):
    """In the recordings' terms. Where a Job ends once it has been preempted is not compared."""
    if workload["evictions"]:
        return {"evicted": True}
    fields = ("state", "flavors", "count") if workload["state"] == "Admitted" else ("state",)
    return {field: workload[field] for field in fields}


@recordings("queueing")
def test_jobs_settle_as_under_kueue(path):
    recording = json.loads(gzip.decompress(path.read_bytes()))
    result = simulate(recording["cluster"]["items"], config=recording["config"])
    found = {f"{each['namespace']}/{each['name']}": settled(each) for each in result["workloads"]}
    assert found == recording["expected"]
