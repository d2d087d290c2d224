"""How fast suspended Jobs start, against a loop that patches each blindly, and gangs with the real Job controller."""

from collections import Counter
from functools import partial
from time import monotonic

from moorage.model.names import ADMISSION
from tests.benchmarks import contenders, watching
from tests.benchmarks.clusters import node_manifest
from tests.benchmarks.contenders import BLIND, COLD, KAFKA, ONE, PEER, SCHEDULERS, TITLES
from tests.benchmarks.meters import cpu_seconds, mebibytes, wait_quiet
from tests.benchmarks.options import ratio, table
from tests.benchmarks.planes import filled
from tests.rig.checks import Checks, owner_of
from tests.simulator.support import flavor, job, queues

CASES = ("jobs", "gangs")
NODES, JOBS, QUEUES, COHORTS, GANGS, GANG_SIZE = 500, 3000, 30, 5, 100, 32


def tenants(cpu, cohorts=0):
    """A flavor, and the queues q0, q1, ... with this much quota each."""
    objects = [flavor("default")]
    for index in range(QUEUES):
        spec = {"cohortName": f"c{index % cohorts}"} if cohorts else {}
        objects += queues(f"q{index}", {"default": {"cpu": cpu}}, **spec)
    return objects


def queued_job(index, pods=1, suspend=True, **options):
    template = {"schedulerName": "moorage"}
    return job(f"job-{index}", f"q{index % QUEUES}", pods, spec={"suspend": suspend}, template=template, **options)


def start_jobs(restored, jobs, nodes, name):
    with restored() as (plane, stack):
        # Only a change to its spec gives a Job a new generation.
        starts = watching.Watch(plane, watching.JOBS, generation=2)
        started, processes = contenders.start(name, plane, stack, blind=("jobs", jobs, nodes))
        first, last = starts.wait(jobs, processes)
        wait_quiet(*processes)
        figures = {"rate": (jobs - 1) / (last - first), "last": last - started}
        figures |= {"cpu": cpu_seconds(*processes) / jobs, "peak": sum(map(mebibytes, processes))}
        listed = plane.api.list("Job")
        assert [(each["spec"]["suspend"], each["metadata"]["generation"]) for each in listed] == [(False, 2)] * jobs
        assert name == BLIND or all(ADMISSION in each["metadata"]["annotations"] for each in listed)
        contenders.check_logs(processes)
        return figures


def one_pod_jobs(options, nodes):
    jobs = options.sized(JOBS, 10)
    groups = map(node_manifest, range(nodes)), tenants(-(-jobs // QUEUES), COHORTS), map(queued_job, range(jobs))
    with filled(*groups) as restored:
        results = options.in_turn((ONE, KAFKA, COLD, BLIND), partial(start_jobs, restored, jobs, nodes))
    table(
        f"{jobs:,} suspended one-pod Jobs in {QUEUES} queues of {COHORTS} cohorts, on {nodes:,} nodes, with no Job "
        f"controller. First start to last, median of {options.rounds}.",
        ["", "Jobs/s", "Of the blind loop", "Process start to last Job", "CPU a Job", "Peak"],
        (
            [
                *(TITLES[name], f"{each['rate']:.0f}", ratio(results, name, BLIND, "rate", "{:.0%}")),
                f"{each['last']:.1f} s",
                *(f"{each['cpu'] * 1000:.2f} ms", f"{each['peak']:.0f} MiB"),
            ]
            for name, each in results.items()
        ),
    )


def bind_gangs(restored, count, name):
    with restored() as (plane, stack):
        controller = plane.start_controllers("job")
        processes = contenders.start_settled(name, plane, stack)
        wait_quiet(controller)
        bindings, made = watching.bindings(plane), monotonic()
        plane.api.create_all(queued_job(index, GANG_SIZE, suspend=name != PEER) for index in range(count))
        first, last = bindings.wait(count * GANG_SIZE, [*processes, controller])
        checks = Checks(plane.api)
        assert list(Counter(map(owner_of, checks.bound)).values()) == [GANG_SIZE] * count
        assert checks.problems() == []
        contenders.check_logs(processes)
        return {"first": first - made, "last": last - made}


def gangs(options, nodes):
    count = options.sized(GANGS, 2)
    with filled(map(node_manifest, range(nodes)), tenants(-(-count // QUEUES) * GANG_SIZE)) as restored:
        results = options.in_turn(SCHEDULERS, partial(bind_gangs, restored, count))
    table(
        f"{count} gangs of {GANG_SIZE} on {nodes:,} nodes, with the Job controller, from the first Job's creation. "
        f"kube-scheduler's Jobs are never suspended, and have no quota or gangs. Median of {options.rounds}.",
        ["", "First pod bound", "Last pod bound", "Against kube-scheduler"],
        (
            [TITLES[name], f"{each['first']:.2f} s", f"{each['last']:.1f} s", ratio(results, name, PEER, "last")]
            for name, each in results.items()
        ),
    )


def main(options):
    for name in options.cases_of(CASES):
        {"jobs": one_pod_jobs, "gangs": gangs}[name](options, options.sized(NODES, 9))
