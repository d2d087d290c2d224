"""What estimates cost while 50,000 Jobs wait: to admission, to an idle cluster, and to `get workloads`."""

import secrets
import sys
from functools import partial
from itertools import cycle, islice
from random import Random
from time import process_time, sleep
from unittest.mock import patch

from moorage.query.estimates.estimator import Estimator
from tests.backfill.support import LIMIT
from tests.benchmarks import watching
from tests.benchmarks.admission import NODES, QUEUES, queued_job, tenants
from tests.benchmarks.broker import warm_broker
from tests.benchmarks.clusters import node_manifest
from tests.benchmarks.contenders import DEFAULT_ELECTION, KAFKA, ONE, TITLES, check_logs
from tests.benchmarks.meters import cpu_seconds, wait_quiet
from tests.benchmarks.options import medians, progress, table
from tests.benchmarks.planes import filled
from tests.query.support import printed
from tests.rig import reaper
from tests.rig.moorage import PROGRAM, SERVICES, Moorage
from tests.simulator.support import job, manifest, queues

CASES = ("beside-admission", "get")
WAITING, BATCH, IDLE_SECONDS = 50_000, 1500, 10
# The same program, but while a file is beside it, its flavor assigner puts all work on estimates off.
_SWITCHED = f"""#!{sys.executable}
import os, runpy
from moorage.flavor_assigner.estimating import Estimating
is_off, step, wake_at = lambda: os.path.exists(__file__ + ".off"), Estimating.step, Estimating.wake_at.fget
Estimating.step = lambda self, now: [] if is_off() else step(self, now)
Estimating.wake_at = property(lambda self: None if is_off() else wake_at(self))
runpy.run_path("{PROGRAM}", run_name="__main__")
"""


def backlog(count):
    """The last Job has a LocalQueue of its own, so that every round must play the whole backlog."""
    random = Random(0)
    yield from queues("long", {"default": {"cpu": 16}}, queueingStrategy="Backfill")
    yield manifest("moorage.dev/v1", "LocalQueue", "last", spec={"clusterQueue": "long"})
    for index in range(count):
        labels = {LIMIT: str(random.choice((4, 12, 24, 72)) * 3600)}
        options = {"labels": labels, "spec": {"suspend": True}, "template": {"schedulerName": "moorage"}}
        yield job(f"w{index}", "long" if index < count - 1 else "last", random.choice((1, 1, 2, 8)), **options)


def processes_of(name, plane, program):
    options = {"scheduler": DEFAULT_ELECTION, "program": program}
    # With no Job controller no pod ever comes, and the Jobs that have started must not be evicted for that.
    options["configuration"] = {"arrivalDeadline": "24h"}
    if name == ONE:
        return [Moorage(plane.kubeconfig, **options)]
    options |= {"kafka": warm_broker().address, "prefix": f"run-{secrets.token_hex(4)}."}
    return [Moorage(plane.kubeconfig, [service], **options) for service in SERVICES]


def settle(plane, processes):
    for process in processes:
        process.wait_deciding(600)
    for _ in range(3):
        sleep(2)
        wait_quiet(*processes, plane.api_server, timeout=1800)


def tell_the_backlog(plane):
    """Writing on every Job why it waits takes minutes, so it is done once for all contenders."""
    with processes_of(ONE, plane, PROGRAM)[0] as process:
        settle(plane, [process])


def admit(restored, jobs, rounds, program, name):
    """The Jobs to start are in queues on hold until the backlog has been read and told why it waits.

    They are then let go in batches, with and without estimates in turn, so that the same processes do both.
    """
    with restored() as (plane, stack):
        processes = [stack.enter_context(each) for each in processes_of(name, plane, program)]
        settle(plane, processes)
        assert plane.api.get("LocalQueue", "last", "default")["status"]["pending"][0]["latestStart"]
        before, changes = cpu_seconds(*processes), watching.Watch(plane, "/apis/moorage.dev/v1/localqueues")
        sleep(IDLE_SECONDS)
        figures = {"idle": (cpu_seconds(*processes) - before) / IDLE_SECONDS, "writes": len(changes.times)}
        runs, switch = {"": [], " without": []}, program.with_suffix(".off")
        # The first batch only warms the processes up.
        for batch, mode in enumerate([None, *islice(cycle(["", " without", " without", ""]), 2 * rounds)]):
            switch.touch() if mode else switch.unlink(missing_ok=True)
            before, starts = cpu_seconds(*processes), watching.Watch(plane, watching.JOBS, generation=2)
            plane.api.patch("ClusterQueue", f"q{batch}", {"spec": {"stopPolicy": "None"}})
            first, last = starts.wait(jobs, processes)
            measured = {"rate": (jobs - 1) / (last - first), "cpu": (cpu_seconds(*processes) - before) / jobs}
            progress(f"{name}{mode or ''}", measured)
            runs.get(mode, []).append(measured)
            switch.touch()
            wait_quiet(*processes, plane.api_server)
        switch.unlink()
        check_logs(processes)
        return figures | {f"{key}{mode}": value for mode, each in runs.items() for key, value in medians(each).items()}


def beside_admission(options, waiting, nodes):
    jobs, program = options.sized(BATCH, 10), reaper.scratch_directory() / "moorage"
    program.write_text(_SWITCHED)
    program.chmod(0o755)
    held = tenants(jobs)
    for each in held:
        each["spec"] |= {"stopPolicy": "Hold"} if each["kind"] == "ClusterQueue" else {}
    batches = (queued_job(index * QUEUES + batch) for batch in range(2 * options.rounds + 1) for index in range(jobs))
    with filled(map(node_manifest, range(nodes)), held, backlog(waiting), batches, tell_the_backlog) as restored:
        measure = partial(admit, restored, jobs, options.rounds, program)
        results = options._replace(rounds=1).in_turn((ONE, KAFKA), measure)
    table(
        f"{jobs:,} Jobs start while {waiting:,} wait, on {nodes:,} nodes. With estimates, then without. Median of "
        f"{options.rounds}.",
        ["", "Jobs/s", "Slower by", "CPU a Job", "Idle: share of a core", "Idle: statuses written"],
        (
            [
                *(TITLES[name], f"{each['rate']:.0f}, {each['rate without']:.0f}"),
                f"{1 - each['rate'] / each['rate without']:.0%}",
                f"{each['cpu'] * 1000:.2f} ms, {each['cpu without'] * 1000:.2f} ms",
                *(f"{each['idle']:.1%}", f"{each['writes']:.0f}"),
            ]
            for name, each in results.items()
        ),
    )


def get(options, waiting, nodes):
    objects, spent, estimates = (
        [*map(node_manifest, range(nodes)), *tenants(1), *backlog(waiting)],
        [],
        Estimator.estimates,
    )

    def timed(*arguments):
        started, made = process_time(), estimates(*arguments)
        spent.append(process_time() - started)
        return made

    def measure():
        with patch.object(Estimator, "estimates", timed):
            started, text = process_time(), printed("get workloads", objects)
        assert (len(text.splitlines()), "unknown" in text) == (waiting + 1, False)
        return {"all": process_time() - started, "estimates": spent[-1]}

    figures = options.repeated("get workloads", measure)
    table(
        f"`get workloads -f` with {waiting:,} Jobs waiting, in CPU seconds. Median of {options.rounds}.",
        ["In all", "For the estimates"],
        [[f"{figures['all']:.1f}", f"{figures['estimates']:.1f}"]],
    )


def main(options):
    for name in options.cases_of(CASES):
        {"beside-admission": beside_admission, "get": get}[name](
            options, options.sized(WAITING, 100), options.sized(NODES, 9)
        )
