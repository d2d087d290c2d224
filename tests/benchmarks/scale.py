"""Large simulations, the replay of a large log, memory under churn, and the command's start."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from uuid import NAMESPACE_DNS, uuid4, uuid5

from tests.benchmarks import contenders, simulating, watching
from tests.benchmarks.admission import QUEUES, queued_job, tenants
from tests.benchmarks.clusters import node_manifest, shaped_pod, state_of, unique_pod
from tests.benchmarks.logs import log_of, records_of
from tests.benchmarks.meters import mebibytes, wait_quiet
from tests.benchmarks.options import progress, table
from tests.benchmarks.planes import create, filled
from tests.rig.checks import Checks
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import Moorage

CHURN_ROUNDS, CHURN_NODES, CHURN_PODS, CHURN_JOBS = 10, 500, 2000, 300
STARTED = "2024-01-01T00:00:00Z"
# The API server gives these to every pod, so every pod's record has them.
TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]


def replay(options):
    nodes, pods = options.sized(simulating.NODES, 9), options.sized(simulating.PODS)

    def running(index):
        app, spec = f"app-{index // 30}", {"nodeName": f"node-{index % nodes}", "tolerations": TOLERATIONS}
        pod = shaped_pod(f"pod-{index}", index // 30, app=app, **spec)
        owner = {"kind": "ReplicaSet", "name": app, "uid": str(uuid5(NAMESPACE_DNS, app)), "controller": True}
        pod["metadata"] |= {"uid": str(uuid4()), "ownerReferences": [owner], "creationTimestamp": STARTED}
        return pod | {"status": {"phase": "Running", "startTime": STARTED}}

    async def write(records):
        async with log_of(kafka, "moorage.", records):
            pass

    def measure():
        wait_quiet(kafka.process)
        started = monotonic()
        with Moorage(plane.kubeconfig, ["scorer"], kafka=kafka.address) as scorer:
            scorer.wait_deciding(watching.STALL)
            figures = {"seconds": monotonic() - started, "peak": mebibytes(scorer)}
            contenders.check_logs([scorer])
        return figures

    with ControlPlane() as plane, Kafka() as kafka:
        state = state_of(map(node_manifest, range(nodes)), map(running, range(pods)))
        assert len(state.occupants) == pods
        asyncio.run(write(records_of(state)))
        result = options.repeated("replay", measure)
    what = f"A scorer starts and replays {nodes:,} nodes and {pods:,} running pods, in apps of 30, from Kafka"
    yield what, f"{result['seconds']:.1f} s, {result['peak']:.0f} MiB"


def churn(options):
    nodes, pods, jobs = options.sized(CHURN_NODES, 9), options.sized(CHURN_PODS), options.sized(CHURN_JOBS)
    resident = []
    with filled() as restored, restored() as (plane, stack):
        processes = contenders.start_settled(contenders.ONE, plane, stack)
        bindings, starts = watching.bindings(plane), watching.Watch(plane, watching.JOBS, generation=2)
        for done in range(CHURN_ROUNDS):
            # New names and sizes in every round, so that whatever is kept by either shows.
            objects = [
                *(node_manifest(done * nodes + i) for i in range(nodes)),
                *tenants(-(-jobs // QUEUES)),
                *(queued_job(done * jobs + i) for i in range(jobs)),
                *(unique_pod(f"pod-{done * pods + i}", done * pods + i) for i in range(pods)),
            ]
            create(plane, objects)
            bindings.wait((done + 1) * pods, processes)
            starts.wait((done + 1) * jobs, processes)
            assert Checks(plane.api).problems() == []
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(partial(_delete, plane), reversed(objects)))
            wait_quiet(*processes)
            resident.append(mebibytes(*processes, "VmRSS"))
            progress(f"round {done + 1}", {"MiB": resident[-1]})
        contenders.check_logs(processes)
    what = f"Memory after each round of creating and deleting {nodes:,} nodes, {pods:,} pods, {jobs:,} Jobs and queues"
    yield what, f"{', '.join(f'{each:.0f}' for each in resident)} MiB"


def _delete(plane, manifest):
    plane.api.delete(manifest["kind"], manifest["metadata"]["name"])


CASES = {
    "simulate": simulating.pods,
    "workloads": simulating.workloads,
    "replay": replay,
    "churn": churn,
    "help": simulating.usage,
}


def main(options):
    rows = (row for name in options.cases_of(CASES) for row in CASES[name](options))
    table(f"Times are medians of {options.rounds}.", ["", "Measured"], rows)
