"""How long each page of the console waits for its data, with 5,000 nodes and 50,000 workloads in 200 queues."""

import gc
from time import perf_counter, process_time

from moorage.cli.run import GC_THRESHOLDS
from moorage.events.records import put
from tests.benchmarks.options import progress, table
from tests.console.support import GPU, LIMIT, USER, Recorded, serving
from tests.simulator.support import flavor, job, manifest, node, queues

RACK = "example.com/rack"
# What each page asks for, in order, and who asks.
PAGES = {
    "Queues": ("admin", "queues"),
    "Workloads": ("admin", "workloads?limit=50"),
    "Workloads, waiting": ("admin", "workloads?state=waiting&offset=200&limit=50"),
    "Workloads, searched": ("admin", "workloads?search=user%3Du3+run&limit=50"),
    "Workloads, for a tenant": ("tenant", "namespaces/team-0/workloads?state=waiting&limit=50"),
    "One workload": ("admin", "namespaces/team-0/workloads/job/run-9-0?limit=25"),
    "Plan": ("admin", "plan?limit=20"),
    "Nodes": ("admin", "nodes"),
    "Usage by team": ("admin", "usage?by=day", "usage?by=queue&sort=cost&limit=50", "usage?by=queue,day&sort=cost"),
    "Usage by user": ("admin", "usage?by=day", f"usage?by=label:{USER}&sort=cost", f"usage?by=label:{USER},day"),
    "Usage by workload": ("admin", "usage?by=day", "usage?by=workload&sort=cost&limit=50", "usage?by=queue,day"),
}


def cluster(teams):
    """Each team has quota for one rack of 25 nodes, and 250 Jobs of ten sizes."""
    objects = [
        manifest("moorage.dev/v1", "Topology", "racks", spec={"levels": [{"nodeLabel": RACK}]}),
        flavor("gpu", costPerHour={GPU: "2"}),
    ]
    for index in range(teams):
        team = f"team-{index}"
        objects.append(node(f"node-{index}", 96, "1Ti", gpus=8, labels={RACK: f"rack-{index}"}, copies=25))
        quota = {"gpu": {"cpu": 2400, GPU: 200}}
        objects += queues(team, quota, namespace=team, cohortName=f"cohort-{index % 10}")
        for size in range(10):
            labels = {USER: f"u{(index + size) % 50}", LIMIT: str(3600 * (size + 2))}
            options = {"namespace": team, "labels": labels, "runtime": "100h", "copies": 25}
            objects.append(job(f"run-{size}", team, cpu=4 + size, gpus=2, **options))
    return objects


def measure(served, user, paths):
    """The log changes before each request, so nothing that was worked out for another is used again."""
    state, wall, cpu = served.call(served.view.scene).state, perf_counter(), process_time()
    for path in paths:
        served.call(lambda: state.apply(state.offset + 1, put(next(iter(state.controllers.values())))))
        served.get(path, user)
    return {"seconds": perf_counter() - wall, "cpu": process_time() - cpu}


def report(recorded, options):
    snapshot, started = recorded.snapshot(), process_time()
    archive = recorded.archive()
    progress("history", {"events": len(recorded.events), "cpu": process_time() - started})
    state = snapshot.state
    # The console's process has no copy of the simulation for the collector to go through.
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    with serving(snapshot, archive) as served:
        served.kubernetes.rights["tenant"] = {"team-0"}
        started = process_time()
        served.settled("plan")
        progress("start times", {"cpu": process_time() - started})
        results = {
            page: options.repeated(page, lambda user=user, paths=paths: measure(served, user, paths))
            for page, (user, *paths) in PAGES.items()
        }
    caption = f"{len(state.nodes):,} nodes, {len(state.admissions):,} running and {len(state.pending):,} waiting Jobs."
    rows = ((page, f"{each['seconds']:.2f} s", f"{each['cpu']:.2f} s") for page, each in results.items())
    table(caption, ("Page", "Its data arrives in", "CPU"), rows)


def main(options):
    report(Recorded(*cluster(options.sized(200, least=2)), seconds=3600), options)
