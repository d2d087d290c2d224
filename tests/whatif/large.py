"""Prints a cluster of 5,000 nodes, 1,000 queues and 50,000 workloads, for measuring the report."""

import json
import random

from tests.simulator.support import flavor, node, pod, queues


def cluster():
    rng = random.Random(0)
    yield node("node", 8, copies=5000)
    yield flavor("standard", costPerHour={"cpu": "40m"})
    for team in range(1000):
        yield from queues(f"team-{team}", {"standard": {"cpu": 32}}, cohortName=f"unit-{team // 10}")
        for batch in range(10):
            timing = {"submit": f"{rng.randrange(48) * 30}m", "runtime": f"{rng.randrange(1, 7) * 30}m"}
            cpu = 16 if rng.random() < 0.01 else rng.choice((2, 4, 8))
            yield pod(f"run-{team}-{batch}", cpu, queue=f"team-{team}", copies=5, **timing)


if __name__ == "__main__":
    print(json.dumps(list(cluster())))
