"""How long each page of the console waits for its data, with 5,000 nodes and 50,000 workloads in 200 queues."""

import asyncio
import gc
from functools import partial
from time import perf_counter, process_time
from types import SimpleNamespace

from moorage.cli.run import GC_THRESHOLDS
from moorage.console.estimates import Estimates
from moorage.console.relay import send_log
from moorage.events.records import put
from moorage.runtime.log import Log
from tests.benchmarks.options import table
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


async def keep_estimating(scene):
    """A round takes seconds at this size, and on a busy cluster one is under way half the time."""
    while True:
        await Estimates(scene.snapshot).make(set(scene.state.pending))


async def relay(recorded):
    """What it costs the scheduling process to send the whole log, and the longest that it is held up."""
    log, sent, pauses = Log(), [], []
    log.state = recorded.snapshot().state
    pipe = SimpleNamespace(
        is_closing=lambda: False, write=lambda data: sent.append(data[:4]), drain=partial(asyncio.sleep, 0)
    )
    sending = asyncio.create_task(send_log(lambda: log, pipe))
    while sent[-1:] != [b"end\n"]:
        started = process_time()
        await asyncio.sleep(0)
        pauses.append(process_time() - started)
    sending.cancel()
    return f"Relaying the log takes {sum(pauses):.2f} s of CPU, and at most {1000 * max(pauses):.0f} ms at a time."


def main(options):
    gc.set_threshold(*GC_THRESHOLDS)
    recorded = Recorded(*cluster(options.sized(200, least=2)), seconds=3600)
    snapshot, started = recorded.snapshot(), process_time()
    archive, state = recorded.archive(), snapshot.state
    sizes = f"{len(state.nodes):,} nodes, {len(state.admissions):,} running and {len(state.pending):,} waiting Jobs."
    history = f"Indexing {len(recorded.events):,} events takes {process_time() - started:.0f} s of CPU."
    # The console's process has no copy of the simulation for the collector to go through.
    gc.freeze()
    print(sizes, history, asyncio.run(relay(recorded)))
    with serving(snapshot, archive) as served:
        served.kubernetes.rights["tenant"] = {"team-0"}
        started = process_time()
        served.settled("plan")
        caption = f"A round of start times takes {process_time() - started:.1f} s of CPU."
        scene = served.call(served.view.scene)

        def every_page(suffix):
            return [
                options.repeated(page + suffix, partial(measure, served, user, paths))
                for page, (user, *paths) in PAGES.items()
            ]

        usual = every_page("")
        estimating = asyncio.run_coroutine_threadsafe(keep_estimating(scene), served.loop)
        busy = every_page(", during a round")
        estimating.cancel()
    figures = ((a["seconds"], a["cpu"], b["seconds"], b["cpu"]) for a, b in zip(usual, busy, strict=True))
    rows = ((page, *(f"{each:.2f} s" for each in own)) for page, own in zip(PAGES, figures, strict=True))
    table(caption, ("Page", "Its data arrives in", "CPU", "During a round", "CPU, with the round's"), rows)
