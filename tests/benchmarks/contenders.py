"""Who is measured. None has a client rate limit, and Moorage has its default profile, Events and metrics."""

import secrets
import sys
from time import monotonic

from tests.benchmarks.broker import warm_broker
from tests.benchmarks.meters import wait_quiet
from tests.rig.kafka import Kafka
from tests.rig.moorage import SERVICES, Moorage, bytecode_cache, find_defects
from tests.rig.process import Process

PEER, PEER_ALL, ONE, KAFKA = "kube-scheduler", "kube-scheduler-all", "one", "kafka"
COLD, BLIND, BLIND_EVENTS = "kafka-cold", "blind", "blind-events"
SCHEDULERS = (PEER, ONE, KAFKA)
TITLES = {
    PEER: "kube-scheduler",
    PEER_ALL: "kube-scheduler, scoring all nodes",
    ONE: "Moorage, one process",
    KAFKA: "Moorage, five processes on Kafka",
    COLD: "The same, on a broker just started",
    BLIND: "Blind loop",
    BLIND_EVENTS: "Blind loop with Events",
}
DEFAULT_ELECTION = {"leaderElection": {}}


def start(name, plane, stack, blind=()):
    """When it was started, and its processes. The broker is not one of them. `blind` is the blind loop's arguments."""
    if name in (KAFKA, COLD):
        broker = warm_broker() if name == KAFKA else stack.enter_context(Kafka())
        wait_quiet(broker.process)
    started = monotonic()
    if name in (PEER, PEER_ALL):
        config = {"profiles": [{"schedulerName": "moorage"}], "percentageOfNodesToScore": 100 * (name == PEER_ALL)}
        return started, [plane.start_scheduler(config)]
    if name == ONE:
        processes = [Moorage(plane.kubeconfig, scheduler=DEFAULT_ELECTION)]
    elif name in (KAFKA, COLD):
        options = {"kafka": broker.address, "prefix": f"run-{secrets.token_hex(4)}.", "scheduler": DEFAULT_ELECTION}
        processes = [Moorage(plane.kubeconfig, [service], **options) for service in SERVICES]
    else:
        arguments = [plane.kubeconfig, *map(str, blind), *["--events"] * (name == BLIND_EVENTS)]
        processes = [Process(name, [sys.executable, "-m", "tests.benchmarks.blind", *arguments], env=bytecode_cache())]
    return started, [stack.enter_context(process) for process in processes]


def start_settled(name, plane, stack):
    """Returns the processes once they have read the cluster and gone idle."""
    _, processes = start(name, plane, stack)
    for process in processes:
        if isinstance(process, Moorage):
            process.wait_deciding(300)
    wait_quiet(*processes, plane.api_server)
    return processes


def check_logs(processes):
    for process in processes:
        assert not find_defects(process.log), process.log[-4000:]
