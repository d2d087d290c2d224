"""Takeovers on Kafka, scorers that come and go, and one frozen broker of three, while pods keep arriving.

Leases and the three brokers have their default settings. A leader is ended just after it renews its Lease, which is
the worst moment for a kill. A broker stays frozen until every pod that came meanwhile is bound.
"""

import itertools
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from statistics import median
from time import monotonic, sleep

import urllib3
from urllib3.exceptions import HTTPError

from tests.benchmarks.contenders import DEFAULT_ELECTION
from tests.benchmarks.options import progress, table
from tests.live.cluster import Cluster
from tests.live.objects import node, pod, queue, queued_pod
from tests.rig import reaper
from tests.rig.checks import Checks
from tests.rig.kafka import Kafka, ThreeBrokers
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import ELECTED, SERVICES
from tests.rig.process import wait_for
from tests.rig.topics import Topics

NODES, PODS_A_SECOND = 200, 20
# Seconds of load after each event, for its effects to show.
AFTERMATH = 2.0
# Seconds of load while a broker is frozen.
FREEZE = 20.0
ENDINGS = {"kill -9": signal.SIGKILL, "clean stop": signal.SIGTERM}


class Arrivals:
    """Makes pods, every other one in a queue, and times their bindings."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._numbers = itertools.count()
        self._bound = {}
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def measuring(self):
        """Gives a dict that ends up with the longest wait of a pod, and the longest time without a binding."""
        made, figures, stopping = {}, {}, threading.Event()
        with ThreadPoolExecutor(1) as thread:
            making = thread.submit(self._make, made, stopping)
            try:
                sleep(1)
                yield figures
                sleep(AFTERMATH)
            finally:
                stopping.set()
            making.result()
        self._cluster.wait(lambda: all(name in self._bound for name in made), "every pod to be bound")
        times = sorted([min(made.values()), *(self._bound[name] for name in made)])
        figures["wait"] = max(self._bound[name] - at for name, at in made.items())
        figures["stall"] = max(later - earlier for earlier, later in itertools.pairwise(times))

    def _make(self, made, stopping):
        while not stopping.wait(1 / PODS_A_SECOND):
            name = f"p{(number := next(self._numbers))}"
            made[name] = monotonic()
            self._cluster.api.create(queued_pod(name, "team") if number % 2 else pod(name))

    def _watch(self):
        # The API server ends a watch that falls behind. A new one starts with all that is bound.
        with suppress(HTTPError):
            while True:
                unfinished = b""
                for chunk in watch_bindings(self._cluster.plane).stream():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for line in lines:
                        self._bound.setdefault(json.loads(line)["object"]["metadata"].get("name"), monotonic())


def watch_bindings(plane):
    """A line for each pod as it is bound."""
    pool = urllib3.PoolManager(ca_certs=str(plane.ca_file), headers={"Authorization": f"Bearer {plane.token}"})
    fields = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": "0"}
    return pool.request("GET", f"{plane.url}/api/v1/pods", fields=fields, preload_content=False, timeout=300)


def wait_renewal(api, service):
    def renewed():
        return api.get("Lease", f"moorage-{service}", "kube-system")["spec"]["renewTime"]

    before = renewed()
    wait_for(lambda: renewed() != before, what="a renewal", pause=0.02)


def undisturbed(arrivals):
    # The first round warms the broker up.
    for _ in range(2):
        with arrivals.measuring() as figures:
            pass
    return figures


def takeovers(cluster, kafka, arrivals, start, leaders):
    yield "None", undisturbed(arrivals)
    for service, (ending, number) in itertools.product(ELECTED, ENDINGS.items()):
        [standby] = start(service)
        wait_for(lambda standby=standby: standby.get("/readyz").status == 200, 90, "the standby to read the log")
        with arrivals.measuring() as figures:
            wait_renewal(cluster.api, service)
            leaders[service].send_signal(number)
            ended = monotonic()
            leaders[service] = standby.wait_deciding()
            figures["takeover"] = monotonic() - ended
        yield f"{service}, {ending}", figures
    for ending, number in ENDINGS.items():
        with arrivals.measuring() as figures:
            [scorer] = start("scorer")
            scorer.wait_deciding()
            wait_for(lambda scorer=scorer: scorer.metric("moorage_work_total", topic="proposals"), 90, pause=0.2)
        yield "A second scorer joins", figures
        with arrivals.measuring() as figures:
            scorer.send_signal(number)
            sleep(6)
        yield f"One scorer of two, {ending}", figures


def roles_of(kafka):
    """By role, the node that has it."""
    topics = Topics(kafka.address, "moorage.")
    return {
        "leader of state": topics.partitions("state")[0]["leader"],
        "binder's coordinator": topics.coordinator("binder"),
        "watcher's coordinator": topics.coordinator("watcher"),
        "scorers' coordinator": topics.coordinator("scorers", of_group=True),
        "controller": kafka.controller(),
    }


def frozen_brokers(cluster, kafka, arrivals, start, leaders):
    topics = Topics(kafka.address, "moorage.")
    yield "None", undisturbed(arrivals)
    frozen = None
    # A broker that has just come back leads nothing, so the last to be frozen is then a mere follower.
    for role in (*roles_of(kafka), "follower"):
        frozen = roles_of(kafka).get(role, frozen)
        process = kafka.nodes[frozen].process
        try:
            with arrivals.measuring() as figures:
                process.send_signal(signal.SIGSTOP)
                sleep(FREEZE)
        finally:
            process.send_signal(signal.SIGCONT)
        yield f"The {role} is frozen", figures
        wait_for(lambda: len(topics.partitions("state")[0]["isr"]) == 3, 120, "the broker to catch up", pause=1)
        undisturbed(arrivals)


CASES = {"takeovers": (Kafka, takeovers), "frozen-broker": (ThreeBrokers, frozen_brokers)}


def measure(brokers, disturb):
    with ExitStack() as stack:
        plane, kafka = stack.enter_context(ControlPlane()), stack.enter_context(brokers())
        cluster = Cluster(plane, reaper.scratch_directory())
        stack.callback(cluster.stop)
        cluster.install_crds()
        plane.api.create_all([*queue("team", cpu=100 * NODES), *(node(f"n{i}", cpu=100) for i in range(NODES))])

        def start(*services):
            return cluster.start(*([each] for each in services), kafka=kafka.address, scheduler=DEFAULT_ELECTION)

        leaders = {service: each.wait_deciding() for service, each in zip(SERVICES, start(*SERVICES), strict=True)}
        yield from disturb(cluster, kafka, Arrivals(cluster), start, leaders)
        assert Checks(plane.api).problems() == []


def cell(runs, figure):
    seconds = [each[figure] for each in runs if figure in each]
    return f"{median(seconds):.1f} s ({max(seconds):.1f})" if seconds else ""


def main(options):
    for name in options.cases_of(CASES):
        runs = {}
        for _ in range(options.rounds):
            for event, figures in measure(*CASES[name]):
                progress(event, figures)
                runs.setdefault(event, []).append(figures)
        table(
            f"Median of {options.rounds}, and in brackets the worst.",
            ["Event", "Until the standby is deciding", "Longest wait of a pod", "Longest time without a binding"],
            ([event, *(cell(each, key) for key in ("takeover", "wait", "stall"))] for event, each in runs.items()),
        )
