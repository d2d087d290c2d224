"""One pod at a time on an idle cluster, from the request that creates it to its binding, and what idling costs."""

from functools import partial
from statistics import median
from time import monotonic, sleep

from tests.benchmarks import contenders, watching
from tests.benchmarks.clusters import node_manifest, shaped_pod
from tests.benchmarks.contenders import COLD, KAFKA, PEER, SCHEDULERS, TITLES
from tests.benchmarks.meters import cpu_seconds
from tests.benchmarks.options import table
from tests.benchmarks.planes import filled
from tests.rig.checks import Checks

NODES, PODS, IDLE_SECONDS = 5000, 100, 20
# Seconds between pods, in which the last one's Event is written.
PAUSE = 0.2


def measure(restored, pods, idle_seconds, name):
    with restored() as (plane, stack):
        processes, waits = contenders.start_settled(name, plane, stack), []
        bindings = watching.bindings(plane)
        for index in range(pods):
            pod = shaped_pod(f"pod-{index}", index)
            del pod["metadata"]["uid"]
            made = monotonic()
            plane.api.create(pod)
            sleep(PAUSE)
            waits.append(bindings.wait(index + 1, processes)[1] - made)
        figures = {"ms": median(waits) * 1000}
        before, began = [cpu_seconds(process) for process in processes], monotonic()
        sleep(idle_seconds)
        for process, used in zip(processes, before, strict=True):
            service = process.services[0] if name in (KAFKA, COLD) else "all"
            figures[service] = (cpu_seconds(process) - used) / (monotonic() - began)
        checks = Checks(plane.api)
        assert (len(checks.bound), checks.problems()) == (pods, [])
        contenders.check_logs(processes)
        return figures


def main(options):
    nodes, pods, idle_seconds = options.sized(NODES, 9), options.sized(PODS, 5), options.sized(IDLE_SECONDS, 2)
    with filled(map(node_manifest, range(nodes))) as restored:
        results = options.in_turn((*SCHEDULERS, COLD), partial(measure, restored, pods, idle_seconds))
    table(
        f"Creation to binding: the median of {pods} pods on {nodes:,} nodes, median of {options.rounds}.",
        ["", "Latency", "Against kube-scheduler"],
        (
            [
                *(TITLES[name], f"{each['ms']:.1f} ms"),
                f"{each['ms'] - results[PEER]['ms']:+.1f} ms" if PEER in results else "",
            ]
            for name, each in results.items()
        ),
    )
    table(
        f"Idle for {idle_seconds} s afterwards.",
        ["", "Service", "Of a core"],
        (
            [TITLES[name], service, f"{share:.2%}"]
            for name, each in results.items()
            for service, share in each.items()
            if service != "ms" and name != COLD
        ),
    )
