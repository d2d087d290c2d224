"""With the default Lease on Kafka, a standby replaces a dead leader early, and no leader that is merely held up."""

import secrets
import signal
import time

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import node, pod
from tests.rig.moorage import ELECTED

DEFAULT_LEASES = {"leaderElection": {}}
# On SIGUSR1 the main thread computes for 6 s, as in a long step.
LONG_STEP = """
import signal, sys, time

def compute(*_):
    end = time.monotonic() + 6
    while time.monotonic() < end:
        pass
    print("the long step is over", file=sys.stderr, flush=True)

signal.signal(signal.SIGUSR1, compute)
"""


@pytest.fixture(scope="module")
def pair(shared_control_plane, kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moorage")
    (folder / "sitecustomize.py").write_text(LONG_STEP)
    cluster = Cluster(shared_control_plane, folder)
    cluster.create(node("n", cpu=10))
    options = {"kafka": kafka.address, "prefix": f"t{secrets.token_hex(4)}.", "scheduler": DEFAULT_LEASES}
    try:
        [leader] = cluster.run(env={"PYTHONPATH": str(folder)}, **options)
        [standby] = cluster.start(**options)
        cluster.wait(lambda: standby.get("/readyz").status == 200, "the standby to read the log")
        yield cluster, leader, standby
    finally:
        cluster.stop()


def freeze(process, seconds):
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("trouble", ["long-step", "frozen-api-server", "frozen-broker"])
def test_a_leader_that_is_held_up_is_not_replaced(pair, kafka, trouble):
    cluster, leader, standby = pair
    holders = cluster.holders()

    if trouble == "long-step":
        leader.send_signal(signal.SIGUSR1)
        cluster.wait(lambda: "the long step is over" in leader.log, "the step to end")
    else:
        freeze(kafka.process if trouble == "frozen-broker" else cluster.plane.api_server, 7)

    cluster.create(pod(trouble))
    cluster.wait_bound(trouble)
    cluster.stays(cluster.holders, seconds=1.5)
    assert cluster.holders() == holders
    assert "took the Lease" not in standby.log
    assert "lost the Lease" not in leader.log


def test_a_killed_leader_is_replaced_before_its_leases_run_out(pair):
    cluster, leader, standby = pair

    leader.kill()

    cluster.create(pod("after"))
    cluster.wait_bound("after")
    assert [service for service in ELECTED if f"took the Lease moorage-{service} " not in standby.log] == []
