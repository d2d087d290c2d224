"""Takeovers on Kafka with the default Lease settings, and scorers that come and go, while pods keep arriving.

A leader is ended just after it renews its Lease, which is the worst moment for a kill.
"""

import itertools
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic, sleep

import urllib3
from urllib3.exceptions import HTTPError

from tests.benchmarks.contenders import DEFAULT_ELECTION
from tests.live.cluster import Cluster
from tests.live.objects import node, pod, queue, queued_pod
from tests.rig import reaper
from tests.rig.checks import Checks
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import ELECTED, SERVICES
from tests.rig.process import wait_for

NODES, PODS_A_SECOND = 200, 20
# Seconds of load after each event, for its effects to show.
AFTERMATH = 2.0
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
        """Gives a list that ends up with the longest wait of a pod, and the longest time without a binding."""
        made, figures, stopping = {}, [], threading.Event()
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
        times = sorted(self._bound[name] for name in made)
        figures.append(max(self._bound[name] - at for name, at in made.items()))
        figures.append(max(later - earlier for earlier, later in itertools.pairwise(times)))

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


def row(event, *seconds):
    print(f"| {event} | {' | '.join('' if each is None else f'{each:.1f} s' for each in seconds)} |", flush=True)


def main():
    with ExitStack() as stack:
        plane, kafka = stack.enter_context(ControlPlane()), stack.enter_context(Kafka())
        cluster = Cluster(plane, reaper.scratch_directory())
        stack.callback(cluster.stop)
        cluster.install_crds()
        plane.api.create_all([*queue("team", cpu=100 * NODES), *(node(f"n{i}", cpu=100) for i in range(NODES))])
        arrivals = Arrivals(cluster)

        def start(*services):
            return cluster.start(*([each] for each in services), kafka=kafka.address, scheduler=DEFAULT_ELECTION)

        leaders = {service: each.wait_deciding() for service, each in zip(SERVICES, start(*SERVICES), strict=True)}
        print("| Event | Until the standby is deciding | Longest wait of a pod | Longest time without a binding |")
        print("| --- | --- | --- | --- |")
        # The first round warms the broker up.
        for _ in range(2):
            with arrivals.measuring() as figures:
                pass
        row("None", None, *figures)
        for service, (ending, number) in itertools.product(ELECTED, ENDINGS.items()):
            [standby] = start(service)
            wait_for(lambda standby=standby: standby.get("/readyz").status == 200, 90, "the standby to read the log")
            with arrivals.measuring() as figures:
                wait_renewal(plane.api, service)
                leaders[service].send_signal(number)
                ended = monotonic()
                leaders[service] = standby.wait_deciding()
                takeover = monotonic() - ended
            row(f"{service}, {ending}", takeover, *figures)
        for ending, number in ENDINGS.items():
            with arrivals.measuring() as figures:
                [scorer] = start("scorer")
                scorer.wait_deciding()
                wait_for(lambda scorer=scorer: scorer.metric("moorage_work_total", topic="proposals"), 90, pause=0.2)
            row("A second scorer joins", None, *figures)
            with arrivals.measuring() as figures:
                scorer.send_signal(number)
                sleep(6)
            row(f"One scorer of two, {ending}", None, *figures)
        assert Checks(plane.api).problems() == []
