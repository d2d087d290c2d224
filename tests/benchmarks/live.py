"""Moorage beside the real kube-scheduler and a loop that binds blindly, each on its own copy of one control plane."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median, quantiles
from time import monotonic, sleep

from tests.benchmarks import cases, contenders, watching
from tests.benchmarks.clusters import SHAPES, node_manifest, pod_manifest, shaped_pod
from tests.benchmarks.contenders import BLIND, BLIND_EVENTS, PEER, SCHEDULERS, TITLES
from tests.benchmarks.meters import cpu_seconds, mebibytes, wait_quiet
from tests.benchmarks.options import ratio, table
from tests.benchmarks.planes import filled
from tests.rig.api import THREADS
from tests.rig.checks import Checks
from tests.rig.device_checks import DeviceChecks

CASES = (*cases.CASES, "stream")
NODES, UNSCHEDULABLE, STREAM, STREAM_RATE = 5000, 10_000, 2000, 100
# Nine nodes have every size in every zone.
_FEWEST_NODES = 9


def drain(restored, case, nodes, pods, name):
    with restored() as (plane, stack):
        bindings = watching.bindings(plane)
        started, processes = contenders.start(name, plane, stack, blind=("pods", pods, nodes))
        first, last = bindings.wait(pods, processes)
        figures = {"rate": (pods - 1) / (last - first), "last": last - started}
        figures["cpu to binding"] = cpu_seconds(*processes) / pods
        for events in watching.event_counts(plane):
            figures |= {"events": events, "last event": monotonic() - started, "cpu": cpu_seconds(*processes) / pods}
        figures["peak"] = sum(map(mebibytes, processes))
        checks = Checks(plane.api)
        waited = [pod for pod in checks.bound if pod["metadata"]["name"].startswith("pod-")]
        assert (len(waited), checks.pending, checks.breaches()) == (pods, [], [])
        assert not (faults := DeviceChecks.of(plane.api).problems()), faults[:10]
        if case.evicts:
            figures["victims"] = 2 * nodes - (len(checks.bound) - pods)
            assert name == PEER or figures["victims"] == pods, "it evicted more than it needed"
            # The search comes before the first binding, and kube-scheduler then binds all in a burst.
            figures["rate"] = pods / (last - started)
        if name not in (BLIND, BLIND_EVENTS):
            assert not (problems := case.problems(waited)), problems[:10]
        contenders.check_logs(processes)
        return figures


def compare(options, case):
    nodes, pods = options.sized(case.nodes, _FEWEST_NODES), options.sized(case.pods, 10)
    with filled(*case.objects(nodes, pods)) as restored:
        results = options.in_turn(case.contenders, partial(drain, restored, case, nodes, pods))
    since = "the start of the process" if case.evicts else "the first binding"
    table(
        f"{case.title}: {nodes:,} nodes, {pods:,} waiting pods, median of {options.rounds}. "
        f"The rate is from {since} to the last binding, and times are from the start of the process.",
        [
            *("", "Pods/s", "Against kube-scheduler", "Of the blind loop", "Of that with Events"),
            *("Last binding", "Last Event", "Events", "Victims"),
        ],
        (
            [
                *(TITLES[name], f"{each['rate']:.0f}", ratio(results, name, PEER, "rate")),
                *(ratio(results, name, ceiling, "rate", "{:.0%}") for ceiling in (BLIND, BLIND_EVENTS)),
                f"{each['last']:.1f} s",
                f"{each['last event']:.1f} s" if each["events"] else "",
                f"{each['events']:,.0f}",
                f"{each['victims']:,.0f}" if case.evicts else "",
            ]
            for name, each in results.items()
        ),
    )
    table(
        "CPU a pod, from the start of the process, and peak memory. Both leave out the broker.",
        [
            *("", "To the last binding", "To the last Event", "Against kube-scheduler"),
            *("Peak", "Against kube-scheduler"),
        ],
        (
            [
                *(TITLES[name], f"{each['cpu to binding'] * 1000:.2f} ms", f"{each['cpu'] * 1000:.2f} ms"),
                ratio(results, name, PEER, "cpu"),
                f"{each['peak']:.0f} MiB",
                ratio(results, name, PEER, "peak"),
            ]
            for name, each in results.items()
        ),
    )


def follow_stream(restored, stuck, pods, name):
    with restored() as (plane, stack):
        marks = watching.Watch(plane, watching.PODS, "spec.nodeName=")
        started, processes = contenders.start(name, plane, stack)
        _, marked = marks.wait(stuck, processes)
        threads = stack.enter_context(ThreadPoolExecutor(THREADS))
        # Opens their connections, which the first pods would otherwise wait for.
        list(threads.map(lambda _: plane.api.list("Node", limit=1), range(4 * THREADS)))
        wait_quiet(*processes, plane.api_server)
        bindings, made, before, began = watching.bindings(plane), {}, cpu_seconds(*processes), monotonic()

        def arrive(index):
            pod = shaped_pod(f"pod-{index}", index)
            del pod["metadata"]["uid"]
            # Waits count from when it was due, so a contender gains nothing by slowing the API server.
            due = made[f"pod-{index}"] = began + index / STREAM_RATE
            sleep(max(0, due - monotonic()))
            plane.api.create(pod)

        list(threads.map(arrive, range(pods)))
        first, last = bindings.wait(pods, processes)
        wait_quiet(*processes)
        waits = [bindings.times[pod] - at for pod, at in made.items()]
        figures = {
            "marked": marked - started,
            "rate": (pods - 1) / (last - first),
            "median": median(waits),
            "p99": quantiles(waits, n=100, method="inclusive")[-1],
            "cpu": (cpu_seconds(*processes) - before) / pods,
            "peak": sum(map(mebibytes, processes)),
        }
        checks = Checks(plane.api)
        assert (len(checks.bound), len(checks.pending), checks.breaches()) == (pods, stuck, [])
        contenders.check_logs(processes)
        return figures


def stream(options, nodes):
    stuck, pods = options.sized(UNSCHEDULABLE), options.sized(STREAM, 10)
    too_large = (pod_manifest(f"stuck-{i}", 100_000 + i % SHAPES * 10, 128) for i in range(stuck))
    with filled(map(node_manifest, range(nodes)), too_large) as restored:
        results = options.in_turn(SCHEDULERS, partial(follow_stream, restored, stuck, pods))
    table(
        f"{pods:,} pods arrive at {STREAM_RATE} a second, once {stuck:,} of 50 shapes are marked unschedulable on "
        f"{nodes:,} nodes. Median of {options.rounds}.",
        ["", "Start to all marked", "Pods/s", "Median wait", "Against kube-scheduler", "p99", "CPU a pod", "Peak"],
        (
            [
                *(TITLES[name], f"{each['marked']:.1f} s", f"{each['rate']:.0f}", f"{each['median'] * 1000:.1f} ms"),
                *(ratio(results, name, PEER, "median", "{:.2g}x"), f"{each['p99'] * 1000:.0f} ms"),
                *(f"{each['cpu'] * 1000:.2f} ms", f"{each['peak']:.0f} MiB"),
            ]
            for name, each in results.items()
        ),
    )


def main(options):
    for name in options.cases_of(CASES):
        if name == "stream":
            stream(options, options.sized(NODES, _FEWEST_NODES))
        else:
            compare(options, cases.CASES[name])
